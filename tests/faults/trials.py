"""Fail each storage request of a publish, a change to an index and a promotion in turn, and check what is promised."""

import functools
import io
import itertools
import re
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from swmd_spark.app import cli
from swmd_spark.app.promote import copy_model
from swmd_spark.engine.local import LocalEngine
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import LocalPlace
from swmd_spark.progress import Progress
from swmd_spark.storage.manifest import MANIFEST, SavedFolder
from swmd_spark.storage.output import COMMITS, Draft, Target, standing
from tests.commands import flags, write_parquet
from tests.faults.stores import files_of, within
from tests.toy import RAW, SKY, write_vectors

_JOB_ID = re.compile(r"-[0-9a-f-]{36}(?=-c000)")  # in the name of a file that Spark has written


class Case(NamedTuple):
    earlier: dict  # the files of the output beforehand
    run: Callable  # takes the output, and raises if it fails
    kind: type | None = None  # of its trials, if that is not the usual one

    def trials(self, store):
        return (self.kind or Trials)(store, self)


class Failed(Exception):
    """A command has ended with a message."""


def command(name, output, **options):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as log:
        if cli.run([name, *flags(**options, output=output)]):
            raise Failed(log.getvalue())


def make_cases(folder, engine):
    """Return the commands on an engine, and their steps of storage alone, which are quicker to repeat."""
    plain = {"vectors": write_vectors(folder / "sky.vec", SKY), **RAW}
    one, two, three = (
        write_parquet(folder / f"{at}.parquet", id=[at, at + 1], text=texts, label=["a", "b"])
        for at, texts in ((1, ["sun", "moon"]), (3, ["star", "rain"]), (5, ["snow", "hail"]))
    )

    def made(name, output, **options):
        command(name, folder / output, engine="local", **plain | options)
        return files_of(folder / output)

    first, second = (made("index", "index", input=rows, append=True) for rows in (one, two))
    other, result = made("index", "other", input=three), made("distances", "result", input=one)
    addition = within(second, "appends/000001/")
    changed = write_parquet(folder / "changed.parquet", id=[2, 9], text=["snow", "hail"], label=["a", "b"])
    third = made("index", "index", input=two, delete=True)
    serving = made("train", "serving", input=one, method="wmd", k=1)
    made("train", "candidate", input=two, method="wmd", k=1)

    def fill(draft, files):
        for name in files.keys() - {"_SUCCESS", "summary.json"}:
            (draft.place / name).write(files[name])
        draft.finish({})

    def publish(output, write=lambda draft: fill(draft, other)):
        target = Target(output, overwrite=True, inputs=[])
        with Draft(output) as draft:
            write(draft)
            target.publish(draft)

    def append(output):
        if len((index := StoredIndex.open(output)).segments) == 1:
            with Draft(index.next_place) as draft:
                fill(draft, addition)
                assert index.commit(draft)

    run, candidate = functools.partial(command, engine=engine), SavedFolder(LocalPlace(folder / "candidate"), "model")
    promotion = {"model": candidate.place, "input": three, "margin": 1, "overwrite": True}
    return {
        "A first publish": Case({}, publish),
        "A publish over an index": Case(second, publish),
        "An append": Case(first, append),
        "A promotion": Case(serving, functools.partial(publish, write=lambda draft: copy_model(candidate, draft, {}))),
        "`distances --overwrite`": Case(
            result, functools.partial(run, "distances", input=two, overwrite=True, **plain)
        ),
        "`index --append`, to none": Case({}, functools.partial(run, "index", input=two, append=True, **plain)),
        "`index --append`": Case(first, functools.partial(run, "index", input=two, append=True)),
        "`index --upsert`": Case(first, functools.partial(run, "index", input=changed, upsert=True)),
        "`index --delete`": Case(first, functools.partial(run, "index", input=changed, delete=True)),
        "`index --compact`": Case(third, functools.partial(run, "index", compact=True), CompactionTrials),
        "`promote`": Case(serving, functools.partial(run, "promote", **promotion)),
    }


@functools.cache
def _rows(parquet):
    return tuple(map(repr, pq.read_table(pa.BufferReader(parquet)).to_pylist()))


def content(files):
    """Return the rows of each table and the names of the other files, which two runs of a command agree on.

    The markers of an index's commits are left out, since each follows its commit.
    """
    found = {}
    for name, data in files.items():
        if "/." not in f"/{name}" and COMMITS not in name:
            if name.endswith(".parquet"):
                found.setdefault(name.rpartition("/")[0], []).extend(_rows(data))
            else:
                found[_JOB_ID.sub("", name)] = []
    return {name: sorted(rows) for name, rows in found.items()}


