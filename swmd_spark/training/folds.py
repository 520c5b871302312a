"""Which rows are held out together, for every trainer. It depends on the texts and the seed alone.

A row whose near copy is among the training rows is far easier than a new text. Held-out rows choose the confidence
and the threshold of acceptance, so equal texts and near copies always fall in the same fold.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from swmd_spark.arrays import I64, Mask
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.near_copies import NearCopies

NO_FOLD = -1
_BUCKETS = 1_000_003  # a prime
_FEWEST_IN_A_FOLD = 10
_MOST_IN_A_FOLD = 2000
_MOST_FOLDS = 10
_SMALL_CORPUS = 2500  # up to so many rows, every one is in a fold
_ENOUGH_HELD_OUT = 1500  # of a larger corpus
_LARGEST_SHARE = 0.75


def _no_keys() -> I64:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Folds:
    """Sets of rows that are held out in turn. A row's key is hashed to a bucket, and a fold is a run of buckets."""

    number: int = 0
    buckets: int = 1  # in each fold
    seed: int = 0
    moved_keys: I64 = field(default_factory=_no_keys)  # ascending: the rows that follow their group to another fold
    moved_folds: I64 = field(default_factory=_no_keys)

    @classmethod
    def of(cls, rows: int, settings: TrainingSettings) -> "Folds":
        """Return no folds for very few rows, folds over all of a small corpus, and just enough of a large one."""
        fold_rows = min(settings.held_out * rows, _MOST_IN_A_FOLD)
        if fold_rows < _FEWEST_IN_A_FOLD:
            return cls()
        held_out_rows = rows if rows <= _SMALL_CORPUS else _ENOUGH_HELD_OUT
        number = math.ceil(held_out_rows / fold_rows - 1e-9)
        return cls(min(number, _MOST_FOLDS), math.ceil(_BUCKETS * fold_rows / rows), settings.seed)

    @classmethod
    def k_fold(cls, number: int, seed: int) -> "Folds":
        """Return folds of about equal size, with every row in one."""
        return cls(number, math.ceil(_BUCKETS / number), seed)

    def grouped(self, copies: NearCopies) -> "Folds":
        """Return the same folds, with each group of near copies in that of its lowest key."""
        folds = self._hashed(copies.groups)
        moved = folds != self._hashed(copies.keys)
        return replace(self, moved_keys=copies.keys[moved], moved_folds=folds[moved])

    def first(self, number: int) -> "Folds":
        """Return only so many of the folds. The rows of the others are then in none."""
        return replace(self, number=number, moved_folds=np.where(self.moved_folds < number, self.moved_folds, NO_FOLD))

    def of_keys(self, keys: I64) -> I64:
        """Return the fold of each row, or NO_FOLD, by the key of its bag of words."""
        folds = self._hashed(keys)
        moved = np.isin(keys, self.moved_keys)
        folds[moved] = self.moved_folds[np.searchsorted(self.moved_keys, keys[moved])]
        return folds

    def _hashed(self, keys: I64) -> I64:
        factor, offset = np.random.default_rng(self.seed).integers(1, _BUCKETS, 2).tolist()
        folds = (keys % _BUCKETS * factor + offset) % _BUCKETS // self.buckets
        return np.where(folds < self.number, folds, NO_FOLD)


def design_effect(wrong: Mask, groups: I64) -> float:
    """Return how many held-out rows are worth one independent row (Kish, 1965), which is at least 1.

    It is the variance of the error rate when whole groups are drawn, over its variance when single rows are.
    """
    if wrong.all() or not wrong.any():
        return 1.0
    residuals = wrong - wrong.mean()
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    return max(1.0, round(float(np.square(by_group).sum() / np.square(residuals).sum()), 3))


def leaves_enough(held_out_rows: int, rows: int) -> bool:
    """Tell whether a fold may be held out. A few texts, repeated many times, can take nearly all rows with them."""
    return held_out_rows <= _LARGEST_SHARE * rows
