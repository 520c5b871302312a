"""The context term, with an encoder whose embedding is the mean of a table's rows."""

import pickle
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from swmd_spark.app import cli
from swmd_spark.documents.inputs import of_contents
from swmd_spark.encoders import embedding, vector_cache
from swmd_spark.encoders.encoder import embed, find_files
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.encoders.transformer import TransformerEncoder
from swmd_spark.engine.local import LocalEngine
from swmd_spark.local import SupervisedWMD
from swmd_spark.progress import Progress
from swmd_spark.search import context
from swmd_spark.search.distance import Distance
from swmd_spark.settings.distance import TextSettings
from swmd_spark.transport.context import as_codes
from tests.commands import flags, write_parquet
from tests.encoders.test_hub import write_encoder
from tests.formulas import distance_function, texts_of
from tests.toy import TOPICS, topic_documents, topic_vectors

PIECES = ["[UNK]", "[CLS]", *topic_vectors()]
STATES = np.random.default_rng(0).normal(size=(len(PIECES), 64)).astype(np.float32)
STATES[2:65, :3] += 6 * np.repeat(np.eye(3), 21, axis=0)  # it tells the topics apart better than the words do


@pytest.fixture(scope="module")
def encoder(data):
    return f"hf:{write_encoder(data / 'encoder', STATES, PIECES)}"


@pytest.fixture(scope="module")
def in_context(data, vectors, encoder, training_set):
    options = flags(input=training_set, vectors=vectors, context=encoder, method="blend", output=data / "in-context")
    assert cli.run(["train", *options, "--context-weight", "0.5", "--steps", "5"]) == 0
    return data / "in-context"


def formula(weight, model=None):
    words = distance_function(model)
    matrix = np.array(pq.read_table(model / "context_projection")["vector"].to_pylist()) if model else np.eye(64, 65)

    def direction(text):
        mean = STATES[[1, *map(PIECES.index, text.split())]].mean(axis=0)
        projected = matrix @ np.append(mean / np.linalg.norm(mean), 1)
        return projected / np.linalg.norm(projected)

    return lambda left, right: words(left, right) + weight * np.square(direction(left) - direction(right)).sum()


def test_the_term_adds_to_the_distance_and_search_stays_exact(swmd, vectors, encoder, test_set):
    options, texts = {"vectors": vectors, "context": encoder, "context_weight": 2}, texts_of(test_set)
    pairs = swmd("distances", input=test_set, **options).rows("distances", "left_id", "right_id", "distance")
    expected = formula(2)
    assert [row[2] for row in pairs[:40]] == pytest.approx(
        [expected(texts[a], texts[b]) for a, b, _ in pairs[:40]], 0.02
    )
    found = swmd("neighbors", queries=test_set, corpus=test_set, k=3, **options)
    for name in texts:
        own = sorted(distance for *ids, distance in pairs if name in ids)[:2]
        listed = [distance for query, distance in found.rows("neighbors", "query_id", "distance") if query == name]
        assert listed == pytest.approx([0, *own], abs=1e-6)


def test_plain_wmd_stays_plain_and_training_takes_the_encoder_of_the_vectors(locally, encoder, vectors, training_set):
    given = {"input": training_set, "vectors": encoder}
    assert locally("index", **given).summary["context_weight"] == 0
    assert locally("train", method="swcd", context="none", **given).summary["context_weight"] == 0
    assert locally("train", method="wmd", **given).summary["context_weight"] == 1
    assert "hf:NAME" in locally.refusal("train", input=training_set, vectors=vectors, context_weight=1)
    assert "hf:" in locally.refusal("train", input=training_set, vectors=vectors, context="minilm")


def test_a_long_text_is_read_to_its_end_within_a_budget_that_the_model_keeps(encoder, tmp_path):
    rows = topic_documents(30, 0).to_pydict()
    model = SupervisedWMD(vectors=encoder, context_weight=1, context_tokens=128, steps=0)
    model.fit(rows["text"], rows["label"]).save(tmp_path / "model")
    model = SupervisedWMD.load(tmp_path / "model")
    assert model.context_tokens == 128

    def is_read(place, length):
        changed = ["art1"] * length
        changed[place] = "law1"
        return model.explain_pair(" ".join(["art1"] * length), " ".join(changed)).context_cost > 0

    assert is_read(60, 127)
    assert [is_read(place, 1000) for place in (0, 300, 999)] == [True, False, True]


