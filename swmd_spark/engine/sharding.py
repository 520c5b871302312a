"""The two ways in which training reaches its documents, and their versions for one process.

`Shards` change with each map and reduce step, as ADMM needs. A `Runner` takes many small tasks to shards that do not.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeVar

from swmd_spark.engine.threads import thread_pool

S_co = TypeVar("S_co", covariant=True)
T = TypeVar("T")
R = TypeVar("R")


class Shards(ABC, Generic[S_co]):
    """An immutable collection of values that stay where they are. Only sums of reports reach the caller."""

    @abstractmethod
    def map(self, step: Callable[[S_co], tuple[T, R]]) -> "tuple[Shards[T], R]":
        """Run `step` on each shard. Return the new shards and the sum of the reports, as `add_reports` takes it."""

    @abstractmethod
    def total(self, step: Callable[[S_co], R]) -> R:
        """Return the sum of each shard's report."""

    def save(self, place: Any) -> int | None:
        """Write shards that cannot be pickled to a folder, and return their number. Others return None."""
        return None


def add_reports(reports: Iterable[R]) -> R:
    """Add with `+` in the order given; named tuples are added field by field."""
    return reduce(_add, reports)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return type(left)(*map(_add, left, right))
    return left + right


@dataclass(frozen=True)
class LocalShards(Shards[S_co]):
    """Shards in this process."""

    values: tuple[S_co, ...]
    threads: int = 1

    def map(self, step: Callable[[S_co], tuple[T, R]]) -> tuple[Shards[T], R]:
        values, reports = zip(*self._each(step), strict=True)
        return LocalShards(values, self.threads), add_reports(reports)

    def total(self, step: Callable[[S_co], R]) -> R:
        return add_reports(self._each(step))

    def _each(self, step: Callable[[S_co], R]) -> list[R]:
        if min(self.threads, len(self.values)) == 1:
            return list(map(step, self.values))
        with thread_pool(self.threads) as pool:
            return list(pool.map(step, self.values))


class Task(NamedTuple):
    shard: int
    work: Callable[[Any], Any]


# Runs tasks, wherever their shards are, and returns the results in the order of the tasks.
Runner = Callable[[Sequence[Task]], list[Any]]


def in_process(shards: Mapping[int, Any], pool: Executor) -> Runner:
    """Return a runner for shards that are in this process."""
    return lambda tasks: list(pool.map(lambda task: task.work(shards[task.shard]), tasks))
