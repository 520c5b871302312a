import re
import shutil

import pyarrow.parquet as pq
import pytest

from swmd_spark.app import cli, neighbors
from swmd_spark.app.job import Job
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.spark.whole_files import SparkTaskFiles
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import LocalPlace
from swmd_spark.progress import Progress
from swmd_spark.search import corpus as corpora
from swmd_spark.search.distance import Distance
from swmd_spark.storage import scratch
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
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


@pytest.mark.slow_on_spark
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
    assert StoredIndex.open(LocalPlace(index)).count == 5
    found = on_each("neighbors", queries=write_parquet(mine, id=[0], text=["sun"]), index=index).rows(
        "neighbors", "neighbor_id", "distance"
    )
    assert found == [(1, 0), (2, 5), (3, 10), (4, pytest.approx(26**0.5)), (5, 5)]


@pytest.mark.parametrize("lost", ["appends/000001", "appends/000002", "appends"])
def test_a_lost_change_does_not_bring_deleted_rows_back(locally, tmp_path, index, sky, lost):
    rows = write_parquet(tmp_path / "d.parquet", id=[3], text=["star"])
    locally("index", input=rows, append=True, output=index)
    locally("index", input=rows, delete=True, output=index)
    shutil.rmtree(index / "_commits")  # as if the run had died just after its commit
    locally("index", input=rows, delete=True, output=index)
    shutil.rmtree(index / lost)
    assert "appends/000002 is missing" in locally.refusal("neighbors", queries=rows, index=index)
    assert "is missing" in locally.refusal("index", input=rows, append=True, output=index)
    locally("index", input=rows, vectors=sky, overwrite=True, output=index)


def found(run, index, tmp_path, **options):
    queries = write_parquet(tmp_path / "sun.parquet", id=[0], text=["sun"])
    return dict(run("neighbors", queries=queries, index=index, **options).rows("neighbors", "neighbor_id", "distance"))


