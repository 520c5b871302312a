import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from swmd_spark import SupervisedWMDModel
from swmd_spark.classify import model as model_module
from swmd_spark.classify.acceptance import AcceptancePolicy, RiskPoint
from swmd_spark.classify.cascade.training import MAX_ADDED_ERROR, choose_exit, for_accepting
from swmd_spark.local import SupervisedWMD
from tests.commands import write_parquet
from tests.toy import topic_documents

TRAIN = topic_documents(600).to_pandas()
TEST = topic_documents(60, seed=1).to_pandas()
ODD = {"mixed": "art1 law2 filler3", "unseen": "seanew filler1", "strange": "art1 art2 art3 a b c d e f g h i j k l m"}
QUERIES = dict(zip(TEST.id, TEST.text, strict=True)) | ODD
OPTIONS = {"steps": 0, "held_out": 0.34}


@pytest.fixture(scope="module")
def fitted(vectors):
    return SupervisedWMD(vectors=vectors, **OPTIONS).fit(TRAIN.text, TRAIN.label)


@pytest.fixture(scope="module")
def cascade(fitted, data):
    fitted.save(data / "cascade")
    return data / "cascade"


@pytest.fixture(scope="module")
def queries(data):
    return write_parquet(data / "cascade.parquet", id=[*QUERIES, "empty"], text=[*QUERIES.values(), ""])


def predictions(result):
    return result.table("predictions").to_pandas().set_index("id")


def test_sure_rows_leave_early_and_the_others_get_the_whole_models_answer(swmd, locally, cascade, queries, tmp_path):
    result = swmd("predict", output=tmp_path / "both", model=cascade, input=queries, max_error=0.05)
    found = predictions(result)
    whole = predictions(locally("predict", model=cascade, input=queries, no_cascade=True))
    is_quick = found.stage == "quick"
    assert result.summary["cascade"]["quick_rows"] == is_quick.sum() > 45
    assert result.rows("rejects", "id", "reason") == [("empty", "empty")]
    assert set(found.stage[list(ODD)]) == set(whole.stage) == {"full"}
    assert found.prediction.equals(whole.prediction)
    assert found.novelty[~is_quick].equals(whole.novelty[~is_quick])
    assert found.accepted.sum() > 45
    assert (found.novelty[found.accepted] <= 0.95).all()
    for row in found.itertuples():
        assert row.confidence == dict(row.probabilities)[row.prediction]
        assert sum(dict(row.probabilities).values()) == pytest.approx(1)
    assert set(predictions(locally("predict", model=cascade, input=queries, exact=True)).stage) == {"full"}


def test_a_somewhat_novel_row_meets_the_whole_model_only_if_it_might_be_accepted(fitted):
    texts = topic_documents(200, seed=2)["text"].to_pylist()
    plain = fitted.predict_frame(texts)
    accepting = fitted.predict_frame(texts, max_error=0.05)
    moved = plain.stage != accepting.stage
    assert set(plain.stage[moved]) == {"quick"}
    assert plain.novelty[moved].min() > accepting.novelty[accepting.stage == "quick"].max()
    assert plain.novelty[moved].max() <= 0.95


def test_a_quick_stage_that_would_accept_fewer_rows_is_skipped(fitted):
    estimator = pickle.loads(pickle.dumps(fitted))
    model = estimator._model
    timid = AcceptancePolicy((RiskPoint(confidence=1.0, share=0.5, error=0.0),), held_out_rows=600)
    model = replace(model, cascade=replace(model.cascade, acceptance=timid))
    estimator._recorded = replace(estimator._recorded, model=model)
    assert "quick" in set(estimator.predict_frame(TEST.text).stage)
    found = estimator.predict_frame(TEST.text, max_error=0.05)
    assert set(found.stage) == {"full"}
    assert found.accepted.mean() > 0.8


