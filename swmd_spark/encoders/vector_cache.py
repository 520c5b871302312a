"""An encoder's vectors, kept between runs in a private SQLite file of bounded size.

An entry is found by a hash of the encoder and its input, so the file holds no text. Each has a checksum, and one that
fails it counts as missing. A cache that is locked or full only costs time, and an unreadable one starts again.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
import xxhash

from swmd_spark.cache import cache_folder
from swmd_spark.errors import InputError

_SIZE_VARIABLE = "SWMD_VECTOR_CACHE_MB"
_DEFAULT_MEGABYTES = 512
_KEYS_A_QUERY = 900
_CHECKSUM_BYTES = 8
_PAGE_BYTES = 16384  # smaller pages would waste a quarter of their room


def capacity_bytes() -> int:
    """Return the size limit of each cache file. 0 turns caching off."""
    megabytes = os.environ.get(_SIZE_VARIABLE) or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise InputError(f"{_SIZE_VARIABLE} must be a whole number of megabytes, not {megabytes!r}.")
    return int(megabytes) << 20


class VectorCache:
    """The entries of one `namespace`, such as an encoder's digest, in the file `name`. The oldest are evicted first."""

    def __init__(self, name: str, namespace: str, dtype: type[np.floating]) -> None:
        self._name = name
        self._salt = hashlib.sha256(namespace.encode()).digest()
        self._dtype = np.dtype(dtype).newbyteorder("<")
        self._capacity = capacity_bytes()

    def read(self, inputs: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the vectors of those inputs that the cache has."""
        found: dict[str, np.ndarray] = {}
        if not self._capacity:
            return found
        with suppress(sqlite3.Error, OSError), self._connection() as database:
            for first in range(0, len(inputs), _KEYS_A_QUERY):
                wanted = {self._key(each): each for each in inputs[first : first + _KEYS_A_QUERY]}
                query = f"SELECT key, CAST(value AS BLOB) FROM vectors WHERE key IN ({','.join('?' * len(wanted))})"
                for key, value in database.execute(query, list(wanted)):
                    if key in wanted and value and value == _with_checksum(key, value[_CHECKSUM_BYTES:]):
                        found[wanted[key]] = np.frombuffer(value, self._dtype, offset=_CHECKSUM_BYTES)
        return found

    def write(self, inputs: Sequence[str], vectors: np.ndarray) -> None:
        if not self._capacity:
            return
        pairs = zip(map(self._key, inputs), vectors.astype(self._dtype), strict=True)
        entries = [(key, _with_checksum(key, vector.tobytes())) for key, vector in pairs]
        with suppress(sqlite3.Error, OSError), self._connection() as database, database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", entries)
            while _used_bytes(database) > self._capacity:
                oldest, newest = database.execute("SELECT min(rowid), max(rowid) FROM vectors").fetchone()
                database.execute("DELETE FROM vectors WHERE rowid <= ?", [oldest + (newest - oldest) // 8])

    def _key(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16, key=self._salt).digest()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        folder = cache_folder("vectors")
        folder.chmod(0o700)
        path = folder / f"{self._name}.sqlite"
        if not path.exists():
            path.touch(0o600)
        try:
            with closing(sqlite3.connect(path, timeout=2)) as database:
                database.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
                database.execute("PRAGMA synchronous = OFF")  # the checksums notice what a crash leaves
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, value BLOB)")
                yield database
        except sqlite3.Error as error:
            damage = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in damage:
                path.unlink()
            raise


def _with_checksum(key: bytes, vector: bytes) -> bytes:
    return xxhash.xxh3_64_digest(key + vector) + vector


def _used_bytes(database: sqlite3.Connection) -> int:
    (pages,) = database.execute("PRAGMA page_count").fetchone()
    (free_pages,) = database.execute("PRAGMA freelist_count").fetchone()
    return (pages - free_pages) * _PAGE_BYTES


def remove_readable_cache() -> None:
    """Delete the cache of earlier releases, which held users' words in plain text for anyone to read."""
    folder = cache_folder() / "words"
    with suppress(OSError):
        for path in folder.glob(f"{'[0-9a-f]' * 32}.sqlite*"):
            path.unlink()
        folder.rmdir()
