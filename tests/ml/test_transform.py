"""`transform` is one lazy map, unless the model is too large for a task."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark import SparkFiles

from swmd_spark import InputError, SupervisedWMD, SupervisedWMDModel, local
from swmd_spark.search import corpus
from tests.commands import write_parquet
from tests.toy import RAW, SKY, write_vectors

TEXTS = ["star", "rain", "zebra", None]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transform")
    estimator = local.SupervisedWMD(method="wmd", k=1, vectors=write_vectors(folder / "sky.vec", SKY), **RAW)
    estimator.fit(["sun", "sun sun", "moon", "hail", "hail"], ["hot", "hot", "cold", "hot", "cold"]).save(
        folder / "model"
    )
    return folder / "model"


@pytest.fixture
def model(spark, folder):
    return SupervisedWMDModel.load(folder)


def texts(spark, values):
    return spark.createDataFrame(pd.DataFrame({"n": range(len(values)), "text": values}), "n int, text string")


def answers(frame):
    return [(row.prediction, row.probability.toArray().tolist(), row.rejectReason) for row in sorted(frame.collect())]


EXPECTED = [
    ("cold", [1, 0], None),
    ("cold", [1, 0], None),
    ("hot", [0.4, 0.6], "no_known_words"),
    ("hot", [0.4, 0.6], "empty"),
]


def test_it_runs_no_job_until_asked_and_shares_the_model_once(spark, model):
    def state():
        tracker = spark.sparkContext.statusTracker()
        return max(tracker.getJobIdsForGroup(), default=0), set(Path(SparkFiles.getRootDirectory()).glob("swmd-*"))

    rows = texts(spark, TEXTS).coalesce(1)
    jobs, files = state()
    first = model.transform(rows)
    assert state()[0] == jobs
    assert answers(first) == EXPECTED
    shared = state()[1]
    assert len(shared - files) <= 1
    assert answers(model.transform(texts(spark, ["snow"]).coalesce(1))) == EXPECTED[:1]
    assert state()[1] == shared


@pytest.mark.slow
def test_a_search_with_new_words_does_not_share_the_stored_ones_again(spark, vectors):
    model = SupervisedWMD(method="wmd", vectors=vectors, heldOut=0).fit(
        spark.createDataFrame([(f"art{n} law{n} sea{n}", n % 2) for n in range(20)], "text string, label int").coalesce(
            1
        )
    )
    sizes = []
    for word in ("artnew", "seanew"):
        assert model.neighbors(spark.sql(f"SELECT 1 AS id, '{word}' AS text"), k=1).count() == 1
        sizes.append(sum(path.stat().st_size for path in Path(SparkFiles.getRootDirectory()).glob("swmd-*")))
    assert sizes[1] - sizes[0] < 60 * 12 * 4


def test_it_labels_a_stream(spark, model, tmp_path):
    write_parquet(tmp_path / "part.parquet", n=range(4), text=TEXTS)
    stream = model.transform(spark.readStream.schema("n long, text string").parquet(str(tmp_path)))
    query = stream.writeStream.format("memory").queryName("labelled").trigger(availableNow=True).start()
    query.awaitTermination()
    assert answers(spark.table("labelled")) == EXPECTED


@pytest.mark.filterwarnings("ignore:The model has no record of held-out rows")
def test_confidence_novelty_and_acceptance_are_added_only_on_request(spark, model):
    rows = texts(spark, TEXTS).selectExpr("*", "1 AS confidence", "2 AS accepted").coalesce(1)
    assert model.transform(rows).columns == [*rows.columns, "prediction", "probability", "rejectReason"]
    with pytest.raises(InputError, match=r"already has a column 'accepted'.*acceptedCol"):
        model.setMaxError(0.5).transform(rows)
    model.setParams(confidenceCol="sure", noveltyCol="novelty", acceptedCol="taken")
    found = sorted(model.transform(rows).select("n", "sure", "taken", "novelty").collect())
    assert [(row.sure, row.taken) for row in found] == [(1, False), (1, True), (0.6, False), (0.6, False)]
    assert found[1].novelty < found[0].novelty == found[2].novelty == 1


def test_k_can_be_set_on_a_fitted_model_and_is_saved(spark, model, tmp_path):
    expected = np.array([1 / 10**4, 2 / 25**4])  # moon, and the two suns, under the power 8
    ((_, shares, _),) = answers(model.setK(3).transform(texts(spark, ["rain"]).coalesce(1)))
    np.testing.assert_allclose(shares, expected / expected.sum(), rtol=1e-5)
    model.save(tmp_path / "model")
    np.testing.assert_allclose(local.SupervisedWMD.load(tmp_path / "model").predict_proba(["rain"]), [shares])


def test_a_model_too_large_for_a_task_gives_the_same_answers_by_a_search(spark, folder, monkeypatch):
    monkeypatch.setattr(corpus, "PORTABLE_WORDS", 0)
    model = SupervisedWMDModel.load(folder)
    assert answers(model.transform(texts(spark, TEXTS))) == EXPECTED
    with pytest.raises(InputError, match="foreachBatch"):
        model.transform(spark.readStream.format("rate").load().selectExpr("'sun' AS text"))


def test_what_is_not_a_spark_dataframe_or_has_nested_labels_is_refused(spark, model):
    frame = pd.DataFrame({"text": ["sun"], "label": [1]})
    for call in (model.transform, model.neighbors, model.distances, SupervisedWMD().fit):
        with pytest.raises(InputError, match=r"takes a Spark DataFrame, not pandas.DataFrame.*createDataFrame"):
            call(frame)
    with pytest.raises(InputError, match="not single values"):
        SupervisedWMD().fit(spark.sql("SELECT 'sun' AS text, array(array(1, 2)) AS label"))