def test_a_few_unknown_texts_among_sure_ones_are_rejected_and_not_held_against_the_input(locally, cascade, tmp_path):
    texts = [TEST.text[0]] * 40 + [f"zzz{row}" for row in range(30)]
    result = locally("predict", model=cascade, input=write_parquet(tmp_path / "q.parquet", id=range(70), text=texts))
    assert (result.summary["counts"]["rejected"], result.summary["warnings"]) == (30, [])
    assert result.summary["cascade"]["share"] == 1


@pytest.mark.slow_on_spark
@pytest.mark.parametrize("cached_classes", [0, 100])
def test_an_answer_depends_on_neither_the_batch_nor_the_interface(
    swmd, monkeypatch, fitted, cascade, queries, cached_classes
):
    monkeypatch.setattr(model_module, "_MOST_CACHED_IN_CASCADE", cached_classes)
    expected = predictions(swmd("predict", model=cascade, input=queries, max_error=0.05)).loc[list(QUERIES)]
    plain = predictions(swmd("predict", model=cascade, input=queries)).loc[list(QUERIES)]
    probabilities = np.array([[value for _, value in row] for row in plain.probabilities])
    texts = list(QUERIES.values())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(texts), probabilities)
    together = fitted.predict_frame(texts, max_error=0.05)
    alone = pd.concat([fitted.predict_frame([text], max_error=0.05) for text in texts[-8:]], ignore_index=True)
    pd.testing.assert_frame_equal(alone, together[-8:].reset_index(drop=True), check_exact=True)
    for name in ("prediction", "confidence", "novelty", "accepted"):
        assert list(together[name]) == list(expected[name])
    np.testing.assert_array_equal(fitted.predict_proba([texts[0].split()]), probabilities[:1])


@pytest.mark.slow
def test_a_stream_gets_the_answers_of_both_stages_batch_after_batch(spark, fitted, cascade, tmp_path):
    texts = list(QUERIES.values())
    (tmp_path / "in").mkdir()
    for first in (0, 61):
        rows = range(len(texts))[first : first + 61]
        write_parquet(tmp_path / f"in/{first}.parquet", n=rows, text=[texts[row] for row in rows])
    stream = spark.readStream.schema("n long, text string").option("maxFilesPerTrigger", 1).parquet(f"{tmp_path}/in")
    model = SupervisedWMDModel.load(cascade).setParams(maxError=0.05, confidenceCol="confidence", noveltyCol="novelty")
    writer = model.transform(stream).writeStream.option("checkpointLocation", f"{tmp_path}/checkpoint")
    query = writer.trigger(availableNow=True).start(f"{tmp_path}/out")
    query.awaitTermination()
    assert len(query.recentProgress) == 2
    found = pd.DataFrame([row.asDict() for row in spark.read.parquet(f"{tmp_path}/out").sort("n").collect()])
    expected = fitted.predict_frame(texts, max_error=0.05)
    assert set(expected.stage) == {"quick", "full"}
    for name in ("prediction", "confidence", "novelty", "accepted"):
        assert list(found[name]) == list(expected[name])


def test_spark_ml_gives_the_same_answers_and_can_turn_the_cascade_off(spark, fitted, cascade):
    texts = list(QUERIES.values())
    rows = spark.createDataFrame([(text,) for text in texts], "text string").coalesce(1)
    for no_cascade in (False, True):
        found = SupervisedWMDModel.load(cascade).setNoCascade(no_cascade).transform(rows).collect()
        expected = SupervisedWMD.load(cascade).set_params(no_cascade=no_cascade).predict_proba(texts)
        np.testing.assert_allclose([row.probability.toArray() for row in found], expected, atol=1e-12)
        assert np.array_equal(expected, fitted.predict_proba(texts)) != no_cascade