def _marked(found):
    """Leave out the additions that have no _SUCCESS."""
    return {
        name: rows
        for name, rows in found.items()
        if not name.startswith("appends/") or f"appends/{name.split('/')[1]}/_SUCCESS" in found
    }


def as_read(output):
    """Return the content of an output as this program's own readers find it."""
    if not (place := standing(output)).exists():
        return {}
    folders = {"": place}
    if (place / MANIFEST).exists() and SavedFolder(output, "model").kind == "index":
        folders |= {f"appends/{each.number:06d}/": each.saved.place for each in StoredIndex.open(output).segments[1:]}
    return content(
        {
            prefix + name: entry.place.read()
            for prefix, folder in folders.items()
            for name, entry in folder.files()
            if not name.startswith("appends/")
        }
    )


class Trials:
    def __init__(self, store, case):
        self._store, self._case, self._checked = store, case, []
        output = store.new_output(case.earlier)
        before = store.gate.requests.copy()
        case.run(output)
        self._requests = store.gate.requests - before
        self.old, self.new = content(case.earlier), content(store.files(output))
        assert self.old != self.new
        self.check(output, True)
        assert not [name for name in store.files(output.parent) if ".swmd-" in name]

    def disturbed(self, output, fault, number, among):
        """Run with a fault. Tell whether the run says that it has succeeded."""
        with self._store.gate.failing(fault, number, among):
            try:
                self._case.run(output)
            except AssertionError:
                raise
            except Exception:
                assert self._store.gate.met
                return False
        return True

    def check(self, output, succeeded):
        """Readers find the old output or the new one, and so does whoever goes by a _SUCCESS. Return which."""
        read, found = as_read(output), content(self._store.files(output))
        assert read == self.new if succeeded else read in (self.old, self.new)
        assert "_SUCCESS" not in found or _marked(found) == read
        for folder in (name.removesuffix("_SUCCESS") for name in found if name.endswith("/_SUCCESS")):
            assert within(found, folder) in (within(self.old, folder), within(self.new, folder))
        return read

    def check_recovered(self, output, read):
        assert _marked(content(self._store.files(output))) == read

    def retry(self, output):
        self._case.run(output)
        found = content(self._store.files(output))
        assert found == self.new, found.keys() ^ self.new.keys()

    def each(self, fault, among):
        """Fail each request in turn. Return how many there are."""
        return next(number for number in itertools.count() if not self._trial(fault, number, among))

    def count(self, among):
        """Return how many requests of these kinds an undisturbed run makes."""
        return sum(self._requests[kind] for kind in among)

    def sample(self, fault, among, size):
        """Cut the requests into equal stretches, and fail the middle one of each. Return how many were failed."""
        numbers = sorted({(2 * stretch + 1) * self.count(among) // (2 * size) for stretch in range(size)})
        for number in numbers:
            assert self._trial(fault, number, among), f"the run ended before request {number}"
        return len(numbers)

    def _trial(self, fault, number, among):
        """Fail one request, and check the promises. Return False if the run made too few requests for that."""
        output = self._store.new_output(self._case.earlier)
        succeeded = self.disturbed(output, fault, number, among)
        if not self._store.gate.met:
            return False
        left = self._left(output)
        if (left, succeeded) not in self._checked:  # most failures leave what an earlier one did
            self._checked.append((left, succeeded))
            read = self.check(output, succeeded)
            Target(output, overwrite=True, inputs=[])  # as the next run starts
            self.check_recovered(output, read)
            self.retry(output)
        return True

    def _left(self, output):
        """Return all that a run has left in and beside an output, but for its draft."""
        files = self._store.files(output.parent)
        lasting = (name for name in files if ".swmd-draft-" not in name and ".swmd-lock-" not in name)
        return content({name.replace(".swmd-", ""): files[name] for name in lasting})


class CompactionTrials(Trials):
    """Earlier folders go after the commit, so the files may be neither old nor new. What readers find never changes."""

    def check(self, output, succeeded):
        index = StoredIndex.open(output)
        stored = index.stored(LocalEngine(Progress()))
        words = {row["id"]: [index.distance.words[at] for at in row["word_ids"]] for row in stored.table().to_pylist()}
        assert words == {1: ["sun"], 2: ["moon"]}
        assert stored.count(LocalEngine(Progress())) == index.count == 2
        assert not succeeded or content(self._store.files(output)) == self.new

    def check_recovered(self, output, read):
        self.check(output, False)
