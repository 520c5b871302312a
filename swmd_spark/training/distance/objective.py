"""The objective of the S-WMD steps on classes: the neighbourhood loss, with one fold held out."""

import itertools
from collections.abc import Iterator

import numpy as np

from swmd_spark.arrays import I64
from swmd_spark.engine.sharding import Task
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.distance.fold import ShardedFold
from swmd_spark.training.distance.gradients import QueryBatch
from swmd_spark.training.distance.steps import Gradient, Point

QUERIES_A_TASK = 16
# A blend's steps compare only so many words of a document. Its classifier on words makes up for what that loses.
BLEND_WORDS = 64


class ClassObjective:
    expects_early_gain = True  # where the steps only learn their rows by heart, that shows at once

    def __init__(self, fold: ShardedFold, context_weight: float, settings: TrainingSettings) -> None:
        self._fold = fold
        self._context_weight = context_weight
        self._settings = settings
        self._most_words = BLEND_WORDS if settings.method == "blend" else None
        self._batches = enumerate(_batches(fold, settings), start=1)
        self.has_held_out_rows = bool(fold.validation_queries)
        self.steps_a_pass = sum(sizes.fitting for sizes in fold.sizes.values()) / settings.batch_size

    def gradients(self, point: Point, step: int) -> list[Gradient]:
        batch = next(batch for number, batch in self._batches if number == step)  # a resumed run passes over some
        parameters = point.parameters
        tasks = []
        for shard, queries in batch:
            own = QueryBatch(
                parameters, self._settings, queries, context_weight=self._context_weight, most_words=self._most_words
            )
            tasks.append(Task(shard, own.gradient))
        return self._fold.run(tasks)

    def held_out_loss(self, point: Point) -> float:
        queries = sum(len(queries) for _, queries in self._fold.validation_queries)
        return float(self._fold.losses(point.parameters, self._most_words).min()) / queries


def _batches(fold: ShardedFold, settings: TrainingSettings) -> Iterator[list[tuple[int, I64]]]:
    """Yield a shard and some of its queries, for each task of each step. The shards take turns."""
    shards = itertools.cycle(
        (shard, _shuffled_for_ever(sizes.fitting, (settings.seed, shard, 1))) for shard, sizes in fold.sizes.items()
    )
    while True:
        batch = []
        for first in range(0, settings.batch_size, QUERIES_A_TASK):
            shard, queries = next(shards)
            batch.append((shard, np.fromiter(queries, np.int64, min(QUERIES_A_TASK, settings.batch_size - first))))
        yield batch


def _shuffled_for_ever(count: int, seed: tuple[int, ...]) -> Iterator[int]:
    random = np.random.default_rng(seed)
    while True:
        yield from random.permutation(count)
