from collections import Counter

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.columns import TEXTS, positions
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.training.vocabulary import count_matrix, document_frequencies, in_vocabulary

BAGS = st.lists(st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 9)), min_size=1, max_size=6)


@given(BAGS, st.lists(st.sampled_from("cdefgh"), unique=True, min_size=1))
def test_each_count_stands_in_the_column_of_its_word(bags, vocabulary):
    words, counts = count_matrix([list(bag) for bag in bags], [list(bag.values()) for bag in bags])
    matrix = in_vocabulary(counts, positions(words, pa.array(vocabulary)), len(vocabulary))
    assert matrix.toarray().tolist() == [[bag.get(word, 0) for word in vocabulary] for bag in bags]


@given(BAGS, st.integers(1, 3))
def test_words_are_counted_once_a_document(bags, tasks):
    rows = LocalEngine(Progress()).table(pa.table({"words": pa.array(map(list, bags), TEXTS)}))
    found = document_frequencies(rows, tasks, lambda _, documents: documents > 1).to_pydict()
    expected = {word: count for word, count in Counter(word for bag in bags for word in bag).items() if count > 1}
    assert dict(zip(found["word"], found["documents"], strict=True)) == expected
