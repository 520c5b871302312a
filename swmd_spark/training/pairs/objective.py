"""The steps on pairs. They see the pairs only through a `Runner`, and so are the same on Spark and in one process."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64
from swmd_spark.engine.sharding import Runner, Task
from swmd_spark.progress import Update
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.distance.descent import Adam, descend, typical_entry
from swmd_spark.training.distance.start import principal_axes, unit_cost
from swmd_spark.training.pairs.gradients import Gradient, Point, Shard, exact_terms, gradient
from swmd_spark.training.pairs.scores import spearman

_PAIRS_A_QUERY, _PAIRS_A_TASK = 8, 128  # --batch-size counts queries
_SOFTENING = 3  # of --temperature: pairs span all distances, and a query's candidates only the shortest
_CHECK_EVERY, _AVERAGING = 25, 0.03  # steps, and the newest one's share in the running mean
_PASSES_UNCHECKED = 10  # at most, over pairs that are too few to hold any out
_MOST_JUDGED, _WORDS_SAMPLED = 2000, 20_000
_LOG_WEIGHT_RANGE = (math.log(0.01), math.log(10))


class Start(NamedTuple):
    """The distance of `idf`, before its vectors are reduced."""

    vectors: F32
    weights: F32
    context_width: int  # 0 without context
    context_weight: float
    fixed_weight: bool  # whether that is the user's


class Learned(NamedTuple):
    point: Point
    distances: F64  # of the held-out pairs, or of some others if there are none
    targets: F64
    convergence: dict[str, Any]


@dataclass
class _Walk:
    """All that one step hands to the next."""

    current: Point
    mean: Point
    adams: list[Adam]

    @classmethod
    def begin(cls, start: Start, spread: F32, settings: TrainingSettings) -> "_Walk":
        axes, width = principal_axes(spread.astype(np.float64), settings.dimensions), start.context_width
        projection = unit_cost(axes, spread)
        same, weight = np.eye(width, width + 1, dtype=np.float32), np.array(start.context_weight, np.float32)
        first = Point(projection, np.log(start.weights), same, np.log(weight))
        rates = (
            settings.projection_rate * typical_entry(projection),
            settings.weight_rate,
            settings.projection_rate / 2 / math.sqrt(width + 1),
            0.0 if start.fixed_weight else settings.weight_rate,
        )
        return cls(first, first, list(map(Adam, rates)))

    def advance(self, number: int, slopes: Point, spread: F32) -> Point:
        """Take a step, and return the running mean of the steps so far, which is steadier than the last."""
        moved = Point(*(own + adam.update(by) for own, adam, by in zip(self.current, self.adams, slopes, strict=True)))
        self.current = moved._replace(
            projection=unit_cost(moved.projection, spread), log_weights=moved.log_weights.clip(*_LOG_WEIGHT_RANGE)
        )
        share = max(_AVERAGING, 1 / number)
        self.mean = Point(*(old + share * (new - old) for old, new in zip(self.mean, self.current, strict=True)))
        return self.mean


def _spread(vectors: F32) -> F32:
    """Return the covariance of the words' vectors."""
    sample = vectors[:: 1 + len(vectors) // _WORDS_SAMPLED]
    centred = sample - sample.mean(axis=0)
    return centred.T @ centred / np.float32(len(sample))


def _mean(gradients: Sequence[Gradient], words: int) -> Point:
    by_weight = np.zeros(words, np.float32)
    for each in gradients:
        by_weight[each.words] += each.slopes.log_weights
    by_projection, _, by_context, by_context_weight = zip(*(each.slopes for each in gradients), strict=True)
    sums = np.sum(by_projection, axis=0), by_weight, np.sum(by_context, axis=0), np.sum(by_context_weight)
    return Point(*(total / np.float32(len(gradients)) for total in sums))


def _census(shard: Shard) -> tuple[int, int]:
    return int((~shard.held_out).sum()), int(shard.held_out.sum())


def _judged_terms(point: Point, held_out: bool, shard: Shard) -> F64:
    pairs = np.flatnonzero(shard.held_out == held_out)
    return exact_terms(point, pairs if held_out else pairs[:: 1 + len(pairs) // _MOST_JUDGED], shard)


class _Pairs:
    """Tasks and sums have a fixed order, so the cluster's size changes nothing."""

    def __init__(self, run: Runner, shards: Sequence[int], settings: TrainingSettings) -> None:
        self._run, self._shards, self._settings = run, np.array(shards), settings
        self.fitting, self.held_out = np.transpose(run([Task(shard, _census) for shard in shards]))

    def gradients(self, point: Point, step: int) -> list[Gradient]:
        settings, tasks = self._settings, []
        random, size = np.random.default_rng([settings.seed, step]), settings.batch_size * _PAIRS_A_QUERY
        solving = SolverSettings(solver="sinkhorn", epsilon=settings.epsilon, tolerance=1e-2)
        for first in range(0, size, _PAIRS_A_TASK):
            at = random.choice(len(self._shards), p=self.fitting / self.fitting.sum())
            pairs = random.choice(self.fitting[at], min(self.fitting[at], size - first, _PAIRS_A_TASK), replace=False)
            work = partial(gradient, point, settings.temperature / _SOFTENING, solving, pairs)
            tasks.append(Task(int(self._shards[at]), work))
        return self._run(tasks)

    def judged(self, point: Point) -> tuple[F64, F64]:
        """Return exact distances, and their targets."""
        held_out = bool(self.held_out.any())
        shards, work = self._shards[self.held_out > 0 if held_out else ...], partial(_judged_terms, point, held_out)
        words, context, targets = np.concatenate(self._run([Task(shard, work) for shard in shards.tolist()])).T
        return words + point.context_weight * context, targets

    def loss(self, point: Point) -> float:
        return 1 - (spearman(*self.judged(point)) or 0)

    def most_steps(self) -> int:
        settings = self._settings
        if self.held_out.any() or not (settings.patience and settings.held_out):
            return settings.steps
        steps_a_pass = math.ceil(self.fitting.sum() / (settings.batch_size * _PAIRS_A_QUERY))
        return min(settings.steps, _PASSES_UNCHECKED * steps_a_pass)


def learn(
    run: Runner, shards: Sequence[int], start: Start, settings: TrainingSettings, update: Update, checkpoint: Checkpoint
) -> Learned:
    pairs, spread = _Pairs(run, shards, settings), _spread(start.vectors)
    walk, so_far = checkpoint.get("steps") or (fresh := _Walk.begin(start, spread, settings), fresh.current)
    steps = pairs.most_steps()

    def step(number: int) -> Point:
        slopes = _mean(pairs.gradients(walk.current, number), len(start.weights))
        update(number, steps)
        return walk.advance(number, slopes, spread)

    result = descend(
        so_far,
        step,
        pairs.loss if settings.patience and pairs.held_out.any() else None,
        steps=steps,
        every=_CHECK_EVERY,
        patience=settings.patience,
        before_step=lambda descent: checkpoint.put("steps", (walk, descent)),
    )
    convergence = {
        "held_out_rows": int(pairs.held_out.sum()),
        "steps": result.steps,
        "kept_step": result.best_step,
        "stopped_early": result.stopped_early,
        "held_out_loss": [{"step": step, "loss": loss} for step, loss in result.held_out_loss.items()],
    }
    return Learned(result.parameters, *pairs.judged(result.parameters), convergence)
