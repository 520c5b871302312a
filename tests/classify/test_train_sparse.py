import json

import numpy as np
import pytest

from swmd_spark.settings.budget import Budget
from tests.commands import write_parquet
from tests.sparse_examples import class_probabilities, reviews, trained

FIXED = {"l1": 0.05, "l2": 0.1, "group_strength": 0.02}


def written(folder, rows, name="input.parquet", **more):
    texts, labels = zip(*rows, strict=True)
    return write_parquet(folder / name, id=list(range(len(rows))), text=texts, label=labels, **more)


@pytest.mark.slow_on_spark
def test_a_tuned_model_labels_new_text_and_every_row_is_accounted_for(swmd, tmp_path):
    rows, new = reviews(90, (7, 8, 9)), reviews(30, (7, 8, 9), seed=1)
    model = swmd(
        "train-sparse", input=written(tmp_path, [*rows, ("...", 7), ("No label.", None)]), tune=True, tune_trials=2
    )
    assert model.rows("rejects", "id", "reason") == [(90, "empty"), (91, "no_label")]
    assert model.summary["shards"] == 1
    assert len(model.summary["tuning"]["path"]) > 3
    assert len(model.summary["tuning"]["trials"]) == 2
    assert len(model.table("word_weights")) == 3 * model.summary["words"]["total"]

    test = written(tmp_path, [*new, ("Unheard of.", 7), (None, 8)], "test.parquet")
    scored = swmd("evaluate", model=model.folder, input=test)
    assert scored.rows("rejects", "id", "reason") == [(30, "no_known_words"), (31, "empty")]
    predictions = scored.table("predictions").sort_by("id").to_pylist()
    expected = class_probabilities(trained(rows, budget=Budget(tune_trials=2)).model, [text for text, _ in new])
    found = [[dict(row["probabilities"])[label] for label in (7, 8, 9)] for row in predictions]
    lesser, expected_lesser = (np.sort(each)[:, :2] for each in (found, expected))  # calibration moves the top class
    np.testing.assert_allclose(lesser[:, 0] / lesser[:, 1], expected_lesser[:, 0] / expected_lesser[:, 1], atol=1e-4)
    assert [row["prediction"] for row in predictions] == list(7 + expected.argmax(axis=1))
    wrong = sum(row["prediction"] != row["label"] for row in predictions)
    assert scored.summary["metrics"]["error"] == pytest.approx((wrong + 2) / 32)


@pytest.mark.slow_on_spark
def test_a_known_optimum_from_tokens_and_a_groups_table_on_four_shards(swmd, tmp_path, sample_data):
    case = json.loads((sample_data / "oracles" / "group_lasso_cases.json").read_text())[2]
    tokens = [[f"W{word:02}" for word, count in enumerate(row) for _ in range(count)] for row in case["X"]]
    lines = [f"{number},W{word:02}" for number, group in enumerate(case["groups"]) for word in group]
    (tmp_path / "groups.csv").write_text("\n".join(["Group,Word", *lines]))
    model = swmd(
        "train-sparse",
        input=write_parquet(tmp_path / "input.parquet", tokens=tokens, label=case["y"]),
        tokens_column="tokens",
        groups_table=tmp_path / "groups.csv",
        features="counts",
        shards=4,
        **{name: case[name] for name in FIXED},
    )
    assert model.summary["objective"] == pytest.approx(case["objective"], rel=1e-4)
    _, weights, labels = zip(*model.rows("word_weights", "word", "weight", "label"), strict=True)
    np.testing.assert_allclose(weights, case["weights"], atol=0.02)
    assert set(labels) == {1}
    assert not list(tmp_path.glob(".*"))  # no checkpoint is left


@pytest.mark.slow_on_spark
def test_supplied_trees_and_clusters_choose_the_groups_and_text_rules_are_stored(swmd, tmp_path):
    rows = [("The good, good film", True), ("The bad film", False)]
    source = written(tmp_path, rows, Parse=["(4 (2 The) (4 good film))", "(0 (2 The) (0 bad film))"])
    (tmp_path / "paths").write_text("0\tgood\t2\n1\tbad\t1\n")
    options = {"tree_column": "parse", "brown_paths": tmp_path / "paths", "stop_words": "english", "max_words": 1}
    model = swmd("train-sparse", input=source, max_iterations=2, **options, **FIXED)
    assert model.summary["group_kinds"] == ["brown", "parse"]
    assert model.summary["truncated_documents"] == 2
    assert "the" not in model.table("vocabulary")["word"].to_pylist()
    assert "warning: ADMM stopped at --max-iterations 2" in model.err
    predicted = swmd(
        "predict", model=model.folder, input=written(tmp_path, [("the", True), ("good good bad film", None)])
    )
    assert predicted.rows("rejects", "id", "reason") == [(0, "no_known_words")]
    assert predicted.rows("predictions", "id", "prediction") == [(1, True)]
    assert predicted.summary["truncated_documents"] == 1


@pytest.mark.slow_on_spark
def test_bad_input_is_refused_and_leaves_nothing(swmd, tmp_path):
    source = written(tmp_path, [("good", "a"), ("bad", "b")], tree=["(S good)", "(S (A bad)"])
    (tmp_path / "paths").write_text("0\tgood\t2\nbad\n")
    (tmp_path / "groups.csv").write_text("group,word\n1,good\n2,\n")
    before = set(tmp_path.iterdir())
    for options, message in [
        ({"l2": -1}, "--l2 must be at least 0"),
        ({"brown_paths": tmp_path / "paths"}, "paths, line 2: it has 1 field"),
        ({"groups_table": tmp_path / "groups.csv"}, "the row with group '2' and word None is incomplete"),
        ({"tree_column": "trees"}, "no column 'trees'"),
        ({"where": "label = 'a'"}, "only the class 'a'"),
        (
            {"id_column": "label", "input": written(tmp_path, reviews(3), "twice.parquet")},
            "more than one row with the id",
        ),
        ({"tree_column": "tree", "shards": 2}, "The tree of row 1 is malformed: a '(' is never closed"),
    ]:
        assert message in swmd.refusal("train-sparse", **{"input": source, **options})
    assert set(tmp_path.iterdir()) == before | {tmp_path / "twice.parquet"}
