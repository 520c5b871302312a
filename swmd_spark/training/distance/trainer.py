"""The training loop. It sees the documents only through a `Runner`, so it is the same on Spark and in one process."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.engine.sharding import Runner, Task
from swmd_spark.progress import Progress
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import NO_CHECKPOINT, Checkpoint
from swmd_spark.training.distance import start
from swmd_spark.training.distance.fold import Fold, Goal, middle
from swmd_spark.training.distance.stepping import take_steps
from swmd_spark.transport.metric import Parameters


class Fit(NamedTuple):
    """What was learned from some of the rows."""

    parameters: Parameters
    context_projection: F32 | None


class Learned(NamedTuple):
    fit: Fit
    folds: list[Fit]  # each without one fold's rows
    context_weight: float
    convergence: dict[str, Any]


def _best_weight(goal: Goal, judged: Iterable[tuple[Fold, Parameters]]) -> float:
    weights = goal.context_weights
    losses = [fold.losses(parameters) for fold, parameters in judged if fold.judged and len(weights) > 1]
    return weights[np.sum(losses, axis=0).min(axis=1).argmin()] if losses else middle(weights)


def _starts(run: Runner, folds: Sequence[Fold], axes: F32) -> list[F32]:
    """The first fold decides the number of steps, so that the others' rows have no say in their own start."""
    first, steps = zip(*run(folds[0].start_tasks(axes)), strict=True)
    tasks = [fold.start_tasks(axes, int(np.median(steps))) for fold in folds[1:]]
    results = iter(run([task for own in tasks for task in own]) if tasks else ())
    return [np.mean(own, axis=0) for own in (first, *([next(results)[0] for _ in own] for own in tasks))]


def learn(
    run: Runner,
    shards: Sequence[int],
    goal: Goal,
    settings: TrainingSettings,
    progress: Progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Learned:
    """Learn a start without each fold, and take steps from the first.

    If no step is kept, the result is the mean of the starts, which between them have seen every row.
    """
    with progress.stage("Learning the S-WCD start"):
        folds = [Fold(run, shards, number, goal, settings) for number in range(goal.folds)]
        (spread,), axes = run([Task(next(iter(folds[0].census)), start.word_covariance)]), folds[0].principal_axes()
        starts, ones = checkpoint.once("starts", partial(_starts, run, folds, axes)), np.ones(goal.words, np.float32)
        fitted = [Parameters(start.unit_cost(projection, spread), ones) for projection in starts]
        final = Parameters(start.unit_cost(np.mean([each.projection for each in fitted], axis=0), spread), ones)
        weight = checkpoint.once("weight", lambda: _best_weight(goal, zip(folds, fitted, strict=True)))
    convergence: dict[str, Any] = {}
    if settings.method != "swcd":
        with progress.stage("Taking S-WMD steps") as update:
            stepped, convergence = take_steps(folds[0], fitted[0], weight, spread, settings, update, checkpoint)
        if convergence["kept_step"]:
            final = fitted[0] = stepped
            weight = _best_weight(goal, zip(folds, fitted, strict=True)) if len(folds) <= 2 else weight
    own = [Fit(parameters, fold.context_projection()) for fold, parameters in zip(folds, fitted, strict=True)]
    return Learned(Fit(final, folds[0].context_projection(whole=True)), own, weight, convergence)
