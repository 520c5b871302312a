"""The trials of each request, on stores that are simulated. `scripts/faults` has a sample of them on S3."""

import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.local_rows import LocalRows
from swmd_spark.errors import InputError, SwmdError
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import LocalPlace
from swmd_spark.storage import journal, lock, scratch
from swmd_spark.storage.output import Draft, standing
from tests.faults.stores import CHANGES, DOWN, REFUSED, REQUESTS, UNANSWERED, InMemory, MemoryPlace, files_of
from tests.faults.trials import Trials, content, make_cases

REPLACING = "A publish over an index"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return make_cases(tmp_path_factory.mktemp("cases"), "local")


@pytest.fixture(params=["S3", "HDFS"])
def store(request, monkeypatch, tmp_path_factory):
    """A store in memory, which the local engine is taught to reach."""
    store, write_locally = InMemory(renames_whole=request.param == "HDFS"), LocalRows.write

    def locate(_, location):
        return MemoryPlace(store, location) if location.startswith("memory:") else LocalPlace(location)

    def write(rows, folder, *more, **options):
        measures = write_locally(rows, LocalPlace(table := tmp_path_factory.mktemp("table")), *more, **options)
        for name, data in files_of(table).items():
            (folder / name).write(data)
        return measures

    monkeypatch.setattr(LocalEngine, "locate", locate)
    monkeypatch.setattr(LocalRows, "write", write)
    return store


@pytest.mark.parametrize("name", ["A first publish", REPLACING, "An append", "A promotion"])
def test_each_request_fails_in_turn(store, cases, name):
    trials = Trials(store, cases[name])
    assert trials.each(REFUSED, REQUESTS) > 15
    assert trials.each(DOWN, CHANGES) == trials.each(UNANSWERED, CHANGES) > 5


@pytest.mark.parametrize(
    "name", ["`distances --overwrite`", "`index --append`, to none", "`index --append`", "`promote`"]
)
def test_a_command_dies_at_each_rename(store, cases, name):
    assert Trials(store, cases[name]).each(DOWN, ["copy"]) > 0


CHANGING = ["`index --upsert`", "`index --delete`", "`index --compact`"]


@pytest.mark.parametrize("name", CHANGING)
def test_a_change_to_an_index_dies_at_each_rename(store, cases, name):
    assert cases[name].trials(store).each(DOWN, ["copy"]) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGING)
def test_each_request_of_a_change_to_an_index_fails_in_turn(store, cases, name):
    trials = cases[name].trials(store)
    assert trials.each(REFUSED, REQUESTS) > 15
    assert trials.each(DOWN, CHANGES) == trials.each(UNANSWERED, CHANGES) > 5


@pytest.mark.slow
def test_a_compaction_dies_at_each_removal(cases, store):
    assert cases["`index --compact`"].trials(store).each(DOWN, ["delete"]) > 5


def test_runs_on_an_object_store_wait_for_the_lock(cases, monkeypatch):
    """A second run starts while the first is moving its files in, and must neither undo that nor take its number."""
    store, claimed = InMemory(renames_whole=False), []
    slot, waiting = store.new_output({}), threading.Event()

    def claim(name):
        with Draft(slot) as draft:
            (draft.place / name).write(b"")
            draft.finish({})
            claimed.append((name, draft.claim(slot)))

    def move_file(source, target, move=MemoryPlace.move_file):
        if not second.ident:
            second.start()
            assert waiting.wait(30)
        move(source, target)

    second = threading.Thread(target=claim, args=["second"])
    monkeypatch.setattr(journal, "_AT_ONCE", 1)
    monkeypatch.setattr(MemoryPlace, "move_file", move_file)
    monkeypatch.setattr(lock.random, "uniform", lambda *_: waiting.set() or 0.01)
    claim("first")
    second.join()
    assert sorted(claimed) == [("first", True), ("second", False)]
    assert store.files(slot.parent).keys() == {"out/first", "out/summary.json", "out/_SUCCESS"}


def test_the_lock_of_a_run_that_died_on_another_machine_expires(monkeypatch):
    store = InMemory(renames_whole=False)
    output = store.new_output({})
    output.sibling(f"{scratch.companion(output, 'lock').name}-{int(time.time())}-00000000-1-00000000").write(b"")
    monkeypatch.setattr(lock, "SILENT_SECONDS", 0.05)
    with lock.locked(output):
        assert len(store.objects) == 1
    assert not store.objects


def test_recovery_may_itself_be_cut_short(cases):
    store, case = InMemory(renames_whole=False), cases[REPLACING]
    trials = Trials(store, case)

    @settings(max_examples=20)
    @given(
        st.integers(10, 60), st.lists(st.tuples(st.sampled_from([DOWN, UNANSWERED]), st.integers(0, 40)), max_size=3)
    )
    def check(first, later):
        output = store.new_output(case.earlier)
        for fault, number in [(DOWN, first), *later]:
            trials.check(output, trials.disturbed(output, fault, number, CHANGES))
        trials.retry(output)

    check()


def cut_short(store, case, renames):
    output = store.new_output(case.earlier)
    with store.gate.failing(DOWN, renames, ["copy"]), pytest.raises(OSError, match="refused"):
        case.run(output)
    return output


@pytest.mark.parametrize(("store", "renames"), [("HDFS", 1), ("S3", 5), ("S3", 15)], indirect=["store"])
def test_an_append_after_an_overwrite_that_was_cut_short(store, cases, locally, tmp_path, renames):
    output = cut_short(store, cases[REPLACING], renames)
    assert not (output / "_SUCCESS").exists()
    (day := tmp_path / "day.csv").write_text("id,text,label\n9,snow,a\n")
    assert "which now has 5" in locally("index", input=day, append=True, output=output.uri).out


@pytest.mark.parametrize("renames", [5, 15])
def test_the_user_may_remove_an_output_that_was_cut_short(cases, renames):
    store, case = InMemory(renames_whole=False), cases[REPLACING]
    (output := cut_short(store, case, renames)).delete()
    assert not standing(output).exists() or StoredIndex.open(output).count == 4
    Trials(store, case).retry(output)


def test_recovery_spares_what_the_user_has_put_in_the_output(cases):
    store, case = InMemory(renames_whole=False), cases["A first publish"]
    output = cut_short(store, case, 2)
    (output / "notes.txt").write(b"mine")
    with pytest.raises(InputError, match=r"holds notes\.txt"):
        case.run(output)
    assert store.files(output) == {"notes.txt": b"mine"}


def test_a_file_that_arrives_cut_is_not_published(cases, monkeypatch):
    def move_file(source, target, move=MemoryPlace.move_file):
        move(source, target)
        if ".swmd-draft-" in source.uri and source.name == "manifest.json":
            target.write(target.read()[:-1])

    store, case = InMemory(renames_whole=False), cases[REPLACING]
    monkeypatch.setattr(MemoryPlace, "move_file", move_file)
    with pytest.raises(SwmdError, match=r"manifest\.json changed"):
        case.run(output := store.new_output(case.earlier))
    assert content(store.files(output)) == content(case.earlier)
