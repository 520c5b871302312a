"""One shard's part of the problem, and the map step of ADMM on it.

Weights have shape (size, outputs): a row for each feature, and a last row for the intercept. A block works on the
rows that its documents touch, and reports at full size so that reports add up.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from swmd_spark.arrays import F64, I64
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.training.logistic_loss import class_probabilities, logistic_loss
from swmd_spark.training.sparse.groups import GroupCopies, GroupReport, Groups
from swmd_spark.training.sparse.proximal import proximal_fit

RELAXATION = 1.6
# Held-out margins are scored at each of these multiples; see `strengths`.
SHARPENINGS = 2.0 ** np.arange(-1, 2.25, 0.25)


class BlockUpdate(NamedTuple):
    """What the driver sends to every block for one iteration."""

    w: F64
    sigma: F64  # the penalty on a block's disagreement with each weight
    group_floor: float | None  # see `GroupCopies.step`
    use_groups: bool


class LossReport(NamedTuple):
    """What a block's loss tells the w update. x is the block's copy of the weights, and s is its dual."""

    pull: F64  # σ ∘ x + s
    loss: float  # at w
    tangent: float  # the loss at w, by its linear model at x
    unfinished: float  # see `Proximal`
    intercept_gaps: F64  # x − w for the intercept
    intercept_squares: float  # ‖x − w‖² for the intercept


class Report(NamedTuple):
    loss: LossReport
    groups: GroupReport


class FeatureSums(NamedTuple):
    """Sums over the training rows that set the scale of the penalties. The arrays have a row for each weight."""

    rows: int
    holders: F64  # blocks that keep a copy of the weight
    squares: F64  # Σₙ xₙⱼ²
    memberships: F64  # groups that hold the word
    class_sums: F64  # Σₙ xₙⱼ for each class; the intercept's row counts the class's documents


class Assessment(NamedTuple):
    """How some weights do on the training rows, the groups and the held-out rows."""

    loss: float
    penalty: float
    groups: float
    groups_kept: float
    held_out: int
    held_out_losses: F64  # one for each of SHARPENINGS
    held_out_counts: F64  # see `LabelForm.count_outcomes`


class LabelledRows(NamedTuple):
    features: csr_array
    labels: Targets

    def with_intercept(self) -> "LabelledRows":
        ones = csr_array(np.ones((len(self.labels), 1)))
        return LabelledRows(hstack([self.features, ones], format="csr"), self.labels)


@dataclass(frozen=True)
class ConsensusBlock:
    """A shard's documents and groups, with their ADMM state. `columns` maps its own numbering to rows of w."""

    columns: I64
    training: LabelledRows
    held_out: LabelledRows
    copies: GroupCopies
    x: F64
    pull: F64
    sigma: F64

    @classmethod
    def start(
        cls, columns: I64, training: LabelledRows, held_out: LabelledRows, groups: Groups, shape: tuple[int, int]
    ) -> "ConsensusBlock":
        """Add the intercept's column, and start every copy at zero. `shape` is that of w."""
        zeros = np.zeros((len(columns) + 1, shape[1]))
        training = training.with_intercept()
        held_out = held_out.with_intercept()
        copies = GroupCopies.start(groups, shape[1])
        return cls(np.append(columns, shape[0] - 1), training, held_out, copies, zeros, zeros, zeros)

    def feature_sums(self, size: int) -> FeatureSums:
        features, labels = self.training
        groups = self.copies.groups
        form = LabelForm.of_targets(labels)
        indicators = form.indicators(labels, max(self.x.shape[1], 2))
        parts = (
            np.ones(len(self.columns)),
            np.bincount(features.indices, features.data**2, len(self.columns)),
            groups.by_word(groups.counts, len(self.columns)),
            features.T @ indicators.astype(np.float64),
        )
        return FeatureSums(len(labels), *(self._spread(part, size) for part in parts))

    def step(self, order: BlockUpdate) -> tuple["ConsensusBlock", Report]:
        """Finish the last iteration's duals, then update the block's copy x and its groups' copies v.

        s = pull − σ_old ∘ w,    x = argmin loss(x) + ½ Σ σ ∘ (x − w + s / σ)²,    pull = σ ∘ x̂ + s

        where x̂ = w + RELAXATION · (x − w).
        """
        size = len(order.w)
        features, labels = self.training
        w = order.w[self.columns]
        sigma = order.sigma[self.columns]
        dual = self.pull - self.sigma * w
        x, margins, loss_at_x, unfinished = proximal_fit(features, labels, w - dual / sigma, sigma, self.x)
        pull = sigma * (w + RELAXATION * (x - w)) + dual

        margins_at_w = features @ w
        loss_at_w = logistic_loss(margins_at_w, labels).total
        tangent = loss_at_x.total + float(np.vdot(loss_at_x.slopes, margins_at_w - margins))
        gap = x[-1] - w[-1]
        loss = LossReport(self._spread(pull, size), loss_at_w, tangent, unfinished, gap, float(gap @ gap))

        copies = self.copies
        groups = GroupReport.empty(order.w.shape)
        if order.use_groups:
            copies, own = copies.step(w, order.group_floor, RELAXATION)
            groups = GroupReport._make(self._spread(part, size) if np.ndim(part) else part for part in own)
        return replace(self, copies=copies, x=x, pull=pull, sigma=sigma), Report(loss, groups)

    def assess(self, weights: F64) -> Assessment:
        w = weights[self.columns]
        features, labels = self.held_out
        margins = features @ w
        form = LabelForm.of_targets(labels)
        answers = class_probabilities(margins, form)
        truth = form.indicators(labels, answers.shape[1])
        counts = form.count_outcomes(answers, labels)
        brier = np.array([((class_probabilities(factor * margins, form) - truth) ** 2).sum() for factor in SHARPENINGS])
        loss = logistic_loss(self.training.features @ w, self.training.labels).total
        return Assessment(loss, *self.copies.groups.assess(w), len(labels), brier, counts)

    def _spread(self, values: Any, size: int) -> F64:
        full = np.zeros((size, *values.shape[1:]))
        full[self.columns] = values
        return full
