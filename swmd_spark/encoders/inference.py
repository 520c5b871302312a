"""Load an encoder once in a process, and run it on several threads."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from swmd_spark.arrays import F32
from swmd_spark.encoders.protocol import Encoder, EncoderFiles, Tokens
from swmd_spark.encoders.weights import reading
from swmd_spark.engine.threads import thread_pool

_LARGEST_CHUNK = 512  # rows that a thread takes at a time
_SMALLEST_CHUNK = 16
_loading = threading.Lock()
T = TypeVar("T")


def load(files: EncoderFiles) -> Encoder:
    with _loading:  # tasks that start together share one copy
        return _load(replace(files, distilled=False))


@functools.lru_cache(maxsize=2)
def _load(files: EncoderFiles) -> Encoder:
    with reading(files.weights):
        return files.backend(files)


def encode(files: EncoderFiles, rows: Sequence[Tokens], threads: int = 1) -> Iterator[tuple[Sequence[Tokens], F32]]:
    """Yield some of the rows at a time, with their vectors."""
    encoder = load(files)
    return map_chunks(lambda chunk: (chunk, encoder.encode_tokens(chunk)), rows, threads)


def map_chunks(run: Callable[[Sequence], T], rows: Sequence, threads: int) -> Iterator[T]:
    """Yield what `run` gives for each chunk of the rows, in order."""
    size = _LARGEST_CHUNK if threads == 1 else min(_LARGEST_CHUNK, max(_SMALLEST_CHUNK, len(rows) // (8 * threads)))
    chunks = [rows[first : first + size] for first in range(0, len(rows), size)]
    if threads == 1 or len(chunks) == 1:
        yield from map(run, chunks)
        return
    with thread_pool(threads) as pool:
        yield from pool.map(run, chunks)
