"""Nearest neighbours among feature vectors, by brute force."""

import itertools
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy.sparse import csc_array, csr_array
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from swmd_spark.arrays import F32, F64, I64

Features: TypeAlias = csr_array | F32
_CELLS = 1 << 22  # distances held at once


def nearest(queries: Features, references: Features, k: int, norm: str | None) -> tuple[F64, I64]:
    """Return each query's k least distances, ascending, and the references at them. Ties go to the earlier one.

    With a `norm`, l1 or l2, both sides are scaled to unit length in it and compared in it, as Sato, Yamada and Kashima
    (2022) advise. l1 is for sparse features that are not negative. With None, the distance is Euclidean, unscaled.
    References of length 0 are left out under a norm: they would be nearer to every query than unrelated ones are.
    """
    usable = np.arange(references.shape[0])
    if norm:
        if len(filled := np.flatnonzero(row_norms(references))):
            usable = filled
        queries = normalize(queries, norm)
        references = normalize(references[usable], norm)
    k = min(k, references.shape[0])
    found = []
    for distances in (_manhattan if norm == "l1" else _euclidean)(queries, references):
        rows, columns = np.nonzero(distances <= np.partition(distances, k - 1, axis=1)[:, k - 1, None])
        order = np.lexsort((distances[rows, columns], rows))
        chosen = columns[order][np.searchsorted(rows, np.arange(len(distances)))[:, None] + np.arange(k)]
        found.append((np.take_along_axis(distances, chosen, axis=1), usable[chosen]))
    least, places = zip(*found, strict=True)
    return np.vstack(least, dtype=np.float64), np.vstack(places)


def _euclidean(queries: Features, references: Features) -> Iterator[np.ndarray]:
    size = max(1, _CELLS // references.shape[0])
    for first in range(0, queries.shape[0], size):
        yield euclidean_distances(queries[first : first + size], references)


def _manhattan(queries: csr_array, references: csr_array) -> Iterator[np.ndarray]:
    """‖a − b‖₁ = ‖a‖₁ + ‖b‖₁ − 2 Σ min(aᵢ, bᵢ), whose last sum needs only the references that share a word."""
    by_word = csc_array(references)
    lengths = csr_array(references).sum(axis=1, dtype=np.float64)
    for first, last in itertools.pairwise(queries.indptr):
        values = queries.data[first:last]
        shared = by_word[:, queries.indices[first:last]]
        overlaps = np.minimum(shared.data, values.repeat(np.diff(shared.indptr)))
        overlap = np.bincount(shared.indices, overlaps, len(lengths))
        yield np.maximum(values.sum(dtype=np.float64) + lengths - 2 * overlap, 0)[None]
