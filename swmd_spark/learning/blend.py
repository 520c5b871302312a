"""The blend: a learned distance's vote, and linear classifiers on the words and on the embedding, pooled.

    p(class) ∝ (share of the vote + FLOOR) ^ vote_weight × p(class | words) ^ sparse_weight
                                                         × p(class | embedding) ^ dense_weight

The last two factors make one linear classifier, whose halves are fitted apart so that held-out rows can weigh them.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.learning import logistic
from swmd_spark.learning.logistic import Examples
from swmd_spark.learning.sharding import Shards
from swmd_spark.learning.voting import HeldOut

FLOOR = 0.03  # a few neighbours cannot rule a class out
_FLOORS = (FLOOR, 1e-12, 1e-12)  # nor can a classifier that never saw it
_DEFAULTS = {2: (0.8, 0.6), 3: (0.4, 0.3, 0.5)}  # by the number of parts
_PULL = 2.0  # of the log weights towards the defaults, which decides when few rows are held out or none is wrong
_L2_LADDER = (1.0, 0.1, 0.01)  # on rows of unit length, so it suits any corpus
_TUNING_ROWS = 300  # the first folds that have so many choose the penalty


@dataclass(frozen=True)
class Blend:
    vote_weight: float = 0.8
    sparse_weight: float = 0.6
    dense_weight: float = 0.0  # without an encoder there is no such part

    @classmethod
    def default(cls, parts: int) -> "Blend":
        return cls(*_DEFAULTS[parts])

    def probabilities(self, *parts: F64) -> F64:
        """Pool arrays of shape (rows, classes). A part that has no answer for a row has zeros there.

        So has the result, if neither of the first two knows a word of the row.
        """
        logits = np.tensordot(astuple(self)[: len(parts)], _evidence(parts), 1)
        pooled = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        return np.where((parts[0] + parts[1]).any(axis=1, keepdims=True), pooled, 0.0)


def _evidence(parts: Sequence[F64]) -> F64:
    logs = np.stack([np.log(part + floor) for part, floor in zip(parts, _FLOORS, strict=False)])
    return logs - logs.mean(axis=2, keepdims=True)


def weigh(parts: Sequence[F64], truth: I64) -> tuple[Blend, float]:
    """Return the best blend for rows that no part was fitted to, and its mean log loss on them."""
    from scipy.optimize import minimize  # slow to import, and scoring has no use for it
    from scipy.special import log_softmax

    default, evidence, rows = np.log(_DEFAULTS[len(parts)]), _evidence(parts), np.arange(len(truth))

    def loss(logs: F64, pull: float = _PULL) -> tuple[float, F64]:
        pooled = log_softmax(np.tensordot(np.exp(logs), evidence, 1), axis=1)
        slopes = np.tensordot(evidence, np.exp(pooled), 2) - evidence[:, rows, truth].sum(axis=1)
        gaps = logs - default
        return pull * gaps @ gaps - pooled[rows, truth].sum(), slopes * np.exp(logs) + 2 * pull * gaps

    logs = minimize(loss, default, jac=True, bounds=[(-7, 3)] * len(parts)).x
    return Blend(*np.exp(logs).round(4).tolist()), float(loss(logs, 0)[0]) / len(truth)


class Half(NamedTuple):
    """One half of the linear classifier."""

    choice: int  # among the sets of features
    l2: float
    weights: F32
    held_out: F64  # its probabilities for the judged rows, each from a fit without that row's fold


def fit_half(choices: Sequence[Shards[Examples]], shape: tuple[int, int], vote: HeldOut | None) -> Half:
    """Choose the penalty, and then the set of features, that add the most to the vote. Then fit all rows."""
    zeros = np.zeros((shape[0] + 1, shape[1]), np.float32)
    if vote is None:
        return Half(0, _L2_LADDER[1], logistic.fit(choices[0], zeros, _L2_LADDER[1]), np.empty((0, shape[1])))
    sizes, answers = np.bincount(vote.folds), np.zeros_like(vote.shares)
    tuning = min(len(sizes), 1 + int(np.searchsorted(np.cumsum(sizes), _TUNING_ROWS)))
    judged = vote.folds < tuning

    def answer(choice: int, weights: F32, fold: int) -> F32:
        places, probabilities = logistic.held_out_probabilities(choices[choice], weights, fold)
        answers[places] = probabilities
        return weights

    def trial(choice: int, l2: float, starts: Sequence[F32]) -> _Trial:
        fits = [answer(choice, logistic.fit(choices[choice], own, l2, fold), fold) for fold, own in enumerate(starts)]
        return _Trial(weigh([vote.shares[judged], answers[judged]], vote.truth[judged])[1], choice, l2, fits)

    best = trial(0, _L2_LADDER[0], [zeros] * tuning)
    for l2 in _L2_LADDER[1:]:
        if (weaker := trial(0, l2, best.fits)).loss >= best.loss:
            break
        best = weaker
    for choice in range(1, len(choices)):
        best = min(best, trial(choice, best.l2, [zeros] * tuning), key=lambda each: each.loss)
    shards = choices[best.choice]
    for fold in range(len(sizes)):
        answer(best.choice, best.fits[fold] if fold < tuning else logistic.fit(shards, zeros, best.l2, fold), fold)
    return Half(best.choice, best.l2, logistic.fit(shards, best.fits[0], best.l2), answers)


class _Trial(NamedTuple):
    loss: float
    choice: int
    l2: float
    fits: list[F32]  # for each of the first folds
