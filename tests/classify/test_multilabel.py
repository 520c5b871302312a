"""Several labels a row, in every command and estimator."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import swmd_spark
from swmd_spark.app import cli
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from tests.commands import write_parquet
from tests.toy import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore:.*no known word")
GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "tagging.md"
RIDGE = {"groups": "none", "l1": 0, "l2": 0.1}


def tagged(count, seed):
    random = np.random.default_rng(seed)
    labels = [[topic for topic in TOPICS if random.random() < 0.4] for _ in range(count)]
    texts = [" ".join(f"{name}{n}" for name in (*own, "filler") for n in random.integers(0, 8, 3)) for own in labels]
    return pd.DataFrame({"id": np.arange(count) + 1000 * seed, "text": texts, "label": labels})


TRAIN, TEST = tagged(120, 0), tagged(40, 1)


def flags(lists):
    return MultiLabelBinarizer(classes=[*TOPICS, "sky"]).fit_transform(lists)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    return write_parquet(folder / "train.parquet", **TRAIN), write_parquet(folder / "test.parquet", **TEST)


@pytest.fixture(scope="module")
def blended(vectors):
    return SupervisedWMD(vectors=vectors, method="blend", steps=2, held_out=0.34).fit(TRAIN.text, TRAIN.label)


@pytest.fixture(scope="module")
def tagger(blended, tmp_path_factory):
    blended.save(folder := tmp_path_factory.mktemp("tagger") / "model")
    return folder


@pytest.mark.slow
def test_the_commands_of_the_guide_run(vectors, tmp_path, monkeypatch):
    rows = pd.concat([TRAIN.assign(split="train"), TEST.assign(split="test")])
    rows.iloc[0, 1] = "art1 art2 art3 law1 law2 law3 filler1"
    rows = rows.assign(label=["sea", *map(" | ".join, rows.label[1:])])
    rows.to_csv(tmp_path / "tagged.csv", index=False)
    monkeypatch.chdir(tmp_path)

    for line in re.findall(r"^swmd (.*)", GUIDE.read_text(), re.MULTILINE):
        toy = ["--vectors", str(vectors), "--steps", "2", "--held-out", "0.34"] * line.startswith("train")
        assert cli.run([*shlex.split(line), *toy]) == 0

    tags = pd.read_parquet("tags/predictions")
    assert f1_score(flags(TEST.label), flags(tags.prediction), average="micro") > 0.9
    assert tags.accepted.any()
    assert pd.read_parquet("scores/predictions").label.map(list).tolist() == TEST.label.tolist()
    suspect = pd.read_parquet("report/label_errors").iloc[0]
    assert (suspect.id, *suspect.label, *suspect.suggested_label) == ("0", "sea", "art", "law")
    assert "Micro F1" in Path("report/report.html").read_text()


def test_scores_are_those_of_scikit_learn_with_rejected_rows_and_unseen_labels(swmd, vectors, files, tmp_path):
    model = swmd("train", input=files[0], vectors=vectors, method="blend", steps=2, held_out=0.34)
    labels = [["art"], ["sky", "law", None, "law"], None, *TEST.label[3:]]
    rows = write_parquet(tmp_path / "d.parquet", id=TEST.id, text=["", *TEST.text[1:]], label=labels)

    result = swmd("evaluate", model=model.folder, input=rows, max_error=0.2)

    found, metrics = result.table("predictions").to_pylist(), result.summary["metrics"]
    for row in found:
        assert row["prediction"] == [name for name, p in row["probabilities"] if p >= model.summary["cutoff"]]
    scored = [{"label": ["art"], "prediction": []}, *(row for row in found if row["label"] is not None)]
    truth, answers = (flags([row[name] for row in scored]) for name in ("label", "prediction"))
    for kind in ("micro", "macro"):
        assert metrics[f"{kind}_f1"] == pytest.approx(f1_score(truth, answers, average=kind, zero_division=0))
    assert metrics["error"] == pytest.approx(1 - accuracy_score(truth, answers))
    assert (metrics["rows"], metrics["rejected_as_errors"]) == (39, 1)
    assert metrics["unseen_labels"] == [{"label": "sky", "rows": 1}]
    assert metrics["micro_f1"] > 0.9


def test_a_sparse_model_is_a_logistic_regression_for_each_of_even_two_labels():
    labels = [{TOPICS.index(name) for name in own} - {2} for own in TRAIN.label]
    model = GroupLassoClassifier(features="counts", tolerance=1e-8, **RIDGE).fit(TRAIN.text, labels)
    counts = CountVectorizer(vocabulary=model.words_)
    for number, own in enumerate(model.predict_proba(TEST.text).T):
        peer = LogisticRegression(C=10, tol=1e-9).fit(counts.transform(TRAIN.text), [number in each for each in labels])
        np.testing.assert_allclose(own, peer.predict_proba(counts.transform(TEST.text))[:, 1], atol=2e-3)
    assert model.predict(["art1 art2 law3 law4", "filler1"]).tolist() == [[0, 1], []]
    assert model.summary_["held_out_micro_f1"] > 0.9


@pytest.mark.slow_on_spark
def test_each_predicted_label_is_explained(swmd, tagger, files):
    result = swmd("explain", model=tagger, input=files[1])
    alone = swmd("explain", model=tagger / "sparse", input=files[1])

    votes, labels = (result.table("neighbors").to_pandas(), TRAIN.set_index("id").label)
    assert votes.neighbor_label.map(list).tolist() == labels[votes.neighbor_id].tolist()
    np.testing.assert_allclose(votes.groupby("query_id").vote.sum(), 1)
    sums = alone.table("contributions").to_pandas().groupby(["id", "label"]).contribution.sum()
    intercepts = pd.read_parquet(tagger / "sparse" / "intercepts").set_index("label").intercept
    expected = {
        (row["id"], name): logit(dict(row["probabilities"])[name]) - intercepts[name]
        for row in alone.table("predictions").to_pylist()
        for name in row["prediction"]
    }
    assert sums.to_dict() == pytest.approx(expected)
    assert set(alone.rows("sentences", "id", "label")) == set(expected)


def test_the_estimators_give_lists_and_a_text_with_no_known_word_has_the_prior(blended, tagger):
    texts = ["zebra", *TEST.text]
    frame, loaded = blended.predict_frame(texts), SupervisedWMD.load(tagger)
    assert frame.prediction.tolist() == loaded.predict(texts).tolist()
    np.testing.assert_allclose(loaded.predict_proba(texts)[0], flags(TRAIN.label).mean(axis=0)[:3])
    assert blended.score(TEST.text, TEST.label) == accuracy_score(flags(TEST.label), flags(frame.prediction[1:]))
    assert "Predicted <b>art, law</b>" in blended.explain("art1 art2 art3 law1 law2 law3")._repr_html_()


@pytest.mark.parametrize("method", ["wmd", "blend"])
def test_too_few_rows_to_hold_out_and_no_ids(locally, vectors, tmp_path, method):
    (rows := tmp_path / "d.csv").write_text(
        "text,label\nart1 law1,art;law\nart1 law1,law;art\nart2,art\nlaw2,law\nfiller1,\n"
    )
    model = locally("train", input=rows, label_separator=";", vectors=vectors, method=method)
    assert (model.summary["cutoff"], model.summary["classes"]) == (0.5, ["art", "law"])
    predicted = locally("predict", model=model.folder, input=rows, label_separator=";").table("predictions")
    assert predicted["prediction"].to_pylist() == predicted["label"].to_pylist()
    other = write_parquet(tmp_path / "other.parquet", text=["art1 sea1 art1"], label=["art;sea"])
    assert "give --label-separator" in locally("evaluate", model=model.folder, input=other).err


@pytest.mark.slow_on_spark
def test_promote_goes_by_micro_f1(swmd, tagger, files, tmp_path):
    worse = swmd("train-sparse", input=files[0], groups="none", l1=100, l2=1).folder
    given = {"input": files[1], "output": tmp_path / "served"}
    swmd("promote", model=worse, **given)
    record = swmd("promote", model=tagger, **given).summary["promotion"]
    assert record["candidate_micro_f1"] > record["previous_micro_f1"]
    assert "Kept the model" in swmd("promote", model=worse, **given).out


@pytest.mark.slow_on_spark
def test_an_index_of_lists_votes_and_learns_a_new_label(swmd, tagger, files, tmp_path):
    index = swmd("index", input=files[0], model=tagger).folder
    more = write_parquet(tmp_path / "d.parquet", id=[5000], text=["seanew"], label=[["sky", "sea"]])
    swmd("index", input=more, output=index, append=True)
    assert swmd("predict", index=index, input=more).rows("predictions", "prediction") == [(["sea", "sky"],)]
    assert swmd("evaluate", index=index, input=files[1]).summary["metrics"]["micro_f1"] > 0.8


@pytest.mark.slow
def test_compare_names_the_methods_that_do_not_apply(locally, vectors, files):
    given = {"train": files[0], "test": files[1], "vectors": vectors, "tune_trials": 1}
    result = locally("compare", methods="majority,tfidf,tfidf-lmnn,svm,wmd", **given)

    assert list(result.summary["skipped"]) == ["tfidf-lmnn"]
    predictions = result.table("predictions").to_pandas().groupby("method").prediction
    for method, score in result.rows("results", "method", "micro_f1"):
        assert score == pytest.approx(
            f1_score(flags(TEST.label), flags(predictions.get_group(method)), average="micro")
        )
        assert (score > 0.8) == (method != "majority")
    assert "need one label a row" in locally.refusal("compare", methods="tfidf-lmnn", **given)


@pytest.mark.slow
def test_spark_ml_takes_and_gives_arrays(spark):
    rows = TRAIN.assign(label=[[TOPICS.index(name) for name in own] for own in TRAIN.label])
    frame = spark.createDataFrame(rows, "id long, text string, label array<int>").coalesce(1)
    found = swmd_spark.GroupLassoClassifier(**RIDGE).fit(frame).transform(frame)
    assert dict(found.dtypes)["prediction"] == "array<double>"
    expected = GroupLassoClassifier(**RIDGE).fit(rows.text, rows.label).predict(rows.text)
    assert [row.prediction for row in found.orderBy("id").collect()] == expected.tolist()
