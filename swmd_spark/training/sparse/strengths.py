"""Choose the strengths that were not given, on held-out rows.

The search walks one strength at a time, up or down by a factor of √10, for as long as the held-out loss falls. Each
fit starts from the ADMM state of the best point so far, so it takes a few iterations. With a budget, Optuna then
moves the strengths together, anywhere within a factor of 10 of where the walk ended.

The loss is the Brier score after the best rescaling of the margins. It follows the error rate, with far less noise;
the plain Brier score or log loss would pass over accurate models for being underconfident.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64
from swmd_spark.engine.sharding import add_reports
from swmd_spark.progress import Update
from swmd_spark.settings.budget import Budget
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.checkpoint import NO_CHECKPOINT, Checkpoint
from swmd_spark.training.sparse.admm import ADMMState, Solution, solve
from swmd_spark.training.sparse.corpus import FOLDS
from swmd_spark.training.sparse.penalties import Scale, Strengths
from swmd_spark.training.sparse.problem import Problem
from swmd_spark.training.tuning import Range, Study, first_settings, minimize

ENOUGH_HELD_OUT = 2000  # folds are added until they hold this many rows
PATH_TOLERANCE = 3e-3
PATH_ITERATIONS = 60
LEAST_GAIN = 1e-3  # a share of the loss; a smaller gain is within the path's tolerance
USUAL_POINTS = 12  # on a path, for the progress bar
POWERS = range(-6, 9)  # a strength is its starting value times √10 to one of these powers

Grid = dict[int, float]  # from a power of √10 to a strength; the search starts at 0
Fit = Callable[[ADMMState, Strengths], Solution]


class PathPoint(NamedTuple):
    """One setting of the strengths, and how it did on the held-out rows."""

    strengths: Strengths
    loss: float
    error: float
    words_kept: float  # a share
    iterations: int  # summed over the folds


@dataclass(frozen=True)
class Tuning:
    """The strengths to fit with, and the path that led to them. It is empty if no row could be held out."""

    strengths: Strengths
    tuned: tuple[str, ...] = ()
    path: tuple[PathPoint, ...] = ()
    held_out_rows: int = 0
    study: Study[None] | None = None
    fold_weights: dict[int, F64] = field(default_factory=dict)  # of the fit without each fold, at these strengths

    @property
    def chosen(self) -> PathPoint | None:
        return next((point for point in self.path if point.strengths == self.strengths), None)


class FoldFits(NamedTuple):
    """The fits of all folds at one point."""

    strengths: Strengths
    solutions: list[Solution]
    words_kept: float
    iterations: int


def tune(
    problem: Problem,
    settings: SparseSettings,
    *,
    in_process: bool,
    update: Update,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    budget: Budget | None = None,
    seed: int = 0,
) -> Tuning:
    """Search for the strengths that `settings` leaves open. `in_process` brings the shards here to do so.

    Rows are held out even if none is open, because they also calibrate the model.
    """
    given = {name: getattr(settings, name) for name in Strengths._fields}
    if not len(problem.shared.counts) and not settings.group_kinds & {"sentence", "parse"}:
        given["group_strength"] = 0.0
    open_names = tuple(name for name in given if given[name] is None)
    problem = problem.gathered() if in_process else problem
    folds = _usable_folds(problem)
    states = [problem.start(fold) for fold in folds] or [problem.start()]
    grids = _grids(states[0].scale, given, settings.keep_words)
    if not folds:
        return Tuning(_start(grids), open_names)
    search = _CoordinateSearch(problem, folds, states, grids, settings.keep_words, update, checkpoint)
    search.run()
    study = search.refine(budget, seed) if budget else None
    checkpoint.drop("search")
    scores = add_reports(solution.assessment for solution in search.best.solutions)
    fold_weights = {fold: solution.weights for fold, solution in zip(folds, search.best.solutions, strict=True)}
    return Tuning(search.best.strengths, open_names, tuple(search.path), scores.held_out, study, fold_weights)


def fit_folds(
    problem: Problem,
    folds: Sequence[int | None],
    states: Sequence[ADMMState],
    strengths: Strengths,
    fit: Fit,
    keep_words: float | None,
) -> FoldFits:
    """Fit each fold. With `keep_words`, l1 is a first guess, and moves to about the least that keeps so few words."""
    words = sum(np.count_nonzero(problem.idf(fold)) for fold in folds) or 1
    too_weak = 0.0
    too_strong = math.inf
    small_enough = None
    iterations = 0
    attempts = 0
    while True:
        solutions = [fit(state, strengths) for state in states]
        kept = sum(int(problem.word_weights(solution.weights).any(axis=1).sum()) for solution in solutions) / words
        iterations += sum(len(solution.history) for solution in solutions)
        attempts += 1
        trial = FoldFits(strengths, solutions, kept, iterations)
        if keep_words is None:
            return trial
        if kept > keep_words:
            too_weak = strengths.l1
        else:
            too_strong = strengths.l1
            small_enough = trial
        if small_enough and (small_enough.words_kept >= 0.8 * keep_words or attempts >= 4):
            return small_enough._replace(iterations=iterations)
        # The words kept fall about as 1 / l1. Each failed attempt makes the next one bolder.
        l1 = strengths.l1 * float(np.clip((kept / (0.9 * keep_words)) ** attempts, 0.1, 10.0))
        strengths = strengths._replace(l1=l1 if too_weak < l1 < too_strong else math.sqrt(too_weak * too_strong))
        states = [solution.state for solution in solutions]


def _usable_folds(problem: Problem) -> list[int]:
    """Return enough folds, each of which has rows and leaves two classes to train on, or the only one."""
    _, counts, rows = problem.counts
    least_classes = min(2, len(problem.classes))
    folds = []
    for fold in range(FOLDS):
        if rows[fold] and np.count_nonzero(counts.sum(axis=0) - counts[fold]) >= least_classes:
            folds.append(fold)
        if rows[folds].sum() >= ENOUGH_HELD_OUT:
            break
    return folds


def _grids(scale: Scale, given: dict[str, float | None], keep_words: float | None) -> dict[str, Grid]:
    """Return the values to try, in the order of the search and in units that follow the features and the groups.

    The groups' unit is about the strength at which their penalty balances the loss's gradient at w = 0.
    """
    feature_sums = scale.feature_sums
    sums = feature_sums.class_sums[:-1]
    memberships = feature_sums.memberships[:-1]
    slopes = ((sums - np.outer(sums.sum(axis=1), feature_sums.class_sums[-1] / feature_sums.rows)) ** 2).sum(axis=1)
    grouped = memberships > 0
    group_unit = math.sqrt((slopes[grouped] / memberships[grouped]).sum() / max(memberships.sum(), 1.0))
    usual = {"l2": 0.003 * scale.row_square, "group_strength": 0.003 * group_unit, "l1": 0.03 * scale.row_square**0.5}
    grids = {name: {power: value * 10 ** (power / 2) for power in POWERS} for name, value in usual.items()}
    if keep_words is not None:
        grids["l1"] = {0: usual["l1"]}  # only a first guess: the number of words sets it
    elif given["l2"] != 0:
        # Beside L2, L1 starts at 0 and is used only if it helps.
        grids["l1"] = {0: 0.0} | {power: grids["l1"][power - 3] for power in POWERS if power > 0}
    return grids | {name: {0: float(value)} for name, value in given.items() if value is not None}


def _start(grids: dict[str, Grid]) -> Strengths:
    return Strengths(**{name: grid[0] for name, grid in grids.items()})


class _CoordinateSearch:
    """A coordinate search over a grid for each strength.

    A resumed search retraces the recorded path without fitting. It needs only the fits of that path's best point.
    """

    def __init__(
        self,
        problem: Problem,
        folds: list[int],
        states: list[ADMMState],
        grids: dict[str, Grid],
        keep_words: float | None,
        update: Update,
        checkpoint: Checkpoint,
    ) -> None:
        self._problem = problem
        self._folds = folds
        self._grids = grids
        self._keep_words = keep_words
        self._update = update
        self._checkpoint = checkpoint
        recorded: tuple[list[PathPoint], list[Solution]] = checkpoint.get("search") or ([], [])
        self._recorded, self._recorded_best = recorded
        self._powers = dict.fromkeys(grids, 0)
        self._seen = {tuple(self._powers.values())}
        self.path: list[PathPoint] = []
        self.best, self._loss = self._try(_start(grids), states)

    def run(self) -> None:
        moved = True
        while moved:
            moved = False
            for name in self._grids:
                if self._walk(name, -1) or self._walk(name, +1):
                    moved = True

    def refine(self, budget: Budget, seed: int) -> Study[None] | None:
        """Search around the best point. A strength that the walk left at 0 stays there."""
        start = {name: value for name, value in self.best.strengths._asdict().items() if len(self._grids[name]) > 1}
        space = {name: Range(value, value / 10, value * 10) for name, value in start.items() if value}
        walked = self._loss

        def attempt(moved: dict[str, float]) -> tuple[float, None]:
            if moved == first_settings(space):
                return walked, None
            trial, loss = self._try_moving(moved)
            if loss < self._loss:
                self.best = trial
                self._loss = loss
            return loss, None

        return minimize(attempt, space, budget, seed) if space else None

    def _walk(self, name: str, direction: int) -> bool:
        """Move one strength for as long as that helps. Return whether it moved."""
        moved = False
        while True:
            powers = {**self._powers, name: self._powers[name] + direction}
            if tuple(powers.values()) in self._seen or powers[name] not in self._grids[name]:
                return moved
            self._seen.add(tuple(powers.values()))
            trial, loss = self._try_moving({name: self._grids[name][powers[name]]})
            # While every weight is zero the loss is flat, and the way out is down.
            if loss >= self._loss * (1 - LEAST_GAIN) and not (direction < 0 and self.best.words_kept == 0):
                return moved
            self.best = trial
            self._loss = loss
            self._powers = powers
            moved = True

    def _try_moving(self, moved: dict[str, float]) -> tuple[FoldFits, float]:
        """Try the best point with some strengths changed."""
        if len(self.path) >= len(self._recorded):
            self._checkpoint.put("search", (self.path, self.best.solutions))
        return self._try(self.best.strengths._replace(**moved), [solution.state for solution in self.best.solutions])

    def _try(self, strengths: Strengths, states: list[ADMMState]) -> tuple[FoldFits, float]:
        def fit(state: ADMMState, strengths: Strengths) -> Solution:
            return solve(state, strengths, tolerance=PATH_TOLERANCE, max_iterations=PATH_ITERATIONS)

        if len(self.path) < len(self._recorded):
            point = self._recorded[len(self.path)]
            self.path.append(point)
            return FoldFits(point.strengths, self._recorded_best, point.words_kept, point.iterations), point.loss
        trial = fit_folds(self._problem, self._folds, states, strengths, fit, self._keep_words)
        scores = add_reports(solution.assessment for solution in trial.solutions)
        loss = float(scores.held_out_losses.min()) / scores.held_out
        error = self._problem.form.best_rule(scores.held_out_counts).error
        self.path.append(PathPoint(trial.strengths, loss, error, trial.words_kept, trial.iterations))
        self._update(len(self.path), max(len(self.path) + 1, USUAL_POINTS))
        return trial, loss
