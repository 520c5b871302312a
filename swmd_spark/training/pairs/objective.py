"""The objective of the S-WMD steps on pairs: a ranking loss, checked by the held-out pairs' rank correlation."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64
from swmd_spark.engine.sharding import Runner, Task
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.distance.steps import Gradient, Point
from swmd_spark.training.pairs.gradients import PairShard, exact_distances, gradient
from swmd_spark.training.pairs.scores import spearman

_PAIRS_A_QUERY = 8  # the batch size counts queries
_PAIRS_A_TASK = 128
_SOFTENING = 3  # of the temperature: pairs span all distances, and a query's candidates only the shortest
_MOST_SAMPLED = 2000  # of a shard's fitting pairs, where none is held out


class SolvedPairs(NamedTuple):
    """Pairs by the keys of their texts."""

    left: I64
    right: I64
    distances: F64
    targets: F64


class PairObjective:
    expects_early_gain = False

    def __init__(self, run: Runner, shards: Sequence[int], settings: TrainingSettings) -> None:
        self._run = run
        self._shards = np.array(shards)
        self._settings = settings
        self._fitting, self._held_out = np.transpose(run([Task(shard, _sizes) for shard in shards]))
        self._batch_size = settings.batch_size * _PAIRS_A_QUERY
        self.held_out_rows = int(self._held_out.sum())
        self.has_held_out_rows = self.held_out_rows > 0
        self.steps_a_pass: float = math.ceil(self._fitting.sum() / self._batch_size)

    def gradients(self, point: Point, step: int) -> list[Gradient]:
        settings = self._settings
        random = np.random.default_rng([settings.seed, step])
        solving = SolverSettings(solver="sinkhorn", epsilon=settings.epsilon, tolerance=1e-2)
        tasks = []
        for first in range(0, self._batch_size, _PAIRS_A_TASK):
            place = random.choice(len(self._shards), p=self._fitting / self._fitting.sum())
            size = min(self._fitting[place], self._batch_size - first, _PAIRS_A_TASK)
            pairs = random.choice(self._fitting[place], size, replace=False)
            work = partial(gradient, point, settings.temperature / _SOFTENING, solving, pairs)
            tasks.append(Task(int(self._shards[place]), work))
        return self._run(tasks)

    def held_out_loss(self, point: Point) -> float:
        pairs = self.validation_pairs(point)
        return 1 - (spearman(pairs.distances, pairs.targets) or 0)

    def validation_pairs(self, point: Point) -> SolvedPairs:
        """Solve the held-out pairs exactly or, if there are none, a sample of the others."""
        shards = self._shards[self._held_out > 0] if self.has_held_out_rows else self._shards
        work = partial(_solve, point, self.has_held_out_rows)
        parts = self._run([Task(shard, work) for shard in shards.tolist()])
        return SolvedPairs(*map(np.concatenate, zip(*parts, strict=True)))


def _sizes(shard: PairShard) -> tuple[int, int]:
    return int((~shard.held_out).sum()), int(shard.held_out.sum())


def _solve(point: Point, held_out: bool, shard: PairShard) -> SolvedPairs:
    pairs = np.flatnonzero(shard.held_out == held_out)
    if not held_out:
        pairs = pairs[:: 1 + len(pairs) // _MOST_SAMPLED]
    distances = exact_distances(point, pairs, shard)
    return SolvedPairs(shard.keys[pairs], shard.keys[pairs + len(shard)], distances, shard.targets[pairs])
