"""Files of named arrays, which are mapped into memory and not decoded. A job reads only the pages that it touches.

A file has a mark, the length of its header, the header in JSON, and then each array at a multiple of 64 bytes.
"""

import json
import mmap
import struct
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from swmd_spark.columns import Batch
from swmd_spark.io.places import PIECE_BYTES, LocalPlace, Place

Arrays = Mapping[str, np.ndarray]

_START, _MARK = struct.Struct("<8sQ"), b"SWMDMAP1"
_ALIGNMENT = 64
_LEAST_MAPPED = 1 << 20  # bytes; a map holds a file open, and an index may have thousands of small ones


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def pieces(arrays: Arrays) -> Iterator[bytes]:
    """Yield a file's content."""
    places, offset = {}, 0
    for name, array in arrays.items():
        places[name], offset = (array.dtype.str, array.shape, offset), offset + _aligned(array.nbytes)
    header = json.dumps(places).encode()
    yield (_START.pack(_MARK, len(header)) + header).ljust(_aligned(_START.size + len(header)))
    for array in arrays.values():
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        yield from (content[first : first + PIECE_BYTES].tobytes() for first in range(0, len(content), PIECE_BYTES))
        yield bytes(-len(content) % _ALIGNMENT)


def arrays_of(content: np.ndarray) -> dict[str, np.ndarray]:
    """Return views of a file's bytes, which may have more after its end."""
    mark, length = _START.unpack_from(content.data)
    if mark != _MARK:
        raise ValueError("it is not a file of arrays")
    header, first = json.loads(content[_START.size :][:length].tobytes()), _aligned(_START.size + length)
    return {name: np.ndarray(shape, kind, content, first + offset) for name, (kind, shape, offset) in header.items()}


def load(place: Place) -> dict[str, np.ndarray]:
    """Map a file, or else read it. The arrays are writable, as the kernels were compiled for, but the file is not."""
    entry = place.entry()
    if entry is None:
        raise FileNotFoundError(f"{place} is gone")
    if isinstance(place, LocalPlace) and entry.size >= _LEAST_MAPPED:
        with place.path.open("rb") as file:
            return arrays_of(np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8))
    content, done = np.empty(entry.size, np.uint8), 0
    for piece in place.pieces():
        content[done : done + len(piece)], done = np.frombuffer(piece, np.uint8), done + len(piece)
    return arrays_of(content[:done])


def batch_to_array(batch: Batch) -> np.ndarray:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def array_to_batch(array: np.ndarray) -> Batch:
    """The columns are views of the array."""
    return pa.ipc.open_stream(pa.py_buffer(array)).read_next_batch()
