"""The nearest words of a block's vocabulary to any word.

Points rounded to bytes give a lower bound on every gap at a quarter of the memory, and only the lowest are worked out.
"""

import math
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I8, I32, I64, Mask
from swmd_spark.kernels import codes, lists
from swmd_spark.kernels.codes import Codes
from swmd_spark.kernels.pair import Bags
from swmd_spark.transport.metric import Metric

DEPTH = 256  # near words that are listed for each word
_AT_ONCE = 96  # words whose gaps are computed together, in one pass over the codes
_GAP_CELLS = 1 << 24  # and at most 64 MiB of them
_CACHED_WORDS = 1 << 15  # 64 MiB of lists
_ROWS = 1 << 12  # rounded at a time
_UNCLIPPED = 0.99  # the share of the words whose components all fit in a byte


NearWordCache = dict[int, tuple[I32, F32]]  # a word's near words, and their costs


class NearWords(NamedTuple):
    """A row for each of the ascending `words`, as in `lists.Query`. A row of zeros is true of any word."""

    words: I32
    near: I32
    costs: F32

    @classmethod
    def blank(cls, words: I32, depth: int) -> "NearWords":
        return cls(words, np.zeros((len(words), depth), np.int32), np.zeros((len(words), depth), np.float32))

    def of(self, words: I32) -> tuple["NearWords", Mask]:
        """Return the rows of some ascending words, and which of them are blank because they are not here."""
        result = self.blank(words, self.near.shape[1])
        known = np.isin(words, self.words, assume_unique=True)
        rows = np.searchsorted(self.words, words[known])
        result.near[known] = self.near[rows]
        result.costs[known] = self.costs[rows]
        return result, ~known

    def bounds(self, bags: Bags, depth: int) -> F64:
        """Return, for documents of these words, the distance to any that has none of their `depth` nearest."""
        costs = self.costs[np.searchsorted(self.words, bags.words), min(depth, self.costs.shape[1] - 1)]
        return np.add.reduceat(bags.mass * costs, bags.starts[:-1])


class QuantizedWords(NamedTuple):
    """The words of a block, rounded. A code is (point − centre) / step."""

    words: I32
    centre: F32
    step: float
    codes: Codes
    errors: F32  # how far each code lies from its point, in steps

    @classmethod
    def of(cls, metric: Metric, words: I32) -> "QuantizedWords":
        sample = metric.points[words[:: 1 + len(words) // _ROWS]]
        centre = sample.mean(axis=0)
        step = float(np.quantile(np.abs(sample - centre).max(axis=1), _UNCLIPPED)) / 127 or 1.0
        parts = [_rounded(metric.points[words[at : at + _ROWS]], centre, step) for at in range(0, len(words), _ROWS)]
        rounded, errors = map(np.concatenate, zip(*parts, strict=True))
        return cls(words, centre, step, Codes.of(rounded), errors)

    def near(self, metric: Metric, words: I32) -> NearWords:
        """List the near words of some ascending words, which need not be the block's."""
        result = NearWords.blank(words, min(DEPTH, len(self.words)))
        self.fill(metric, result, np.arange(len(words)), {})
        return result

    def fill(self, metric: Metric, out: NearWords, rows: I64, cache: NearWordCache) -> None:
        """List the near words of some rows. Threads that search one block may share a `cache`."""
        at_once = max(1, min(_AT_ONCE, _GAP_CELLS // codes.gap_width(len(self.words))))
        room = np.empty(min(len(rows), at_once) * codes.gap_width(len(self.words)), np.float32)
        pending: list[int] = []
        # In an order of its own, each thread finds in the cache what the others have done. No result depends on it.
        for row in np.random.default_rng().permutation(rows).tolist():
            if cached := cache.get(int(out.words[row])):
                out.near[row], out.costs[row] = cached
                continue
            pending.append(row)
            if len(pending) == at_once:
                self._compute(metric, out, pending, room, cache)
                pending = []
        if pending:
            self._compute(metric, out, pending, room, cache)

    def _compute(self, metric: Metric, out: NearWords, rows: list[int], room: F32, cache: NearWordCache) -> None:
        words = out.words[rows]
        rounded, errors = _rounded(metric.points[words], self.centre, self.step)
        gaps = codes.squared_gaps(rounded, self.codes, np.arange(len(self.words)), room)
        for row, word, own, error in zip(rows, words.tolist(), gaps, errors.tolist(), strict=True):
            near, costs = self._nearest(metric, word, own, error, out.near.shape[1])
            out.near[row] = near
            out.costs[row] = costs
            # A number past the block's last word may stand for another word in the next search.
            if word <= self.words[-1] and len(cache) < _CACHED_WORDS:
                cache[word] = near, costs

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
