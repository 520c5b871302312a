"""Search a corpus that no task can hold.

The queries meet its blocks in rounds of growing size, and only rows that beat the earlier rounds are shuffled. The
blocks of an index are read from its files, and any others are shuffled to the blocks of queries.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.columns import (
    DOUBLE,
    LONG,
    Batch,
    Columns,
    as_batch,
    columns_of,
    in_order,
    lengths_of,
    positions,
    types_of,
)
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Blocks, Rows
from swmd_spark.search import searcher as searching
from swmd_spark.search.blocks import SearchBlock
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.searcher import FATE_NOTES, MOST_PAIRS_KEPT, Searcher, fates_of, noted, seconds_of
from swmd_spark.search.stored import Stored
from swmd_spark.search.within import Grouping
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.storage import mapped
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.search import FATES, ranks

_ROUND_GROWTH = 8


@dataclass(frozen=True)
class _Spread:
    """Gives the rows of one side their `block`. A small group lies whole in one of the first `shared` blocks."""

    grouping: Grouping | None
    shared: int
    large: dict[int, range]  # the blocks of each other group, by its hash

    @property
    def count(self) -> int:
        return self.shared + sum(map(len, self.large.values()))

    def __call__(self, batch: Batch) -> Columns:
        keys = np.asarray(batch["key"].fill_null(0))
        if self.grouping is None:
            return {"block": keys % self.shared}
        hashes = self.grouping.hashes(batch)
        blocks = hashes % self.shared
        for group in self.large.keys() & set(np.unique(hashes).tolist()):
            own = hashes == group
            blocks[own] = self.large[group].start + keys[own] % len(self.large[group])
        return {"block": blocks}


def _large_groups(rows: Rows, grouping: Grouping, rows_a_block: float) -> dict[int, int]:
    """Return how many blocks each group needs that would fill half of one."""
    hashes = rows.select("kept").map(lambda batch: [{"group": grouping.hashes(batch)}], {"group": LONG})
    sizes = hashes.totals(["group"], least=math.ceil(rows_a_block / 2)).to_pylist()
    return {each["group"]: math.ceil(each["rows"] / rows_a_block) for each in sizes}


def _laid_out(grouping: Grouping, shared: int, counts: dict[int, int]) -> _Spread:
    stops = (shared + np.cumsum(list(counts.values()), dtype=np.int64)).tolist()
    return _Spread(grouping, shared, {g: range(stop - counts[g], stop) for g, stop in zip(counts, stops, strict=True)})


def _plan(engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus) -> tuple[_Spread, _Spread, list[range]]:
    """Return how both sides are spread, and the blocks of the corpus that each block of queries must meet."""
    counts = queries.block_count(searching.QUERY_BLOCK_WORDS), corpus.block_count()
    if not searcher.within:
        return _Spread(None, counts[0], {}), _Spread(None, counts[1], {}), [range(counts[1])] * counts[0]
    sides = list(zip((queries, corpus), searcher.within, counts, strict=True))
    needs = [_large_groups(side.rows(engine), grouping, max(1, side.count / count)) for side, grouping, count in sides]
    groups, shared = sorted({*needs[0], *needs[1]}), max(*counts, engine.cores)
    left, right = (
        _laid_out(grouping, shared, {group: own.get(group, 1) for group in groups})
        for grouping, own in zip(searcher.within, needs, strict=True)
    )
    partners = [range(block, block + 1) for block in range(shared)]
    return left, right, partners + [right.large[group] for group in groups for _ in left.large[group]]


def _rounds(blocks: int, settings: SearchSettings) -> Iterator[slice]:
    first, stop = 0, 1 if settings.count else blocks
    while first < blocks:
        yield slice(first, stop)
        first, stop = stop, stop + stop * _ROUND_GROWTH


def _deal(documents: Documents, share: int, shares: int) -> I64:
    """Deal distinct documents longest first, there and back, and return the rows of one share."""
    distinct, numbers = documents.distinct()
    turns = np.empty(len(distinct), np.int64)
    turns[np.argsort(-distinct.lengths, kind="stable")] = np.arange(len(distinct)) % (2 * shares)
    return np.flatnonzero(np.minimum(turns, 2 * shares - 1 - turns)[numbers] == share)


def _worded(searcher: Searcher, queries: Rows) -> Rows:
    return queries.select("key", *searcher.query_columns).filter(lambda batch: lengths_of(batch["word_ids"]) > 0)


def in_rounds(engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus) -> tuple[Rows, I64]:
    asking, (left, right, partners) = queries.rows(engine), _plan(engine, searcher, queries, corpus)
    sides = [
        _worded(searcher, asking).add(left, block=LONG).blocks("block", left.count),
        corpus.rows(engine).drop("text_hash").add(right, block=LONG).blocks("block", right.count),
    ]
    types = searcher.types | {"block": LONG, "id": asking.types["id"], "key": LONG}
    found, fates = None, np.zeros(len(FATES), np.int64)

    def limits(number: int, batch: Batch) -> Iterator[Columns]:
        best = searcher.best(batch)
        yield {"block": [number], "limits": [searcher.limits(best, best["row"][-1].as_py() + 1)]}

    for turn in _rounds(max(map(len, partners)), searcher.settings):
        meetings = [(one, other, one) for one, others in enumerate(partners) for other in others[turn]]
        seconds = seconds_of(queries, corpus) * len(meetings) / (left.count * right.count)
        shares = math.ceil(engine.tasks_for(seconds, queries.count * len(meetings) // left.count) / len(meetings))
        notes: list[Blocks] = []
        if found is not None:
            known = found.group("block", left.count, limits, {"block": LONG, "limits": pa.list_(DOUBLE)})
            notes = [known.blocks("block", left.count)]
        tasks = [meeting[: 2 + len(notes)] for meeting in meetings for _ in range(shares)]
        part = engine.meet([*sides, *notes], tasks, _Tile(searcher, shares), types | FATE_NOTES).keep()
        fates += fates_of(part)
        part = part.where("fates", None).drop("fates")
        found = part if found is None else found.union(part)
    assert found is not None
    return _with_lists(searcher, asking, found, left.count, fates), fates


def from_files(engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus, stored: Stored) -> tuple[Rows, I64]:
    """Send all the queries to every task, with their limits so far. Each task reads a block of an index."""
    asking, files = queries.rows(engine), stored.files
    table = _worded(searcher, asking).collect()
    shared = engine.share(in_order(as_batch(table, types_of(table)), ["id"]))
    types = searcher.types | {"id": asking.types["id"], "key": LONG}
    found, fates, limits = None, np.zeros(len(FATES), np.int64), np.full(len(table), np.inf)

    def last_of_best(_: int, batch: Batch) -> Iterator[Columns]:
        best = searcher.best(batch)
        last = ranks(np.asarray(best["row"])) + 1 == searcher.settings.count
        yield columns_of(best.filter(last))

    for turn in _rounds(len(files), searcher.settings):
        places, _, masks = zip(*files[turn], strict=True)
        if found is not None:
            known = found.group("row", engine.cores, last_of_best, {"row": LONG, "distance": DOUBLE}).collect()
            limits = limits.copy()
            limits[np.asarray(known["row"])] = np.asarray(known["distance"])
        seconds = seconds_of(queries, corpus) * len(places) / len(files)
        shares = math.ceil(engine.tasks_for(seconds, queries.count * len(places)) / len(places))
        work = _FileTile(searcher, shared, engine.share((limits, masks)), shares)
        part = engine.read_files(places, shares, work, types | FATE_NOTES).keep()
        fates += fates_of(part)
        part = part.where("fates", None).drop("fates")
        found = part if found is None else found.union(part)
    assert found is not None
    return _with_lists(searcher, asking, found, queries.block_count(searching.QUERY_BLOCK_WORDS), fates), fates


def _with_lists(searcher: Searcher, queries: Rows, found: Rows, tasks: int, fates: I64) -> Rows:
    """Give the queries the best of what the rounds have found."""

    def lists(_: int, batch: Batch) -> Iterator[Columns]:
        ids = batch["id"].unique()
        best = searcher.best(as_batch(columns_of(batch) | {"row": positions(batch["id"], ids)}, searcher.types))
        yield {"id": ids, "neighbors": searcher.as_lists(best, len(ids))}

    tasks = max(tasks, int(fates[FATES.index("solved")]) // MOST_PAIRS_KEPT)
    return queries.lookup(found.group("key", tasks, lists, {"id": queries.types["id"]} | searcher.lists), "id")


def _meeting(
    searcher: Searcher, queries: Batch, block: SearchBlock, limits: F64, share: int, shares: int
) -> Iterator[Columns]:
    """Search a block for one share of the queries. Each row found has its query's `id`, `key` and `block`."""
    fates, own = Counter[str](), _deal(Documents.from_table(queries), share, shares)
    for rows in (own[each] for each in searcher.slices(len(own), len(block.table))):
        found = searcher.find(queries.take(rows), block, limits[rows], fates)
        askers = rows[np.asarray(found["row"])]
        names = [name for name in ("id", "key", "block") if name in queries.schema.names]
        yield columns_of(found) | {"row": askers} | columns_of(queries.select(names).take(askers))
    yield noted(fates, 1)


