"""The blocks of a corpus, as a task searches them."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import Mask
from swmd_spark.columns import Batch, as_batch, in_order, types_of
from swmd_spark.engine.rows import by_remainder
from swmd_spark.files import mapped
from swmd_spark.steps.within import Grouping
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.searchable import Searchable

BAG_COLUMNS = ("word_ids", "counts", "context")  # all that a distance depends on
_TABLE = "table"


@dataclass(frozen=True, eq=False)
class SearchBlock:
    """Documents in the order of their ids."""

    table: Batch  # all their columns but the bags
    searchable: Searchable
    _groups: dict[Grouping, pa.DictionaryArray] = field(default_factory=dict)

    @classmethod
    def of(cls, metric: Metric, batch: Batch, *, lasting: bool = False) -> "SearchBlock":
        """A `lasting` block takes longer to build, and less time for each query."""
        batch = in_order(batch, ["id"])
        names = [name for name in batch.schema.names if name not in (*BAG_COLUMNS, "key", "block")]
        return cls(batch.select(names), Searchable.of(metric, Documents.from_table(batch), lasting=lasting))

    @classmethod
    def from_arrays(cls, arrays: mapped.Arrays) -> "SearchBlock":
        own = {name: array for name, array in arrays.items() if name != _TABLE}
        return cls(mapped.array_to_batch(arrays[_TABLE]), Searchable.from_arrays(own))

    def arrays(self) -> mapped.Arrays:
        return {_TABLE: mapped.batch_to_array(self.table), **self.searchable.arrays()}

    def only(self, allowed: Mask | None) -> "SearchBlock":
        return self if allowed is None or allowed.all() else replace(self, searchable=self.searchable.only(allowed))

    def groups(self, grouping: Grouping) -> pa.DictionaryArray:
        if grouping not in self._groups:
            self._groups[grouping] = pc.dictionary_encode(grouping.names(self.table))
        return self._groups[grouping]


class BlockSource(Protocol):
    """All the blocks of a corpus, for a task to hold."""

    def blocks(self, metric: Metric, *, lasting: bool, threads: int) -> Sequence[SearchBlock]: ...


class HeldBlocks:
    """Blocks that are built in memory, once in each process. They are split by content, so equal ones stay together."""

    def __init__(self, table: pa.Table, count: int) -> None:
        self._table, self._count, self._lock = table, count, threading.Lock()
        self._built: tuple[Metric, list[SearchBlock]] | None = None

    def __reduce__(self) -> Any:
        return HeldBlocks, (self._table, self._count)

    def blocks(self, metric: Metric, *, lasting: bool, threads: int) -> Sequence[SearchBlock]:
        with self._lock, ThreadPoolExecutor(threads) as pool:
            if self._built is None or self._built[0] is not metric:
                batches = by_remainder(as_batch(self._table, types_of(self._table)), "key", self._count).values()
                self._built = metric, list(pool.map(lambda b: SearchBlock.of(metric, b, lasting=lasting), batches))
            return self._built[1]
