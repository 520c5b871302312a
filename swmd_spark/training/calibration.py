"""How far to trust an answer: a calibrated confidence, a text's novelty, and the confidence that an error rate needs.

All of it is measured on rows that the model was not fitted to.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.documents.targets import Targets, are_flags, chance_of, differ
from swmd_spark.training.cutoffs import Cutoff, best_cutoff, count_by_cutoff

NEAREST = 3  # the mean distance to so many training documents is a text's remoteness
_QUANTILES, _CUTS = 201, 200
_LEVELS = np.append(0, 1 / (1 + np.exp(np.linspace(8, -16, 481))))  # of confidence, even in log odds
_PULL = 2.0  # of the calibration towards no change
_SURE = 1e-12  # less doubt than this is none
_LEAST_CHANCE = 1e-4  # of a list being right, or wrong, even if all neighbours agree
_UNCHANGED = (1.0, 0.0, 0.0)


def remoteness(distances: F64) -> F64:
    """Take rows of ascending distances, padded with infinity. A row that has none is infinitely remote."""
    found = np.isfinite(nearest := distances[:, :NEAREST])
    return np.where(found[:, 0], np.where(found, nearest, 0).sum(axis=1) / found.sum(axis=1).clip(1), np.inf)


def _quantiles(values: F64) -> list[float]:
    finite = values[np.isfinite(values)]
    return np.quantile(finite, np.linspace(0, 1, _QUANTILES)).tolist() if len(finite) else []


class Cut(NamedTuple):
    """The rows that have at least some confidence."""

    confidence: float
    share: float
    error: float


def cuts_of(confidences: F64, errors: F64, rows: F64 | None = None) -> list[Cut]:
    """Return cuts by falling confidence. Each entry may stand for several `rows`, and has their chance of an error."""
    order = np.argsort(-confidences, kind="stable")
    confidences, rows = confidences[order], np.ones(len(order)) if rows is None else rows[order]
    taken = np.cumsum(rows)
    ends = np.flatnonzero(np.diff(confidences, append=-1))
    ends = ends[np.unique(np.searchsorted(taken[ends], np.linspace(0, taken[-1], _CUTS + 1)[1:]))]
    rates = np.cumsum(errors[order] * rows)[ends] / taken[ends]
    return list(map(Cut._make, np.column_stack([confidences[ends], taken[ends] / taken[-1], rates]).tolist()))


def count_by_level(confidences: F64, wrong: Mask) -> F64:
    """Count the rows and the errors at each level of confidence. Counts of several shards add up."""
    levels = np.searchsorted(_LEVELS, confidences, side="right") - 1
    return np.stack([np.bincount(levels, weights, len(_LEVELS)) for weights in (np.ones(len(wrong)), wrong)])


def cuts_by_level(counts: F64) -> list[Cut]:
    rows, errors = counts[:, used := counts[0] > 0]
    return cuts_of(_LEVELS[used], errors / rows, rows)


def threshold(cuts: list[Cut], max_error: float) -> float:
    """Return the least confidence to accept. With no cuts to go by, each row must meet the rate by itself."""
    within = [cut for cut in cuts if cut.error <= max_error]
    if not within:
        return np.inf if cuts else 1 - max_error
    return 0.0 if within[-1] == cuts[-1] else within[-1].confidence


@dataclass(frozen=True)
class Trust:
    """logit(confidence) = a × logit(top probability) + b + c × the standardised remoteness, for `calibration`."""

    several: ClassVar[bool] = False  # whether a row has several labels

    ordinary: list[float] = field(default_factory=list)  # evenly spaced quantiles of the strangeness, for `novelty`
    calibration: tuple[float, ...] = _UNCHANGED
    cuts: list[Cut] = field(default_factory=list)
    remote: tuple[float, ...] = (0.0, 1.0)  # the usual remoteness, and its spread

    @classmethod
    def read(cls, stored: dict[str, Any] | None) -> "Trust":
        if not stored:
            return cls()
        values: dict[str, Any] = stored | {name: tuple(stored[name]) for name in ("calibration", "remote")}
        trust = SeveralLabelsTrust(**values) if "cutoff" in stored else Trust(**values)
        return replace(trust, cuts=list(map(Cut._make, stored["cuts"])))

    def suited(self, several: bool) -> "Trust":
        """Return the trust for rows with one label, or several. Of the other kind's, only the novelty still holds."""
        return self if several == self.several else (SeveralLabelsTrust if several else Trust)(self.ordinary)

    def without_record(self) -> "Trust":
        return replace(self, calibration=_UNCHANGED, cuts=[])

    def facts(self) -> dict[str, Any]:
        """Return what a summary says of it."""
        return {}

    def with_ordinary(self, strangeness: F64) -> "Trust":
        return replace(self, ordinary=_quantiles(strangeness))

    @classmethod
    def measure(cls, probabilities: F64, truth: Targets, remote: F64) -> "Trust":
        from scipy.optimize import minimize  # slow to import, and scoring has no use for it

        low, middle, high = np.quantile(_quantiles(remote) or [0], [0.16, 0.5, 0.84]).tolist()
        trust = SeveralLabelsTrust.at(best_cutoff(count_by_cutoff(probabilities, truth))) if are_flags(truth) else cls()
        trust = replace(trust, remote=(middle, max((high - low) / 2, 1e-9)))
        right = ~differ(trust.decide(probabilities, remote)[0], truth)
        open_rows, log_odds = trust._log_odds(probabilities)
        signs, features = np.where(right[open_rows], 1.0, -1.0), trust._features(log_odds, remote[open_rows])

        def loss(weights: F64) -> float:
            return np.logaddexp(0, -signs * (features @ weights)).sum() + _PULL * np.square(weights - _UNCHANGED).sum()

        found = minimize(loss, _UNCHANGED, bounds=[(0.05, 5), (None, None), (None, 0)]).x
        trust = replace(trust, calibration=tuple(found.round(4).tolist()))
        _, confidences = trust.decide(trust.calibrated(probabilities, remote), remote)
        errors = (~right + (1 - confidences)) / 2  # what was seen is noisy, and what is expected may be off
        return replace(trust, cuts=cuts_of(confidences, errors))

    def decide(self, probabilities: F64, remote: F64) -> tuple[Targets, F64]:
        """Take `calibrated` probabilities. Return each row's answer, and the chance that it is right."""
        return probabilities.argmax(axis=1), probabilities.max(axis=1)

    def novelty(self, strangeness: F64) -> F64:
        """Return the share of ordinary rows that are less strange, or NaN if none was measured.

        Strangeness is the distance to the nearest training document × the length of the projected embedding.
        """
        if not self.ordinary:
            return np.full(len(strangeness), np.nan)
        values, firsts = np.unique(self.ordinary, return_index=True)
        return np.interp(strangeness, values, firsts / (len(self.ordinary) - 1), left=0, right=1)

    def calibrated(self, probabilities: F64, remote: F64) -> F64:
        """Move each row's top probability, and scale the others to match. The top class stays, and so does a 0."""
        if self.calibration == _UNCHANGED:
            return probabilities
        rows, log_odds = self._log_odds(probabilities)
        best, others = _without_top(probabilities[rows])
        others /= others.sum(axis=1, keepdims=True)
        odds = np.maximum(self._odds(log_odds, remote[rows]), others.max(axis=1) * (1 + 1e-6))
        others[np.arange(len(rows)), best] = odds
        result = probabilities.copy()
        result[rows] = others / (1 + odds[:, None])
        return result

    def _log_odds(self, probabilities: F64) -> tuple[I64, F64]:
        """Return the rows that have any doubt, and the log odds of each one's answer."""
        top = probabilities.max(axis=1)
        rows = np.flatnonzero(probabilities.sum(axis=1) - top > _SURE)
        return rows, np.log(top[rows] / _without_top(probabilities[rows])[1].sum(axis=1))

    def _features(self, log_odds: F64, remote: F64) -> F64:
        standardised = np.clip((remote - self.remote[0]) / self.remote[1], -3, 6)
        return np.column_stack([log_odds, np.ones(len(log_odds)), standardised])

    def _odds(self, log_odds: F64, remote: F64) -> F64:
        return np.exp(np.clip((self._features(log_odds, remote) * self.calibration).sum(axis=1), -30, 30))


