"""The S-WMD steps."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.engine.sharding import Task
from swmd_spark.errors import InputError
from swmd_spark.progress import Update
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.distance import start
from swmd_spark.training.distance.descent import Adam, descend, typical_entry
from swmd_spark.training.distance.fold import Census, Fold
from swmd_spark.training.distance.gradients import Batch, Gradient
from swmd_spark.transport.metric import Parameters

QUERIES_A_TASK = 16
_CHECK_EVERY = 25  # steps
_FEW_ROWS, _PASSES_OVER_FEW = 100, 10
_AVERAGING = 0.03  # the newest step's share in the running mean of the parameters
_WEIGHT_RANGE = (0.01, 10.0)


def take_steps(
    fold: Fold,
    first: Parameters,
    context_weight: float,
    spread: F32,
    settings: TrainingSettings,
    update: Update,
    checkpoint: Checkpoint,
) -> tuple[Parameters, dict[str, Any]]:
    walk, so_far = checkpoint.get("steps") or (_Walk.start(first, settings), first)
    result = descend(
        so_far,
        _Stepper(fold, walk, context_weight, spread, settings, update).step,
        fold.judge if settings.patience and fold.judged else None,
        steps=_most_steps(settings, fold.census),
        every=_CHECK_EVERY,
        patience=settings.patience,
        wary=True,  # where the steps only learn their rows by heart, that shows at once
        before_step=lambda descent: checkpoint.put("steps", (walk, descent)),
    )
    checkpoint.drop("steps")
    return result.parameters, {
        "steps": result.steps,
        "kept_step": result.best_step,
        "stopped_early": result.stopped_early,
        "skipped_queries": walk.skipped,
        "held_out_loss": [{"step": step, "loss": loss} for step, loss in result.held_out_loss.items()],
        "batch_loss": walk.losses,
    }


def _most_steps(settings: TrainingSettings, census: dict[int, Census]) -> int:
    """Rows that are too few to hold any out are learned by heart in a few passes, and more only cost time."""
    fitting, held_out = map(sum, zip(*census.values(), strict=True))
    if held_out or not (settings.patience and settings.held_out) or fitting > _FEW_ROWS:
        return settings.steps
    return min(settings.steps, math.ceil(_PASSES_OVER_FEW * fitting / settings.batch_size))


def _shuffled_for_ever(count: int, seed: tuple[int, ...]) -> Iterator[int]:
    random = np.random.default_rng(seed)
    while True:
        yield from random.permutation(count)


@dataclass
class _Walk:
    """All that one step hands to the next."""

    current: Parameters
    mean: Parameters
    adams: tuple[Adam, Adam]
    runaway: float  # a typical entry of the projection past this means that training has diverged
    losses: list[float | None] = field(default_factory=list)  # one for each step
    skipped: int = 0

    @classmethod
    def start(cls, first: Parameters, settings: TrainingSettings) -> "_Walk":
        size = typical_entry(first.projection)
        return cls(first, first, (Adam(settings.projection_rate * size), Adam(settings.weight_rate)), 30 * size)


class _Stepper:
    """Takes S-WMD steps. Tasks and sums have a fixed order, so the cluster's size changes nothing."""

    def __init__(
        self, fold: Fold, walk: _Walk, context_weight: float, spread: F32, settings: TrainingSettings, update: Update
    ) -> None:
        self._run, self._walk, self._spread, self._settings, self._update = fold.run, walk, spread, settings, update
        self._context_weight = context_weight
        self._queries = itertools.cycle(
            (shard, _shuffled_for_ever(own.fitting, (settings.seed, shard, 1))) for shard, own in fold.census.items()
        )
        for _ in walk.losses:  # a resumed run passes over the batches of the steps taken
            self._next_batch()

    def step(self, number: int) -> Parameters:
        """Take one step. Under Adam, return the running mean of the steps so far, which is steadier than the last."""
        walk, settings = self._walk, self._settings
        batch = partial(Batch, walk.current, settings, context_weight=self._context_weight)
        tasks = [Task(shard, batch(chosen).gradient) for shard, chosen in self._next_batch()]
        walk.current = self._moved(*self._sum(self._run(tasks)))
        if not typical_entry(walk.current.projection) <= walk.runaway:
            raise InputError(f"Training diverged at step {number}. Lower --projection-rate.")
        share = max(_AVERAGING, 1 / number) if settings.optimizer == "adam" else 1.0
        walk.mean = Parameters(
            (1 - share) * walk.mean.projection + share * walk.current.projection,
            walk.mean.weights ** (1 - share) * walk.current.weights**share,
        )
        self._update(number, settings.steps)
        return walk.mean

    def _next_batch(self) -> list[tuple[int, I64]]:
        """Return a shard and some of its queries, for each task of a step."""
        size, batch = self._settings.batch_size, []
        for first in range(0, size, QUERIES_A_TASK):
            shard, queries = next(self._queries)
            batch.append((shard, np.fromiter(queries, np.int64, min(QUERIES_A_TASK, size - first))))
        return batch

    def _sum(self, gradients: list[Gradient]) -> tuple[F32, F32]:
        """Return the batch's mean gradient for the projection and the log weights."""
        size, skipped = self._settings.batch_size, sum(gradient.skipped for gradient in gradients)
        self._walk.skipped += skipped
        loss = sum(gradient.loss for gradient in gradients)
        self._walk.losses.append(round(loss / (size - skipped), 5) if skipped < size else None)
        by_weight = np.zeros_like(self._walk.current.weights)
        for gradient in gradients:
            by_weight[gradient.words] += gradient.log_weights
        return np.sum([gradient.projection for gradient in gradients], axis=0) / size, by_weight / np.float32(size)

    def _moved(self, by_projection: F32, by_log_weight: F32) -> Parameters:
        projection, weights = self._walk.current.projection, self._walk.current.weights
        if self._settings.optimizer == "adam":
            # Left alone, A grows to sharpen the softmax, which lowers ε in effect and slows Sinkhorn a hundredfold.
            projection = start.unit_cost(projection + self._walk.adams[0].update(by_projection), self._spread)
            weights = weights * np.exp(self._walk.adams[1].update(by_log_weight))
        else:
            projection = projection - self._settings.projection_rate * by_projection
            weights = weights - self._settings.weight_rate * by_log_weight / weights
        return Parameters(projection.astype(np.float32), np.clip(weights, *_WEIGHT_RANGE).astype(np.float32))
