"""Folders whose truth is in a log. Their files include rows that were deleted, or never committed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from swmd_spark.errors import InputError
from swmd_spark.io.places import Place

DELTA, STREAM = "a Delta", "a stream's"
_MARKS = {"_delta_log": DELTA, "_spark_metadata": STREAM, ".hoodie": "a Hudi", "snapshot/LATEST": "a Paimon"}


class Logged(NamedTuple):
    kind: str
    folder: Place

    def refusal(self, flag: str, place: Place) -> InputError:
        remedy = (
            "Name that folder, or a column=value partition of it." if self.kind == DELTA else "Give it as table:NAME."
        )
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
    while (parent := place.parent).uri != place.uri:
        yield (place := parent)


def log_around(place: Place) -> Logged | None:
    """Return the nearest table that a place is, or lies in."""
    for folder in lineage(place):
        with suppress(Exception):  # a user may be let into one folder of a store, and not into those above it
            if found := log_of(folder):
                return found
    return None


def committed(sink: Place) -> set[str]:
    """Return the names of the files that a streaming query has committed. A compacted batch lists all before it."""
    logs = (entry.place for entry in (sink / "_spark_metadata").children())
    batches = {int(number): log for log in logs if (number := log.name.removesuffix(".compact")).isdecimal()}
    first = max((number for number, log in batches.items() if log.name.endswith(".compact")), default=0)
    try:
        lines = (line for number, log in batches.items() if number >= first for line in log.read().splitlines()[1:])
        return {unquote(json.loads(line)["path"].rpartition("/")[2]) for line in lines}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The log of the stream's folder {sink} is damaged: {error}.") from None
