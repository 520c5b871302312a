"""How far to trust an answer: a calibrated confidence, a text's novelty, and the confidence that an error rate needs.

All of it is measured on rows that the model was not fitted to.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64

NEAREST = 3  # the mean distance to so many training documents is a text's remoteness
_QUANTILES, _CUTS = 201, 200
_PULL = 2.0  # of the calibration towards no change
_SURE = 1e-12  # less doubt than this is none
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


def threshold(cuts: list[Cut], max_error: float) -> float:
    """Return the least confidence to accept. With no cuts to go by, each row must meet the rate by itself."""
    within = [cut for cut in cuts if cut.error <= max_error]
    if not within:
        return np.inf if cuts else 1 - max_error
    return 0.0 if within[-1] == cuts[-1] else within[-1].confidence


@dataclass(frozen=True)
class Trust:
    """logit(confidence) = a × logit(top probability) + b + c × the standardised remoteness, for `calibration`."""

    ordinary: list[float] = field(
        default_factory=list
    )  # evenly spaced quantiles of the strangeness, which gives `novelty`
    calibration: tuple[float, ...] = _UNCHANGED
    cuts: list[Cut] = field(default_factory=list)
    remote: tuple[float, ...] = (0.0, 1.0)  # the usual remoteness, and its spread

    @classmethod
    def read(cls, stored: dict[str, Any] | None) -> "Trust":
        if not stored:
            return cls()
        return cls(
            stored["ordinary"],
            tuple(stored["calibration"]),
            list(map(Cut._make, stored["cuts"])),
            tuple(stored["remote"]),
        )

    def with_ordinary(self, strangeness: F64) -> "Trust":
        return replace(self, ordinary=_quantiles(strangeness))

    @classmethod
    def measure(cls, probabilities: F64, truth: I64, remote: F64) -> "Trust":
        from scipy.optimize import minimize  # slow to import, and scoring has no use for it

        low, middle, high = np.quantile(_quantiles(remote) or [0], [0.16, 0.5, 0.84]).tolist()
        trust, right = cls(remote=(middle, max((high - low) / 2, 1e-9))), probabilities.argmax(axis=1) == truth
        open_rows, _, _, features = trust._features(probabilities, remote)
        signs = np.where(right[open_rows], 1.0, -1.0)

        def loss(weights: F64) -> float:
            return np.logaddexp(0, -signs * (features @ weights)).sum() + _PULL * np.square(weights - _UNCHANGED).sum()

        found = minimize(loss, _UNCHANGED, bounds=[(0.05, 5), (None, None), (None, 0)]).x
        trust = replace(trust, calibration=tuple(found.round(4).tolist()))
        confidences = trust.calibrated(probabilities, remote).max(axis=1)
        errors = (~right + (1 - confidences)) / 2  # what was seen is noisy, and what is expected may be off
        return replace(trust, cuts=cuts_of(confidences, errors))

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
        rows, best, others, features = self._features(probabilities, remote)
        others /= others.sum(axis=1, keepdims=True)
        odds = np.maximum(np.exp(np.clip(features @ self.calibration, -30, 30)), others.max(axis=1) * (1 + 1e-6))
        others[np.arange(len(rows)), best] = odds
        result = probabilities.copy()
        result[rows] = others / (1 + odds[:, None])
        return result

    def _features(self, probabilities: F64, remote: F64) -> tuple[I64, I64, F64, F64]:
        """Return the rows that have any doubt, with each one's top class, other probabilities and features."""
        top = probabilities.max(axis=1)
        rows = np.flatnonzero(probabilities.sum(axis=1) - top > _SURE)
        others, best = probabilities[rows], probabilities[rows].argmax(axis=1)
        others[np.arange(len(rows)), best] = 0
        standardised = np.clip((remote[rows] - self.remote[0]) / self.remote[1], -3, 6)
        features = np.column_stack([np.log(top[rows] / others.sum(axis=1)), np.ones(len(rows)), standardised])
        return rows, best, others, features
