import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

from swmd_spark.app import cli, compare
from swmd_spark.app.job import Job
from swmd_spark.compare import methods
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.compare import METHOD_NAMES, CompareOptions
from tests.commands import Result, flags, write_parquet
from tests.toy import topic_documents

ODD_ROWS = {
    "id": ["empty", "stop-words", "unlabelled", "new-class"],
    "text": ["...", "the of", "art1", "art1 art2"],
    "label": ["art", "law", None, "sky"],
}


@pytest.fixture(scope="module")
def odd_test_set(data):
    pq.write_table(pa.concat_tables([topic_documents(30, seed=1), pa.table(ODD_ROWS)]), data / "odd.parquet")
    return data / "odd.parquet"


@pytest.fixture(scope="module")
def compared(data, vectors, training_set, odd_test_set):
    options = flags(train=training_set, test=odd_test_set, vectors=vectors, output=data / "compared", tune_trials=2)
    assert cli.run(["compare", *options]) == 0
    return Result(0, "", "", data / "compared")


def by_method(result):
    return {row["method"]: row for row in result.table("results").to_pylist()}


def test_the_results_score_the_predictions(compared):
    results, predictions = by_method(compared), compared.table("predictions").to_pandas().fillna("none")
    assert sorted(results) == ["blend", "majority", "svm", "swmd", "tfidf", "wmd"]
    for method, own in predictions.groupby("method"):
        truth, answers, row = [*own.label, "art"], [*own.prediction, "none"], results[method]  # "empty" is an error
        assert row["error"] == pytest.approx(sum(map(str.__ne__, truth, answers)) / 33)
        assert row["macro_f1"] == pytest.approx(f1_score(truth, answers, labels=sorted(set(truth)), average="macro"))
        assert row["error_low"] < row["error"] < row["error_high"]
        assert (row["test_rows"], row["unanswered"]) == (33, answers.count("none"))
    errors = [row["error"] for row in results.values()]
    assert errors == sorted(errors)
    assert results["majority"]["p_value"] <= results["majority"]["p_adjusted"] < 0.001
    assert json.loads(results["svm"]["settings"]).keys() == {"C", "log_counts", "keep_stop_words"}
    assert (compared.folder / "errors.png").read_bytes().startswith(b"\x89PNG")


def test_every_row_is_accounted_for(compared):
    assert compared.rows("rejects", "id", "source", "reason") == [
        ("empty", "test", "empty"),
        ("unlabelled", "test", "no_label"),
    ]
    summary = compared.summary
    assert [summary["counts"][name] for name in ("read", "used", "rejected")] == [184, 182, 2]
    assert summary["best"] == next(iter(by_method(compared)))
    assert any("'sky'" in warning for warning in summary["warnings"])


def test_the_blend_in_a_comparison_is_the_one_that_train_builds(locally, compared, blend, odd_test_set):
    scored = locally("evaluate", model=blend, input=odd_test_set)
    own = [
        row[1:] for row in compared.rows("predictions", "method", "id", "prediction") if row[0] == "blend" and row[2]
    ]
    assert own == scored.rows("predictions", "id", "prediction")
    row, trained = by_method(compared)["blend"], Result(0, "", "", blend).summary
    assert row["error"] == pytest.approx(scored.summary["metrics"]["error"])
    for name in ("vote_weight", "sparse_weight", "l2"):
        assert json.loads(row["settings"])[name] == pytest.approx(trained["blend"][name], rel=0.01)


@pytest.mark.slow
def test_an_interrupted_comparison_of_random_splits_resumes(on_each, monkeypatch, tmp_path):
    rows = topic_documents(60).to_pydict()
    numbered = {"id": range(60), "label": [row % 3 for row in range(60)]}
    trees = [f"(S {text})" for text in rows["text"]]
    documents = write_parquet(tmp_path / "numbered.parquet", **rows | numbered, tree=trees)
    options = {"train": documents, "splits": 2, "tune_trials": 1, "tree_column": "tree", "output": tmp_path / "out"}
    with monkeypatch.context() as patch:
        patch.setattr(compare, "judge", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert on_each.attempt("compare", **options, methods="bm25").status == 130
    assert not (tmp_path / "out").exists()

    asked, partial = [], methods.partial
    monkeypatch.setattr(methods, "partial", lambda *task: asked.append(task[-1]) or partial(*task))
    result = on_each("compare", **options, methods="bm25,parse-groups", resume=True)
    assert asked == [["parse-groups"]] * 2
    assert result.summary["resumed"]
    assert [path.name for path in tmp_path.glob(".swmd*")] == []

    tested = result.table("predictions").to_pandas().groupby(["split", "method"]).id.apply(frozenset)
    assert tested[0, "bm25"] == tested[0, "parse-groups"] != tested[1, "bm25"]
    assert result.table("predictions").schema.field("prediction").type == pa.int64()
    errors = result.table("splits").to_pandas().groupby("method").error.mean().to_dict()
    assert {method: row["error"] for method, row in by_method(result).items()} == pytest.approx(errors)
    assert "36 test rows in 2 splits" in result.out
    assert all(f"{error:.2%}" in result.out for error in errors.values())


@pytest.mark.download
def test_the_encoder_knows_words_that_training_never_saw(locally, tmp_path):
    pets, cars = (
        ["my dog barks", "a cat sleeps", "the puppy plays"],
        ["my car stalls", "a truck brakes", "the bus stops"],
    )
    train = write_parquet(tmp_path / "train.parquet", text=pets + cars, label=[1, 1, 1, 2, 2, 2])
    (tmp_path / "test.csv").write_text("text,label\nkittens purr,1\nlorry engine,2\n")
    result = locally("compare", train=train, test=tmp_path / "test.csv", methods="encoder-knn,encoder-logistic")
    assert [(row["error"], row["prepare_seconds"] > 0) for row in by_method(result).values()] == [(0, True)] * 2


def test_a_set_skips_a_method_that_cannot_run_and_a_named_one_is_refused(locally, training_set):
    assert "parse-groups cannot run" in locally.refusal(
        "compare", train=training_set, methods="parse-groups", parser="no"
    )
    options = CompareOptions(train="t", output="o", methods="all", parser="no", encoder=f"hf:{training_set.parent}")
    job = Job("compare", options, LocalEngine(Progress()))
    left_out = set(METHOD_NAMES) - set(compare._available(job, options))
    assert left_out == job.facts["skipped"].keys() == {"parse-groups", "encoder-knn", "encoder-logistic"}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"methods": "svm,tfdif"}, "Did you mean 'tfidf'"), ({"test_where": "true"}, "Give --test too")],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        CompareOptions(train="t", output="o", **options)


@pytest.mark.parametrize(("labels", "message"), [("aaa", "--train has only the class 'a'"), ("abc", "too few to test")])
def test_too_little_to_compare_is_refused(locally, tmp_path, labels, message):
    documents = write_parquet(tmp_path / "few.parquet", text=["one", "two", "three"], label=list(labels))
    assert message in locally.refusal("compare", train=documents, methods="svm")
