"""ADMM's penalty parameters. They decide how fast it converges, never to what.

Each is matched to the curvature of the regulariser at the present weights, word by word and group by group, as in
iteratively reweighted least squares: a weight at zero is held stiffly, and a large one moves freely.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64
from swmd_spark.options import option_name
from swmd_spark.training.sparse.block import FeatureSums, LossReport

L1_SHARE = 0.3  # σ's share of the curvature l1 / |w|
L1_FLOOR = 0.03  # a weight counts as at least this share of a typical one
GROUP_FLOOR = 0.15  # and a group as at least this share of a typical group
LEAST_TYPICAL = 0.03  # of the first guess; without it, weights that all reach zero could never leave
LEAST_CONSENSUS = 0.03
MOST_CONSENSUS = 3.0


class Strengths(NamedTuple):
    """The factors of ‖w‖₁, ½ ‖w‖² and Ω(w) in the objective."""

    l1: float
    l2: float
    group_strength: float

    def __str__(self) -> str:
        return " ".join(f"{option_name(name)} {value:.3g}" for name, value in self._asdict().items())


class Consensus(NamedTuple):
    """How hard several blocks are made to agree. This depends on the loss's curvature, so residuals balance it."""

    words: float  # see `Scale.sigma`
    intercept: float  # σ itself


@dataclass(frozen=True)
class Scale:
    """The sums over the whole problem that the penalties are set from."""

    feature_sums: FeatureSums

    @property
    def blocks(self) -> float:
        return float(self.feature_sums.holders[-1])

    @property
    def row_square(self) -> float:
        """The mean of ‖xₙ‖²."""
        return float(self.feature_sums.squares[:-1].sum()) / self.feature_sums.rows or 1.0

    @property
    def first_guess(self) -> float:
        """The size of weights that give margins near one. It stands in until there are weights to measure."""
        return 0.5 / np.sqrt(self.row_square)

    def group_floor(self, w: F64) -> float:
        """Return the least root mean square that a group counts as, in `GroupCopies.step`."""
        memberships = self.feature_sums.memberships
        typical = np.sqrt(memberships @ np.einsum("jk,jk->j", w, w) / max(memberships.sum(), 1.0))
        return GROUP_FLOOR * max(typical, LEAST_TYPICAL * self.first_guess)

    def sigma(self, w: F64 | None, stiffness: F64, strengths: Strengths, consensus: Consensus) -> F64:
        """Return σ. `stiffness` is Σ_g ρ_g for a strength of 1; `w` is None before the first step.

        σ = (c + consensus √(c Σₙ xₙⱼ²)) / √blocks,    c = group_strength · stiffness + l2 + L1_SHARE · l1 / |w|
        """
        magnitudes = np.full((len(stiffness), 1), self.first_guess)
        if w is not None:
            typical = np.vdot(w[:-1], w[:-1]) / (np.abs(w[:-1]).sum() or 1.0)
            magnitudes = np.maximum(np.abs(w), L1_FLOOR * max(typical, LEAST_TYPICAL * self.first_guess))
        squares = self.feature_sums.squares[:, None]
        sigma = strengths.group_strength * stiffness[:, None] + strengths.l2 + L1_SHARE * strengths.l1 / magnitudes
        sigma = np.where(sigma > 0, sigma, 1e-3 * (squares + self.row_square))  # words with no penalty at all
        holders = self.feature_sums.holders.clip(1)[:, None]
        sigma = (sigma + consensus.words * np.sqrt(sigma * squares)) / np.sqrt(holders)
        sigma[-1] = consensus.intercept
        return sigma

    def dual_residual(self, step: F64, springs: F64, l2: float) -> float:
        """Return Σ force² / curvature, where force = springs ∘ step is ADMM's dual residual.

        A slow drift goes on for many steps, so the curvature is a tenth of the springs. It is no more than the loss
        can have, or stiff springs could pass off a weight that has barely started as one that has arrived.
        """
        curvature = np.minimum(springs / 10, self.feature_sums.squares[:, None] / 4 + l2)
        return float(np.divide((springs * step) ** 2, curvature, out=np.zeros_like(step), where=curvature > 0).sum())

    def first_consensus(self) -> Consensus:
        """A lone block has no one to agree with, and its intercept is all but free."""
        if self.blocks == 1:
            return Consensus(0.0, 1e-6)
        return Consensus(LEAST_CONSENSUS, 0.01 * self.feature_sums.rows / self.blocks)

    def balanced(self, consensus: Consensus, report: LossReport, step: F64, dual_residual: float) -> Consensus:
        """Stiffen σ where the blocks' disagreement outweighs the movement of w, and loosen it in the opposite case."""
        if self.blocks == 1:
            return consensus
        words, intercept = consensus
        if report.loss - report.tangent > dual_residual:
            words = min(2 * words, MOST_CONSENSUS)
        elif report.loss - report.tangent < dual_residual / 10:
            words = max(words / 2, LEAST_CONSENSUS)
        if moved := np.linalg.norm(step[-1]):
            mean = report.intercept_gaps / self.blocks
            disagreement = np.sqrt(max(report.intercept_squares / self.blocks - float(mean @ mean), 0.0))
            intercept *= np.clip(np.sqrt(2 * disagreement / moved), 0.5, 2.0)
        return Consensus(words, float(np.clip(intercept, 1e-6, self.feature_sums.rows)))