@dataclass(frozen=True)
class _Tile:
    """One task of a round: a share of a block of queries against a block of the corpus."""

    searcher: Searcher
    shares: int

    def __call__(self, number: int, blocks: list[Batch | None]) -> Iterator[Columns]:
        left, right, *notes = blocks
        if left is None or right is None:
            return
        known = np.asarray(notes[0]["limits"].flatten()) if notes and notes[0] is not None else np.empty(0)
        limits = np.pad(known, (0, len(left) - len(known)), constant_values=np.inf)
        queries, block = in_order(left, ["id"]), SearchBlock.of(self.searcher.metric.get(), right)
        yield from _meeting(self.searcher, queries, block, limits, number % self.shares, self.shares)


@dataclass(frozen=True)
class _FileTile:
    """One task of a round: a share of the queries against a block of an index."""

    searcher: Searcher
    queries: Shared[Batch]
    of_round: Shared[tuple[F64, Sequence[Callable[[Batch], Mask]]]]  # the limits, and what gives each block's mask
    shares: int

    def __call__(self, number: int, share: int, content: np.ndarray) -> Iterator[Columns]:
        (limits, masks), block = self.of_round.get(), SearchBlock.from_arrays(mapped.arrays_of(content))
        block = block.only(masks[number](block.table))
        yield from _meeting(self.searcher, self.queries.get(), block, limits, share, self.shares)
