"""Output folders, which appear whole or not at all."""

import copy
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from swmd_spark.errors import InputError, SwmdError
from swmd_spark.io import parquet
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.options import option_name
from swmd_spark.storage import scratch
from swmd_spark.storage.journal import SUCCESS, Journal
from swmd_spark.storage.lock import locked
from swmd_spark.storage.permissions import make_folder_like

PROGRAM = "swmd-spark"
SUMMARY = "summary.json"
COMMITS = "_commits"  # a folder that later runs add to an index
_UNTOUCHED = ".unfinished"  # in a draft from its start, to show that nobody has removed the folder meanwhile


def to_json(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n").encode()


def read_summary(folder: Place) -> dict[str, Any]:
    """Return the summary of a folder that this program wrote, and nothing for any other."""
    with suppress(ValueError, KeyError, TypeError):
        entry = (folder / SUMMARY).entry()
        if entry and not entry.is_folder and (summary := json.loads(entry.place.read()))["program"] == PROGRAM:
            return summary
    return {}


def standing(output: Place) -> Place:
    """Return an output to read. Until a publish is complete, that is the old one, wherever its files are."""
    entry = output.entry()
    if entry and (not entry.is_folder or (output / SUCCESS).exists()):
        return output
    aside = _aside(output.resolved())
    if aside.exists() and output.is_empty():
        return aside
    return Journal(output.resolved()).earlier() or output


def recover(output: Place) -> None:
    """Undo a publish that was cut short. Whoever is to write an output does this before looking at it."""
    output = output.resolved()
    journal = Journal(output)
    if journal.exists():
        with locked(output):  # its run may be alive
            journal.recover()
    aside = _aside(output)
    if aside.exists() and output.is_empty():
        aside.move(output)


def _aside(output: Place) -> Place:
    """Return where the old output is between the two renames that replace it."""
    return scratch.companion(output, "replaced")


class Draft:
    """A folder that is written under a hidden name. Leaving the `with` block removes whatever was not published.

    From its start, it has the permissions of the folder that it is to replace.
    """

    def __init__(self, beside: Place) -> None:
        self.place = scratch.new_draft(beside)
        self._output = beside
        self._reserved: set[str] = set()

    def __enter__(self) -> "Draft":
        scratch.sweep(self.place)
        if isinstance(self._output, LocalPlace) and self._output.path.is_dir():
            make_folder_like(Path(str(self.place)), self._output.path)
        else:
            self.place.make_folder_like(self._output)
        (self.place / _UNTOUCHED).write(b"")
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # the JVM may be gone; a later run then removes the folder
            self.place.delete()

    def within(self, name: str) -> "Draft":
        """Return a subfolder, which is published or removed with this one."""
        inner = copy.copy(self)
        inner.place = self.place / name
        return inner

    def reserve(self, name: str) -> None:
        """Count a subfolder that later runs write as this program's own."""
        self._reserved.add(name)

    def write_table(self, name: str, table: pa.Table) -> None:
        parquet.write_table(table, self.place / name)

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        (self.place / name).write(to_json(content))

    def finish(self, summary: Mapping[str, Any]) -> None:
        """Write the summary, which also marks the folder as this program's, and then _SUCCESS."""
        written = (entry.place.name for entry in self.place.children())
        contents = sorted({SUMMARY, SUCCESS, *self._reserved, *(name for name in written if not name.startswith("."))})
        self.write_json(SUMMARY, {"program": PROGRAM, **summary, "contents": contents})
        (self.place / SUCCESS).write(b"")
        self.place.flush()
        if not (self.place / _UNTOUCHED).exists():
            raise SwmdError(f"{self.place} was removed while it was being written. Run the command again.")
        (self.place / _UNTOUCHED).delete()

    def claim(self, place: Place) -> bool:
        """Put this finished draft at a free place. Return False, with nothing changed, if the place is taken."""
        if self.place.renames_whole():
            return self.place.move(place)
        with locked(place):
            journal = Journal(place)
            journal.recover()
            is_free = place.is_empty()
            if is_free:
                journal.publish(self.place)
        return is_free


def _with_matches(places: Iterable[Place]) -> Iterator[Place]:
    """Yield the places, and what those that are globs stand for."""
    for place in places:
        yield place
        if not place.exists():
            yield from (entry.place for entry in place.matches())


class Target:
    """Where an output is to go. Making one checks that it may."""

    def __init__(self, place: Place, *, overwrite: bool, inputs: Iterable[Place]) -> None:
        self.place = place.resolved()
        self._overwrite = overwrite
        recover(self.place)
        self._check()
        remedy = f"Choose another {option_name('output')}."
        if obstacle := self.place.obstacle():
            raise InputError(f"The output {self.place} cannot be written: {obstacle}. {remedy}")
        if inside := next(filter(self.place.holds, _with_matches(inputs)), None):
            raise InputError(f"The output {self.place} would replace the input {inside}. {remedy}")

    def _check(self) -> None:
        entry = self.place.entry()
        if entry is None or self.place.is_empty():
            return
        overwrite = option_name("overwrite")
        if not self._overwrite:
            raise InputError(f"The output {self.place} already exists. Choose another, or add {overwrite}.")
        names = {child.place.name for child in self.place.children()} if entry.is_folder else {self.place.name}
        if foreign := sorted(names - self._own_contents()):
            raise InputError(
                f"{overwrite} replaces only what this program wrote, and {self.place} holds {foreign[0]}. "
                f"Move that away, or choose another {option_name('output')}."
            )

    def _own_contents(self) -> set[str]:
        own = set(read_summary(self.place).get("contents", ()))
        if own:
            own.add(COMMITS)
        return own | {f".{name}.crc" for name in own} | {".DS_Store"}

    def publish(self, draft: Draft) -> None:
        """Put a finished draft in place. An earlier output is removed only once the new one stands."""
        if draft.place.renames_whole():
            self._rename(draft)
            return
        with locked(self.place):
            journal = Journal(self.place)
            journal.recover()
            self._check()
            journal.publish(draft.place)

    def _rename(self, draft: Draft) -> None:
        aside = _aside(self.place)
        while not draft.place.move(self.place):
            self._check()
            if draft.place.swap(self.place):  # the old output is now the draft, and goes with it
                break
            try:
                if self.place.move(aside) and draft.place.move(self.place):
                    break
            finally:
                if self.place.exists():
                    scratch.discard(aside)
                elif aside.exists():
                    aside.move(self.place)
        scratch.discard(aside)
