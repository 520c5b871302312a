"""Files and folders behind one interface, and its side for the local disk."""

import ctypes
import glob
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+):/")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # of Linux's renameat2


class Entry(NamedTuple):
    place: "Place"
    is_folder: bool
    size: int


class Place(ABC):
    """An absolute path. `uri` is what Spark writes to, and `pattern` what it reads from."""

    uri: str

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def pattern(self) -> str:
        return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", self.uri)

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    def sibling(self, name: str) -> "Place":
        return self.parent / name

    def exists(self) -> bool:
        return self.entry() is not None

    def files(self, prefix: str = "") -> Iterator[tuple[str, Entry]]:
        """Yield every file under this folder that is not hidden by a dot, with its relative path, in order."""
        for entry in sorted(self.children(), key=lambda child: child.place.name):
            name = entry.place.name
            if not name.startswith("."):
                yield from entry.place.files(f"{prefix}{name}/") if entry.is_folder else [(prefix + name, entry)]

    def holds(self, other: "Place") -> bool:
        """Tell whether `other` is this place or lies under it."""
        return f"{other.resolved().uri}/".startswith(f"{self.resolved().uri.rstrip('/')}/")

    def resolved(self) -> "Place":
        """Follow symbolic links."""
        return self

    def obstacle(self) -> str | None:
        """Say why no folder could be renamed to this place, if that can be known without trying."""
        return None

    def swap(self, other: "Place") -> bool:
        """Exchange two folders in one step. Return False, with nothing changed, where that cannot be done."""
        return False

    def flush(self) -> None:  # noqa: B027 (a Hadoop file is safe once it is closed)
        """Make this folder's files outlast a power cut."""

    @property
    @abstractmethod
    def parent(self) -> "Place": ...

    @abstractmethod
    def __truediv__(self, relative: str) -> "Place": ...

    @abstractmethod
    def entry(self) -> Entry | None: ...

    @abstractmethod
    def children(self) -> list[Entry]: ...

    @abstractmethod
    def matches(self) -> list[Entry]:
        """Read this path as a glob."""

    @abstractmethod
    def read(self, limit: int = -1) -> bytes: ...

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Write a file, making its folders."""

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def move(self, target: "Place") -> bool:
        """Rename this folder in one step. Return False, with nothing changed, if the target already has content."""

    @abstractmethod
    def delete(self) -> None:
        """Remove this file, or this folder and all in it, if it is there."""

    @abstractmethod
    def on_disk(self, scratch: Path) -> Path:
        """Return this place as a local path, copying it into `scratch` if need be."""


def scheme_of(location: str) -> str | None:
    return match[1].lower() if (match := _SCHEME.match(location)) else None


class LocalPlace(Place):
    def __init__(self, location: str | Path) -> None:
        self.path = Path(os.path.normpath(Path(re.sub("^file:(//)?(?=/)", "", str(location))).expanduser().absolute()))
        self.uri = f"file:{self.path}"

    def __truediv__(self, relative: str) -> Place:
        return LocalPlace(self.path / relative)

    @property
    def parent(self) -> Place:
        return LocalPlace(self.path.parent)

    def resolved(self) -> Place:
        return LocalPlace(self.path.resolve())

    def obstacle(self) -> str | None:
        if self.path.is_mount():
            return "it is a mount point, so name a folder inside it"
        above = next(parent for parent in self.path.parents if parent.exists())
        return None if above.is_dir() and os.access(above, os.W_OK) else f"{above} is not a folder that may be written"

    def entry(self) -> Entry | None:
        with suppress(FileNotFoundError):  # another run may remove its draft between the two looks
            if self.path.exists():
                return Entry(self, self.path.is_dir(), self.path.stat().st_size)
        return None

    def children(self) -> list[Entry]:
        return [entry for child in self.path.iterdir() if (entry := LocalPlace(child).entry())]

    def matches(self) -> list[Entry]:
        found = sorted(glob.glob(str(self.path), recursive=True))  # noqa: PTH207 (the pattern is absolute)
        return [entry for path in found if (entry := LocalPlace(path).entry())]

    def read(self, limit: int = -1) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(limit)

    def write(self, data: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(data)

    def make_folder(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def move(self, target: Place) -> bool:
        try:
            self.path.rename(str(target))
        except OSError:
            if target.exists() and self.exists():
                return False
            raise
        return True

    def delete(self) -> None:
        if self.path.is_file():
            self.path.unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def swap(self, other: Place) -> bool:
        rename = getattr(ctypes.CDLL(None), "renameat2", None)
        one, two = os.fsencode(self.path), os.fsencode(str(other))
        return rename is not None and rename(_AT_FDCWD, one, _AT_FDCWD, two, _RENAME_EXCHANGE) == 0

    def flush(self) -> None:
        for _, entry in self.files():
            with Path(str(entry.place)).open("rb") as stream:
                os.fsync(stream.fileno())

    def on_disk(self, scratch: Path) -> Path:
        return self.path
