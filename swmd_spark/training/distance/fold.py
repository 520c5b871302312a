"""The shards with one fold held out: what is learned from the rest, and how the fold judges it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.engine.sharding import Runner, Task, add_reports
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.distance import start
from swmd_spark.training.distance.gradients import Batch
from swmd_spark.training.distance.shard import Shard
from swmd_spark.transport.metric import Parameters

_START_SHARDS = 8  # each fits a start of its own from the same axes, and the starts are averaged
_JUDGED = 384  # held-out queries in a check


class Goal(NamedTuple):
    """What there is to learn."""

    words: int  # in the vocabulary
    classes: int
    folds: int = 1
    context_weights: Sequence[float] = (0.0,)  # to choose among


class Census(NamedTuple):
    fitting: int
    held_out: int


def _census(shard: Shard) -> Census:
    return Census(len(shard.fitting), len(shard.held_out))


class Fold:
    """The shards, with one fold held out."""

    def __init__(self, run: Runner, shards: Sequence[int], number: int, goal: Goal, settings: TrainingSettings) -> None:
        self._run, self._number, self._goal, self._settings = run, number, goal, settings
        census = zip(shards, self.run([Task(shard, _census) for shard in shards]), strict=True)
        self.census = {shard: counts for shard, counts in census if counts.fitting}
        self.judged: list[tuple[int, I64]] = []
        wanted = _JUDGED
        for shard, counts in self.census.items():
            chosen = np.random.default_rng((settings.seed, shard, 2)).permutation(counts.held_out)[:wanted]
            self.judged += [(shard, chosen[at : at + 64]) for at in range(0, len(chosen), 64)]
            wanted -= len(chosen)

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        return self._run(self._own(tasks))

    def _own(self, tasks: Iterable[Task]) -> list[Task]:
        return [Task(shard, methodcaller("in_fold", self._number, work)) for shard, work in tasks]

    def _on_some(self, work: Callable[[Shard], Any]) -> list[Any]:
        return self.run([Task(shard, work) for shard in list(self.census)[:_START_SHARDS]])

    def principal_axes(self) -> F32:
        covariance = np.mean(self._on_some(start.covariance), axis=0)
        return start.principal_axes(covariance, self._settings.dimensions)

    def start_tasks(self, axes: F32, steps: int | None = None) -> list[Task]:
        fit, seed, shards = partial(start.fit, axes=axes, steps=steps), self._settings.seed, list(self.census)
        return self._own(Task(shard, partial(fit, seed=(seed, shard))) for shard in shards[:_START_SHARDS])

    def context_projection(self, *, whole: bool = False) -> F32 | None:
        if not any(self._goal.context_weights):
            return None
        scatters = self._on_some(methodcaller("scatter", self._goal.classes, whole=whole))
        return add_reports(scatters).projection()

    def losses(self, parameters: Parameters) -> F64:
        """Return the summed held-out loss, for each context weight and temperature."""
        weights = self._goal.context_weights
        batches = [Batch(parameters, self._settings, some, context_weight=middle(weights)) for _, some in self.judged]
        tasks = zip(self.judged, batches, strict=True)
        return add_reports(
            self.run([Task(shard, partial(batch.held_out_losses, weights)) for (shard, _), batch in tasks])
        )

    def judge(self, parameters: Parameters) -> float:
        return float(self.losses(parameters).min()) / sum(len(some) for _, some in self.judged)


def middle(weights: Sequence[float]) -> float:
    return weights[len(weights) // 2]
