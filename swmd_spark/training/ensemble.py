"""Pool the probabilities of named classifiers, under weights that held-out rows choose.

    p(class) ∝ (share of the vote + FLOOR) ^ vote_weight × p(class | words) ^ sparse_weight × ...

with one more factor for each other classifier. The linear ones are fitted apart, so that each can be weighed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, Mask
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.engine.sharding import Shards
from swmd_spark.training import logistic
from swmd_spark.training.logistic import FeatureShard
from swmd_spark.training.voting import HeldOut

VOTE = "vote"  # every ensemble has these two
SPARSE = "sparse"
FLOOR = 0.03  # a few neighbours cannot rule a class out
_TINY = 1e-12  # nor can a classifier that never saw it
_WEIGHT = "_weight"  # after a classifier's name, in a manifest or summary
_PULL = 2.0  # of the log weights towards the defaults, which decides when few rows are held out or none is wrong
_LOG_WEIGHT_BOUNDS = (-7, 3)
_L2_LADDER = (1.0, 0.1, 0.01)  # on rows of unit length, so it suits any corpus
_TUNING_ROWS = 300  # the first folds that have so many choose the penalty

Answers = Mapping[str, F64]  # each classifier's probabilities, with zeros for a row that it cannot answer
Weights = Mapping[str, float]


def first_weights(form: LabelForm, *, with_encoder: bool) -> dict[str, float]:
    """Return the default weights of the first two classifiers. They leave room for one that reads the embedding."""
    if form.multilabel:
        return {VOTE: 0.4, SPARSE: 0.7} if with_encoder else {VOTE: 0.5, SPARSE: 0.8}
    return {VOTE: 0.4, SPARSE: 0.3} if with_encoder else {VOTE: 0.8, SPARSE: 0.6}


@dataclass(frozen=True)
class Ensemble:
    weights: Weights

    @staticmethod
    def of(weights: Weights, form: LabelForm, class_shares: F64) -> "Ensemble":
        """Take weights as they are, where no rows are held out to choose them on."""
        return MultilabelEnsemble(weights, 0.0, class_shares.tolist()) if form.multilabel else Ensemble(weights)

    @staticmethod
    def read(stored: Mapping[str, Any]) -> "Ensemble":
        weights = {key.removesuffix(_WEIGHT): value for key, value in stored.items() if key.endswith(_WEIGHT)}
        return MultilabelEnsemble(weights, stored["bias"], stored["prior"]) if "prior" in stored else Ensemble(weights)

    def stored(self) -> dict[str, Any]:
        return {name + _WEIGHT: weight for name, weight in self.weights.items()}

    def probabilities(self, answers: Answers) -> F64:
        """Pool arrays of shape (rows, classes). The result has zeros if neither of the first two knows a row."""
        answered = (answers[VOTE] + answers[SPARSE]).any(axis=1, keepdims=True)
        return np.where(answered, self._pooled(answers), 0.0)

    def _pooled(self, answers: Answers) -> F64:
        logits = np.tensordot([self.weights[name] for name in answers], _evidence(answers), 1)
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


@dataclass(frozen=True)
class MultilabelEnsemble(Ensemble):
    """Each label by itself: log odds = the prior's + bias + Σ weight × (a classifier's log odds − the prior's)."""

    bias: float
    prior: list[float]

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"bias": self.bias, "prior": self.prior}

    def _pooled(self, answers: Answers) -> F64:
        prior = np.array(self.prior)
        gains = sum(self.weights[name] * own for name, own in zip(answers, _gains(answers, prior), strict=True))
        return np.exp(-np.logaddexp(0, -(_log_odds(prior, _TINY) + self.bias + gains)))


def _floor(name: str) -> float:
    return FLOOR if name == VOTE else _TINY


def _log_odds(probabilities: F64, floor: float) -> F64:
    return np.log((probabilities + floor) / (1 - probabilities + floor))


def _gains(answers: Answers, prior: F64) -> F64:
    """A classifier that has no answer for a row gains nothing on the prior."""
    return np.stack(
        [
            (_log_odds(answer, _floor(name)) - _log_odds(prior, _floor(name))) * answer.any(axis=1, keepdims=True)
            for name, answer in answers.items()
        ]
    )


