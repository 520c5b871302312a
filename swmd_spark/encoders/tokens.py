"""The vectors of single tokens and words, each read as a text of its own, and cached."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.inference import encode, load
from swmd_spark.encoders.pieces import Pieces, sample_words
from swmd_spark.encoders.protocol import EncoderFiles, Tokens
from swmd_spark.encoders.vector_cache import VectorCache
from swmd_spark.progress import Progress

_REFERENCE_WORDS = 2000

# Encodes rows of tokens, and yields some of them at a time with their vectors, in any order.
Encode = Callable[[EncoderFiles, Sequence[Tokens]], Iterable[tuple[Sequence[Tokens], F32]]]


def vectors_of(files: EncoderFiles, rows: Sequence[Tokens], progress: Progress, run: Encode = encode) -> F32:
    """Return a vector for each of one or more distinct rows. `run` encodes those that the cache lacks."""
    if files.backend.is_static:
        return load(files).encode_tokens(rows)
    cache = _cache(files)
    vectors = cache.read(list(map(str, rows)))
    if missing := sorted((row for row in rows if str(row) not in vectors), key=len):
        cached = len(vectors)
        with progress.stage("Encoding words") as update:
            for some, encoded in run(files, missing):
                names = list(map(str, some))
                cache.write(names, encoded)
                vectors.update(zip(names, encoded, strict=True))
                update(len(vectors) - cached, len(missing))
    return np.array([vectors[str(row)] for row in rows], np.float32)


@functools.lru_cache(maxsize=4)
def mean_vector(files: EncoderFiles) -> F32:
    """Return the mean vector of a fixed list of words from the encoder's vocabulary.

    A transformer's vectors of single words share a large component, which this takes out. A static model's do not.
    """
    if files.backend.is_static:
        return np.zeros_like(load(files).encode_tokens([(0,)])[0])

    def mean() -> F32:
        words = sample_words(files, _REFERENCE_WORDS)
        rows = Pieces(files, files.pipeline.default_prompt).of_words(words)
        numbers = {row: number for number, row in enumerate(dict.fromkeys(filter(None, rows)))}
        vectors = vectors_of(files, list(numbers) or [(0,)], Progress())
        return vectors[[numbers[row] for row in rows if row]].sum(axis=0, dtype=np.float64) / len(words)

    return cached_vector(files, "mean", mean)


def cached_vector(files: EncoderFiles, name: str, compute: Callable[[], F32]) -> F32:
    cache = _cache(files)
    if (vector := cache.read([name]).get(name)) is None:
        vector = compute().astype(np.float32)
        cache.write([name], vector[None])
    return vector


def _cache(files: EncoderFiles) -> VectorCache:
    return VectorCache("tokens", replace(files, distilled=False).digest(), np.float32)
