"""Search a corpus that no task can hold.

The queries meet its blocks in rounds of growing size, and only rows that beat the earlier rounds are shuffled. The
blocks of an index are read from its files, and any others are shuffled to the blocks of queries.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import (
    DOUBLE,
    LONG,
    TEXT,
    Batch,
    Columns,
    Types,
    as_batch,
    columns_of,
    in_order,
    lengths_of,
    positions,
    types_of,
)
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.blocks import SearchBlock
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.partitioning import plan_blocks
from swmd_spark.search.searcher import (
    FATE_TYPES,
    MOST_PAIRS_HELD,
    Searcher,
    estimated_seconds,
    fate_column,
    query_block_count,
    total_fates,
)
from swmd_spark.search.stored import BlockFile, Selection
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.storage.mapped import MappedFile
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.search import FATES, ranks

_ROUND_GROWTH = 8
_REPORT_TYPES = FATE_TYPES | {"damaged": TEXT}  # of the one row in which each task reports on its work


class DamagedBlockError(Exception):
    """A task has found that a block of an index fails its checksum. The message is the file's path."""


class BlockSchedule(Protocol):
    """How the queries and the blocks of a corpus are brought together in tasks."""

    block_count: int  # the most blocks that one query meets
    query_block_count: int

    def search(self, blocks: slice, found: Rows | None) -> Rows:
        """Search the blocks of one round for rows that beat those `found` before. Each task adds its report."""


