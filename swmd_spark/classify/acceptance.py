"""Which predictions may be taken without a person. Commands, estimators and the report all ask here.

The rule is selective risk control (Geifman and El-Yaniv, 2017), on the rows that are not novel.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.options import option_name
from swmd_spark.training.folds import design_effect

MAX_NOVELTY = 0.95  # a row above it is never accepted, which costs one ordinary row in twenty
_FEW_ROWS = 200
_MOST_POINTS = 200


class RiskPoint(NamedTuple):
    """A point of a risk-coverage curve: the rows that have at least some confidence."""

    confidence: float
    share: float  # of all rows
    error: float


def risk_coverage(confidences: F64, errors: F64, rows: F64, total: float) -> tuple[RiskPoint, ...]:
    """Return points by falling confidence. Each entry stands for some `rows`, of the `total`, with some `errors`."""
    if not len(confidences):
        return ()
    order = np.argsort(-confidences, kind="stable")
    confidences = confidences[order]
    covered = np.cumsum(rows[order])
    wrong = np.cumsum(errors[order])
    ends = np.flatnonzero(np.diff(confidences, append=-1))  # equal confidences are accepted together
    steps = np.linspace(0, covered[-1], _MOST_POINTS + 1)[1:]
    ends = ends[np.unique(np.searchsorted(covered[ends], steps))]
    points = np.column_stack([confidences[ends], covered[ends] / total, wrong[ends] / covered[ends]])
    return tuple(RiskPoint(*point) for point in points.tolist())


def confidence_level(held_out_rows: int) -> float:
    """Return the level of the bound at each threshold.

    Of many thresholds, one may pass by luck, so the level is higher where there are rows for many. In simulations,
    either level lets the true error exceed the wanted one for about one model in twenty, or fewer.
    """
    return 0.9 if held_out_rows <= _FEW_ROWS else 0.95


def error_bound(errors: F64, rows: F64, level: float) -> F64:
    """Return the one-sided Clopper-Pearson upper limit on an error rate."""
    from scipy.special import betaincinv  # slow to import, and only `max_error` needs it

    right = rows - errors
    return np.where(right > 0, betaincinv(errors + 1, np.maximum(right, 1e-9), level), 1.0)


@dataclass(frozen=True)
class AcceptancePolicy:
    """Accepts the rows that are not novel, down to the confidence at which the held-out error's bound still holds."""

    curve: tuple[RiskPoint, ...] = ()  # of the held-out rows that are not novel
    held_out_rows: int = 0
    design_effect: float = 1.0  # so many of them are worth one independent row

    @classmethod
    def fit(cls, confidence: F64, novelty: F64, wrong: Mask, groups: I64 | None = None) -> Self:
        """Take rows that the model was not fitted to. Near copies have equal `groups`."""
        eligible = _is_ordinary(novelty)
        errors = wrong[eligible].astype(np.float64)
        curve = risk_coverage(confidence[eligible], errors, np.ones(len(errors)), len(wrong))
        return cls(curve, len(wrong), 1.0 if groups is None else design_effect(wrong[eligible], groups[eligible]))

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        curve = tuple(RiskPoint(*point) for point in stored.get("cuts", ()))
        return cls(curve, stored.get("held_out_rows", 0) if curve else 0, stored.get("design_effect", 1.0))

    def stored(self) -> dict[str, Any]:
        return {"cuts": self.curve, "held_out_rows": self.held_out_rows, "design_effect": self.design_effect}

    def accepts(self, confidence: F64, novelty: F64, max_error: float) -> Mask:
        return (confidence >= self.threshold(max_error)) & _is_ordinary(novelty)

    def threshold(self, max_error: float) -> float:
        """Return the least confidence to accept. With no held-out rows, each row must meet the rate by itself."""
        if not self.curve:
            return 1 - max_error
        within = np.flatnonzero(self._bounds <= max_error)
        return self.curve[within[-1]].confidence if len(within) else np.inf

    def share(self, max_error: float) -> float:
        """Return the share of the held-out rows that are accepted."""
        threshold = self.threshold(max_error)
        return max((point.share for point in self.curve if point.confidence >= threshold), default=0.0)

    def warning(self, max_error: float) -> str | None:
        """Say why `accepted` may not be what the user expects, if there is a reason."""
        name = option_name("max_error")
        if not self.curve:
            return (
                "The model has no record of held-out rows, so `accepted` rests on its own confidence, and the error "
                f"may be well above {name}. Train it again, with rows held out."
            )
        if np.isinf(self.threshold(max_error)):
            least = np.ceil(1000 * self._bounds.min()) / 1000
            return (
                f"No row is accepted: the model's {self.held_out_rows:,} held-out rows cannot vouch for an error "
                f"below {least:g}. Raise {name}, or train on more rows."
            )
        return None

    @cached_property
    def _bounds(self) -> F64:
        _, shares, error_rates = np.transpose(self.curve)
        rows = shares * self.held_out_rows / self.design_effect
        return error_bound(error_rates * rows, rows, confidence_level(self.held_out_rows))


def _is_ordinary(novelty: F64) -> Mask:
    """NaN stands for a model that cannot tell."""
    return ~(novelty > MAX_NOVELTY)
