"""What every source of word vectors provides, and how its entries are matched to the text's words."""

import copy
import hashlib
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.cache import cache_folder
from swmd_spark.progress import Progress
from swmd_spark.text import first_rules

_SLOW_TO_HASH = 16 << 20  # bytes; a smaller file could be rewritten within one tick of its timestamp
_FEW_WORDS = 1000  # or a tenth of the source; more are found sooner by a pass over it than one by one


class Found(NamedTuple):
    """The words that a source knows, in the order asked, and their vectors."""

    words: list[str]
    vectors: F32

    def among(self, wanted: Container[str]) -> "Found":
        rows = [row for row, word in enumerate(self.words) if word in wanted]
        return Found([self.words[row] for row in rows], self.vectors[rows])


class VectorSource(ABC):
    knows_every_word = False

    def __init__(self, spec: str, files: Iterable[Path]) -> None:
        self.spec = spec  # what opens this source again, from any folder
        self.files = tuple(files)
        self.fold: Callable[[str], str] = first_rules.fold  # an entry serves the words that fold to the same
        self.memo: dict[str, Any] = {}  # what spares later look-ups their work; it stays in this process
        self._opened = self._stamps()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memo": {}}

    @property
    def origin(self) -> str | None:
        """What opens these very files again, whatever has been published under the `spec` since."""
        return None

    def fingerprint(self) -> str:
        """Return a hash of the content."""
        return hash_files(self.files)

    def still_has(self, fingerprint: str) -> bool:
        """Tell whether the files are as they were when they had this fingerprint. A model may outlive them."""
        try:
            return self._stamps() == self._opened or self.fingerprint() == fingerprint
        except OSError:
            return False

    def at(self, files: Iterable[Path]) -> Self:
        """Return the same source, read from copies of its files."""
        moved = copy.copy(self)
        moved.files = tuple(files)
        moved._opened = self._opened if moved.files == self.files else moved._stamps()
        return moved

    def matching_by(self, fold: Callable[[str], str]) -> Self:
        """Return the same source, with another `fold`. Its `memo` is shared, so a source is matched in one way."""
        other = copy.copy(self)
        other.fold = fold
        other.memo = self.memo
        return other

    @abstractmethod
    def lookup(self, words: Sequence[str], progress: Progress) -> Found: ...

    def _stamps(self) -> list[tuple[int, ...] | None]:
        return [stamp_of(path) if path.exists() else None for path in self.files]

    def _catalogued(self, words: Sequence[str]) -> I64 | None:
        """Return the entries, from 0, that may match a few words; or None if only a pass can tell."""
        catalogue = self.memo.get("catalogue")
        if catalogue is None or len(words) > max(_FEW_WORDS, len(catalogue) // 10):
            return None
        wanted = [hash(self.fold(word)) for word in words]
        return np.flatnonzero(np.isin(np.frombuffer(catalogue, np.int64), wanted))


Placing = Callable[[Any], Any]  # maps a source to its replacement, such as one that reads a task's copies of the files


def stamp_of(path: Path) -> tuple[int, ...]:
    """Return numbers that change when a file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def hash_files(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(map(_digest, paths))).hexdigest()


def _digest(path: Path) -> bytes:
    """Hash a file. A large one is hashed only once, for as long as it does not change."""
    note = None
    if path.stat().st_size > _SLOW_TO_HASH:
        note = cache_folder("digests") / hashlib.sha256(repr((path.resolve(), stamp_of(path))).encode()).hexdigest()
        with suppress(OSError):
            if len(digest := note.read_bytes()) == hashlib.sha256().digest_size and any(digest):
                return digest
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").digest()
    if note:
        with suppress(OSError):
            note.write_bytes(digest)
    return digest


class Matcher:
    """Gives each wanted word the first entry spelled exactly so, or else the first that folds to the same."""

    def __init__(self, words: Sequence[str], fold: Callable[[str], str]) -> None:
        self._words = words
        self._fold = fold
        self._by_fold: dict[str, list[str]] = defaultdict(list)
        for word in words:
            self._by_fold[fold(word)].append(word)
        self._vectors: dict[str, F32] = {}
        self._exact: set[str] = set()
        self.catalogue = array("q")  # a hash of each entry that was offered, in order

    def takers(self, entry: str) -> list[str]:
        """Return the wanted words for which an entry is the best so far."""
        folded = self._fold(entry)
        self.catalogue.append(hash(folded))
        if words := self._by_fold.get(folded):
            return [word for word in words if word not in (self._exact if word == entry else self._vectors)]
        return []

    def give(self, entry: str, takers: list[str], vector: F32) -> None:
        self._vectors.update(dict.fromkeys(takers, vector))
        if entry in takers:
            self._exact.add(entry)

    def found(self, dimensions: int) -> Found:
        words = [word for word in self._words if word in self._vectors]
        return Found(words, np.array([self._vectors[word] for word in words], np.float32).reshape(-1, dimensions))
