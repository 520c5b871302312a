"""Minimise the overlapping group lasso by ADMM, with one map and one reduce an iteration.

    F(w, b) = Σₙ lossₙ + l1 ‖w‖₁ + (l2 / 2) ‖w‖² + group_strength Σ_g √|g| ‖w_g‖₂

As in Yogatama and Smith (ACL 2014), each group has a copy of its weights. Each block of documents has a copy too
(consensus ADMM; Boyd, Parikh, Chu, Peleato and Eckstein 2011, section 7), so the loss never needs a pass of its own.
The map step updates every copy and dual. The reduce step adds up their pulls, and w is one soft threshold away.
"""

from dataclasses import dataclass, replace
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64
from swmd_spark.engine.sharding import Shards, add_reports
from swmd_spark.errors import SwmdError
from swmd_spark.progress import Update, no_update
from swmd_spark.training.checkpoint import NO_CHECKPOINT, Checkpoint
from swmd_spark.training.sparse.block import RELAXATION, Assessment, BlockUpdate, ConsensusBlock, Report
from swmd_spark.training.sparse.groups import RHO_SHARE, GroupCopies, Groups
from swmd_spark.training.sparse.penalties import Consensus, Scale, Strengths


class Iteration(NamedTuple):
    """The objective at the start of an iteration, and the residuals as shares of it.

    The primal residual is what the copies' disagreement with w costs: F(w) less its linear models at the copies.
    The dual residual is what the forces that still move w, and the copies, could gain. The larger of the two is an
    estimate of the objective's relative error.
    """

    objective: float
    primal_residual: float
    dual_residual: float

    @property
    def residual(self) -> float:
        return max(self.primal_residual, self.dual_residual)


@dataclass(frozen=True)
class ADMMState:
    """All that ADMM carries from one iteration to the next. It is never changed, so any state can start many fits."""

    blocks: Shards[ConsensusBlock]
    shared: GroupCopies  # groups of the vocabulary, which belong to no document
    scale: Scale
    w: F64  # (features + 1, outputs); the last row is the intercept
    stiffness: F64
    consensus: Consensus
    sigma: F64 | None = None

    @classmethod
    def start(cls, blocks: Shards[ConsensusBlock], shared: Groups, shape: tuple[int, int]) -> "ADMMState":
        """Return the state at w = 0, whose shape is `shape`."""
        feature_sums = blocks.total(methodcaller("feature_sums", shape[0]))
        memberships = feature_sums.memberships + shared.by_word(shared.counts, shape[0])
        scale = Scale(feature_sums._replace(memberships=memberships))
        stiffness = RHO_SHARE * memberships / scale.first_guess
        copies = GroupCopies.start(shared, shape[1])
        return cls(blocks, copies, scale, np.zeros(shape), stiffness, scale.first_consensus())


@dataclass(frozen=True)
class Solution:
    """Weights with exact zeros and the intercept in the last row, their objective, and how they were reached."""

    weights: F64
    objective: float
    assessment: Assessment
    converged: bool
    history: list[Iteration]
    state: ADMMState


