import shutil

import pytest

from swmd_spark.app import cli
from swmd_spark.app.job import Job
from swmd_spark.files.places import LocalPlace
from swmd_spark.models.index import Index
from tests.commands import flags, write_parquet
from tests.toy import RAW

COLUMNS = ("query_id", "rank", "neighbor_id", "distance", "neighbor_label")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first_index(data, sky):
    documents = write_parquet(data / "first.parquet", id=[1, 2], text=["sun", "moon"])
    assert cli.run(["index", *flags(input=documents, output=data / "index", vectors=sky, append=True, **RAW)]) == 0
    return data / "index"


@pytest.fixture
def index(first_index, tmp_path):
    return shutil.copytree(first_index, tmp_path / "index")


def test_an_index_built_in_parts_searches_as_the_whole_corpus_does(swmd, tmp_path, training_set, test_set, model):
    swmd("index", input=training_set, where="label = 'art'", model=model, output=tmp_path / "index")
    before = contents(tmp_path / "index")
    assert "Added 100 documents" in swmd("index", input=training_set, append=True, output=tmp_path / "index").out
    assert before.items() < contents(tmp_path / "index").items()
    indexed = swmd("neighbors", queries=test_set, index=tmp_path / "index", model=model)
    direct = swmd("neighbors", queries=test_set, corpus=training_set, model=model)
    assert indexed.rows("neighbors", *COLUMNS) == direct.rows("neighbors", *COLUMNS)


@pytest.mark.slow_on_spark
def test_new_words_are_added_and_the_same_rows_change_nothing(swmd, tmp_path, index):
    (tmp_path / "day.csv").write_text("id,text\n2,moon\n3,star\n4,\n")
    swmd("index", input=tmp_path / "day.csv", append=True, output=index)
    before = contents(index)
    assert "Added 0 documents" in swmd("index", input=tmp_path / "day.csv", append=True, output=index).out
    assert contents(index) == before
    result = swmd("neighbors", queries=write_parquet(tmp_path / "q.parquet", id=["q"], text=["star"]), index=index)
    assert result.rows("neighbors", "rank", "neighbor_id", "distance") == [(1, 3, 0), (2, 2, 5), (3, 1, 10)]


@pytest.mark.slow_on_spark
def test_what_does_not_match_is_refused_and_changes_nothing(swmd, tmp_path, index, model, vectors):
    before, changed = contents(index), write_parquet(tmp_path / "c.parquet", id=[2, 3], text=["star", "rain"])
    assert "id 2, with another text" in swmd.refusal("index", input=changed, append=True, output=index)
    for other in ({"model": model}, {"vectors": vectors}, {"max_words": 3}):
        assert "does not match" in swmd.refusal("index", input=changed, append=True, output=index, **other)
        assert "does not match" in swmd.refusal("neighbors", queries=changed, index=index, **other)
    assert "--overwrite" in swmd.refusal("index", input=changed, output=index)
    assert "'x' does not fit" in swmd.refusal(
        "index", input=write_parquet(changed, id=["x"], text=["sun"]), append=True, output=index
    )
    assert contents(index) == before


def test_a_failed_append_leaves_the_index_as_it_was(on_each, tmp_path, index, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    before = contents(index)
    monkeypatch.setattr(Job, "complete", fail)
    result = on_each.attempt(
        "index", input=write_parquet(tmp_path / "d.parquet", id=[3], text=["star"]), append=True, output=index
    )
    assert (result.status, contents(index)) == (1, before)


def test_an_append_that_loses_a_race_tries_again_and_nothing_is_lost(on_each, tmp_path, index, monkeypatch):
    mine = write_parquet(tmp_path / "mine.parquet", id=[3, 4], text=["star", "snow"])
    theirs, complete = write_parquet(tmp_path / "theirs.parquet", id=[4, 5], text=["snow", "rain"]), Job.complete

    def let_the_other_finish_first(*arguments):
        monkeypatch.setattr(Job, "complete", complete)
        assert cli.run(["index", *flags(input=theirs, append=True, output=index)]) == 0
        complete(*arguments)

    monkeypatch.setattr(Job, "complete", let_the_other_finish_first)
    assert "Added 1 documents" in on_each("index", input=mine, append=True, output=index).out
    assert Index.open(LocalPlace(index)).total("documents") == 5
    found = on_each("neighbors", queries=write_parquet(mine, id=[0], text=["sun"]), index=index).rows(
        "neighbors", "neighbor_id", "distance"
    )
    assert found == [(1, 0), (2, 5), (3, 10), (4, pytest.approx(26**0.5)), (5, 5)]
    shutil.rmtree(index / "appends" / "000001")
    assert "is missing" in on_each.refusal("neighbors", queries=mine, index=index)
