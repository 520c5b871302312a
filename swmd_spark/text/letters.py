"""Vectors of how words are spelled, so that a misspelt word lies near the right one. Saved models rely on them."""

from collections.abc import Sequence

import numpy as np
import xxhash

from swmd_spark.arrays import F32

_BITS = 7
WIDTH = 1 << _BITS
_ODD = np.uint64(0x9E3779B97F4A7C15)


def letter_vectors(words: Sequence[str]) -> F32:
    """Hash each word's letters, and its pairs of letters with both its ends, into a vector of length 1.

    A word with a digit is hashed in a way of its own: `10482` is not a misspelling of `10428`.
    """
    padded = "".join(f"\0{word}" for word in words) + "\0"
    letters = np.frombuffer(padded.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64)
    owners = np.repeat(np.arange(len(words)), [len(word) + 1 for word in words])
    salts = [xxhash.xxh64_intdigest(ascii(word).encode()) * any(map(str.isdigit, word)) for word in words]
    inside = letters[1:] != 0
    features = np.concatenate([letters[1:][inside], (letters[:-1] + 1) << 32 | letters[1:]])
    owners = np.concatenate([owners[inside], owners])
    hashes = (features ^ np.array(salts, np.uint64)[owners]) * _ODD
    hashes = ((hashes ^ hashes >> 32) * _ODD >> (63 - _BITS)).astype(np.int64)
    sums = np.zeros((len(words), WIDTH), np.float32)
    np.add.at(sums, (owners, hashes >> 1), np.where(hashes & 1, 1, -1).astype(np.float32))
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1)
