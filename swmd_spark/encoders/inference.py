"""Run a sentence encoder on words or on texts. Nothing is padded, and no result depends on its batch mates."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.hub import EncoderFiles
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.text.vector_source import Found, stamp_of

WORD_TOKENS = 24  # the most that are read of one word
_BATCH_TOKENS = 384  # whose states stay in a core's cache
_SHARE, _LEAST_SHARE = 512, 16  # words or texts that a thread takes at a time
_loading = threading.Lock()
T = TypeVar("T")


def encode(files: EncoderFiles, words: Sequence[str], threads: int = 1) -> Iterator[Found]:
    """Yield the words' pooled states, a part at a time. A word of only unknown pieces gets zeros."""
    loaded = _load(files)

    def run(some: Sequence[str]) -> Found:
        rows = [loaded.pieces.of_word(word, WORD_TOKENS) for word in some]
        return Found(list(some), loaded.pooled(rows) * np.array([[loaded.pieces.knows(row)] for row in rows]))

    return _in_shares(run, words, threads)


def embed(files: EncoderFiles, texts: Sequence[str], threads: int = 1, windows: int = 1) -> F32:
    """Return each text's sentence embedding, at unit length.

    A text that is longer than the encoder reads is taken in up to so many `windows`, weighted by their tokens.
    """
    loaded = _load(files)

    def run(some: Sequence[str]) -> F32:
        of_texts = [loaded.pieces.of_text(text, files.most_tokens, windows) for text in some]
        rows = [row for own in of_texts for row in own]
        weights = np.array([[max(1, len(loaded.pieces.own(row)))] for row in rows], np.float32)
        sums = np.add.reduceat(loaded.pooled(rows) * weights, np.cumsum([0, *map(len, of_texts[:-1])]))
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.finfo(np.float32).tiny)

    numbers = {text: number for number, text in enumerate(sorted(dict.fromkeys(texts), key=len, reverse=True))}
    return np.vstack(list(_in_shares(run, list(numbers) or [""], threads)))[[numbers[text] for text in texts]]


def _in_shares(run: Callable[[Sequence[str]], T], texts: Sequence[str], threads: int) -> Iterator[T]:
    """Yield what `run` gives for each share of the texts, in order."""
    size = _SHARE if threads == 1 else min(_SHARE, max(_LEAST_SHARE, len(texts) // (8 * threads)))
    shares = [texts[at : at + size] for at in range(0, len(texts), size)]
    if threads == 1 or len(shares) == 1:
        yield from map(run, shares)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(run, shares)
    finally:
        pool.shutdown(cancel_futures=True)


class _Loaded:
    def __init__(self, files: EncoderFiles) -> None:
        from swmd_spark.encoders.network import load_network  # which imports numba

        self.pieces, self._pooling = Pieces(files), files.pooling
        self._network = load_network(files.paths, files.exact)

    def pooled(self, rows: Sequence[list[int]]) -> F32:
        """Return the pooled states of rows of tokens."""
        order = sorted(range(len(rows)), key=lambda number: len(rows[number]))
        parts = []
        for batch in _batches([rows[number] or [0] for number in order]):
            groups = [np.array(list(equal), np.int64) for _, equal in itertools.groupby(batch, len)]
            parts += [self._pooling.pool(states, self.pieces.prompt_tokens) for states in self._network(groups)]
        return np.vstack(parts, dtype=np.float32)[np.argsort(order)]


def _batches(rows: Sequence[list[int]]) -> Iterator[Sequence[list[int]]]:
    first = tokens = 0
    for number, row in enumerate(rows):
        if tokens and tokens + len(row) > _BATCH_TOKENS:
            yield rows[first:number]
            first, tokens = number, 0
        tokens += len(row)
    yield rows[first:]


def _load(files: EncoderFiles) -> _Loaded:
    with _loading:  # tasks that start together share one copy
        return _load_version(files, tuple(map(stamp_of, files.paths)))


@functools.lru_cache(maxsize=2)
def _load_version(files: EncoderFiles, version: object) -> _Loaded:
    return _Loaded(files)
