"""Publishing on a store that renames a folder by copying and deleting each file, and can stop at any of them.

A hidden folder beside the output has two lists of files, each written before the moves that it lists:

1. `leaving` lists the old output's files, which then move to `old/`, _SUCCESS first.
2. `arriving` lists the new files, which then move in from the draft and are checked.
3. _SUCCESS is written. That one request is the commit.

So an output with _SUCCESS is whole. Without it, the lists say where each old file is: readers read it there, and
`recover` moves it back. Recovery passes through the same states in reverse, and may itself be cut short.
"""

import itertools
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

from swmd_spark.errors import SwmdError
from swmd_spark.io.places import Entry, Place
from swmd_spark.storage import scratch

SUCCESS = "_SUCCESS"
_AT_ONCE = 16  # requests

Sizes = dict[str, int]  # of files, by their paths within a folder


class Journal:
    def __init__(self, output: Place) -> None:
        self._output = output
        self._folder = scratch.companion(output, "journal")
        self._leaving = self._folder / "leaving"
        self._arriving = self._folder / "arriving"
        self._old = self._folder / "old"

    def publish(self, draft: Place) -> None:
        """Replace the output, which has been recovered, with the files of a finished draft."""
        old = _sizes(self._output)
        new = _sizes(draft)
        del new[SUCCESS]
        try:
            self._leaving.write(json.dumps(old).encode())
            if old:
                _move(old, self._output, self._old, markers_first=True)
                _check(self._old, old)
                self._output.delete()  # its empty folders
            self._arriving.write(json.dumps(new).encode())
            _move(new, draft, self._output, markers_first=False)
            _check(self._output, new)
            (self._output / SUCCESS).write(b"")
        except BaseException:
            with suppress(Exception):  # the store may be down; the next run then does this
                self.recover()
            raise
        with suppress(Exception):  # the new output stands, and leftovers are no reason to fail
            self._close()

    def earlier(self) -> Place | None:
        """Return the output as it was before an unfinished publish, if there is such a publish."""
        if (old := self._unfinished()) is None:
            return None
        return _ScatteredFolder(self._output.parent, self._output.name, self._find(old))

    def exists(self) -> bool:
        return self._folder.exists()

    def recover(self) -> None:
        """Put back the output as it was before an unfinished publish, and remove the journal."""
        if not self.exists():
            return
        if (old := self._unfinished()) is not None:
            if (new := _read_list(self._arriving)) is not None:
                _in_order(new, lambda name: (self._output / name).delete(), markers_first=True)
            if not _sizes(self._output):
                self._output.delete()
            self._arriving.delete()
            if self._find(old):
                _move(old.keys() - _sizes(self._output), self._old, self._output, markers_first=False)
        self._close()

    def _unfinished(self) -> Sizes | None:
        """Return the old files, unless no publish has begun or the output is whole."""
        if not self._leaving.exists() or (self._output / SUCCESS).exists():
            return None
        return _read_list(self._leaving)

    def _find(self, old: Sizes) -> dict[str, Entry]:
        """Find all the old files, or none: some are missing only if the user has since removed the output."""
        found = _files(self._old) | (_files(self._output) if _read_list(self._arriving) is None else {})
        whole = all(name in found and found[name].size == size for name, size in old.items())
        return {name: found[name] for name in old} if whole else {}

    def _close(self) -> None:
        self._leaving.delete()  # without it, the rest means nothing
        self._folder.delete()


def _read_list(file: Place) -> Sizes | None:
    with suppress(ValueError):  # it was cut short, so nothing that it lists has been done
        return json.loads(file.read()) if file.exists() else None
    return None


def _files(folder: Place) -> dict[str, Entry]:
    return dict(folder.files(hidden=True)) if folder.exists() else {}


def _sizes(folder: Place) -> Sizes:
    return {name: entry.size for name, entry in _files(folder).items()}


def _check(folder: Place, expected: Sizes) -> None:
    if wrong := _sizes(folder).items() ^ expected.items():
        raise SwmdError(
            f"{folder / min(wrong)[0]} changed while the output was being published. Run the command again."
        )


def _move(names: Collection[str], source: Place, target: Place, *, markers_first: bool) -> None:
    for folder in sorted({name.rpartition("/")[0] for name in names}):
        (target / folder if folder else target).make_folder()
    _in_order(names, lambda name: (source / name).move_file(target / name), markers_first=markers_first)


def _in_order(names: Iterable[str], work: Callable[[str], object], *, markers_first: bool) -> None:
    """Work on files, so that each _SUCCESS is taken before all else in its folder, or else after it."""

    def wave(name: str) -> tuple[bool, int]:
        return (False, name.count("/")) if name.rpartition("/")[2] == SUCCESS else (True, 0)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for _, together in itertools.groupby(sorted(sorted(names), key=wave, reverse=not markers_first), wave):
            list(pool.map(work, together))


class _ScatteredFolder(Place):
    """A folder to read, whose files are in other places. With no files, it does not exist."""

    def __init__(self, parent: Place, name: str, files: Mapping[str, Entry]) -> None:
        self.uri = f"{parent.uri.removesuffix('/')}/{name}"
        self._parent = parent
        self._files = files

    @property
    def parent(self) -> Place:
        return self._parent

    def __truediv__(self, relative: str) -> Place:
        if relative in self._files:
            return self._files[relative].place
        name, _, rest = relative.partition("/")
        inner = {path.partition("/")[2]: entry for path, entry in self._files.items() if path.startswith(f"{name}/")}
        return _ScatteredFolder(self, name, inner) / rest if rest else _ScatteredFolder(self, name, inner)

    def entry(self) -> Entry | None:
        return Entry(self, True, 0) if self._files else None

    def children(self) -> list[Entry]:
        names = {path.partition("/")[0] for path in self._files}
        return [self._files.get(name) or Entry(self / name, True, 0) for name in names]

    def matches(self) -> list[Entry]:
        return []

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise SwmdError(f"{self} is being replaced. If that run has failed, run it again.")

    pieces = write_pieces = make_folder = move = delete = on_disk = _refuse
