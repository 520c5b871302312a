"""The saved index of format 1, which has had one addition, can still be searched and added to."""

import shutil
from pathlib import Path

import pytest

from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import LocalPlace
from tests.commands import write_parquet
from tests.release.layouts import assert_layout

SAMPLE = Path(__file__).parents[1] / "samples" / "format-1" / "index"
ROWS = {
    "id": ["a", "b", "c", "d"],
    "text": ["sun moon", "moon star", "rain", "snow"],
    "label": ["sky", "sky", "weather", "weather"],
}
COLUMNS = ("query_id", "rank", "neighbor_id", "neighbor_label", "distance")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def index(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "index")


@pytest.fixture
def appending(index, moved_vectors):
    return {"output": index, "append": True, "moved_vectors": moved_vectors}


@pytest.fixture
def searching(tmp_path, index, moved_vectors):
    """The index never saw `hail`."""
    queries = write_parquet(tmp_path / "queries.parquet", id=["known", "new"], text=["moon", "hail"])
    return {"index": index, "queries": queries, "moved_vectors": moved_vectors}


def test_it_is_searched_with_its_addition(swmd, searching):
    result = swmd("neighbors", **searching)
    assert result.rows("neighbors", *COLUMNS) == [
        ("known", 1, "d", "weather", pytest.approx(2.236068)),
        ("known", 2, "a", "sky", 2.5),
        ("known", 3, "b", "sky", 2.5),
        ("known", 4, "c", "weather", pytest.approx(3.162278)),
        ("new", 1, "b", "sky", pytest.approx(995.5201)),
        ("new", 2, "a", "sky", pytest.approx(998.5040)),
        ("new", 3, "d", "weather", pytest.approx(999.0125)),
        ("new", 4, "c", "weather", pytest.approx(1000.0125)),
    ]
    assert_layout(result.folder, "neighbors")


@pytest.mark.slow_on_spark
def test_its_own_rows_add_nothing(swmd, tmp_path, index, appending):
    assert "Added 0 documents" in swmd("index", input=write_parquet(tmp_path / "d.parquet", **ROWS), **appending).out
    assert contents(index) == contents(SAMPLE)


@pytest.mark.slow_on_spark
def test_a_changed_text_is_refused_even_with_the_same_words(swmd, tmp_path, index, appending):
    changed = write_parquet(tmp_path / "d.parquet", **ROWS | {"text": ["moon sun", "moon star", "rain", "hail"]})
    assert "id 'a', 'd', with another text" in swmd.refusal("index", input=changed, **appending)
    assert contents(index) == contents(SAMPLE)


@pytest.mark.slow_on_spark
def test_a_new_row_with_a_new_word_is_added_and_found(swmd, tmp_path, index, appending, searching):
    rows = write_parquet(tmp_path / "d.parquet", id=["d", "e"], text=["snow", "hail"], label=["weather", "ice"])
    assert "Added 1 documents" in swmd("index", input=rows, **appending).out
    assert contents(SAMPLE).items() < contents(index).items()
    assert_layout(index / "appends" / "000002", "index, addition")
    assert swmd("neighbors", k=1, **searching).rows("neighbors", *COLUMNS) == [
        ("known", 1, "d", "weather", pytest.approx(2.236068)),
        ("new", 1, "e", "ice", 0),
    ]


@pytest.mark.slow_on_spark
def test_it_takes_upserts_deletes_and_compaction(swmd, tmp_path, index, moved_vectors, searching):
    rows = write_parquet(tmp_path / "d.parquet", id=["b"], text=["hail"], label=["ice"])
    swmd("index", input=rows, upsert=True, output=index, moved_vectors=moved_vectors)
    swmd("index", input=write_parquet(tmp_path / "gone.parquet", id=["d"]), delete=True, output=index)
    for _ in range(2):
        assert swmd("neighbors", k=1, **searching).rows("neighbors", *COLUMNS) == [
            ("known", 1, "a", "sky", 2.5),
            ("new", 1, "b", "ice", 0),
        ]
        assert (
            swmd("neighbors", corpus_where="label = 'weather'", **searching).rows("neighbors", "neighbor_id")
            == [("c",)] * 2
        )
        swmd("index", compact=True, output=index)
    assert sorted(StoredIndex.open(LocalPlace(index)).distance.words) == ["hail", "moon", "rain", "sun"]