def test_an_embedding_is_the_mean_of_its_passages_in_any_batch(encoder):
    topics = ["art1 art2 " * 30, "law1 law2 " * 30, "sea1 sea2 " * 30]
    texts = ["\n".join(topics), "art3", "".join(topics * 5)]
    files = find_files(encoder[3:])
    together = embedding._embeddings(files, texts, None, 192, store=False)
    alone = [embedding._embeddings(files, [text], None, 192, store=False)[0] for text in texts]
    np.testing.assert_array_equal(together, alone)
    np.testing.assert_array_equal(together[1], embed(files, ["art3"])[0].astype(np.float16))
    passages = Pieces(files, "").passages(texts[2], 192)
    expected = [len(passage) for passage in passages] @ embed(files, passages)
    np.testing.assert_allclose(together[2], expected / np.linalg.norm(expected), atol=1e-3)


@pytest.mark.parametrize("budget", [16, 100, 256, 2000])
def test_passages_keep_to_the_budget_and_reach_both_ends(encoder, budget):
    pieces = Pieces(find_files(encoder[3:]), "")
    random = np.random.default_rng(budget)
    for length in random.integers(1, 3000, 20):
        gaps = random.choice([" ", ". ", "\n\n", " " * 40], length, p=[0.88, 0.1, 0.01, 0.01])
        text = " " * random.choice([0, 5000]) + "".join(f"W{number}{gap}" for number, gap in enumerate(gaps))
        passages = pieces.passages(text, budget)
        assert sum(len(pieces.of_text(passage)) for passage in passages) <= budget
        numbers = [int(word.strip("W.")) for passage in passages for word in passage.split() if word != "."]
        assert numbers[0] == 0
        assert numbers == sorted(set(numbers))
        assert numbers[-1] == length - 1


@pytest.mark.slow_on_spark
def test_the_weight_is_learned_and_is_0_for_a_context_of_noise(swmd, vectors, encoder, training_set, tmp_path):
    states = np.random.default_rng(1).normal(size=STATES.shape).astype(np.float32)
    noise = f"hf:{write_encoder(tmp_path / 'noise', states, PIECES[:2] + PIECES[65:])}"  # it knows only the filler
    options = {"input": training_set, "vectors": vectors, "method": "swcd", "dimensions": 1}
    telling, useless = (swmd("train", context=each, **options).summary for each in (encoder, noise))
    assert telling["context_weight"] > 0 == useless["context_weight"]
    assert telling["convergence"]["held_out_error"] < 0.02


@pytest.mark.slow_on_spark
def test_flows_sum_to_the_learned_distance_and_show_the_contexts_share(swmd, in_context, training_set, test_set):
    result, expected = swmd("explain", model=in_context, input=test_set), formula(0.5, in_context)
    flows, texts = result.table("flows").to_pandas(), texts_of(training_set) | texts_of(test_set)
    words = distance_function(in_context)
    for left, right, distance in result.rows("neighbors", "query_id", "neighbor_id", "distance")[:30]:
        own = flows[(flows.left_id == left) & (flows.right_id == right)]
        assert own.mass @ own.cost == pytest.approx(distance, abs=1e-6)
        assert distance == pytest.approx(expected(texts[left], texts[right]), abs=0.01)
        assert list(distance - own.context_cost) == pytest.approx([words(texts[left], texts[right])] * len(own), 1e-4)


def test_a_blend_sees_the_embedding_and_outlives_a_move_of_its_encoder(locally, vectors, encoder, tmp_path, test_set):
    own, rows = shutil.copytree(encoder[3:], tmp_path / "encoder"), topic_documents(90).to_pydict()
    model = SupervisedWMD(vectors=vectors, context=f"hf:{own}", method="blend", steps=0).fit(
        rows["text"], rows["label"]
    )
    assert model.summary_["blend"]["held_out_errors"]["dense"] < 0.05
    texts = list(texts_of(test_set).values())
    expected = model.predict_proba(texts)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(texts), expected)
    model.save(tmp_path / "model")
    shutil.rmtree(own)
    assert "--moved-vectors" in locally.refusal("predict", model=tmp_path / "model", input=test_set)
    moved = locally("predict", model=tmp_path / "model", input=test_set, moved_vectors=encoder)
    assert [row[1] for row in moved.rows("predictions", "id", "confidence")] == pytest.approx(expected.max(axis=1))


