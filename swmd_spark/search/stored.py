"""Documents that lie in the folders of an index: as Parquet for any reader, and as blocks that a search maps."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import Mask
from swmd_spark.columns import LONG, Batch, Types, as_array, as_batch, as_mask
from swmd_spark.documents import metadata
from swmd_spark.engine.base import Engine, Held, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import LocalPlace
from swmd_spark.options import option_name
from swmd_spark.search.blocks import BAG_COLUMNS, BlockSource, SearchBlock
from swmd_spark.search.segment import Segment
from swmd_spark.storage.manifest import SavedFile
from swmd_spark.storage.mapped import MappedFile
from swmd_spark.transport.metric import Metric

BATCH = "batch"  # the column of a compacted folder that has the name of the batch in which each document came

_FilterTypes = tuple[tuple[str, pa.DataType], ...]


@functools.lru_cache(maxsize=16)
def _condition(where: str, types: _FilterTypes) -> Callable[[Any], pa.Array]:
    from swmd_spark.engine.filters import Filter  # its parser is slow to import

    return Filter(where, dict(types)).condition


class Selection(NamedTuple):
    """Which documents of a segment count. It is sent to tasks."""

    removed: pa.Array  # the ids that later segments take out
    batch: str | None  # the segment's own
    before: str | None
    where: str | None
    types: _FilterTypes  # of the columns that `where` may name

    def mask(self, batch: Batch) -> Mask:
        allowed = np.ones(len(batch), bool)
        if len(self.removed):
            allowed &= ~as_mask(pc.is_in(batch["id"], self.removed))
        if self.before and BATCH in batch.schema.names:
            allowed &= ~as_mask(pc.greater_equal(batch[BATCH], self.before))
        if self.where:
            columns = metadata.filter_columns(batch)
            if not allowed.all():  # a value of a deleted row must not fail the filter
                columns = {name: values.filter(allowed) for name, values in columns.items()}
            allowed[allowed] = as_mask(_condition(self.where, self.types)(columns))
        return allowed

    def apply(self, batch: Batch) -> Batch:
        """Return the rows that count, with the name of their batch if the segment has one."""
        mask = self.mask(batch)
        if not mask.all():
            batch = batch.filter(mask)
        return batch.append_column(BATCH, pa.repeat(self.batch, len(batch))) if self.batch else batch


class BlockFile(NamedTuple):
    file: SavedFile
    selection: Selection
    has_checksum: bool


@dataclass(frozen=True, eq=False)
class Stored:
    segments: Sequence[Segment]  # in order
    types: Types
    metric: Metric
    before: str | None = None  # leaves out this batch, and those that sort after it
    where: str | None = None  # which `can_filter` has taken
    with_removed: bool = False  # whether deleted and replaced documents count too

    @functools.cached_property
    def parts(self) -> list[tuple[Segment, Selection]]:
        """The segments that have documents to give. What was deleted or replaced is gone, under whatever batch."""
        id_type = self.types["id"]
        lists: list[list[pa.Array]] = [
            segment.removed.chunks if segment.removed and not self.with_removed else [] for segment in self.segments
        ]
        removed = as_array(pa.chunked_array(itertools.chain(*lists), id_type), id_type)
        parts = []
        removed_so_far = 0
        for segment, own in zip(self.segments, lists, strict=True):
            removed_so_far += sum(map(len, own))
            batch = segment.details["batch"]
            is_left_out = self.before is not None and (batch or "") >= self.before
            if segment.details["documents"] and not is_left_out:
                selection = Selection(removed[removed_so_far:], batch, self.before, self.where, self._filter_types)
                parts.append((segment, selection))
        return parts

    @functools.cached_property
    def _filter_types(self) -> _FilterTypes:
        return tuple(metadata.filter_types(self.types).items())

    def can_filter(self, where: str) -> bool:
        """Tell whether a filter is sure to mean in Arrow what it does in Spark."""
        from swmd_spark.engine.filters import Unsure

        try:
            _condition(where, self._filter_types)
        except Unsure:
            return False
        return True

    # As rows

    def rows(self, engine: Engine, types: Types | None = None, table: str = "documents") -> Rows:
        """Read some columns, which may include the `batch`.

        Another `table` must have the columns that a filter may name. For a segment that lacks it, the rows come from
        `documents/`, and the columns that only it would have are NULL.
        """
        types = types or self.types

        def layout(part: tuple[Segment, Selection]) -> Any:
            """Neighbouring segments that agree in this are read together."""
            segment, selection = part
            files = (segment.saved.kind, segment.is_mapped, bool(segment.saved.parts(table)))
            return files, len(selection.removed), BATCH in types and selection.batch

        tables = []
        for _, together in itertools.groupby(self.parts, layout):
            segments, selections = zip(*together, strict=True)
            files = [file for each in segments for file in each.saved.parts(table) or each.saved.parts("documents")]
            rows = engine.read_saved(files)
            rows = rows.select(*(name for name in rows.types if name in types or name not in BAG_COLUMNS))
            tables.append(rows.map(functools.partial(_selected, engine.share(selections[0])), types))
        if not tables:
            return engine.table(pa.schema(types).empty_table())
        return functools.reduce(lambda one, other: one.union(other), tables)

    def table(self) -> pa.Table:
        """Read the rows here, which spares the engine its jobs."""
        batches = [
            as_batch(selection.apply(batch), self.types)
            for segment, selection in self.parts
            for batch in read_table(segment.saved.parts("documents")).to_batches()
        ]
        return pa.Table.from_batches(batches, pa.schema(self.types))

    def among(self, engine: Engine, ids: pa.Array, types: Types) -> pa.Table:
        """Return any columns but the bags of the documents that have some ids."""
        if not self._can_map_here(engine):
            shared = engine.share(ids)
            return self.rows(engine, types).filter(lambda batch: pc.is_in(batch["id"], shared.get())).collect()
        batches = []
        for segment, selection in self.parts:
            for block in segment.blocks:
                found = block.table.filter(pc.is_in(block.table["id"], ids))
                batches.append(as_batch(found.filter(selection.mask(found)), types))
        return pa.Table.from_batches(batches, pa.schema(types))

    def count(self, engine: Engine) -> int:
        if self._can_map_here(engine):
            return sum(count for _, count in self._selected_blocks)
        sizes = self.rows(engine, {"key": LONG}).map(lambda batch: [{"rows": [len(batch)]}], {"rows": LONG})
        return sum(sizes.collect()["rows"].to_pylist())

    # As blocks

    @property
    def is_mapped(self) -> bool:
        return all(segment.is_mapped for segment, _ in self.parts)

    def has_intact_blocks(self, engine: Engine) -> bool:
        """Check the blocks in this process, and warn if they fail. None may be used before that."""
        if not self.is_mapped:
            return False
        for segment, _ in self.parts:
            if not segment.is_intact(self.metric, self.types):
                warn_of_damage(engine, str(segment.saved.place))
                return False
        return True

    def _can_map_here(self, engine: Engine) -> bool:
        places = (segment.saved.place for segment, _ in self.parts)
        is_reached = all(isinstance(place, LocalPlace) or engine.files.reaches(place) for place in places)
        return is_reached and self.has_intact_blocks(engine)

    @functools.cached_property
    def _selected_blocks(self) -> list[tuple[SearchBlock, int]]:
        """Each block that has documents which count, and their number."""
        selected = []
        for segment, selection in self.parts:
            for block in segment.blocks:
                mask = selection.mask(block.table)
                if mask.any():
                    selected.append((block.only(mask), int(mask.sum())))
        return selected

    def blocks(self, metric: Metric, *, threads: int) -> Sequence[SearchBlock]:
        return [block for block, _ in self._selected_blocks]

    @property
    def files(self) -> list[BlockFile]:
        return [
            BlockFile(file, selection, segment.has_checksums)
            for segment, selection in self.parts
            for file in segment.saved.files("blocks")
        ]

    def shared(self, engine: Engine) -> Shared[BlockSource]:
        """Let every task map all the blocks."""
        if engine.is_local:
            return Held(self)
        files = [(engine.files.share(each.file.place), each.selection) for each in self.files]
        return engine.share(_SharedBlocks(files, [segment.saved.fingerprint for segment in self.segments]))


def warn_of_damage(engine: Engine, location: str) -> None:
    engine.progress.warn(
        f"The search arrays in {location} are damaged, or cannot be checked. The index's Parquet tables are read "
        f"instead, which is slower and gives the same results. Rebuild the arrays with {option_name('compact')}."
    )


def _selected(selection: Shared[Selection], batch: Batch) -> list[Batch]:
    return [selection.get().apply(batch)]


@dataclass(frozen=True, eq=False)
class _SharedBlocks:
    files: list[tuple[Shared[Path], Selection]]
    fingerprints: list[str]  # so that no worker takes these files for others that stood at the same paths

    @functools.cached_property
    def _blocks(self) -> list[SearchBlock]:
        blocks = []
        for path, selection in self.files:
            block = SearchBlock.from_arrays(MappedFile.open(LocalPlace(path.get())).arrays())
            blocks.append(block.only(selection.mask(block.table)))
        return blocks

    def blocks(self, metric: Metric, *, threads: int) -> Sequence[SearchBlock]:
        return self._blocks
