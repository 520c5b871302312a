"""Encoded words, kept between runs. A cache that is locked or full only costs time, and a damaged one starts again."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.cache import cache_folder
from swmd_spark.text.vector_source import Found

_WORDS_A_QUERY = 900


class WordCache:
    def __init__(self, fingerprint: str) -> None:
        self._path = cache_folder("words") / f"{fingerprint[:32]}.sqlite"

    def __enter__(self) -> "WordCache":
        self._database = sqlite3.connect(":memory:")
        with self._forgiving():
            self._database = sqlite3.connect(self._path, timeout=2)
            self._database.execute("CREATE TABLE IF NOT EXISTS words (word TEXT PRIMARY KEY, vector BLOB)")
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def read(self, words: Sequence[str]) -> dict[str, F32]:
        vectors: dict[str, F32] = {}
        with self._forgiving():
            for first in range(0, len(words), _WORDS_A_QUERY):
                some = words[first : first + _WORDS_A_QUERY]
                query = f"SELECT word, vector FROM words WHERE word IN ({','.join('?' * len(some))})"
                vectors.update((word, np.frombuffer(blob, "<f4")) for word, blob in self._database.execute(query, some))
        return vectors

    def write(self, found: Found) -> None:
        rows = zip(found.words, map(np.ndarray.tobytes, found.vectors.astype("<f4")), strict=True)
        with self._forgiving(), self._database:
            self._database.executemany("INSERT OR IGNORE INTO words VALUES (?, ?)", rows)

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                with suppress(OSError):
                    self._path.unlink()
