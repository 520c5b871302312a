"""The shards with one fold held out: what is learned from the rest, and its loss on the fold."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.engine.sharding import Runner, Task, add_reports
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.distance import start
from swmd_spark.training.distance.gradients import QueryBatch
from swmd_spark.training.distance.shard import LabelledShard
from swmd_spark.transport.metric import Parameters

_START_SHARDS = 8  # each fits a start of its own from the same axes, and the starts are averaged
_VALIDATION_QUERIES = 384  # held-out rows in a check
_QUERIES_A_TASK = 64


class LearningTask(NamedTuple):
    """The sizes of what there is to learn."""

    words: int  # in the vocabulary
    classes: int
    folds: int = 1
    context_weights: Sequence[float] = (0.0,)  # to choose among

    @property
    def middle_context_weight(self) -> float:
        return self.context_weights[len(self.context_weights) // 2]


class FoldSizes(NamedTuple):
    """The rows of one shard."""

    fitting: int
    held_out: int


def _sizes(shard: LabelledShard) -> FoldSizes:
    return FoldSizes(len(shard.fitting), len(shard.held_out))


class ShardedFold:
    """Runs tasks on the shards, with one fold held out."""

    def __init__(
        self, run: Runner, shards: Sequence[int], number: int, task: LearningTask, settings: TrainingSettings
    ) -> None:
        self._run = run
        self._number = number
        self._task = task
        self._settings = settings
        sizes = zip(shards, self.run([Task(shard, _sizes) for shard in shards]), strict=True)
        self.sizes: dict[int, FoldSizes] = {shard: own for shard, own in sizes if own.fitting}
        self.validation_queries: list[tuple[int, I64]] = []  # a shard and some of its held-out rows, for each task
        wanted = _VALIDATION_QUERIES
        for shard, own in self.sizes.items():
            chosen = np.random.default_rng((settings.seed, shard, 2)).permutation(own.held_out)[:wanted]
            for first in range(0, len(chosen), _QUERIES_A_TASK):
                self.validation_queries.append((shard, chosen[first : first + _QUERIES_A_TASK]))
            wanted -= len(chosen)

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        return self._run(self._in_fold(tasks))

    def _in_fold(self, tasks: Iterable[Task]) -> list[Task]:
        return [Task(shard, methodcaller("in_fold", self._number, work)) for shard, work in tasks]

    @property
    def _start_shards(self) -> list[int]:
        return list(self.sizes)[:_START_SHARDS]

    def _on_start_shards(self, work: Callable[[LabelledShard], Any]) -> list[Any]:
        return self.run([Task(shard, work) for shard in self._start_shards])

    def word_covariance(self) -> F32:
        (covariance,) = self.run([Task(self._start_shards[0], start.word_covariance)])
        return covariance

    def principal_axes(self) -> F32:
        covariance = np.mean(self._on_start_shards(start.covariance), axis=0)
        return start.principal_axes(covariance, self._settings.dimensions)

    def start_tasks(self, axes: F32, steps: int | None = None) -> list[Task]:
        fit = partial(start.fit, axes=axes, steps=steps)
        seed = self._settings.seed
        return self._in_fold(Task(shard, partial(fit, seed=(seed, shard))) for shard in self._start_shards)

    def context_projection(self, *, whole: bool = False) -> F32 | None:
        if not any(self._task.context_weights):
            return None
        scatters = self._on_start_shards(methodcaller("scatter", self._task.classes, whole=whole))
        return add_reports(scatters).projection()

    def losses(self, parameters: Parameters, most_words: int | None = None) -> F64:
        """Return the summed held-out loss, for each context weight and temperature."""
        weight = self._task.middle_context_weight
        tasks = []
        for shard, queries in self.validation_queries:
            batch = QueryBatch(parameters, self._settings, queries, context_weight=weight, most_words=most_words)
            tasks.append(Task(shard, partial(batch.held_out_losses, self._task.context_weights)))
        return add_reports(self.run(tasks))
