"""Documents that lie in the folders of an index: as Parquet for any reader, and as blocks that a search maps."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.search.blocks import BAG_COLUMNS, BlockSource, SearchBlock
from swmd_spark.storage import mapped
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.transport.metric import Metric

BATCH = "batch"  # the column of a compacted folder that says under which --batch each document came
LAYOUT = 1  # of the mapped files. Those of another are not used, and a compaction writes them anew.


@dataclass(frozen=True, eq=False)
class Segment:
    """One folder. It may also list ids that it takes out of the folders before it."""

    saved: SavedFolder
    number: int

    @property
    def details(self) -> dict[str, Any]:
        return self.saved.details

    @property
    def is_mapped(self) -> bool:
        return self.details.get("layout") == LAYOUT

    @functools.cached_property
    def blocks(self) -> list[SearchBlock]:
        return [SearchBlock.from_arrays(mapped.load(file)) for file in self.saved.parts("blocks")]

    @functools.cached_property
    def removed(self) -> pa.ChunkedArray | None:
        return self.saved.table("deleted")["id"] if self.details.get("removed") else None


class Selection(NamedTuple):
    """Which documents of a folder count."""

    removed: pa.Array
    batch: str | None  # the folder's own
    before: str | None

    def mask(self, batch: Batch) -> Mask:
        allowed = np.ones(len(batch), bool)
        if len(self.removed):
            allowed &= ~as_mask(pc.is_in(batch["id"], self.removed))
        if self.before and BATCH in batch.schema.names:
            allowed &= ~as_mask(pc.greater_equal(batch[BATCH], self.before))
        return allowed


@dataclass(frozen=True, eq=False)
class Stored:
    segments: Sequence[Segment]  # in order
    types: Types
    before: str | None = None  # leaves out this batch, and those that sort after it
    where: str | None = None  # which `can_filter` has taken

    @functools.cached_property
    def _parts(self) -> list[tuple[Segment, Selection]]:
        """The folders that have documents to give. What was deleted or replaced is gone, under whatever batch."""
        lists: list[list[pa.Array]] = [each.removed.chunks if each.removed else [] for each in self.segments]
        removed = as_array(pa.chunked_array(itertools.chain(*lists), self.types["id"]), self.types["id"])
        firsts = itertools.accumulate(sum(map(len, own)) for own in lists)
        return [
            (segment, Selection(removed[first:], batch, self.before))
            for segment, first in zip(self.segments, firsts, strict=True)
            if segment.details["documents"] and not self.leaves_out(batch := segment.details.get("batch"))
        ]

    def leaves_out(self, batch: str | None) -> bool:
        return self.before is not None and (batch or "") >= self.before

    @property
    def is_mapped(self) -> bool:
        return all(segment.is_mapped for segment, _ in self._parts)

    def is_at_hand(self, engine: Engine) -> bool:
        """Tell whether this process can map the blocks."""
        places = (segment.saved.place for segment, _ in self._parts)
        return self.is_mapped and all(isinstance(place, LocalPlace) or engine.reaches(place) for place in places)

    def can_filter(self, where: str) -> bool:
        """Tell whether a filter is sure to mean in Arrow what it does in Spark."""
        from swmd_spark.engine.filters import Unsure

        try:
            _condition(where, tuple(metadata.filter_types(self.types).items()))
        except Unsure:
            return False
        return True

    def _masker(self, selection: Selection) -> "_Masker":
        return _Masker(selection, self.where, tuple(metadata.filter_types(self.types).items()))

    # As rows

    def rows(self, engine: Engine, types: Types | None = None) -> Rows:
        """With `types`, the rows may also have their `batch`, and either their bags or their `text`."""
        types = types or self.types

        def files(segment: Segment) -> list[Place]:
            return ("text" in types and segment.saved.parts("texts")) or segment.saved.parts("documents")

        def alike(part: tuple[Segment, Selection]) -> Any:
            segment, selection = part
            layout = segment.saved.kind, segment.is_mapped, bool(segment.saved.parts("texts"))
            return len(selection.removed), layout, BATCH in types and selection.batch

        tables = []
        for _, together in itertools.groupby(self._parts, alike):
            segments, selections = zip(*together, strict=True)
            rows = engine.read_saved([file for segment in segments for file in files(segment)])
            rows = rows.select(*(name for name in rows.types if name in types or name not in BAG_COLUMNS))
            tables.append(rows.map(functools.partial(_selected, engine.share(self._masker(selections[0]))), types))
        return functools.reduce(lambda one, other: one.union(other), tables or [engine.table(_empty(types))])

    def table(self) -> pa.Table:
        """Read the rows here, which spares the engine its jobs."""
        batches = [
            as_batch(_selected(Held(self._masker(selection)), batch)[0], self.types)
            for segment, selection in self._parts
            for batch in read_table(segment.saved.parts("documents")).to_batches()
        ]
        return pa.Table.from_batches(batches, pa.schema(self.types))

    def among(self, engine: Engine, ids: pa.Array, types: Types) -> pa.Table:
        """Return any columns but the bags of the documents that have some ids."""
        if not self.is_at_hand(engine):
            shared = engine.share(ids)
            return self.rows(engine, types).filter(lambda batch: pc.is_in(batch["id"], shared.get())).collect()
        found = (
            (block.table.filter(pc.is_in(block.table["id"], ids)), self._masker(selection))
            for segment, selection in self._parts
            for block in segment.blocks
        )
        return pa.Table.from_batches((as_batch(own.filter(mask(own)), types) for own, mask in found), pa.schema(types))

    def count(self, engine: Engine) -> int:
        if self.is_at_hand(engine):
            return sum(count for _, count in self._here)
        sizes = self.rows(engine, {"key": LONG}).map(lambda batch: [{"rows": [len(batch)]}], {"rows": LONG})
        return sum(sizes.collect()["rows"].to_pylist())

    # As blocks

    @functools.cached_property
    def _here(self) -> "list[tuple[SearchBlock, int]]":
        masked = ((block, self._masker(own)(block.table)) for segment, own in self._parts for block in segment.blocks)
        return [(block.only(mask), count) for block, mask in masked if (count := int(mask.sum()))]

    def blocks(self, metric: Metric, *, lasting: bool, threads: int) -> Sequence[SearchBlock]:
        return [block for block, _ in self._here]

    @property
    def files(self) -> "list[tuple[Place, int, _Masker]]":
        """Each file of a block, with its size and what gives its rows that count."""
        return [
            (file, size, self._masker(selection))
            for segment, selection in self._parts
            for file, size in segment.saved.sizes("blocks")
        ]

    def shared(self, engine: Engine) -> Shared[BlockSource]:
        """Let every task map all the blocks."""
        if engine.holds_all:
            return Held(self)
        files = [(engine.share_place(file), masker) for file, _, masker in self.files]
        return engine.share(_BlockFiles(files, [segment.saved.fingerprint for segment in self.segments]))


@functools.lru_cache(maxsize=16)
def _condition(where: str, types: tuple[tuple[str, pa.DataType], ...]) -> Callable[[Any], pa.Array]:
    from swmd_spark.engine.filters import Filter  # its parser is slow to import

    return Filter(where, dict(types)).condition


class _Masker(NamedTuple):
    selection: Selection
    where: str | None
    types: tuple[tuple[str, pa.DataType], ...]  # that it may name

    def __call__(self, batch: Batch) -> Mask:
        mask = self.selection.mask(batch)
        return (
            mask & as_mask(_condition(self.where, self.types)(metadata.filter_columns(batch))) if self.where else mask
        )


def _selected(shared: Shared[_Masker], batch: Batch) -> list[Batch]:
    masker = shared.get()
    batch = batch if (mask := masker(batch)).all() else batch.filter(mask)
    name = masker.selection.batch
    return [batch.append_column(BATCH, pa.repeat(name, len(batch))) if name else batch]


def _empty(types: Types) -> pa.Table:
    return pa.schema(types).empty_table()


@dataclass(frozen=True, eq=False)
class _BlockFiles:
    files: list[tuple[Shared[Any], _Masker]]
    fingerprints: list[str]  # so that no worker takes these files for others that stood at the same paths

    @functools.cached_property
    def _blocks(self) -> list[SearchBlock]:
        opened = ((SearchBlock.from_arrays(mapped.load(LocalPlace(file.get()))), mask) for file, mask in self.files)
        return [block.only(mask(block.table)) for block, mask in opened]

    def blocks(self, metric: Metric, *, lasting: bool, threads: int) -> Sequence[SearchBlock]:
        return self._blocks
