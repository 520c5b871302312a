"""The training loop. It sees the documents only through a `Runner`, so it is the same on Spark and in one process."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.errors import InputError
from swmd_spark.learning.checkpoint import NO_CHECKPOINT, Checkpoint
from swmd_spark.learning.distance import start
from swmd_spark.learning.distance.descent import Adam, descend, typical_entry
from swmd_spark.learning.distance.gradients import Batch, Gradient
from swmd_spark.learning.distance.shard import Shard
from swmd_spark.learning.sharding import Runner, Task
from swmd_spark.progress import Progress, Update
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.transport.metric import Parameters

QUERIES_A_TASK = 16
_START_SHARDS = 8  # each fits a start of its own from the same axes, and the starts are averaged
_JUDGED = 384  # held-out queries in a check
_CHECK_EVERY = 25  # steps
_FEW_ROWS, _PASSES_OVER_FEW = 100, 10
_AVERAGING = 0.03  # the newest step's share in the running mean of the parameters
_WEIGHT_RANGE = (0.01, 10.0)


class Learned(NamedTuple):
    parameters: Parameters
    convergence: dict[str, Any]


class _Census(NamedTuple):
    fitting: int
    held_out: int


def _census(shard: Shard) -> _Census:
    return _Census(len(shard.fitting), len(shard.held_out))


def learn(
    run: Runner,
    shards: Sequence[int],
    words: int,
    settings: TrainingSettings,
    progress: Progress,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> Learned:
    """Learn the parameters for a vocabulary of `words` words, from the numbered shards."""
    with progress.stage("Learning the S-WCD start"):
        census = dict(zip(shards, run([Task(shard, _census) for shard in shards]), strict=True))
        census = {shard: counts for shard, counts in census.items() if counts.fitting}
        (spread,) = run([Task(next(iter(census)), start.word_covariance)])
        axes = checkpoint.once("start", lambda: _start(run, list(census)[:_START_SHARDS], settings))
        parameters = Parameters(start.unit_cost(axes, spread), np.ones(words, np.float32))
    if settings.method == "swcd":
        return Learned(parameters, {})
    with progress.stage("Taking S-WMD steps") as update:
        walk, so_far = checkpoint.get("steps") or (_Walk.start(parameters, settings), parameters)
        stepper = _Stepper(run, census, walk, spread, settings, update)
        result = descend(
            so_far,
            stepper.step,
            stepper.judge if settings.patience and stepper.judged else None,
            steps=_most_steps(settings, census),
            every=_CHECK_EVERY,
            patience=settings.patience,
            before_step=lambda descent: checkpoint.put("steps", (walk, descent)),
        )
        checkpoint.drop("steps")
    return Learned(
        result.parameters,
        {
            "steps": result.steps,
            "kept_step": result.best_step,
            "stopped_early": result.stopped_early,
            "skipped_queries": walk.skipped,
            "held_out_loss": [{"step": step, "loss": loss} for step, loss in result.held_out_loss.items()],
            "batch_loss": walk.losses,
        },
    )


def _most_steps(settings: TrainingSettings, census: dict[int, _Census]) -> int:
    """Rows that are too few to hold any out are learned by heart in a few passes, and more only cost time."""
    fitting, held_out = map(sum, zip(*census.values(), strict=True))
    if held_out or not (settings.patience and settings.held_out) or fitting > _FEW_ROWS:
        return settings.steps
    return min(settings.steps, math.ceil(_PASSES_OVER_FEW * fitting / settings.batch_size))


def _start(run: Runner, shards: list[int], settings: TrainingSettings) -> F32:
    covariances: list[F64] = run([Task(shard, start.covariance) for shard in shards])
    axes = start.principal_axes(np.mean(covariances, axis=0), settings.dimensions)
    fitted = run(
        [Task(shard, functools.partial(start.fit, axes=axes, seed=(settings.seed, shard))) for shard in shards]
    )
    return np.mean(fitted, axis=0)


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
        self,
        run: Runner,
        census: dict[int, _Census],
        walk: _Walk,
        spread: F32,
        settings: TrainingSettings,
        update: Update,
    ) -> None:
        self._run, self._walk, self._spread, self._settings, self._update = run, walk, spread, settings, update
        self._queries = itertools.cycle(
            (shard, _shuffled_for_ever(counts.fitting, (settings.seed, shard, 1))) for shard, counts in census.items()
        )
        for _ in walk.losses:  # a resumed run passes over the batches of the steps taken
            self._next_batch()
        self.judged: list[tuple[int, I64]] = []
        wanted = _JUDGED
        for shard, counts in census.items():
            chosen = np.random.default_rng((settings.seed, shard, 2)).permutation(counts.held_out)[:wanted]
            self.judged += [(shard, chosen[at : at + 64]) for at in range(0, len(chosen), 64)]
            wanted -= len(chosen)

    def judge(self, parameters: Parameters) -> float:
        tasks = [Task(shard, Batch(parameters, self._settings, some).held_out_losses) for shard, some in self.judged]
        return float(np.sum(self._run(tasks), axis=0).min()) / sum(len(some) for _, some in self.judged)

    def step(self, number: int) -> Parameters:
        """Take one step. Under Adam, return the running mean of the steps so far, which is steadier than the last."""
        walk, settings = self._walk, self._settings
        tasks = [Task(shard, Batch(walk.current, settings, chosen).gradient) for shard, chosen in self._next_batch()]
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
