"""The rules that turn class probabilities into labels, and the choice of a cutoff for multilabel rows.

One cutoff serves all labels. That is best for calibrated probabilities, and a rare label has too few rows for its own.
"""

from dataclasses import dataclass

import numpy as np

from swmd_spark.arrays import F64, Mask

_CUTOFFS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class DecisionRule:
    """The most probable class applies or, given a `cutoff`, each class whose probability reaches it."""

    cutoff: float | None = None

    def decide(self, probabilities: F64) -> np.ndarray:
        """Return targets for probabilities of shape (rows, classes)."""
        if self.cutoff is None:
            return probabilities.argmax(axis=1)
        return probabilities >= self.cutoff


@dataclass(frozen=True)
class ScoredRule:
    """A rule, and how it did on the rows that it was chosen on."""

    rule: DecisionRule
    error: float  # the share of the rows that have any label wrong
    micro_f1: float


def count_by_cutoff(probabilities: F64, truth: Mask) -> F64:
    """Return the true positives, the wrong labels, the wrong rows and all rows, of shape (4, cutoffs)."""

    def reaching(values: F64) -> F64:
        return len(values) - np.searchsorted(np.sort(values), _CUTOFFS).astype(float)

    true_positives = reaching(probabilities[truth])
    false_positives = reaching(probabilities[~truth])
    false_negatives = truth.sum() - true_positives
    weakest_label = np.where(truth, probabilities, 1).min(axis=1)
    strongest_other = np.where(truth, 0, probabilities).max(axis=1)
    right_rows = reaching(weakest_label) - reaching(np.minimum(weakest_label, strongest_other))
    rows = np.full(len(_CUTOFFS), len(truth))
    return np.array([true_positives, false_positives + false_negatives, rows - right_rows, rows])


def best_cutoff(counts: F64) -> ScoredRule:
    """Return the cutoff with the best micro-F1. Of equally good ones, take the nearest to a half."""
    true_positives, wrong_labels, wrong_rows, rows = counts
    total = 2 * true_positives + wrong_labels
    micro_f1 = np.divide(2 * true_positives, total, out=np.ones(len(total)), where=total > 0)
    best = np.lexsort((np.abs(_CUTOFFS - 0.5), -micro_f1))[0]
    error = wrong_rows[best] / max(rows[best], 1)
    return ScoredRule(DecisionRule(float(_CUTOFFS[best])), float(error), float(micro_f1[best]))
