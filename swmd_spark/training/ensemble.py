"""The ensemble of a blend: a learned distance's vote, and linear classifiers on the words and on the embedding, pooled.

    p(class) ∝ (share of the vote + FLOOR) ^ vote_weight × p(class | words) ^ sparse_weight
                                                         × p(class | embedding) ^ dense_weight

The last two factors make one linear classifier, whose halves are fitted apart so that held-out rows can weigh them.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, Mask
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.engine.sharding import Shards
from swmd_spark.training import logistic
from swmd_spark.training.logistic import FeatureShard
from swmd_spark.training.voting import HeldOut

FLOOR = 0.03  # a few neighbours cannot rule a class out
_FLOORS = (FLOOR, 1e-12, 1e-12)  # nor can a classifier that never saw it
_DEFAULTS = {2: (0.8, 0.6), 3: (0.4, 0.3, 0.5)}  # by the number of classifiers
_MULTILABEL_DEFAULTS = {2: (0.5, 0.8), 3: (0.4, 0.7, 0.5)}
_PULL = 2.0  # of the log weights towards the defaults, which decides when few rows are held out or none is wrong
_L2_LADDER = (1.0, 0.1, 0.01)  # on rows of unit length, so it suits any corpus
_TUNING_ROWS = 300  # the first folds that have so many choose the penalty


@dataclass(frozen=True)
class Ensemble:
    vote_weight: float = 0.8
    sparse_weight: float = 0.6
    dense_weight: float = 0.0  # without an encoder there is no such classifier

    @classmethod
    def default(cls, classifiers: int, form: LabelForm, class_shares: F64) -> "Ensemble":
        """Return the weights for so many classifiers, where no rows are held out to choose them on."""
        if form.multilabel:
            return _multilabel_ensemble(np.array(_MULTILABEL_DEFAULTS[classifiers]), 0.0, class_shares)
        return cls(*_DEFAULTS[classifiers])

    @staticmethod
    def read(stored: dict[str, Any]) -> "Ensemble":
        return MultilabelEnsemble(**stored) if "prior" in stored else Ensemble(**stored)

    def probabilities(self, *answers: F64) -> F64:
        """Pool arrays of shape (rows, classes). A classifier that has no answer for a row has zeros there.

        So has the result, if neither of the first two knows a word of the row.
        """
        return np.where((answers[0] + answers[1]).any(axis=1, keepdims=True), self._pooled(answers), 0.0)

    def _pooled(self, answers: Sequence[F64]) -> F64:
        logits = np.tensordot(astuple(self)[: len(answers)], _evidence(answers), 1)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


@dataclass(frozen=True)
class MultilabelEnsemble(Ensemble):
    """Each label by itself: log odds = the prior's + bias + Σ weight × (a classifier's log odds − the prior's)."""

    bias: float = 0.0
    prior: list[float] = field(default_factory=list)

    def _pooled(self, answers: Sequence[F64]) -> F64:
        prior = np.array(self.prior)
        gains = sum(weight * own for weight, own in zip(astuple(self), _gains(answers, prior), strict=False))
        return np.exp(-np.logaddexp(0, -(_log_odds(prior, _FLOORS[-1]) + self.bias + gains)))


def _log_odds(probabilities: F64, floor: float) -> F64:
    return np.log((probabilities + floor) / (1 - probabilities + floor))


def _gains(answers: Sequence[F64], prior: F64) -> F64:
    """A classifier that has no answer for a row gains nothing on the prior."""
    own = zip(answers, _FLOORS, strict=False)
    return np.stack(
        [
            (_log_odds(answer, floor) - _log_odds(prior, floor)) * answer.any(axis=1, keepdims=True)
            for answer, floor in own
        ]
    )


def _evidence(answers: Sequence[F64]) -> F64:
    logs = np.stack([np.log(answer + floor) for answer, floor in zip(answers, _FLOORS, strict=False)])
    return logs - logs.mean(axis=2, keepdims=True)


def weigh(answers: Sequence[F64], truth: Targets) -> tuple[Ensemble, float]:
    """Return the best ensemble for rows that no classifier was fitted to, and its mean log loss on them."""
    from scipy.optimize import minimize  # slow to import, and scoring has no use for it
    from scipy.special import log_softmax

    if LabelForm.of_targets(truth).multilabel:
        return _weigh_multilabel(answers, truth)
    default = np.log(_DEFAULTS[len(answers)])
    evidence = _evidence(answers)
    rows = np.arange(len(truth))

    def loss(logs: F64, pull: float = _PULL) -> tuple[float, F64]:
        pooled = log_softmax(np.tensordot(np.exp(logs), evidence, 1), axis=1)
        slopes = np.tensordot(evidence, np.exp(pooled), 2) - evidence[:, rows, truth].sum(axis=1)
        gaps = logs - default
        return pull * gaps @ gaps - pooled[rows, truth].sum(), slopes * np.exp(logs) + 2 * pull * gaps

    logs = minimize(loss, default, jac=True, bounds=[(-7, 3)] * len(answers)).x
    return Ensemble(*np.exp(logs).round(4).tolist()), float(loss(logs, 0)[0]) / len(truth)


def _weigh_multilabel(answers: Sequence[F64], truth: Mask) -> tuple[Ensemble, float]:
    from scipy.optimize import minimize
    from scipy.special import expit

    default = np.append(np.log(_MULTILABEL_DEFAULTS[len(answers)]), 0)
    prior = (truth.sum(axis=0) + 0.5) / (len(truth) + 1)
    gains = _gains(answers, prior)
    start = _log_odds(prior, _FLOORS[-1])

    def loss(values: F64, pull: float = _PULL) -> tuple[float, F64]:
        weights = np.exp(values[:-1])
        gaps = values - default
        logits = start + values[-1] + np.tensordot(weights, gains, 1)
        errors = expit(logits) - truth
        slopes = np.append(np.tensordot(gains, errors, 2) * weights, errors.sum())
        return pull * gaps @ gaps + np.logaddexp(0, np.where(truth, -logits, logits)).sum(), slopes + 2 * pull * gaps

    values = minimize(loss, default, jac=True, bounds=[(-7, 3)] * len(default)).x
    return _multilabel_ensemble(np.exp(values[:-1]), values[-1], prior), float(loss(values, 0)[0]) / len(truth)


def _multilabel_ensemble(weights: F64, bias: float, prior: F64) -> Ensemble:
    vote, sparse, dense = np.append(weights, 0)[:3].round(4).tolist()
    return MultilabelEnsemble(vote, sparse, dense, round(float(bias), 4), prior.tolist())


class Half(NamedTuple):
    """One half of the linear classifier."""

    choice: int  # among the sets of features
    l2: float
    weights: F32
    held_out: F64  # its probabilities for the judged rows, each from a fit without that row's fold


def fit_half(choices: Sequence[Shards[FeatureShard]], shape: tuple[int, int], vote: HeldOut | None) -> Half:
    """Choose the penalty, and then the set of features, that add the most to the vote. Then fit all rows."""
    zeros = np.zeros((shape[0] + 1, shape[1]), np.float32)
    if vote is None:
        return Half(0, _L2_LADDER[1], logistic.fit(choices[0], zeros, _L2_LADDER[1]), np.empty((0, shape[1])))
    sizes = np.bincount(vote.folds)
    answers = np.zeros_like(vote.shares)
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
