"""Folders whose truth is in a log. Their files include rows that were deleted, or never committed."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from swmd_spark.errors import InputError
from swmd_spark.io.places import Place

DELTA = "a Delta"
STREAM = "a stream's"
_MARKS = {"_delta_log": DELTA, "_spark_metadata": STREAM, ".hoodie": "a Hudi", "snapshot/LATEST": "a Paimon"}
_STARTED = "_started_"
_COMMITTED = "_committed_"
_TRANSACTION = re.compile(r"-tid-(\d+)")  # in the name of a data file that Databricks wrote


class Logged(NamedTuple):
    """A table that has a log."""

    kind: str
    folder: Place

    def refusal(self, flag: str, place: Place) -> InputError:
        if self.kind == DELTA:
            remedy = "Name that folder, or a column=value partition of it."
        else:
            remedy = "Give it as table:NAME."
        return InputError(
            f"{flag} {place} has files of {self.kind} table, {self.folder}, which may hold deleted rows. {remedy}"
        )


def log_of(folder: Place) -> Logged | None:
    """Return the table that has its root in a folder, if there is one."""
    for mark, kind in _MARKS.items():
        if (folder / mark).exists():
            return Logged(kind, folder)
    entry = (folder / "metadata").entry()
    if entry and entry.is_folder and any(".metadata.json" in each.place.name for each in entry.place.children()):
        return Logged("an Iceberg", folder)
    return None


def lineage(place: Place) -> Iterator[Place]:
    """Yield a place, and the folders above it."""
    yield place
    while place.parent.uri != place.uri:
        place = place.parent
        yield place


def log_around(place: Place) -> Logged | None:
    """Return the nearest table that a place is, or lies in."""
    for folder in lineage(place):
        with suppress(Exception):  # a user may be let into one folder of a store, and not into those above it
            if found := log_of(folder):
                return found
    return None


def committed_by_stream(sink: Place) -> set[str]:
    """Return the names of the files that a streaming query has committed. A compacted batch lists all before it."""
    logs = (entry.place for entry in (sink / "_spark_metadata").children())
    batches = {int(number): log for log in logs if (number := log.name.removesuffix(".compact")).isdecimal()}
    first = max((number for number, log in batches.items() if log.name.endswith(".compact")), default=0)
    try:
        lines = (line for number, log in batches.items() if number >= first for line in log.read().splitlines()[1:])
        return {unquote(json.loads(line)["path"].rpartition("/")[2]) for line in lines}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The log of the stream's folder {sink} is damaged: {error}.") from None


def is_from_databricks(name: str) -> bool:
    """Tell whether a file is a marker or a data file of Databricks' transactional writes."""
    return name.startswith((_STARTED, _COMMITTED)) or bool(_TRANSACTION.search(name))


def uncommitted_by_databricks(folder: Place) -> set[str]:
    """Return the names of the files in a folder that are no part of its table.

    A write leaves `_started_ID`, puts `-tid-ID` in its files' names, and ends with `_committed_ID`, which lists the
    files that it added and removed. Old markers are cleaned up, so a file that no marker speaks of counts.
    """
    names = {entry.place.name for entry in folder.children() if not entry.is_folder}
    commits = {name.removeprefix(_COMMITTED): _commit(folder / name) for name in names if name.startswith(_COMMITTED)}
    started = {name.removeprefix(_STARTED) for name in names if name.startswith(_STARTED)}
    unfinished = started - commits.keys()
    added = {name for commit in commits.values() for name in commit.added}
    stale = {name for commit in commits.values() for name in commit.removed}
    for name in sorted(names - added - stale):
        transaction = _TRANSACTION.search(name)
        if transaction and (transaction[1] in started or transaction[1] in commits):
            stale.add(name)
        elif not transaction and unfinished and not name.startswith(("_", ".")):
            raise InputError(
                f"{folder} has the marker {_STARTED}{min(unfinished)} of a write that is not committed, and {name} "
                "may be a part of it. Wait for that write, or remove its files and its marker."
            )
    return stale


class _Commit(NamedTuple):
    added: list[str]
    removed: list[str]


def _commit(marker: Place) -> _Commit:
    try:
        listed = json.loads(marker.read())
        return _Commit(list(listed["added"]), list(listed.get("removed", ())))
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"Databricks' marker {marker} is damaged or still being written, so the committed files are unknown. "
            "Wait for the write, or remove the markers to read every file."
        ) from None