@pytest.mark.slow_on_spark
def test_an_index_votes_with_the_classes_that_it_has_now(swmd, in_context, training_set, test_set, tmp_path):
    index = swmd("index", model=in_context, input=training_set, where="label != 'sea'").folder

    def classes():
        return {row[0] for row in swmd("predict", index=index, input=test_set).rows("predictions", "prediction")}

    assert classes() == {"art", "law"}
    swmd("index", input=training_set, where="label = 'sea'", output=index, append=True)
    unlabelled = write_parquet(tmp_path / "more.parquet", id=["x"], text=["art1 art2"])
    swmd("index", input=unlabelled, output=index, append=True)
    assert swmd("evaluate", index=index, input=test_set).summary["metrics"]["error"] == 0
    swmd("index", input=training_set, where="label = 'art'", output=index, delete=True)
    assert classes() == set(TOPICS[1:])
    assert "either --model or --index" in swmd.refusal("predict", index=index, model=in_context, input=test_set)


def test_copies_of_one_text_are_encoded_once_and_go_on_in_small_batches(monkeypatch, encoder, vectors):
    monkeypatch.setenv("SWMD_VECTOR_CACHE_MB", "0")
    encoded = []
    coded = []
    monkeypatch.setattr(embedding, "_BATCH_ROWS", 7)
    monkeypatch.setattr(embedding, "embed", lambda files, texts, *how: encoded.extend(texts) or embed(files, texts))
    monkeypatch.setattr(context, "as_codes", lambda rows: coded.append(len(rows)) or as_codes(rows))
    first, second = topic_documents(2)["text"].to_pylist()
    with LocalEngine(Progress()) as engine:
        distance = Distance.plain(engine, TextSettings(vectors=str(vectors), context=encoder), learning=True)
        distance.prepare(engine, [of_contents(engine, [first, ""] * 20 + [second])])
    assert sorted(encoded) == sorted([first, second])
    assert max(coded) <= 7


def test_a_retraining_encodes_only_the_new_texts_and_a_job_too_large_for_the_cache_leaves_it_alone(
    monkeypatch, tmp_path, encoder, vectors
):
    def train(count):
        encoded.clear()
        model = SupervisedWMD(vectors=vectors, context=encoder, method="swcd", context_weight=1)
        model.fit(rows["text"][:count], rows["label"][:count])
        return model.distance(*rows["text"][:2])

    encoded = []
    rows = topic_documents(70).to_pydict()
    monkeypatch.setattr(embedding, "embed", lambda files, texts, *how: encoded.extend(texts) or embed(files, texts))
    monkeypatch.setattr(vector_cache, "cache_folder", lambda *parts: tmp_path)
    first = train(50)
    assert sorted(encoded) == sorted(rows["text"][:50])
    assert train(50) == first and not encoded
    train(60)
    assert sorted(encoded) == sorted(rows["text"][50:60])
    monkeypatch.setattr(embedding, "capacity_bytes", lambda: 65 * 1024)
    for _ in range(2):
        train(70)
        assert sorted(encoded) == sorted(rows["text"][60:])


def test_a_distilled_context_passes_no_text_through_the_encoder_and_moves_with_it(
    locally, encoder, training_set, test_set, tmp_path, monkeypatch
):
    monkeypatch.setattr(TransformerEncoder, "encode_texts", None)
    own = shutil.copytree(encoder[3:], tmp_path / "encoder")
    index = locally("index", input=training_set, vectors=f"hf:{own}", context="static")
    assert index.summary["context_weight"] == 1
    before = locally("neighbors", index=index.folder, queries=test_set, context="static")
    shutil.rmtree(own)
    after = locally("neighbors", index=index.folder, queries=test_set, moved_vectors=encoder)
    columns = ("neighbors", "query_id", "neighbor_id", "distance")
    assert after.rows(*columns) == before.rows(*columns)
