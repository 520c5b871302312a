"""Commands write the released tables. With text for ids and labels, the samples' tests check the other commands."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commands import write_parquet
from tests.release.layouts import assert_layout
from tests.toy import topic_documents

TEXTS = topic_documents(30)["text"]
IS_ART = [row % 3 == 0 for row in range(30)]
TYPED = ("int32", "bool")
KINDS = [("string", "string"), TYPED]


def written(folder, ids, labels):
    """Write 30 documents, of which the last has a label that its neighbours will dispute, and an empty one."""
    return write_parquet(
        folder / "documents.parquet",
        id=pa.array(range(31)).cast(ids),
        text=[*TEXTS.to_pylist()[:29], "art1 art2 art3 art4 art5", ""],
        label=pa.array([*IS_ART, True]).cast(labels),
    )


@pytest.fixture
def documents(tmp_path):
    return written(tmp_path, *TYPED)


@pytest.mark.slow_on_spark
def test_a_distance_model_and_its_report(swmd, tmp_path, vectors):
    documents = written(tmp_path, "string", "string")
    model = swmd("train", input=documents, vectors=vectors, method="swmd", steps=1)
    assert_layout(model.folder, "train")
    assert model.rows("rejects", "id") == [("30",)]
    report = swmd("report", model=model.folder, input=documents)
    assert "metrics" not in report.summary
    assert "of these rows were in training" in (report.folder / "report.html").read_text()
    assert ("29",) in report.rows("label_errors", "id")


@pytest.mark.slow_on_spark
def test_a_blend_and_the_commands_that_use_it_keep_the_inputs_types(swmd, tmp_path, vectors, documents):
    model = swmd("train", input=documents, vectors=vectors, steps=1).folder
    assert_layout(model, "train, blend", *TYPED)
    rows = pq.read_table(documents).to_pydict()
    types = pq.read_schema(documents)
    rows["text"] = [f"{text} {text}" for text in rows["text"]]
    pq.write_table(pa.table(rows, types), unseen := tmp_path / "unseen.parquet")
    for command in ("evaluate", "explain", "report"):
        assert_layout(swmd(command, model=model, input=unseen).folder, command, *TYPED)

    ids = pa.array([0, 1], pa.int32())
    pairs = write_parquet(tmp_path / "pairs.parquet", left_id=ids[:1], right_id=ids[1:])
    assert_layout(swmd("explain", model=model, input=documents, pairs=pairs).folder, "explain, pairs", *TYPED)

    index = swmd("index", model=model, input=documents, where="id < 20").folder
    assert_layout(index, "index, learned", *TYPED)
    swmd("index", input=documents, append=True, output=index)
    assert_layout(index / "appends" / "000001", "index, addition", *TYPED)
    assert_layout(swmd("neighbors", index=index, queries=documents, k=1).folder, "neighbors", *TYPED)

    empty = write_parquet(tmp_path / "empty.parquet", id=ids[:1], text=["..."])
    for command in ("predict", "explain"):
        result = swmd(command, model=model, input=empty, max_rejected=1)
        assert_layout(result.folder, f"{command}, unlabelled", *TYPED)
        assert result.table("predictions").num_rows == 0


def test_a_sparse_model(swmd, tmp_path):
    model = swmd("train-sparse", input=written(tmp_path, "string", "string"), l1=0.05, l2=0.1, group_strength=0.02)
    assert_layout(model.folder, "train-sparse")


@pytest.mark.slow_on_spark
@pytest.mark.parametrize(("ids", "labels"), KINDS)
def test_a_comparison(swmd, tmp_path, ids, labels):
    result = swmd("compare", train=written(tmp_path, ids, labels), methods="majority,tfidf", tune_trials=1)
    assert_layout(result.folder, "compare", ids, labels)


@pytest.mark.slow_on_spark
def test_a_search_that_finds_nothing_still_writes_its_columns(swmd, tmp_path, vectors):
    lone = write_parquet(tmp_path / "lone.parquet", id=pa.array([0], pa.int32()), text=["art1"])
    distances = swmd("distances", input=lone, vectors=vectors)
    neighbors = swmd("neighbors", queries=lone, corpus=lone, vectors=vectors, exclude_self=True)
    assert_layout(distances.folder, "distances", *TYPED)
    assert_layout(neighbors.folder, "neighbors, unlabelled", *TYPED)
    assert distances.table("distances").num_rows == neighbors.table("neighbors").num_rows == 0
