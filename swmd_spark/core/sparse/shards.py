"""The map and reduce step that all of training is written against, and its version for one process."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

S_co = TypeVar("S_co", covariant=True)
T = TypeVar("T")
R = TypeVar("R")


class Shards(Protocol[S_co]):
    """An immutable collection of values that stay where they are. Only sums of reports reach the caller."""

    def map(self, step: Callable[[S_co], tuple[T, R]]) -> "tuple[Shards[T], R]":
        """Run `step` on each shard. Return the new shards and the sum of the reports, as `add_reports` takes it."""
        ...

    def total(self, step: Callable[[S_co], R]) -> R:
        """Return the sum of each shard's report."""
        ...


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

    def map(self, step: Callable[[S_co], tuple[T, R]]) -> tuple[Shards[T], R]:
        values, reports = zip(*map(step, self.values), strict=True)
        return LocalShards(values), add_reports(reports)

    def total(self, step: Callable[[S_co], R]) -> R:
        return add_reports(map(step, self.values))
