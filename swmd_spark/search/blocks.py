"""The blocks of a corpus, as a task searches them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import Mask
from swmd_spark.columns import Batch, as_batch, in_order, types_of
from swmd_spark.engine.rows import by_remainder
from swmd_spark.engine.threads import thread_pool
from swmd_spark.search.within import Grouping
from swmd_spark.storage import mapped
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
        """A `lasting` block, for an index, takes longer to build, and less time for each query."""
        batch = in_order(batch, ["id"])
        names = [name for name in batch.schema.names if name not in (*BAG_COLUMNS, "key", "block")]
        return cls(batch.select(names), Searchable.of(metric, Documents.from_table(batch), lasting=lasting))

    @classmethod
    def from_arrays(cls, arrays: mapped.Arrays) -> "SearchBlock":
        return cls(mapped.array_to_batch(arrays[_TABLE]), Searchable.from_arrays(arrays))

    def arrays(self) -> mapped.Arrays:
        return {_TABLE: mapped.batch_to_array(self.table), **self.searchable.arrays()}

    def equals(self, arrays: mapped.Arrays) -> bool:
        """Tell whether stored arrays, which may be damaged in any way, are this block's."""
        own = self.arrays()
        if own.keys() != arrays.keys():
            return False
        if not all(_same_bytes(own[name], arrays[name]) for name in own.keys() - {_TABLE}):
            return False
        if _same_bytes(own[_TABLE], arrays[_TABLE]):
            return True
        try:  # equal tables may differ in their padding
            table = mapped.array_to_batch(arrays[_TABLE])
            table.validate(full=True)
        except (pa.ArrowException, OSError, StopIteration):
            return False
        return table.equals(self.table)

    def only(self, allowed: Mask | None) -> "SearchBlock":
        return self if allowed is None or allowed.all() else replace(self, searchable=self.searchable.only(allowed))

    def groups(self, grouping: Grouping) -> pa.DictionaryArray:
        if grouping not in self._groups:
            self._groups[grouping] = pc.dictionary_encode(grouping.names(self.table))
        return self._groups[grouping]


def _same_bytes(one: np.ndarray, other: np.ndarray) -> bool:
    """Values will not do: the codes of the context are packed into floats, some of which are NaN."""
    return one.dtype == other.dtype and one.shape == other.shape and one.tobytes() == other.tobytes()


class BlockSource(Protocol):
    """All the blocks of a corpus, for a task to hold."""

    def blocks(self, metric: Metric, *, threads: int) -> Sequence[SearchBlock]: ...


class _Built(NamedTuple):
    metric: Metric
    blocks: list[SearchBlock]


class HeldBlocks:
    """Blocks that are built in memory, once in each process. They are split by content, so equal ones stay together."""

    def __init__(self, table: pa.Table, count: int) -> None:
        self._table = table
        self._count = count
        self._lock = threading.Lock()
        self._built: _Built | None = None

    def __reduce__(self) -> Any:
        return HeldBlocks, (self._table, self._count)

    def blocks(self, metric: Metric, *, threads: int) -> Sequence[SearchBlock]:
        with self._lock:
            built = self._built
            if built is None or not _agree(built.metric, metric, self._word_count):
                batches = by_remainder(as_batch(self._table, types_of(self._table)), "key", self._count).values()
                with thread_pool(threads) as pool:
                    blocks = list(pool.map(partial(SearchBlock.of, metric), batches))
                built = _Built(metric, blocks)
            self._built = built._replace(metric=metric)
            return built.blocks

    @cached_property
    def _word_count(self) -> int:
        """How many of a metric's first words include all the documents'."""
        return 1 + (pc.max(pc.list_flatten(self._table["word_ids"])).as_py() or 0)


def _agree(one: Metric, other: Metric, words: int) -> bool:
    """Each call of a model has a metric of its own, with that call's new words after the same first ones."""
    if one is other:
        return True
    if one.squared != other.squared or not np.array_equal(one.points[:words], other.points[:words]):
        return False
    if one.weights is None or other.weights is None:
        return one.weights is other.weights
    return np.array_equal(one.weights[:words], other.weights[:words])
