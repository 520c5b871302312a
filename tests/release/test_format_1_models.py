"""The saved models of format 1 give the answers that they gave when released, whatever opens them."""

from pathlib import Path

import numpy as np
import pytest

import swmd_spark
from swmd_spark import local
from tests.commands import write_parquet
from tests.release.layouts import assert_layout

SAMPLES = Path(__file__).parents[1] / "samples" / "format-1"

# The samples never saw `snow` or `hail`, whose vectors must come from the moved file.
QUERIES = {"id": ["known", "mixed", "new"], "text": ["moon", "snow rain", "hail"], "label": ["sky", "weather", "sky"]}
REVIEWS = {"id": ["a", "b"], "text": ["Good, good film, I say.", "A dull cast"], "label": ["good", "bad"]}

ANSWERS = {
    "distance-model": {
        "known": {"sky": 1, "weather": 3.612594e-14},
        "mixed": {"sky": 3.164603e-11, "weather": 1},
        "new": {"sky": 0.6798991, "weather": 0.3201009},
    },
    "blend-model": {
        "known": {"sky": 0.9887222, "weather": 0.01127783},
        "mixed": {"sky": 0.01482659, "weather": 0.9851734},
        "new": {"sky": 0.6377290, "weather": 0.3622710},
    },
    "sparse-model": {"a": {"bad": 0.3079213, "good": 0.6920787}, "b": {"bad": 0.6190727, "good": 0.3809273}},
}
# The blend has the distance model's distance.
NEIGHBORS = {
    ("known", "a"): 0.06388225,
    ("known", "b"): 0.06388225,
    ("known", "c"): 2.805589,
    ("mixed", "c"): 0.09855738,
    ("mixed", "b"): 2.142130,
    ("mixed", "a"): 2.295025,
    ("new", "a"): 197128.6,
    ("new", "b"): 197156.2,
    ("new", "c"): 198630.5,
}
DISTANCES = {("known", "mixed"): 2.161542, ("known", "new"): 197142.3, ("mixed", "new"): 198432.7}
WITH_A_DISTANCE = pytest.mark.parametrize("sample", ["distance-model", "blend-model"])


def assert_distances(rows, expected):
    assert {(left, right): distance for left, right, distance in rows} == pytest.approx(expected, rel=1e-5)


def assert_answers(sample, rows):
    """Check rows of an id, a prediction, and pairs of a class and its probability."""
    assert [row[0] for row in rows] == list(ANSWERS[sample])
    for (_, prediction, pairs), expected in zip(rows, ANSWERS[sample].values(), strict=True):
        shares = dict(pairs)
        assert list(shares) == list(expected)
        assert shares == pytest.approx(expected, rel=1e-4)
        assert prediction == max(expected, key=expected.get)


def predictions(result):
    return result.rows("predictions", "id", "prediction", "probabilities")


def predicted_locally(model, rows):
    shares = [zip(model.classes_, row, strict=True) for row in model.predict_proba(rows["text"])]
    return list(zip(rows["id"], model.predict(rows["text"]), shares, strict=True))


def frame(spark, rows):
    return spark.createDataFrame(zip(rows["id"], rows["text"], strict=True), "id string, text string")


def transformed(model, documents):
    rows = model.transform(documents).orderBy("id").collect()
    return [(row.id, row.prediction, zip(model.classes, row.probability.toArray(), strict=True)) for row in rows]


@pytest.fixture
def options(tmp_path, moved_vectors):
    return {"input": write_parquet(tmp_path / "queries.parquet", **QUERIES), "moved_vectors": moved_vectors}


@pytest.mark.slow_on_spark
def test_commands_open_the_distance_model(swmd, options):
    model = SAMPLES / "distance-model"
    predicted = swmd("predict", model=model, **options)
    assert_answers("distance-model", predictions(predicted))
    assert_layout(predicted.folder, "predict")

    measured = swmd("distances", model=model, **options)
    assert_distances(measured.rows("distances", "left_id", "right_id", "distance"), DISTANCES)
    assert_layout(measured.folder, "distances")


def test_commands_open_the_blend(swmd, options):
    result = swmd("explain", model=SAMPLES / "blend-model", **options)
    assert_answers("blend-model", predictions(result))
    assert_distances(result.rows("neighbors", "query_id", "neighbor_id", "distance"), NEIGHBORS)
    assert_layout(result.folder, "explain")


def test_commands_open_the_sparse_model(swmd, tmp_path):
    result = swmd("evaluate", model=SAMPLES / "sparse-model", input=write_parquet(tmp_path / "r.parquet", **REVIEWS))
    assert_answers("sparse-model", predictions(result))
    assert_layout(result.folder, "evaluate, sparse")


@WITH_A_DISTANCE
def test_scikit_learn_opens_a_distance(moved_vectors, sample):
    model = local.SupervisedWMD.load(SAMPLES / sample, moved_vectors=moved_vectors)
    assert_answers(sample, predicted_locally(model, QUERIES))
    distances, ids = model.kneighbors(QUERIES["text"], k=3)
    assert_distances(zip(np.repeat(QUERIES["id"], 3), ids.flat, distances.flat, strict=True), NEIGHBORS)
    texts = dict(zip(QUERIES["id"], QUERIES["text"], strict=True))
    assert_distances([(a, b, model.distance(texts[a], texts[b])) for a, b in DISTANCES], DISTANCES)


def test_scikit_learn_opens_the_sparse_model():
    model = local.GroupLassoClassifier.load(SAMPLES / "sparse-model")
    assert_answers("sparse-model", predicted_locally(model, REVIEWS))


@WITH_A_DISTANCE
def test_spark_ml_opens_a_distance(spark, moved_vectors, sample):
    model = swmd_spark.SupervisedWMDModel.load(str(SAMPLES / sample), movedVectors=str(moved_vectors))
    queries = frame(spark, QUERIES)
    assert_answers(sample, transformed(model, queries))
    assert_distances(model.neighbors(queries, k=3).select("query_id", "neighbor_id", "distance").collect(), NEIGHBORS)
    assert_distances(model.distances(queries).collect(), DISTANCES)


def test_spark_ml_opens_the_sparse_model(spark):
    model = swmd_spark.GroupLassoModel.load(str(SAMPLES / "sparse-model"))
    assert_answers("sparse-model", transformed(model, frame(spark, REVIEWS)))
