"""Learn a distance from classes. It sees the documents only through a `Runner`, so it is the same on every engine."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.engine.sharding import Runner
from swmd_spark.progress import Progress
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import NO_CHECKPOINT, Checkpoint
from swmd_spark.training.distance.fold import LearningTask, ShardedFold
from swmd_spark.training.distance.objective import ClassObjective
from swmd_spark.training.distance.start import unit_cost
from swmd_spark.training.distance.steps import Point, take_steps
from swmd_spark.transport.metric import Parameters


class Fit(NamedTuple):
    """What was learned from some of the rows."""

    parameters: Parameters
    context_projection: F32 | None


class LearnedDistance(NamedTuple):
    fit: Fit
    folds: list[Fit]  # each without one fold's rows
    context_weight: float
    convergence: dict[str, Any]  # for the summary


def learn(
    run: Runner,
    shards: Sequence[int],
    task: LearningTask,
    settings: TrainingSettings,
    progress: Progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> LearnedDistance:
    """Learn a start without each fold, and take steps from the first.

    If no step is kept, the result is the mean of the starts, which between them have seen every row.
    """
    with progress.stage("Learning the S-WCD start"):
        folds = [ShardedFold(run, shards, number, task, settings) for number in range(task.folds)]
        covariance = folds[0].word_covariance()
        starts = checkpoint.once("starts", partial(_starts, run, folds))
        weights = np.ones(task.words, np.float32)
        fitted = [Parameters(unit_cost(projection, covariance), weights) for projection in starts]
        final = Parameters(unit_cost(np.mean([each.projection for each in fitted], axis=0), covariance), weights)
        context_weight = checkpoint.once("weight", partial(_best_context_weight, task, folds, fitted))

    summary: dict[str, Any] = {}
    if settings.method != "swcd":
        objective = ClassObjective(folds[0], context_weight, settings)
        first = Point(fitted[0].projection, np.log(weights))
        with progress.stage("Taking S-WMD steps") as update:
            point, convergence = take_steps(objective, first, covariance, settings, update, checkpoint)
        summary = convergence.summary()
        if convergence.kept_step:
            final = point.parameters
            fitted[0] = final
            if len(folds) <= 2:  # of more, most have not changed
                context_weight = _best_context_weight(task, folds, fitted)

    fold_fits = [Fit(parameters, fold.context_projection()) for fold, parameters in zip(folds, fitted, strict=True)]
    return LearnedDistance(Fit(final, folds[0].context_projection(whole=True)), fold_fits, context_weight, summary)


def _starts(run: Runner, folds: Sequence[ShardedFold]) -> list[F32]:
    """The first fold decides the number of steps, so that the others' rows have no say in their own start."""
    axes = folds[0].principal_axes()
    projections, steps = zip(*run(folds[0].start_tasks(axes)), strict=True)
    starts = [np.mean(projections, axis=0)]
    if len(folds) > 1:
        tasks_by_fold = [fold.start_tasks(axes, int(np.median(steps))) for fold in folds[1:]]
        results = iter(run([task for tasks in tasks_by_fold for task in tasks]))
        for tasks in tasks_by_fold:
            starts.append(np.mean([next(results)[0] for _ in tasks], axis=0))
    return starts


def _best_context_weight(task: LearningTask, folds: Sequence[ShardedFold], fitted: Sequence[Parameters]) -> float:
    validated = [(fold, parameters) for fold, parameters in zip(folds, fitted, strict=True) if fold.validation_queries]
    if len(task.context_weights) == 1 or not validated:
        return task.middle_context_weight
    losses = np.sum([fold.losses(parameters) for fold, parameters in validated], axis=0)
    return task.context_weights[losses.min(axis=1).argmin()]
