"""With several labels a row: the probability from which a label applies, chosen for the best micro-F1.

One cutoff serves all labels. That is best for calibrated probabilities, and a rare label has too few rows for its own.
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, Mask

_CUTOFFS = np.arange(1, 100) / 100


class Cutoff(NamedTuple):
    probability: float
    micro_f1: float
    error: float  # the share of the rows that have any label wrong


def count_by_cutoff(probabilities: F64, truth: Mask) -> F64:
    """Return the labels found, the labels wrong, the rows wrong and all rows, under each cutoff. They add up."""

    def reaching(values: F64) -> F64:
        return len(values) - np.searchsorted(np.sort(values), _CUTOFFS).astype(float)

    found, false = reaching(probabilities[truth]), reaching(probabilities[~truth])
    weakest, rival = np.where(truth, probabilities, 1).min(axis=1), np.where(truth, 0, probabilities).max(axis=1)
    right = reaching(weakest) - reaching(np.minimum(weakest, rival))
    return np.array([found, truth.sum() - found + false, len(truth) - right, np.full(len(_CUTOFFS), len(truth))])


def best_cutoff(counts: F64) -> Cutoff:
    """Of equally good cutoffs, take the nearest to a half."""
    found, wrong, wrong_rows, rows = counts
    scores = np.divide(2 * found, 2 * found + wrong, out=np.ones(len(found)), where=found + wrong > 0)
    best = np.lexsort((np.abs(_CUTOFFS - 0.5), -scores))[0]
    return Cutoff(float(_CUTOFFS[best]), float(scores[best]), float(wrong_rows[best] / rows[best]))
