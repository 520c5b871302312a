"""How well distances agree with what is known of some pairs."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from swmd_spark.arrays import F64, Mask

_MATCHING_SCORES = 0.25  # the top share of their range


def lowest_match(targets: F64) -> float:
    """Return the target from which a pair counts as a match. With labels, only those of 1 reach it."""
    return float(targets.max() - _MATCHING_SCORES * np.ptp(targets))


def spearman(distances: F64, targets: F64) -> float | None:
    """Return the rank correlation of nearness with the targets, or None if either never varies."""
    if not (np.ptp(distances) and np.ptp(targets)):
        return None
    return float(np.corrcoef(rankdata(-distances), rankdata(targets))[0, 1])


def auc(distances: F64, matches: Mask) -> float | None:
    """Return the chance that a match is nearer than another pair, or None if there is only one kind."""
    same = int(matches.sum())
    others = int((~matches).sum())
    if not (same and others):
        return None
    return float((rankdata(-distances)[matches].sum() - same * (same + 1) / 2) / (same * others))


def best_threshold(distances: F64, matches: Mask, at_most: float = np.inf) -> float:
    """Return the distance with the highest F1, half way between the last pair that it takes and the next."""
    values, places = np.unique(distances, return_inverse=True)
    true_positives = np.cumsum(np.bincount(places, matches))
    taken = np.cumsum(np.bincount(places))
    best = int(np.argmax(np.where(values <= at_most, true_positives / (taken + matches.sum()), -1)))
    return min(float(values[best : best + 2].mean()), at_most)


def at_threshold(distances: F64, matches: Mask, threshold: float) -> dict[str, Any]:
    taken = distances <= threshold
    true_positives = int((taken & matches).sum())
    return {
        "threshold": threshold,
        "precision": _ratio(true_positives, int(taken.sum())),
        "recall": _ratio(true_positives, int(matches.sum())),
        "f1": _ratio(2 * true_positives, int(taken.sum() + matches.sum())),
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def metrics(distances: F64, targets: F64, scored: bool, threshold: float | None = None) -> dict[str, Any]:
    """The targets are `scored`, or else labels of 0 and 1."""
    if scored:
        return {"rows": len(targets), "spearman": spearman(distances, targets)}
    decided = {} if threshold is None else at_threshold(distances, targets > 0, threshold)
    return {"rows": len(targets), "auc": auc(distances, targets > 0)} | decided
