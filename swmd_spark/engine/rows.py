"""Tables that an engine holds in partitions ("parts"), and the operations that a step can apply to one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import Batch, Columns, Types, as_batch, as_mask, columns_of
from swmd_spark.io import parquet
from swmd_spark.io.places import Place

PROBLEM = "_swmd_problem"  # the column in which a parser says why a row could not be read

Work = Callable[[Batch], Iterable[Columns | Batch]]
GroupWork = Callable[[int, Batch], Iterable[Columns | Batch]]
Pipe = Callable[[Iterator[Batch]], Iterator[Batch]]  # over all the batches of one part
Blocks = Any  # numbered batches, which only the `meet` of the engine that made them understands


class Measure(NamedTuple):
    total: int
    most: int


class Rows(ABC):
    """An immutable, lazy table. It is computed again for each use, unless `cache` was called.

    A function that is passed to a method may run in another process, so it must not capture an engine or rows. It
    never gets an empty batch. The columns that it returns are cast to the declared types, and any left out are NULL.
    """

    types: Types

    def map(self, work: Work, types: Types) -> "Rows":
        """Replace each batch by those that `work` yields."""
        return self.map_parts(lambda batches: (result for batch in batches for result in work(batch)), types)

    def map_parts(self, work: Callable[[Iterator[Batch]], Iterable[Columns | Batch]], types: Types) -> "Rows":
        """Do as `map` does, with all the batches of a part in one call."""
        return self._piped(lambda batches: conformed(work(batches), types), types)

    def add(self, work: Callable[[Batch], Columns], **types: pa.DataType) -> "Rows":
        """Add, or replace, the columns that `work` returns."""
        return self.map(lambda batch: [{**columns_of(batch), **work(batch)}], self.types | types)

    def filter(self, wanted: Callable[[Batch], Any]) -> "Rows":
        """Keep the rows of the mask that `wanted` returns."""
        return self.map(lambda batch: [batch.filter(wanted(batch))], self.types)

    def select(self, *names: str, **renamed: str) -> "Rows":
        """Keep the named columns, and then those given as new name=old name."""
        sources = {name: name for name in names} | renamed
        types = {name: self.types[source] for name, source in sources.items()}
        return self.map(lambda batch: [{name: batch[source] for name, source in sources.items()}], types)

    def drop(self, *names: str) -> "Rows":
        return self.select(*(name for name in self.types if name not in names))

    def where(self, name: str, value: str | None, *, equal: bool = True) -> "Rows":
        """Keep the rows in which a column has a value, which may be NULL; or those in which it has not."""

        def wanted(batch: Batch) -> Any:
            return as_mask(batch[name].is_null() if value is None else pc.equal(batch[name], value)) == equal

        return self.filter(wanted)

    def in_files(self, count: int, by: Sequence[str], row_bytes: int = 48) -> "Rows":
        """Sort at most `count` rows into as few parts as `write` needs, each with its own range."""
        return self.sorted(by, 1 + count * row_bytes // parquet.FILE_BYTES)

    @abstractmethod
    def cache(self) -> "Rows":
        """Cache these rows for as long as the engine is open."""

    @abstractmethod
    def union(self, other: "Rows") -> "Rows":
        """Add rows that have the same columns."""

    @abstractmethod
    def group(self, by: str, count: int, work: GroupWork, types: Types) -> "Rows":
        """Group by an integer column modulo `count`, and call `work(remainder, rows in any order)` for each group."""

    @abstractmethod
    def blocks(self, by: str, count: int) -> Blocks:
        """Group as `group` does, and cache each group as one batch, for `Engine.meet`."""

    @abstractmethod
    def lookup(self, other: "Rows", on: str) -> "Rows":
        """Left join with `other` on a column.

        If several rows of `other` match, a row may come back once or with each of them.
        """

    @abstractmethod
    def outlasting(self) -> "Rows | pa.Table":
        """Compute these rows now, in a form that survives the closing of the engine."""

    @abstractmethod
    def sorted(self, by: Sequence[str], parts: int) -> "Rows":
        """Sort the rows into so many parts. Rows with equal keys share a part."""

    @abstractmethod
    def collect(self) -> pa.Table:
        """Return all the rows to the driver."""

    @abstractmethod
    def first(self, count: int, by: Sequence[str]) -> pa.Table:
        """Return the `count` rows that sort first."""

    @abstractmethod
    def totals(self, by: Sequence[str], sums: Sequence[str] = (), least: int = 1, most: int | None = None) -> pa.Table:
        """Group by some columns, and return the groups in order, each with its count as `rows` and the `sums`.

        Groups of fewer than `least` rows are left out, and only the first `most` are returned.
        """

    @abstractmethod
    def entries(self, name: str) -> pa.Array:
        """Return the distinct entries of a column of lists, in any order."""

    @abstractmethod
    def write(self, folder: Place, measured: Sequence[str] = ()) -> dict[str, Measure]:
        """Write a Parquet file for each part. `measured` integer columns are not written, but summarised."""

    @abstractmethod
    def _piped(self, pipe: Pipe, types: Types) -> "Rows": ...


class Source(ABC):
    """A user's table, of which a job reads a few columns."""

    types: Types
    size: int  # bytes on disk, or 0 if unknown

    @abstractmethod
    def rows(self, columns: Mapping[str, str], where: str | None = None, *, spread: bool = True) -> Rows:
        """Read columns, given as new name: old name. `where` is Spark SQL, and keeps every row that has a PROBLEM.

        A text file or a row group is only one part. Rows that are `spread` have enough for every core.
        """


def conformed(results: Iterable[Columns | Batch], types: Types) -> Iterator[Batch]:
    """Yield the results that are not empty, as batches of the given types."""
    for result in results:
        batch = as_batch(result, types)
        if len(batch):
            yield batch


def by_remainder(batch: Batch, by: str, count: int) -> dict[int, Batch]:
    """Split a batch as `Rows.group` does."""
    if count == 1:
        return {0: batch} if len(batch) else {}
    remainders = np.asarray(batch[by]) % count
    order = np.argsort(remainders, kind="stable")
    numbers, starts, sizes = np.unique(remainders[order], return_index=True, return_counts=True)
    batch = batch.take(order)
    return {int(number): batch.slice(start, size) for number, start, size in zip(numbers, starts, sizes, strict=True)}