def search_in_rounds(searcher: Searcher, queries: Rows, schedule: BlockSchedule) -> tuple[Rows, I64]:
    """Return the queries with their `neighbors`, and the number of pairs that had each fate."""
    found: Rows | None = None
    fates = np.zeros(len(FATES), np.int64)
    for blocks in _rounds(schedule.block_count, searcher.settings):
        rows = schedule.search(blocks, found).cache()
        reports = rows.where("fates", None, equal=False).select(*_REPORT_TYPES).collect()
        if damaged := reports["damaged"].drop_null().to_pylist():
            raise DamagedBlockError(min(damaged))
        fates += total_fates(reports)
        rows = rows.where("fates", None).drop(*_REPORT_TYPES)
        found = rows if found is None else found.union(rows)
    assert found is not None
    tasks = max(schedule.query_block_count, int(fates[FATES.index("solved")]) // MOST_PAIRS_HELD)
    return _with_neighbors(searcher, queries, found, tasks), fates


def _rounds(block_count: int, settings: SearchSettings) -> Iterator[slice]:
    """Without a limit on the number of neighbours, an earlier round has nothing to tell a later one."""
    first = 0
    stop = 1 if settings.count else block_count
    while first < block_count:
        yield slice(first, stop)
        first = stop
        stop += stop * _ROUND_GROWTH


def _with_neighbors(searcher: Searcher, queries: Rows, found: Rows, tasks: int) -> Rows:
    """Give the queries the best of what the rounds have found."""

    def lists(_: int, batch: Batch) -> Iterator[Columns]:
        ids = batch["id"].unique()
        best = searcher.best(as_batch(columns_of(batch) | {"row": positions(batch["id"], ids)}, searcher.types))
        yield {"id": ids, "neighbors": searcher.as_lists(best, len(ids))}

    return queries.lookup(found.group("key", tasks, lists, {"id": queries.types["id"]} | searcher.list_types), "id")


def _with_words(searcher: Searcher, queries: Rows) -> Rows:
    return queries.select("key", *searcher.query_columns).filter(lambda batch: lengths_of(batch["word_ids"]) > 0)


def _round_types(searcher: Searcher, queries: Corpus) -> Types:
    return searcher.types | {"id": queries.types["id"], "key": LONG} | _REPORT_TYPES


class ShuffledBlocks:
    """Both sides are cut into blocks, and each pair of blocks that must meet is shuffled to a task."""

    def __init__(self, engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus) -> None:
        self._engine = engine
        self._searcher = searcher
        self._queries = queries
        plan = plan_blocks(engine, searcher, queries, corpus)
        self._partners = plan.partners
        self.block_count = max(map(len, plan.partners))
        self.query_block_count = plan.queries.count
        self._seconds_a_pair = estimated_seconds(queries, corpus) / (plan.queries.count * plan.corpus.count)
        query_rows = _with_words(searcher, queries.rows(engine)).add(plan.queries, block=LONG)
        corpus_rows = corpus.rows(engine).drop("text_hash").add(plan.corpus, block=LONG)
        self._sides = [query_rows.blocks("block", plan.queries.count), corpus_rows.blocks("block", plan.corpus.count)]

    def search(self, blocks: slice, found: Rows | None) -> Rows:
        pairs = [(one, other) for one, others in enumerate(self._partners) for other in others[blocks]]
        query_count = self._queries.count * len(pairs) // self.query_block_count
        shares = math.ceil(self._engine.tasks_for(self._seconds_a_pair * len(pairs), query_count) / len(pairs))
        sides = self._sides
        tasks: list[tuple[int, ...]] = [pair for pair in pairs for _ in range(shares)]
        if found is not None:
            sides = [*sides, self._limits(found).blocks("block", self.query_block_count)]
            tasks = [(one, other, one) for one, other in tasks]
        types = _round_types(self._searcher, self._queries) | {"block": LONG}
        return self._engine.cogroup(sides, tasks, _ShuffledTask(self._searcher, shares), types)

    def _limits(self, found: Rows) -> Rows:
        """Return a row for each block of queries, with a list of their distances to beat."""
        searcher = self._searcher

        def work(number: int, batch: Batch) -> Iterator[Columns]:
            best = searcher.best(batch)
            yield {"block": [number], "limits": [searcher.limits(best, best["row"][-1].as_py() + 1)]}

        return found.group("block", self.query_block_count, work, {"block": LONG, "limits": pa.list_(DOUBLE)})


class IndexFiles:
    """All the queries are sent to every task, and each task reads one block of an index from its file."""

    def __init__(
        self, engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus, files: Sequence[BlockFile]
    ) -> None:
        self._engine = engine
        self._searcher = searcher
        self._queries = queries
        self._files = files
        self.block_count = len(files)
        self.query_block_count = query_block_count(queries)
        self._seconds_a_file = estimated_seconds(queries, corpus) / len(files)
        table = _with_words(searcher, queries.rows(engine)).collect()
        self._query_count = len(table)
        self._shared_queries = engine.share(in_order(as_batch(table, types_of(table)), ["id"]))

    def search(self, blocks: slice, found: Rows | None) -> Rows:
        engine = self._engine
        files = self._files[blocks]
        tasks = engine.tasks_for(self._seconds_a_file * len(files), self._queries.count * len(files))
        shares = math.ceil(tasks / len(files))
        task = _FileTask(
            self._searcher,
            self._shared_queries,
            engine.share(self._limits(found)),
            engine.share([each.selection for each in files]),
            [str(each.file.place) if each.has_checksum else None for each in files],
            shares,
        )
        places = [each.file.place for each in files]
        return engine.files.read(places, shares, task, _round_types(self._searcher, self._queries))

    def _limits(self, found: Rows | None) -> F64:
        """Return each query's distance to beat."""
        searcher = self._searcher

        def last_of_best(_: int, batch: Batch) -> Iterator[Columns]:
            best = searcher.best(batch)
            yield columns_of(best.filter(ranks(np.asarray(best["row"])) + 1 == searcher.settings.count))

        limits = np.full(self._query_count, np.inf)
        if found is not None:
            known = found.group("row", self._engine.cores, last_of_best, {"row": LONG, "distance": DOUBLE}).collect()
            limits[np.asarray(known["row"])] = np.asarray(known["distance"])
        return limits


@dataclass(frozen=True)
class _ShuffledTask:
    """A share of a block of queries against a block of the corpus."""

    searcher: Searcher
    shares: int

    def __call__(self, number: int, blocks: list[Batch | None]) -> Iterator[Columns]:
        queries, documents, *earlier = blocks
        if queries is None or documents is None:
            return
        limits = np.full(len(queries), np.inf)
        if earlier and earlier[0] is not None:
            known = np.asarray(earlier[0]["limits"].flatten())
            limits[: len(known)] = known
        block = SearchBlock.of(self.searcher.metric.get(), documents)
        share = number % self.shares
        yield from _search_share(self.searcher, in_order(queries, ["id"]), block, limits, share, self.shares)


@dataclass(frozen=True)
class _FileTask:
    """A share of the queries against a block of an index."""

    searcher: Searcher
    queries: Shared[Batch]
    limits: Shared[F64]
    selections: Shared[list[Selection]]
    paths_to_check: list[str | None]  # None for a file that the driver has checked
    shares: int

    def __call__(self, number: int, share: int, content: np.ndarray) -> Iterator[Columns]:
        file = MappedFile(content)
        if self.paths_to_check[number] and not file.matches_checksum():
            yield fate_column(Counter(), 1) | {"damaged": [self.paths_to_check[number]]}
            return
        block = SearchBlock.from_arrays(file.arrays())
        block = block.only(self.selections.get()[number].mask(block.table))
        yield from _search_share(self.searcher, self.queries.get(), block, self.limits.get(), share, self.shares)


def _search_share(
    searcher: Searcher, queries: Batch, block: SearchBlock, limits: F64, share: int, shares: int
) -> Iterator[Columns]:
    """Search a block for one share of the queries. Each row found has its query's `id`, `key` and `block`."""
    fates = Counter[str]()
    own_rows = _rows_of_share(Documents.from_table(queries), share, shares)
    labels = queries.select([name for name in ("id", "key", "block") if name in queries.schema.names])
    for span in searcher.slices(len(own_rows), len(block.table)):
        rows = own_rows[span]
        found = searcher.find(queries.take(rows), block, limits[rows], fates)
        query_rows = rows[np.asarray(found["row"])]
        yield columns_of(found) | {"row": query_rows} | columns_of(labels.take(query_rows))
    yield fate_column(fates, 1)


def _rows_of_share(documents: Documents, share: int, shares: int) -> I64:
    """Deal distinct documents to the shares, longest first and back and forth, so that their work is even."""
    distinct, numbers = documents.distinct()
    steps = np.empty(len(distinct), np.int64)
    steps[np.argsort(-distinct.lengths, kind="stable")] = np.arange(len(distinct)) % (2 * shares)
    return np.flatnonzero(np.minimum(steps, 2 * shares - 1 - steps)[numbers] == share)
