"""Promotion, rollback, and scores that leave out a model's training rows."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from swmd_spark.app import cli
from tests.commands import flags, write_parquet
from tests.toy import topic_documents

FORMAT_1 = Path(__file__).parents[1] / "samples" / "format-1"


@pytest.fixture(scope="module")
def bad(data, training_set):
    options = flags(input=training_set, output=data / "weightless-model", groups="none", l1=1000, l2=1)
    assert cli.run(["train-sparse", *options]) == 0
    return data / "weightless-model"


@pytest.fixture
def mixed(tmp_path, training_set):
    """The training rows, exported with other ids, case and spacing; and 60 new rows, which have training rows' ids."""
    old = pq.read_table(training_set).to_pydict()
    new = topic_documents(60, 5).to_pydict()
    return write_parquet(
        tmp_path / "mixed.parquet",
        id=[f"export-{number}" for number in range(150)] + old["id"][:60],
        text=[f" {text.upper()}\n" for text in old["text"]] + new["text"],
        label=old["label"] + new["label"],
    )


def manifest(folder):
    return (folder / "manifest.json").read_bytes()


def test_a_candidate_is_promoted_only_if_it_is_no_worse_and_can_be_rolled_back(
    locally, tmp_path, sparse_model, bad, test_set
):
    current = tmp_path / "current"

    def promote(candidate, **more):
        return locally("promote", model=candidate, input=test_set, output=current, **more)

    assert promote(bad).summary["promotion"]["candidate_error"] == pytest.approx(2 / 3)
    assert "keeps no earlier model" in locally.refusal("promote", rollback=True, output=current)
    assert promote(sparse_model).summary["promotion"]["previous_error"] == pytest.approx(2 / 3)
    assert "Kept the model" in promote(bad, margin=0.1).out
    assert "already in service" in promote(sparse_model).out
    assert manifest(current) == manifest(sparse_model)

    assert locally("promote", rollback=True, output=current).summary["promotion"]["rolled_back"]
    assert (manifest(current), manifest(current / "withdrawn")) == (manifest(bad), manifest(sparse_model))
    assert "keeps no earlier model" in locally.refusal("promote", rollback=True, output=current)
    promote(sparse_model)
    assert [path.parent.name for path in sorted(current.rglob("manifest.json"))] == ["current", "previous"]
    assert "needs --model" in locally.refusal("promote", input=test_set, output=current)


def test_promote_leaves_out_the_training_rows_of_either_model(locally, tmp_path, sparse_model, mixed, test_set):
    current = tmp_path / "current"
    record = locally("promote", model=sparse_model, input=mixed, output=current).summary["promotion"]
    assert (record["rows"], record["training_rows"]) == (60, 150)
    newer = locally("train-sparse", input=mixed, where="id < 'e'", groups="none", l1=0, l2=1).folder
    assert "210 of the 210 labelled rows" in locally.refusal("promote", model=newer, input=mixed, output=current)
    assert manifest(current) == manifest(sparse_model)


@pytest.mark.slow_on_spark
def test_evaluate_sets_training_rows_apart(swmd, blend, mixed, training_set):
    scored = swmd("evaluate", model=blend, input=mixed)
    metrics = scored.summary["metrics"]
    assert (metrics["rows"], metrics["training_rows"]["rows"], len(scored.table("predictions"))) == (60, 150, 210)
    assert "All 150 labelled rows" in swmd.refusal("evaluate", model=blend / "sparse", input=training_set)


def test_an_index_knows_its_rows_by_their_exact_texts(locally, tmp_path, model, training_set):
    index = locally("index", model=model, input=training_set).folder
    assert "All 150 labelled rows" in locally.refusal("evaluate", index=index, input=training_set)


def test_a_sparse_model_with_no_record_is_judged_only_on_rows_with_a_new_word(locally, tmp_path):
    rows = write_parquet(tmp_path / "r.parquet", text=["good film", "good zebra", "dull yak"], label=["good"] * 3)
    locally("promote", model=FORMAT_1 / "sparse-model", input=rows, output=tmp_path / "current")
    record = json.loads((tmp_path / "current/summary.json").read_text())["promotion"]
    assert (record["rows"], record["training_rows"]) == (2, 1)