def all_text(folder):
    """Return all that the files of a folder say, with Parquet decoded."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    tables = (repr(pq.read_table(path).to_pylist()) for path in files if path.suffix == ".parquet")
    return " ".join([*tables, *(path.read_bytes().decode("latin-1") for path in files)])


@pytest.mark.slow_on_spark
def test_upsert_delete_and_compact_and_each_again(swmd, tmp_path, index):
    (day := tmp_path / "day.csv").write_text("id,text\n1,sun\n2,star\n3,rain\n4,hail\n")
    (gone := tmp_path / "gone.csv").write_text("id\n4\n4\n77\nx\n")
    for options, said, again, expected in [
        ({"input": day, "upsert": True}, "1 were replaced", "0 were replaced", {1: 0, 2: 10, 3: 5, 4: 1000}),
        ({"input": gone, "delete": True}, "Deleted 1 doc", "Deleted 0 doc", {1: 0, 2: 10, 3: 5}),
        ({"compact": True}, "3 documents in one part", "3 documents in one part", {1: 0, 2: 10, 3: 5}),
        ({"input": day, "append": True}, "Added 1 doc", "Added 0 doc", {1: 0, 2: 10, 3: 5, 4: 1000}),
    ]:
        assert said in swmd("index", output=index, **options).out
        before = contents(index)
        assert again in swmd("index", output=index, **options).out
        assert contents(index) == before
        assert found(swmd, index, tmp_path) == expected
    assert sorted(path.name for path in (index / "appends").iterdir()) == ["000003", "000004"]


def test_compaction_leaves_nothing_of_what_was_deleted(locally, tmp_path, sky):
    columns = {"id": ["ann", "bartholomew", "cornelius"], "note": ["x", "confidential", "classified"]}
    rows = write_parquet(tmp_path / "d.parquet", text=["sun", "sun hail xylophone", "quixotic"], **columns)
    index = locally("index", input=rows, vectors=sky, keep_columns="note", **RAW).folder
    secrets = ["bartholomew", "cornelius", "confidential", "hail", "xylophone", "quixotic"]
    assert all(word in all_text(index) for word in secrets)
    locally("index", input=rows, where="id != 'ann'", delete=True, output=index)
    (index / "notes.txt").write_text("mine")
    locally("index", compact=True, output=index)
    assert [word for word in secrets if word in all_text(index)] == []
    assert found(locally, index, tmp_path) == {"ann": 0}
    (index / "notes.txt").unlink()
    locally("index", input=rows, delete=True, output=index)
    locally("index", compact=True, output=index)
    assert found(locally, index, tmp_path) == {}
    locally("index", input=rows, append=True, output=index)
    assert found(locally, index, tmp_path) == {"ann": 0, "bartholomew": 500}
    assert "Wrote an index" in locally("index", input=rows, vectors=sky, overwrite=True, output=index, **RAW).out


@pytest.mark.slow_on_spark
def test_compaction_erases_words_that_a_model_has_weighed(swmd, tmp_path, sky):
    texts = ["sun moon", "sun hail", "sun star", "sun rain"]
    rows = write_parquet(tmp_path / "d.parquet", id=[1, 2, 3, 4], text=texts)
    model = swmd("train", input=rows, vectors=sky, method="idf", **RAW).folder
    index = swmd("index", input=rows, where="id < 4", model=model).folder
    swmd("index", input=write_parquet(tmp_path / "new.parquet", id=[3], text=["moon"]), upsert=True, output=index)
    swmd("index", input=rows, where="id = 2", delete=True, output=index)
    (left_over := index / "appends/.swmd-draft-9999999999-00000000-1-00000000").mkdir()
    (left_over / "texts").write_text("hail")
    queries = write_parquet(tmp_path / "q.parquet", id=[0], text=["rain moon sun"])
    before = swmd("neighbors", queries=queries, index=index).rows("neighbors", *COLUMNS[:4])
    swmd("index", compact=True, output=index)
    assert not re.search(r"hail|star(?!t)", all_text(index))
    assert swmd("neighbors", queries=queries, index=index, model=model).rows("neighbors", *COLUMNS[:4]) == before

    swmd("index", input=rows, append=True, where="id = 4", output=index)
    swmd("index", input=rows, delete=True, output=index)
    swmd("index", compact=True, output=index)
    assert not re.search("sun|moon|rain", all_text(index))
    swmd("index", input=rows, append=True, output=index)
    assert found(swmd, index, tmp_path).keys() == {1, 2, 3, 4}


@pytest.mark.slow_on_spark
def test_a_compacted_index_keeps_its_model(swmd, tmp_path, training_set, test_set, model):
    index = swmd("index", input=training_set, model=model).folder
    swmd("index", input=test_set, upsert=True, output=index)
    swmd("index", input=training_set, where="label != 'art'", delete=True, output=index)
    before = swmd("neighbors", queries=test_set, index=index).rows("neighbors", *COLUMNS)
    swmd("index", compact=True, output=index)
    assert swmd("neighbors", queries=test_set, index=index, model=model).rows("neighbors", *COLUMNS) == before


@pytest.mark.slow_on_spark
def test_batches_outlast_compaction(swmd, tmp_path, sky):
    index = tmp_path / "index"
    for batch, ids, texts in (("a", [1, 2, 3], ["sun", "moon", "rain"]), ("b", [2, 4], ["star", "hail"])):
        rows = write_parquet(tmp_path / "d.parquet", id=ids, text=texts)
        swmd("index", input=rows, upsert=True, batch=batch, output=index, vectors=sky, **RAW)
    swmd("index", input=write_parquet(tmp_path / "d.parquet", id=[1]), delete=True, output=index)
    for _ in range(2):
        assert found(swmd, index, tmp_path, before_batch="b") == {3: 5}
        assert found(swmd, index, tmp_path, before_batch="c") == {2: 10, 3: 5, 4: 1000}
        assert "no batch before a" in swmd.refusal("neighbors", queries=rows, index=index, before_batch="a")
        swmd("index", compact=True, output=index)


def test_wrong_changes_are_refused(locally, tmp_path, index):
    texts = write_parquet(tmp_path / "d.parquet", text=["sun"])
    assert "not both" in locally.refusal("index", input=texts, upsert=True, delete=True, output=index)
    assert "needs --input" in locally.refusal("index", delete=True, output=index)
    assert "reads no --input" in locally.refusal("index", input=texts, compact=True, output=index)
    assert "no column 'id'" in locally.refusal("index", input=texts, delete=True, output=index)
    assert "does not exist" in locally.refusal("index", compact=True)
    locally("index", compact=True, output=index)
    shutil.rmtree(index / "appends")
    assert "appends/000001 is missing" in locally.refusal("neighbors", queries=texts, index=index)


def meanwhile(monkeypatch, owner, name, *commands):
    """Let other runs do their work just before the next call of a function."""
    function = getattr(owner, name)

    def after_the_others(*arguments, **options):
        monkeypatch.setattr(owner, name, function)
        assert not any(cli.run(["index", *flags(**command, engine="local")]) for command in commands)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, after_the_others)


@pytest.mark.parametrize(("owner", "moment"), [(Distance, "prepare"), (Job, "complete"), (Draft, "claim")])
def test_a_change_is_not_lost_to_a_compaction_beside_it(locally, tmp_path, index, monkeypatch, owner, moment):
    theirs = {"input": write_parquet(tmp_path / "theirs.parquet", id=[5], text=["rain"]), "append": True}
    meanwhile(monkeypatch, owner, moment, theirs | {"output": index}, {"compact": True, "output": index})
    locally("index", input=write_parquet(tmp_path / "mine.parquet", id=[2], text=["star"]), upsert=True, output=index)
    assert found(locally, index, tmp_path) == {1: 0, 2: 10, 5: 5}
    assert sorted(path.name for path in (index / "appends").iterdir()) == ["000002", "000003"]


def test_a_compaction_takes_in_a_change_that_beat_it(locally, tmp_path, index, monkeypatch):
    gone = write_parquet(tmp_path / "gone.parquet", id=[2])
    meanwhile(monkeypatch, Job, "complete", {"input": gone, "delete": True, "output": index})
    locally("index", compact=True, output=index)
    assert "moon" not in all_text(index)
    assert found(locally, index, tmp_path) == {1: 0}


@pytest.mark.parametrize(("owner", "moment"), [(SavedFolder, "files"), (neighbors, "search_with_quality")])
@pytest.mark.slow_on_spark
def test_a_search_outlasts_a_compaction_or_a_new_index(request, tmp_path, index, sky, monkeypatch, owner, moment):
    run = request.getfixturevalue("on_spark" if request.config.getoption("--both-engines") else "locally")
    meanwhile(monkeypatch, owner, moment, {"compact": True, "output": index})
    assert found(run, index, tmp_path) == {1: 0, 2: 5}
    rows = write_parquet(tmp_path / "d.parquet", id=[7, 8], text=["star", "hail"])
    meanwhile(monkeypatch, owner, moment, {"input": rows, "overwrite": True, "output": index, "vectors": sky, **RAW})
    assert found(run, index, tmp_path) == {7: 10, 8: 1000}


@pytest.mark.parametrize("emptied", [False, True])
def test_an_append_after_an_overwrite_that_died_between_its_renames(locally, tmp_path, index, emptied):
    index.rename(str(scratch.companion(LocalPlace(index), "replaced")))
    if emptied:
        index.mkdir()
    locally("index", input=write_parquet(tmp_path / "d.parquet", id=[3], text=["star"]), append=True, output=index)
    assert found(locally, index, tmp_path) == {1: 0, 2: 5, 3: 10}


@pytest.mark.slow
def test_spark_reads_and_writes_blocks_that_its_tasks_cannot_reach(
    on_spark, locally, tmp_path, monkeypatch, training_set, test_set, model
):
    monkeypatch.setattr(corpora, "BLOCK_WORDS", 400)
    monkeypatch.setattr(SparkTaskFiles, "reaches", lambda *_: False)
    index = on_spark("index", input=training_set, model=model, keep_columns="label", output=tmp_path / "index").folder
    on_spark("index", input=training_set, where="id < 'd0-020'", delete=True, output=index)
    on_spark("index", input=test_set, append=True, output=index)
    assert len(list(index.glob("blocks/*.txt"))) > 3
    options = {"queries": test_set, "k": 3, "exclude_self": True, "index": index, "corpus_where": "label != 'sea'"}
    options |= {"output": tmp_path / "found", "overwrite": True}
    for more in ({}, {"within": "label"}):
        expected = locally("neighbors", **options, **more).rows("neighbors", *COLUMNS)
        assert len(expected) == (60 if more else 90)
        with monkeypatch.context() as patch:
            patch.setattr(SparkTaskFiles, "too_large_to_share", lambda *_: True)
            assert on_spark("neighbors", **options, **more).rows("neighbors", *COLUMNS) == expected

    block = max(index.glob("blocks/*.txt"))
    block.write_bytes(block.read_bytes()[::-1])
    monkeypatch.setattr(SparkTaskFiles, "too_large_to_share", lambda *_: True)
    result = on_spark("neighbors", **options, within="label")
    assert result.rows("neighbors", *COLUMNS) == expected
    assert any(block.name in warning for warning in result.summary["warnings"])


@pytest.mark.slow_on_spark
def test_the_texts_are_those_of_the_live_documents(swmd, tmp_path, sky):
    index = tmp_path / "index"
    for batch, ids, texts in (("a", [1, 2, 3], ["Sun!", "moon", "rain"]), ("b", [2, 4], ["The star", "hail"])):
        rows = write_parquet(tmp_path / "d.parquet", id=ids, text=texts, shop=ids)
        swmd("index", input=rows, upsert=True, batch=batch, keep_columns="shop", output=index, vectors=sky, **RAW)
    swmd("index", input=write_parquet(tmp_path / "d.parquet", id=[3]), delete=True, output=index)

    def texts_in(stored, where=None):
        with LocalEngine(Progress()) as engine:
            return {row["id"]: row["text"] for row in stored.texts(engine, where).collect().to_pylist()}

    for _ in range(2):
        stored = StoredIndex.open(LocalPlace(index))
        assert texts_in(stored) == {1: "Sun!", 2: "The star", 4: "hail"}
        assert texts_in(stored, "shop > 1") == {2: "The star", 4: "hail"}
        assert texts_in(stored.before("b")) == {1: "Sun!"}
        swmd("index", compact=True, output=index)
