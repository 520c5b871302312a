"""Turn the pairs' own scores into probabilities, by letting the pairs that share a row compete for it.

A pair's score is the log odds that it is a match, judged by its two rows alone. Its odds rise if neither row has
another likely partner, and fall if one has. Those partners have rivals too, so the odds are found by belief
propagation over the graph of the pairs. A row may have several matches, at a price.
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64, Mask

THRESHOLD = 0.5  # the probability from which a pair is taken as a match
_CERTAIN = 27.0  # the score of a pair that is known to match
_HIGHEST = 22.0  # of any other; sums of odds keep enough digits
_LOWEST = -50.0
_ROUNDS = 3
_RATE_ROUNDS = 6
_PRIOR_ROWS = 10  # imagined rows, which keep a tiny table from setting its own rate of matches
_HIGHEST_RATE = 0.99


class Tolerance(NamedTuple):
    """What the odds of a pair are multiplied by if its left row, or its right row, surely has another match."""

    left: float
    right: float


class TableMatches(NamedTuple):
    """The expected matches of one table."""

    rows: float
    matched_rows: float
    matches: float

    @property
    def extra_share(self) -> float:
        """The share of the matches that are a row's second or later."""
        return (self.matches - self.matched_rows) / (self.matches + _PRIOR_ROWS)

    @property
    def exclusiveness(self) -> float:
        """Near 1, unless a row usually has many matches, as a shop has many receipts."""
        return 1 - self.extra_share**2

    @property
    def bonus(self) -> float:
        """What having no rival adds to a score. It is much if nearly every row has its one match."""
        rate = min(self.matched_rows / (self.rows + _PRIOR_ROWS), _HIGHEST_RATE)
        return float(-np.log1p(-rate) * self.exclusiveness)


class Competition(NamedTuple):
    bonus: float  # is added to every score
    left_factor: float  # multiplies the odds of a pair whose left row has another match
    right_factor: float

    @classmethod
    def of(cls, left: TableMatches, right: TableMatches, tolerance: Tolerance) -> "Competition":
        """A pair that has a rival loses the bonus, too."""
        bonus = max(left.bonus, right.bonus)
        left_factor = tolerance.left * np.exp(-bonus * left.exclusiveness)
        right_factor = tolerance.right * np.exp(-bonus * right.exclusiveness)
        return cls(bonus, left_factor, right_factor)


class Rivals:
    """Which of some pairs share a row. Rows with equal cells count as one, so that copies do not compete."""

    def __init__(self, left_contents: I64, right_contents: I64, left_count: float, right_count: float) -> None:
        """Take the `Records.contents` of each pair's rows, and the numbers of distinct rows that the pairs are for."""
        pairs, self._of_pair = np.unique(left_contents << 32 | right_contents, return_inverse=True)
        self._left = pairs >> 32
        self._right = pairs & 0xFFFFFFFF
        self._counts = (left_count, right_count)

    def probabilities(self, scores: F64, labels: F64, competition: Competition) -> F64:
        """`labels` are 1, 0, or NaN for unknown."""
        odds = self._distinct(np.exp(np.clip(scores + competition.bonus, _LOWEST, _HIGHEST), dtype=np.float64))
        odds[self._of_pair[labels == 0]] = 0
        odds[self._of_pair[labels == 1]] = np.exp(_CERTAIN)
        right_factors = np.ones(len(odds))
        for _ in range(_ROUNDS):
            left_factors = _factors(odds * right_factors, self._left, competition.left_factor)
            right_factors = _factors(odds * left_factors, self._right, competition.right_factor)
        odds *= left_factors * right_factors
        return np.where(np.isnan(labels), (odds / (1 + odds))[self._of_pair], labels)

    def matches(self, probabilities: F64, is_counted: Mask) -> tuple[TableMatches, TableMatches]:
        """Add up the probabilities of some of the pairs, for the left table and for the right."""
        distinct = self._distinct(probabilities * is_counted)
        left, right = (
            TableMatches(count, float(np.minimum(np.bincount(rows, distinct), 1).sum()), float(distinct.sum()))
            for rows, count in zip((self._left, self._right), self._counts, strict=True)
        )
        return left, right

    def adapted_probabilities(
        self, scores: F64, labels: F64, is_counted: Mask, learned_rate: float, tolerance: Tolerance
    ) -> F64:
        """Estimate the share of the left rows that have a match, along with the probabilities.

        The scores were learned where that share was `learned_rate`, and are shifted to the new one.
        """
        shift = 0.0
        competition = Competition(0.0, *tolerance)
        for _ in range(_RATE_ROUNDS):
            probabilities = self.probabilities(scores + shift, labels, competition)
            left, right = self.matches(probabilities, is_counted)
            rate = (left.matched_rows + _PRIOR_ROWS * learned_rate) / (left.rows + _PRIOR_ROWS)
            shift = float(np.log(rate / learned_rate))
            competition = Competition.of(left, right, tolerance)
        return probabilities

    def _distinct(self, values: F64) -> F64:
        distinct = np.zeros(len(self._left))
        np.maximum.at(distinct, self._of_pair, values)
        return distinct


def _factors(odds: F64, rows: I64, factor_if_taken: float) -> F64:
    """Return what the other pairs of its row multiply each pair's odds by."""
    others = np.maximum(np.bincount(rows, odds)[rows] - odds, 0)
    return (1 + factor_if_taken * others) / (1 + others)