def _evidence(answers: Answers) -> F64:
    logs = np.stack([np.log(answer + _floor(name)) for name, answer in answers.items()])
    return logs - logs.mean(axis=2, keepdims=True)


class Weighed(NamedTuple):
    ensemble: Ensemble
    log_loss: float  # the mean over the rows


def weigh(answers: Answers, truth: Targets, defaults: Weights) -> Weighed:
    """Return the best ensemble for rows that no classifier was fitted to."""
    from scipy.optimize import minimize  # slow to import, and scoring has no use for it
    from scipy.special import log_softmax

    default = np.log([defaults[name] for name in answers])
    if LabelForm.of_targets(truth).multilabel:
        return _weigh_multilabel(answers, truth, np.append(default, 0))
    evidence = _evidence(answers)
    rows = np.arange(len(truth))

    def loss(logs: F64, pull: float = _PULL) -> tuple[float, F64]:
        pooled = log_softmax(np.tensordot(np.exp(logs), evidence, 1), axis=1)
        slopes = np.tensordot(evidence, np.exp(pooled), 2) - evidence[:, rows, truth].sum(axis=1)
        gaps = logs - default
        return pull * gaps @ gaps - pooled[rows, truth].sum(), slopes * np.exp(logs) + 2 * pull * gaps

    logs = minimize(loss, default, jac=True, bounds=[_LOG_WEIGHT_BOUNDS] * len(default)).x
    return Weighed(Ensemble(_named(answers, logs)), float(loss(logs, 0)[0]) / len(truth))


def _weigh_multilabel(answers: Answers, truth: Mask, default: F64) -> Weighed:
    """The values are the log weights, and then the bias."""
    from scipy.optimize import minimize
    from scipy.special import expit

    prior = (truth.sum(axis=0) + 0.5) / (len(truth) + 1)
    gains = _gains(answers, prior)
    start = _log_odds(prior, _TINY)

    def loss(values: F64, pull: float = _PULL) -> tuple[float, F64]:
        weights = np.exp(values[:-1])
        gaps = values - default
        logits = start + values[-1] + np.tensordot(weights, gains, 1)
        errors = expit(logits) - truth
        slopes = np.append(np.tensordot(gains, errors, 2) * weights, errors.sum())
        return pull * gaps @ gaps + np.logaddexp(0, np.where(truth, -logits, logits)).sum(), slopes + 2 * pull * gaps

    values = minimize(loss, default, jac=True, bounds=[_LOG_WEIGHT_BOUNDS] * len(default)).x
    ensemble = MultilabelEnsemble(_named(answers, values[:-1]), round(float(values[-1]), 4), prior.tolist())
    return Weighed(ensemble, float(loss(values, 0)[0]) / len(truth))


def _named(answers: Answers, log_weights: F64) -> Weights:
    return dict(zip(answers, np.exp(log_weights).round(4).tolist(), strict=True))


class Half(NamedTuple):
    """A linear classifier of an ensemble."""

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
    answers = np.zeros_like(vote.probabilities)
    tuning = min(len(sizes), 1 + int(np.searchsorted(np.cumsum(sizes), _TUNING_ROWS)))
    judged = vote.folds < tuning
    defaults = first_weights(LabelForm.of_targets(vote.truth), with_encoder=False)

    def answer(choice: int, weights: F32, fold: int) -> F32:
        places, probabilities = logistic.held_out_probabilities(choices[choice], weights, fold)
        answers[places] = probabilities
        return weights

    def trial(choice: int, l2: float, starts: Sequence[F32]) -> _Trial:
        fits = [answer(choice, logistic.fit(choices[choice], own, l2, fold), fold) for fold, own in enumerate(starts)]
        pooled = weigh({VOTE: vote.probabilities[judged], SPARSE: answers[judged]}, vote.truth[judged], defaults)
        return _Trial(pooled.log_loss, choice, l2, fits)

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
