"""Files and folders behind one interface, and its side for the local disk."""

import ctypes
import glob
import io
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PIECE_BYTES = 4 << 20
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+):/")
# Arguments of Linux's renameat2
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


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

    def is_empty(self) -> bool:
        """Tell whether there is nothing here, or only an empty folder, which some stores do not keep."""
        entry = self.entry()
        return entry is None or (entry.is_folder and not self.children())

    def files(self, prefix: str = "", *, hidden: bool = False) -> Iterator[tuple[str, Entry]]:
        """Yield the files under this folder, with their relative paths, in order. Names with a dot first are hidden."""
        for entry in sorted(self.children(), key=lambda child: child.place.name):
            if entry.place.name.startswith(".") and not hidden:
                continue
            name = prefix + entry.place.name
            if entry.is_folder:
                yield from entry.place.files(f"{name}/", hidden=hidden)
            else:
                yield name, entry

    def read(self, limit: int = -1) -> bytes:
        content = io.BytesIO()
        content.writelines(self.pieces(limit))
        return content.getvalue()

    def tail(self, count: int) -> bytes:
        """Return a file's last bytes."""
        return self.read()[-count:]

    def write(self, data: bytes) -> None:
        """Write a file, making its folders."""
        self.write_pieces(data[first : first + PIECE_BYTES] for first in range(0, len(data), PIECE_BYTES))

    def holds(self, other: "Place") -> bool:
        """Tell whether `other` is this place or lies under it."""
        return f"{other.resolved().uri}/".startswith(f"{self.resolved().uri.rstrip('/')}/")

    def resolved(self) -> "Place":
        """Follow symbolic links."""
        return self

    def obstacle(self) -> str | None:
        """Say why no folder could be renamed to this place, if that can be known without trying."""
        return None

    def renames_whole(self) -> bool:
        """Tell whether this folder is renamed in one step. An object store copies each file, and can stop anywhere."""
        return True

    def move_file(self, target: "Place") -> None:
        """Rename this file to a free name in a folder that exists."""
        if not self.move(target):
            raise OSError(f"{self} cannot be renamed to {target}")

    def swap(self, other: "Place") -> bool:
        """Exchange two folders in one step. Return False, with nothing changed, where that cannot be done."""
        return False

    def make_folder_like(self, model: "Place") -> None:  # noqa: B027 (an object store has no folders)
        """Make this folder with the group, mode and ACLs of another, if that exists and the store has such things."""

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
    def pieces(self, limit: int = -1) -> Iterator[bytes]:
        """Yield a file's content, or its first `limit` bytes, at most PIECE_BYTES at a time."""

    @abstractmethod
    def write_pieces(self, pieces: Iterable[bytes]) -> None: ...

    @abstractmethod
    def make_folder(self) -> None: ...

    @abstractmethod
    def move(self, target: "Place") -> bool:
        """Rename this folder. Return False, with nothing changed, if the target already has content."""

    @abstractmethod
    def delete(self) -> None:
        """Remove this file, or this folder and all in it, if it is there."""

    @abstractmethod
    def on_disk(self, scratch: Path) -> Path:
        """Return this place as a local path, copying it into `scratch` if need be."""


def scheme_of(location: str) -> str | None:
    match = _SCHEME.match(location)
    return match[1].lower() if match else None


class LocalPlace(Place):
    def __init__(self, location: str | Path) -> None:
        path = Path(re.sub("^file:(//)?(?=/)", "", str(location)))
        self.path = Path(os.path.normpath(path.expanduser().absolute()))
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

    def pieces(self, limit: int = -1) -> Iterator[bytes]:
        with self.path.open("rb") as stream:
            while piece := stream.read(PIECE_BYTES if limit < 0 else min(PIECE_BYTES, limit)):
                limit -= len(piece)
                yield piece

    def tail(self, count: int) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(max(0, self.path.stat().st_size - count))
            return stream.read()

    def write_pieces(self, pieces: Iterable[bytes]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("wb") as stream:
            stream.writelines(pieces)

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
        if rename is None:
            return False
        return rename(_AT_FDCWD, os.fsencode(self.path), _AT_FDCWD, os.fsencode(str(other)), _RENAME_EXCHANGE) == 0

    def flush(self) -> None:
        for _, entry in self.files():
            with Path(str(entry.place)).open("rb") as stream:
                os.fsync(stream.fileno())

    def on_disk(self, scratch: Path) -> Path:
        return self.path