def solve(
    state: ADMMState,
    strengths: Strengths,
    *,
    tolerance: float,
    max_iterations: int,
    update: Update = no_update,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Solution:
    """Iterate from `state` until both residuals are within `tolerance` and the objective confirms the zeros.

    An unfinished fit in the checkpoint is taken to be this one.
    """
    so_far: tuple[ADMMState, list[Iteration]] = checkpoint.get("iterations") or (state, [])
    state, history = so_far
    for number in range(len(history), max_iterations):
        checkpoint.put("iterations", (state, history))
        # Penalties that change at every step can keep a hard problem from settling.
        adapt = number < 30 or number % 10 == 0
        state, report, iteration = _iterate(state, strengths, adapt)
        if not np.isfinite(iteration).all():
            raise SwmdError(f"The objective overflowed at {strengths}. Give strengths nearer to 1.")
        history.append(iteration)
        update(_percent_done(iteration, tolerance), 100)
        # The first iteration's duals belong to other strengths, so its residuals prove nothing.
        if number > 0 and iteration.residual <= tolerance:
            solution = _solution(state, _with_zeros(state.w, report), strengths, history)
            if solution.objective <= iteration.objective * (1 + tolerance):
                checkpoint.drop("iterations")
                return replace(solution, converged=True)
    checkpoint.drop("iterations")
    choices = (_solution(state, w, strengths, history) for w in (_with_zeros(state.w, report), state.w))
    return min(choices, key=lambda solution: solution.objective)


def _percent_done(iteration: Iteration, tolerance: float) -> int:
    """Residuals fall about geometrically, from 1."""
    return int(100 * np.log(np.clip(iteration.residual, tolerance, 1.0)) / np.log(tolerance))


def _iterate(state: ADMMState, strengths: Strengths, adapt: bool) -> tuple[ADMMState, Report, Iteration]:
    order = _order(state, strengths, adapt)
    blocks, report = state.blocks.map(methodcaller("step", order))
    shared = state.shared
    if order.use_groups:
        shared, own = shared.step(state.w, order.group_floor, RELAXATION)
        report = Report(report.loss, add_reports([report.groups, own]))

    l1, l2, strength = strengths
    pull = report.loss.pull + strength * report.groups.pull
    springs = order.sigma * state.scale.feature_sums.holders[:, None] + strength * report.groups.stiffness[:, None]
    w = np.divide(pull - np.clip(pull, -l1, l1), springs + l2, out=np.zeros_like(pull), where=springs > 0)
    w[-1] = pull[-1] / springs[-1]

    smooth_and_groups = report.loss.loss + strength * report.groups.penalty
    objective = smooth_and_groups + _elastic_net(state.w, strengths)
    primal = abs(smooth_and_groups - report.loss.tangent - strength * report.groups.tangent)
    step = w - state.w
    unit = max(objective, 1e-3)  # with no penalty, separable data take the objective to zero
    dual = state.scale.dual_residual(step, springs, l2) + report.loss.unfinished
    iteration = Iteration(objective, primal / unit, dual / unit)

    consensus = state.consensus
    if adapt and state.sigma is not None:
        consensus = state.scale.balanced(consensus, report.loss, step, dual)
    stiffness = report.groups.stiffness if order.use_groups else state.stiffness
    return ADMMState(blocks, shared, state.scale, w, stiffness, consensus, order.sigma), report, iteration


def _order(state: ADMMState, strengths: Strengths, adapt: bool) -> BlockUpdate:
    scale = state.scale
    use_groups = strengths.group_strength > 0
    if state.sigma is None:
        sigma = scale.sigma(None, state.stiffness, strengths, state.consensus)
        floor = scale.first_guess
    elif adapt:
        sigma = scale.sigma(state.w, state.stiffness, strengths, state.consensus)
        floor = scale.group_floor(state.w)
    else:
        return BlockUpdate(state.w, state.sigma, None, use_groups)
    return BlockUpdate(state.w, sigma, floor, use_groups)


def _with_zeros(w: F64, report: Report) -> F64:
    """The words of a group whose copy is zero only tend to zero in w. Set them to zero."""
    return np.where(report.groups.switched_off[:, None] > 0, 0.0, w)


def _solution(state: ADMMState, w: F64, strengths: Strengths, history: list[Iteration]) -> Solution:
    shared = Assessment(0.0, *state.shared.groups.assess(w), 0, np.zeros(1), np.zeros(1))
    assessment = add_reports([state.blocks.total(methodcaller("assess", w)), shared])
    objective = assessment.loss + strengths.group_strength * assessment.penalty + _elastic_net(w, strengths)
    return Solution(w, objective, assessment, False, history, state)


def _elastic_net(w: F64, strengths: Strengths) -> float:
    return float(strengths.l1 * np.abs(w[:-1]).sum() + strengths.l2 / 2 * np.vdot(w[:-1], w[:-1]))
