"""Run a sentence encoder on words or on texts.

Inputs are batched by their exact number of tokens. So nothing is padded, and no result depends on its batch mates.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from swmd_spark.arrays import F32
from swmd_spark.text.vectors.hub import EncoderFiles
from swmd_spark.text.vectors.network import Network, load_network
from swmd_spark.text.vectors.pieces import Pieces
from swmd_spark.text.vectors.source import Found, stamp_of

WORD_TOKENS = 24  # the most that are read of one word
_BATCH_TOKENS = 512
_TEXTS_AT_A_TIME = 8192  # whose tokens are held


def encode(
    files: EncoderFiles, words: Sequence[str], threads: int = 1, most_tokens: int = WORD_TOKENS
) -> Iterator[Found]:
    """Yield the words' pooled states a batch at a time, in any order. A word of only unknown pieces gets zeros."""
    pieces = _pieces(files, _version(files))
    rows = [pieces.of_word(word, most_tokens) for word in words]
    for numbers, pooled in _pooled(files, rows, threads):
        known = np.array([pieces.knows(rows[number]) for number in numbers])
        yield Found([words[number] for number in numbers], pooled * known[:, None])


def embed(files: EncoderFiles, texts: Sequence[str], threads: int = 1, windows: int = 1) -> F32:
    """Return each text's sentence embedding, at unit length.

    A text that is longer than the encoder reads is taken in up to so many `windows`, weighted by their tokens.
    """
    if not len(texts):
        return embed(files, [""])[:0]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    distinct, starts = list(numbers), range(0, len(numbers), _TEXTS_AT_A_TIME)
    vectors = np.vstack([_embed(files, distinct[at : at + _TEXTS_AT_A_TIME], threads, windows) for at in starts])
    return vectors if len(numbers) == len(texts) else vectors[[numbers[text] for text in texts]]


def _embed(files: EncoderFiles, texts: Sequence[str], threads: int, windows: int) -> F32:
    pieces = _pieces(files, _version(files))
    of_texts = [pieces.of_text(text, files.most_tokens, windows) for text in texts]
    rows = [row for own in of_texts for row in own]
    numbers, parts = zip(*_pooled(files, rows, threads, alone=files.paths[0].suffix != ".onnx"), strict=True)
    pooled = np.vstack(parts)[np.argsort(np.concatenate(numbers))]
    weights = np.array([max(1, len(pieces.own(row))) for row in rows], np.float32)
    sums = np.add.reduceat(pooled * weights[:, None], np.cumsum([0, *map(len, of_texts[:-1])]))
    return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), np.finfo(np.float32).tiny)


def _pooled(
    files: EncoderFiles, rows: Sequence[list[int]], threads: int, alone: bool = False
) -> Iterator[tuple[list[int], F32]]:
    """Yield the numbers of some rows of tokens, and their pooled states."""
    version = _version(files)
    network, prompt_tokens = _network(files.paths, version), _pieces(files, version).prompt_tokens

    def run(numbers: list[int]) -> tuple[list[int], F32]:
        states = network(np.array([rows[number] or [0] for number in numbers], np.int64))
        return numbers, files.pooling.pool(states, prompt_tokens).astype(np.float32, copy=False)

    batches = [[number] for number in range(len(rows))] if alone else _batches(rows)
    pool = ThreadPoolExecutor(threads)
    try:
        with threadpool_limits(1, "blas"):
            yield from pool.map(run, batches)
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(rows: Sequence[list[int]]) -> list[list[int]]:
    by_length = defaultdict(list)
    for number, row in enumerate(rows):
        by_length[len(row)].append(number)
    sizes = {length: max(1, _BATCH_TOKENS // max(1, length)) for length in by_length}
    return [own[at : at + sizes[n]] for n, own in by_length.items() for at in range(0, len(own), sizes[n])]


def _version(files: EncoderFiles) -> object:
    return tuple(map(stamp_of, files.paths))


@functools.lru_cache(maxsize=2)
def _pieces(files: EncoderFiles, version: object) -> Pieces:
    return Pieces(files)


@functools.lru_cache(maxsize=2)
def _network(paths: tuple[Path, ...], version: object) -> Network:
    return load_network(paths)
