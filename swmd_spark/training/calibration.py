"""Turn class probabilities into labels, and into a confidence that matches the accuracy on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from swmd_spark.arrays import F64, I64
from swmd_spark.documents.decision_rules import DecisionRule
from swmd_spark.documents.targets import MULTILABEL, SINGLE_LABEL, LabelForm, Targets

NEAREST = 3  # the mean distance to so many training documents is a text's remoteness
_IDENTITY = (1.0, 0.0, 0.0)
_PENALTY = 2.0  # on the squared distance of the coefficients from where they start
_CERTAIN = 1e-12  # a row whose other classes have less probability than this is left as it is
_LEAST_LIKELIHOOD = 1e-4  # of a list of labels being right, or wrong, even if all neighbours agree


def remoteness(distances: F64) -> F64:
    """Take rows of ascending distances, padded with infinity. A row that has none is infinitely remote."""
    nearest = distances[:, :NEAREST]
    found = np.isfinite(nearest)
    means = np.where(found, nearest, 0).sum(axis=1) / found.sum(axis=1).clip(1)
    return np.where(found[:, 0], means, np.inf)


class Decisions(NamedTuple):
    targets: Targets
    confidence: F64  # the chance that a row's answer is right


@dataclass(frozen=True)
class Calibrator:
    """Platt scaling of the top class, with how remote a text is from the training rows as a second feature.

    logit(confidence) = a × logit(top probability) + b + c × (remoteness − median) / spread
    """

    form: ClassVar[LabelForm] = SINGLE_LABEL

    rule: DecisionRule = SINGLE_LABEL.default_rule
    coefficients: tuple[float, ...] = _IDENTITY  # a, b and c
    median: float = 0.0
    spread: float = 1.0

    @staticmethod
    def identity(form: LabelForm, rule: DecisionRule | None = None) -> "Calibrator":
        """Return a calibrator that takes probabilities as they are."""
        kind = MultilabelCalibrator if form.multilabel else Calibrator
        return kind(rule or form.default_rule)

    @staticmethod
    def fit(probabilities: F64, truth: Targets, remote: F64) -> "Calibrator":
        """Choose the decision rule and the coefficients on held-out rows."""
        form = LabelForm.of_targets(truth)
        calibrator = Calibrator.identity(form, form.choose_rule(probabilities, truth).rule)
        finite = remote[np.isfinite(remote)]
        low, median, high = np.quantile(finite if len(finite) else [0], [0.16, 0.5, 0.84]).tolist()
        calibrator = replace(calibrator, median=median, spread=max((high - low) / 2, 1e-9))
        return calibrator.adapted(probabilities, truth, remote)

    def adapted(self, probabilities: F64, truth: Targets, remote: F64) -> Self:
        """Move the coefficients as far as some held-out rows call for. The decision rule stays."""
        wrong = self.form.differ(self.rule.decide(probabilities), truth)
        rows, log_odds = self._log_odds(probabilities)
        features = self._features(log_odds, remote[rows])
        signs = np.where(wrong[rows], -1.0, 1.0)
        return replace(self, coefficients=_fit_coefficients(features, signs, self.coefficients))

    @staticmethod
    def read(stored: Mapping[str, Any]) -> "Calibrator":
        rule = DecisionRule(stored.get("cutoff"))
        calibrator = Calibrator.identity(LabelForm.of(rule.cutoff is not None), rule)
        median, spread = stored.get("remote", (0.0, 1.0))
        return replace(
            calibrator, coefficients=tuple(stored.get("calibration", _IDENTITY)), median=median, spread=spread
        )

    def stored(self) -> dict[str, Any]:
        return {"cutoff": self.rule.cutoff, "calibration": self.coefficients, "remote": (self.median, self.spread)}

    def reset(self) -> Self:
        """Keep only the decision rule."""
        return replace(self, coefficients=_IDENTITY)

    def calibrated(self, probabilities: F64, remote: F64) -> F64:
        """Move each row's top probability, and scale the others to match. The top class stays, and so does a 0."""
        if self.coefficients == _IDENTITY:
            return probabilities
        rows, log_odds = self._log_odds(probabilities)
        top, others = _without_top(probabilities[rows])
        others /= others.sum(axis=1, keepdims=True)
        odds = np.maximum(self._odds(log_odds, remote[rows]), others.max(axis=1) * (1 + 1e-6))
        others[np.arange(len(rows)), top] = odds
        result = probabilities.copy()
        result[rows] = others / (1 + odds[:, None])
        return result

    def decide(self, calibrated: F64, remote: F64) -> Decisions:
        return Decisions(self.rule.decide(calibrated), calibrated.max(axis=1))

    def _log_odds(self, probabilities: F64) -> tuple[I64, F64]:
        """Return the rows that have any doubt, and the log odds of each one's answer."""
        top = probabilities.max(axis=1)
        rows = np.flatnonzero(probabilities.sum(axis=1) - top > _CERTAIN)
        _, others = _without_top(probabilities[rows])
        return rows, np.log(top[rows] / others.sum(axis=1))

    def _features(self, log_odds: F64, remote: F64) -> F64:
        standardised = np.clip((remote - self.median) / self.spread, -3, 6)
        return np.column_stack([log_odds, np.ones(len(log_odds)), standardised])

    def _odds(self, log_odds: F64, remote: F64) -> F64:
        logits = (self._features(log_odds, remote) * self.coefficients).sum(axis=1)
        return np.exp(np.clip(logits, -30, 30))


@dataclass(frozen=True)
class MultilabelCalibrator(Calibrator):
    """The probabilities stay as they are. The confidence is that of the whole list of labels."""

    form = MULTILABEL

    def calibrated(self, probabilities: F64, remote: F64) -> F64:
        return probabilities

    def decide(self, calibrated: F64, remote: F64) -> Decisions:
        _, log_odds = self._log_odds(calibrated)
        odds = self._odds(log_odds, remote)
        return Decisions(self.rule.decide(calibrated), odds / (1 + odds))

    def _log_odds(self, probabilities: F64) -> tuple[I64, F64]:
        likelihoods = self.form.likelihood(self.rule.decide(probabilities), probabilities)
        likelihoods = likelihoods.clip(_LEAST_LIKELIHOOD, 1 - _LEAST_LIKELIHOOD)
        return np.arange(len(likelihoods)), np.log(likelihoods / (1 - likelihoods))


def _without_top(probabilities: F64) -> tuple[I64, F64]:
    """Return each row's top class, and the probabilities with 0 in its place."""
    top = probabilities.argmax(axis=1)
    others = probabilities.copy()
    others[np.arange(len(top)), top] = 0
    return top, others


def _fit_coefficients(features: F64, signs: F64, start: tuple[float, ...]) -> tuple[float, ...]:
    """Fit a logistic regression in which confidence rises with the probability, and never with the remoteness."""
    from scipy.optimize import minimize  # slow to import, and scoring has no use for it

    def loss(coefficients: F64) -> float:
        penalty = _PENALTY * np.square(coefficients - start).sum()
        return np.logaddexp(0, -signs * (features @ coefficients)).sum() + penalty

    found = minimize(loss, start, bounds=[(0.05, 5), (None, None), (None, 0)]).x
    return tuple(found.round(4).tolist())
