from collections import Counter
from zlib import crc32

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.classify.drift.surging_words import SampleWords, TrainingFrequencies, find_surge

LEVEL = 0.004
VOCABULARY = np.array([f"w{rank}" for rank in range(2000)], object)
ZIPF = 1 / np.arange(3, 2003)


def texts(random, count, length=12):
    return random.choice(VOCABULARY, (count, length), p=ZIPF / ZIPF.sum()).tolist()


def table(documents):
    copies = Counter(map(tuple, documents))
    return pa.table({"words": pa.array(list(copies), pa.list_(pa.string())), "copies": list(copies.values())})


def surge(training, batch):
    return find_surge(table(batch), TrainingFrequencies.of(table(training)), LEVEL)


def with_words(documents, count, *words):
    return [document + list(words) for document in documents[:count]] + documents[count:]


def near_copies(documents, count):
    return [[*document[1:], f"name{row}-{copy}"] for row, document in enumerate(documents) for copy in range(count)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@given(st.lists(st.lists(st.sampled_from("abcdé")), min_size=1))
def test_the_stored_counts_are_document_frequencies(documents):
    stored = TrainingFrequencies.from_tables(*TrainingFrequencies.of(table(documents)).as_tables())
    in_rows, in_originals = stored.of_words(np.array([crc32(word.encode()) for word in "abcdéz"]))
    assert in_rows.counts.tolist() == [sum(word in document for document in documents) for word in "abcdéz"]
    assert in_rows.total == len(documents)
    assert (in_originals.counts <= in_rows.counts).all()


def test_near_copies_count_once(random):
    documents = texts(random, 300)
    is_original = SampleWords(table(documents + near_copies(documents[:20], 10))).is_original
    assert is_original[:300].mean() > 0.98
    assert not is_original[300:].any()


@pytest.mark.parametrize(("training", "batch", "length"), [(20, 1000, 12), (1000, 20, 12), (60, 60, 100)])
def test_false_alarms_are_rare(random, training, batch, length):
    assert not any(surge(texts(random, training, length), texts(random, batch, length)) for _ in range(15))


def test_a_word_must_gain_much_and_double(random):
    training = with_words(texts(random, 3000), 1200, "please")
    batch = texts(random, 3000)
    assert surge(training, with_words(batch, 90, "olympics", "paris")) is None
    assert surge(training, with_words(batch, 1800, "please")) is None

    found = surge(training, with_words(with_words(batch, 60, "dvd"), 300, "movie"))
    assert found.words == ["movie", "dvd"]
    assert (found.share, found.training_share) == pytest.approx((0.1, 0), abs=0.005)


def test_repeated_texts_prove_nothing_on_either_side(random):
    training = texts(random, 1000)
    batch = texts(random, 300)
    automatic_replies = with_words(texts(random, 2), 2, "vacation")
    assert surge(training, batch + automatic_replies * 100) is None
    assert surge(training, batch + near_copies(automatic_replies, 100)) is None
    assert surge(near_copies(training[:40], 25), batch) is None


def test_stock_phrases_are_no_surge_for_being_more_of_a_small_samples_distinct_texts(random):
    stock = with_words(texts(random, 50), 50, "thanks")
    assert surge(texts(random, 1500) + stock * 30, texts(random, 150) + stock * 3) is None
