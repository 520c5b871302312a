"""Files of named arrays, which are mapped into memory and not decoded. A job reads only the pages that it touches.

A file has a magic number, the length of its header, the header in JSON, each array at a multiple of 64 bytes, and
last a checksum of all that. The kernels trust every offset in the arrays, so a file must be checked before its use.
"""

import functools
import hashlib
import json
import math
import mmap
import os
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from swmd_spark.cache import cache_folder
from swmd_spark.columns import Batch
from swmd_spark.io.places import PIECE_BYTES, LocalPlace, Place

Arrays = Mapping[str, np.ndarray]

_PREFIX = struct.Struct("<8sQ")
_MAGIC = b"SWMDMAP1"
_ALIGNMENT = 64
_LEAST_MAPPED = 1 << 20  # bytes; a map holds a file open, and an index may have thousands of small ones
_LARGE_BYTES = 32 << 20
_LONGEST_HEADER = 1 << 20
_TRUSTED_SECONDS = 86400  # for which a large file that has passed its check is not read again, unless it is written to
_DAMAGED = "damaged"


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def pieces(arrays: Arrays) -> Iterator[bytes]:
    """Yield a file's content."""
    checksum = xxhash.xxh3_64()
    for piece in _body(arrays):
        checksum.update(piece)
        yield piece
    yield checksum.digest()


def _body(arrays: Arrays) -> Iterator[bytes]:
    entries = {}
    offset = 0
    for name, array in arrays.items():
        entries[name] = (array.dtype.str, array.shape, offset)
        offset += _aligned(array.nbytes)
    header = json.dumps(entries).encode()
    yield (_PREFIX.pack(_MAGIC, len(header)) + header).ljust(_aligned(_PREFIX.size + len(header)))
    for array in arrays.values():
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        for first in range(0, len(content), PIECE_BYTES):
            yield content[first : first + PIECE_BYTES].tobytes()
        yield bytes(-len(content) % _ALIGNMENT)


class MappedFile:
    """The bytes of a file of arrays. There may be more after its end, since Spark adds a line feed."""

    def __init__(self, content: np.ndarray, mapping: mmap.mmap | None = None, identity: str | None = None) -> None:
        """The `identity` of a local file changes whenever the file is written to."""
        self.content = content
        self._mapping = mapping
        self._identity = identity

    @classmethod
    def open(cls, place: Place) -> "MappedFile":
        """Map a file, or else read it. The arrays are writable, as the kernels were compiled for. The file is not."""
        entry = place.entry()
        if entry is None:
            raise FileNotFoundError(f"{place} is gone")
        if isinstance(place, LocalPlace) and entry.size >= _LEAST_MAPPED:
            mapping, identity = _map(place.path)
            return cls(np.frombuffer(mapping, np.uint8), mapping, identity)
        if entry.size >= _LARGE_BYTES:
            with TemporaryDirectory(prefix="swmd-") as folder:
                mapping, _ = _map(place.on_disk(Path(folder)))
            return cls(np.frombuffer(mapping, np.uint8), mapping)
        return cls(np.frombuffer(place.read(), np.uint8).copy())

    def arrays(self) -> dict[str, np.ndarray]:
        """Return views of the content."""
        entries, first = self._header()
        return {
            name: np.ndarray(shape, dtype, self.content, first + offset)
            for name, (dtype, shape, offset) in entries.items()
        }

    def matches_checksum(self) -> bool:
        """Read the whole file, and compare it with the checksum at its end."""
        checksum = self._checksum
        return checksum is not None and self.content[self._body_size() :][: len(checksum)].tobytes() == checksum

    def is_intact(self, verify: Callable[["MappedFile"], bool] = matches_checksum) -> bool:
        """Return what `verify` says. The verdict on a mapped file is cached, so that a large one is read only once."""
        if self._identity is None:
            return verify(self)
        record = cache_folder("checked") / self._identity
        verdict = record.read_text() if record.exists() else ""
        if verdict == _DAMAGED:
            return False
        if verdict and len(self.content) >= _LARGE_BYTES and time.time() - record.stat().st_mtime < _TRUSTED_SECONDS:
            return True
        checksum = self._checksum
        if checksum is None or (verdict and verdict != checksum.hex()):
            return False
        intact = bool(verdict) or verify(self)
        with suppress(OSError):  # the cache's disk may be full
            record.write_text(checksum.hex() if intact else _DAMAGED)
        return intact

    def _header(self) -> tuple[dict[str, Any], int]:
        """Return the dtype, shape and offset of each array, and where the first one starts."""
        magic, length = _PREFIX.unpack_from(self.content.data)
        if magic != _MAGIC or length > _LONGEST_HEADER:
            raise ValueError("it is not a file of arrays")
        entries = json.loads(self.content[_PREFIX.size :][:length].tobytes())
        return entries, _aligned(_PREFIX.size + length)

    def _body_size(self) -> int:
        entries, first = self._header()
        sizes = (np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape, _ in entries.values())
        return first + sum(map(_aligned, sizes))

    @functools.cached_property
    def _checksum(self) -> bytes | None:
        """The checksum of the content as it is, or None if the header cannot be read."""
        try:
            body = self.content[: self._body_size()]
        except (ValueError, TypeError, AttributeError, SyntaxError, struct.error):
            return None
        checksum = xxhash.xxh3_64()
        for first in range(0, len(body), PIECE_BYTES):
            checksum.update(body[first : first + PIECE_BYTES].data)
            if self._mapping is not None:  # or the whole file would count as this process's memory
                self._mapping.madvise(mmap.MADV_DONTNEED, first, PIECE_BYTES)
        return checksum.digest()


def _map(path: Path) -> tuple[mmap.mmap, str]:
    """Return a copy-on-write map of a file, and the file's identity."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    identity = repr((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return mapping, hashlib.sha256(identity.encode()).hexdigest()


def batch_to_array(batch: Batch) -> np.ndarray:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def array_to_batch(array: np.ndarray) -> Batch:
    """The columns are views of the array."""
    return pa.ipc.open_stream(pa.py_buffer(array)).read_next_batch()