@pytest.mark.slow_on_spark
def test_a_quick_answer_is_explained_by_the_quick_stages_own_weights(swmd, locally, fitted, cascade, queries, tmp_path):
    result = swmd("explain", output=tmp_path / "both", model=cascade, input=queries)
    assert result.table("predictions") == locally("predict", model=cascade, input=queries).table("predictions")
    assert {name for (name,) in result.rows("neighbors", "query_id")} == set(QUERIES)
    name = predictions(result).query("stage == 'quick'").index[0]
    words = result.table("contributions").to_pandas().query("id == @name")
    explanation = fitted.explain(QUERIES[name])
    np.testing.assert_allclose(explanation.contributions.contribution, words.contribution)
    assert explanation.neighbors

    terms = pd.read_parquet(cascade / "quick_weights").set_index("term").loc[words.word]
    features = (1 + np.log(words["count"].to_numpy())) * terms.idf.to_numpy()
    chosen, against = np.searchsorted(fitted.classes_, [explanation.prediction, words.against.iloc[0]])
    differences = np.stack(terms.weights)[:, chosen] - np.stack(terms.weights)[:, against]
    np.testing.assert_allclose(words.contribution, features / np.linalg.norm(features) * differences, atol=1e-6)
    report = locally("report", model=cascade, input=queries, show=name)
    assert report.summary["cascade"] == result.summary["cascade"]


@pytest.mark.slow_on_spark
def test_several_labels(swmd, vectors, tmp_path):
    def tagged(name, rows):
        is_double = np.arange(len(rows)) % 2 == 0
        texts = rows.text.where(~is_double, rows.text + " " + np.roll(rows.text, 1))
        labels = rows.label.where(~is_double, rows.label + ";" + np.roll(rows.label, 1))
        return write_parquet(tmp_path / f"{name}.parquet", text=texts, label=labels)

    model = swmd("train", input=tagged("train", TRAIN), label_separator=";", vectors=vectors, **OPTIONS).folder
    result = swmd("evaluate", model=model, input=tagged("test", TEST), label_separator=";")
    quick = predictions(result).query("stage == 'quick'")
    assert len(quick) > 30
    assert {len(labels) for labels in quick.prediction} == {1, 2}
    assert list(map(sorted, quick.prediction)) == list(map(sorted, quick.label))


@pytest.mark.parametrize(("rows", "options"), [(300, {}), (600, {"no_cascade": True})])
def test_there_is_no_cascade_with_few_held_out_rows_or_on_request(vectors, rows, options):
    model = SupervisedWMD(vectors=vectors, **OPTIONS, **options).fit(TRAIN.text[:rows], TRAIN.label[:rows])
    assert model.summary_["cascade"] is None


@pytest.mark.parametrize("rows", [500, 2000])
def test_the_exit_keeps_the_true_added_error_within_the_limit(rows):
    """The stages disagree on a row with the chance (1 − confidence)², and the blend is then right 7 times in 10."""
    random = np.random.default_rng(0)
    added = []
    for _ in range(200):
        confidence = random.random(rows)
        differ = random.random(rows) < (1 - confidence) ** 2
        added_errors = differ * random.choice([1, -1], rows, p=[0.7, 0.3])
        rule = choose_exit(confidence, np.zeros(rows), 0.4 * differ, added_errors)
        added.append(0.4 * (1 - min(rule.min_confidence, 1)) ** 3 / 3)
    assert np.mean(np.array(added) > MAX_ADDED_ERROR) <= 0.1
    assert np.mean(added) > MAX_ADDED_ERROR / 5


def test_where_every_row_could_leave_the_most_novel_go_on_and_more_so_for_accepting():
    novelty = np.linspace(0, 1, 1000)
    sure = np.ones(1000)
    rule = choose_exit(sure, novelty, np.zeros(1000), np.zeros(1000))
    assert rule.exits(sure, novelty).tolist() == [True] * 950 + [False] * 50
    assert for_accepting(rule, sure, novelty).exits(sure, novelty).tolist() == [True] * 800 + [False] * 200
