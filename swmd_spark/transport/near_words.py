"""The nearest words of a block's vocabulary to any word.

Points rounded to bytes give a lower bound on every gap at a quarter of the memory, and only the lowest are worked out.
"""

import math
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, I8, I32
from swmd_spark.kernels import codes, lists
from swmd_spark.kernels.codes import Codes
from swmd_spark.transport.metric import Metric

DEPTH = 256  # near words that are listed for each word
_AT_ONCE = 24  # words whose gaps are computed together
_ROWS = 1 << 12  # rounded at a time
_UNCLIPPED = 0.99  # the share of the words whose components all fit in a byte


class NearWords(NamedTuple):
    """A row for each of the ascending `words`, as in `lists.Query`."""

    words: I32
    near: I32
    costs: F32

    @classmethod
    def empty(cls, words: I32, depth: int) -> "NearWords":
        return cls(words, np.empty((len(words), depth), np.int32), np.empty((len(words), depth), np.float32))


class Vocabulary(NamedTuple):
    """The words of a block, rounded. A code is (point − centre) / step."""

    words: I32
    centre: F32
    step: float
    codes: Codes
    errors: F32  # how far each code lies from its point, in steps

    @classmethod
    def of(cls, metric: Metric, words: I32) -> "Vocabulary":
        sample = metric.points[words[:: 1 + len(words) // _ROWS]]
        centre = sample.mean(axis=0)
        step = float(np.quantile(np.abs(sample - centre).max(axis=1), _UNCLIPPED)) / 127 or 1.0
        parts = [_rounded(metric.points[words[at : at + _ROWS]], centre, step) for at in range(0, len(words), _ROWS)]
        rounded, errors = map(np.concatenate, zip(*parts, strict=True))
        return cls(words, centre, step, Codes.of(rounded), errors)

    def near(self, metric: Metric, words: I32, known: NearWords | None = None) -> NearWords:
        """List the near words of some ascending words, which need not be the block's. Some may be `known`."""
        depth = min(DEPTH, len(self.words)) if known is None else known.near.shape[1]
        result, missing = NearWords.empty(words, depth), np.arange(len(words))
        if known is not None and len(known.words):
            rows = np.searchsorted(known.words, words).clip(max=len(known.words) - 1)
            result = NearWords(words, known.near[rows], known.costs[rows])
            missing = np.flatnonzero(known.words[rows] != words)
        everyone = np.arange(len(self.words) if len(missing) else 0)
        room = np.empty(min(len(missing), _AT_ONCE) * codes.gap_width(len(everyone)), np.float32)
        for first in range(0, len(missing), _AT_ONCE):
            some = missing[first : first + _AT_ONCE]
            rounded, errors = _rounded(metric.points[words[some]], self.centre, self.step)
            gaps = codes.squared_gaps(rounded, self.codes, everyone, room)
            for row, own, error in zip(some.tolist(), gaps, errors.tolist(), strict=True):
                result.near[row], result.costs[row] = self._nearest(metric, int(words[row]), own, error, depth)
        return result

    def _nearest(self, metric: Metric, word: int, gaps: F32, error: float, depth: int) -> tuple[I32, F32]:
        """By the triangle inequality, a word is at least its key, less this word's `error`, away."""
        keys = np.subtract(np.sqrt(gaps, out=gaps), self.errors, out=gaps)
        typical_error = (metric.points.shape[1] / 12) ** 0.5
        pooled = max(1, len(keys) // (16 * depth))  # the least of each few keys stands for them
        least = keys[: len(keys) - len(keys) % pooled].reshape(pooled, -1).min(axis=0)
        cut = np.partition(least, depth - 1)[depth - 1] + np.float32(typical_error + error)
        others = self.words[np.flatnonzero(keys <= cut)]
        squares = np.empty(len(others), np.float32)
        lists.near_squares(metric.points, word, others, squares)
        order = np.argsort(squares)[:depth]
        floor = max(0.0, float(cut) * (1 - 1e-4) - error) * self.step
        squares = np.minimum(squares[order], floor**2) * np.float32(1 - (metric.points.shape[1] + 8) * 2.0**-22)
        return others[order], squares if metric.squared else np.sqrt(squares)


def _rounded(points: F32, centre: F32, step: float) -> tuple[I8, F32]:
    """Return codes and their errors, with room for the rounding of this arithmetic."""
    scaled = (points - centre) / np.float32(step)
    most = min(127, math.isqrt(2**24 // points.shape[1]))  # keeps small gaps exact
    whole = np.rint(scaled).clip(-most, most)
    scaled -= whole
    errors = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
    return whole.astype(np.int8), errors * np.float32(1.001) + np.float32(1e-3 * points.shape[1] ** 0.5)
