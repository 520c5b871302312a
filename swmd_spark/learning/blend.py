"""The blend: a learned distance's vote and a sparse classifier's probabilities, pooled into one prediction.

    p(class) ∝ (share of the vote + FLOOR) ^ vote_weight × (sparse probability) ^ sparse_weight

The two weights minimise the log loss on held-out rows. That both balances the parts and calibrates the result.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from swmd_spark.arrays import F64, I64
from swmd_spark.settings.sparse import SparseSettings

FLOOR = 0.03  # a few neighbours cannot rule a class out
_TINY = 1e-12  # nor can a sparse model that never saw it
_PULL = 2.0  # of the log weights towards the defaults, which decides when few rows are held out or none is wrong
_L2_LADDER = (0.3, 0.03, 0.003)  # on rows of unit length, so it suits any corpus


@dataclass(frozen=True)
class Blend:
    vote_weight: float = 0.8
    sparse_weight: float = 0.6

    def evidence(self, shares: F64, probabilities: F64) -> tuple[F64, F64]:
        """Return what each part adds to each class's log probability, up to a constant for the row.

        Both arguments have shape (rows, classes). A part that knows no word of a row has zeros there, and adds nothing.
        """
        parts = self.vote_weight * np.log(shares + FLOOR), self.sparse_weight * np.log(probabilities + _TINY)
        vote, sparse = (part - part.mean(axis=1, keepdims=True) for part in parts)
        return vote, sparse

    def log_probabilities(self, shares: F64, probabilities: F64) -> F64:
        logits = np.add(*self.evidence(shares, probabilities))
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def probabilities(self, shares: F64, probabilities: F64) -> F64:
        """Return the pooled probabilities, or zeros for a row that neither part knows a word of."""
        answered = (shares + probabilities).any(axis=1, keepdims=True)
        return np.where(answered, np.exp(self.log_probabilities(shares, probabilities)), 0.0)


def weigh(shares: F64, probabilities: F64, truth: I64) -> tuple[Blend, float]:
    """Return the best blend for rows that neither part was fitted to, and its mean log loss on them."""
    from scipy.optimize import minimize  # slow to import, and scoring has no use for it

    default = np.log([Blend.vote_weight, Blend.sparse_weight])

    def loss(logs: F64) -> float:
        return -Blend(*np.exp(logs)).log_probabilities(shares, probabilities)[np.arange(len(truth)), truth].sum()

    logs = minimize(lambda logs: loss(logs) + _PULL * np.square(logs - default).sum(), default, bounds=[(-7, 3)] * 2).x
    return Blend(*np.exp(logs).round(4).tolist()), float(loss(logs)) / len(truth)


def _ridge(l2: float) -> SparseSettings:
    """On log-tfidf, groups are no more accurate than ridge, and take far longer to tune."""
    return SparseSettings(groups="none", l1=0.0, l2=l2, tolerance=1e-3)


@dataclass(frozen=True)
class Choice:
    """The weights, and the settings of the sparse part. The defaults are for when no row can be held out."""

    blend: Blend = Blend()
    sparse: SparseSettings = field(default_factory=lambda: _ridge(_L2_LADDER[1]))
    report: dict[str, Any] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        return asdict(self.blend) | {"l2": self.sparse.l2} | self.report


def choose(shares: F64, truth: I64, fit: Callable[[SparseSettings], F64]) -> Choice:
    """Choose the sparse part's penalty and the weights, given the vote's `shares` for held-out rows.

    `fit` trains a sparse classifier without those rows, and returns its probabilities for them.
    """
    best, least = Choice(), np.inf
    for settings in map(_ridge, _L2_LADDER):
        probabilities = fit(settings)
        blend, loss = weigh(shares, probabilities, truth)
        if loss >= least:
            break
        parts = {"vote": shares, "sparse": probabilities, "blend": blend.probabilities(shares, probabilities)}
        errors = {name: float(np.mean(part.argmax(axis=1) != truth)) for name, part in parts.items()}
        best, least = Choice(blend, settings, {"held_out_log_loss": loss, "held_out_errors": errors}), loss
    return best