def _without_top(probabilities: F64) -> tuple[I64, F64]:
    best = probabilities.argmax(axis=1)
    return best, np.where(best[:, None] == np.arange(probabilities.shape[1]), 0, probabilities)


@dataclass(frozen=True)
class SeveralLabelsTrust(Trust):
    """Each label applies whose probability reaches the `cutoff`. The confidence is that of the whole list."""

    several = True

    cutoff: float = 0.5
    micro_f1: float | None = None

    @classmethod
    def at(cls, cutoff: Cutoff | None) -> Trust:
        return cls(cutoff=cutoff.probability, micro_f1=cutoff.micro_f1) if cutoff else cls()

    def facts(self) -> dict[str, Any]:
        return {"cutoff": self.cutoff, "held_out_micro_f1": self.micro_f1}

    def decide(self, probabilities: F64, remote: F64) -> tuple[Targets, F64]:
        odds = self._odds(self._log_odds(probabilities)[1], remote)
        return probabilities >= self.cutoff, odds / (1 + odds)

    def calibrated(self, probabilities: F64, remote: F64) -> F64:
        return probabilities

    def _log_odds(self, probabilities: F64) -> tuple[I64, F64]:
        chances = chance_of(probabilities >= self.cutoff, probabilities).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return np.arange(len(chances)), np.log(chances / (1 - chances))
