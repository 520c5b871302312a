"""How the nearest neighbours' labels become class probabilities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.documents.decision_rules import ScoredRule
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.training.scores import brier_score

MOST_VOTERS = 19
_LEAST_SHARE = 1e-12  # a row of zeros would be no answer at all
_POWERS = (0, 1, 2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Vote:
    """Each of the k nearest votes with weight 1 / distance^power. Power 0 gives equal votes."""

    k: int = 5
    power: int = 8

    def probabilities(self, distances: F64, labels: Targets, classes: int) -> F64:
        """Return each class's share of the vote, from rows of ascending distances and the targets of each.

        A short row is padded with infinite distances. A tied vote goes to the class of the nearer neighbour.
        A multilabel neighbour gives its whole vote to each of its labels.
        """
        distances = distances[:, : self.k] + 1e-12
        labels = labels[:, : self.k]
        weights = np.isfinite(distances) * (distances[:, :1] / distances) ** self.power
        weights *= 1 + 1e-9 * 0.5 ** np.arange(distances.shape[1])
        if labels.ndim > distances.ndim:
            return np.einsum("rk,rkc->rc", weights / weights.sum(axis=1, keepdims=True), labels).clip(_LEAST_SHARE, 1)
        cells = np.arange(len(labels))[:, None] * classes + labels
        shares = np.bincount(cells.ravel(), weights.ravel(), len(labels) * classes).reshape(-1, classes)
        return shares / shares.sum(axis=1, keepdims=True)

    def shares(self, distances: F64) -> F64:
        """Return each neighbour's own share of the vote, for the same rows of distances. Past k it is 0."""
        return self.probabilities(distances, np.indices(distances.shape)[1], distances.shape[1])


class HeldOut(NamedTuple):
    """Probabilities for rows, each from a fit without its fold, in the order of their ids."""

    ids: pa.Array
    probabilities: F64
    truth: Targets
    folds: I64
    remoteness: F64
    novelty: F64 | None = None  # a classifier that is to be calibrated gives it
    groups: I64 | None = None  # equal for near copies, whose errors go together

    @property
    def scores(self) -> ScoredRule:
        return LabelForm.of_targets(self.truth).choose_rule(self.probabilities, self.truth)

    @property
    def error(self) -> float:
        return self.scores.error

    def subset(self, rows: Mask) -> "HeldOut":
        return HeldOut(
            self.ids.filter(rows),
            self.probabilities[rows],
            self.truth[rows],
            self.folds[rows],
            self.remoteness[rows],
            None if self.novelty is None else self.novelty[rows],
            None if self.groups is None else self.groups[rows],
        )


def choose_vote(distances: F64, labels: Targets, truth: Targets, classes: int, k: int | None) -> Vote:
    """Return the vote with the lowest Brier score on held-out rows.

    The error rate itself moves in steps of one document, and on a few hundred rows it would choose by chance.
    """

    def brier(vote: Vote) -> float:
        return round(len(truth) * brier_score(vote.probabilities(distances, labels, classes), truth), 6)

    counts = [k] if k else range(1, MOST_VOTERS + 1)
    return min((Vote(count, power) for count in counts for power in _POWERS), key=brier)
