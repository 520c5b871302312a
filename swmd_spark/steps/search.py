"""Nearest neighbours among a corpus, block by block. What earlier blocks gave a query is the distance to beat.

A corpus that a task can hold goes to the queries. For a larger one, blocks of queries meet its blocks in rounds of
growing size, and only the rows that beat the earlier rounds are shuffled.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import (
    DOUBLE,
    INT,
    LONG,
    Batch,
    Columns,
    Types,
    as_array,
    as_batch,
    as_lists,
    columns_of,
    in_order,
    joined,
    lengths_of,
    positions,
)
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Blocks, Rows
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.steps.corpus import BAG_COLUMNS, Block, Corpus
from swmd_spark.steps.sampling import at_random
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import FATES, nearest, ranks

QUERY_BLOCK_WORDS = 500_000
_ROUND_GROWTH = 8
_SECONDS_A_CELL, _SECONDS_A_QUERY = 5e-10, 2e-4  # rough, for sizing tasks
_MOST_PAIRS_KEPT = 5_000_000  # in a task's memory at once, if every pair were a neighbour
_RECALL_QUERIES = 200
_ENTRY = ("distance", "neighbor_id", "neighbor_label")
_FATES = {"fates": pa.list_(LONG)}  # on one row of each batch


class Matches(NamedTuple):
    rows: Rows  # the queries' own, with `neighbors`: an ascending list of (distance, neighbor_id, neighbor_label)
    fates: dict[str, int]  # of all pairs


class _Searcher(NamedTuple):
    """What the tasks of one search do. They pass what they have found as `types`, in which `row` is the query."""

    metric: Shared[Metric]
    settings: SearchSettings
    types: Types

    @property
    def lists(self) -> Types:
        return {"neighbors": pa.list_(pa.struct({name: self.types[name] for name in _ENTRY}))}

    def slices(self, queries: int, documents: int) -> Iterator[slice]:
        size = max(256, _MOST_PAIRS_KEPT // max(1, min(documents, self.settings.count or documents)))
        return (slice(first, first + size) for first in range(0, queries, size))

    def find(self, queries: Batch, block: Block, limits: F64 | None, fates: Counter[str]) -> Batch:
        rows = np.flatnonzero(lengths_of(queries["word_ids"]))  # a rejected row has no words
        asking = queries.select(["id", *BAG_COLUMNS]).take(rows)
        found = nearest(
            self.metric.get(),
            Documents.from_table(asking),
            block.documents,
            self.settings,
            limits=None if limits is None else limits[rows],
            selves=positions(asking["id"], block.table["id"]) if self.settings.exclude_self else None,
        )
        fates.update(found.fates)
        own = {f"neighbor_{name}": block.table[name].take(found.neighbor) for name in ("id", "label")}
        return as_batch({"row": rows[found.query], "distance": found.distance, **own}, self.types)

    def best(self, found: Batch) -> Batch:
        found = in_order(found, ["row", "distance", "neighbor_id"])
        return found.filter(ranks(np.asarray(found["row"])) < self.settings.count) if self.settings.count else found

    def limits(self, best: Batch, queries: int) -> F64:
        """Return each query's k-th distance so far, if it has k."""
        rows, limits = np.asarray(best["row"]), np.full(queries, np.inf)
        last = ranks(rows) + 1 == self.settings.count
        limits[rows[last]] = np.asarray(best["distance"])[last]
        return limits

    @staticmethod
    def as_lists(best: Batch, queries: int) -> pa.Array:
        entries = pa.StructArray.from_arrays([best[name] for name in _ENTRY], _ENTRY)
        return as_lists(entries, np.bincount(np.asarray(best["row"]), minlength=queries))


def _noted(fates: Counter[str], rows: int) -> Columns:
    return {"fates": [[fates[fate] for fate in FATES], *[None] * (rows - 1)]}


def _fates_of(kept: Rows) -> I64:
    notes = kept.where("fates", None, equal=False).select("fates").collect()["fates"].to_pylist()
    return np.array(notes, np.int64).reshape(-1, len(FATES)).sum(axis=0)


def search(
    engine: Engine, metric: Shared[Metric], queries: Corpus, corpus: Corpus, settings: SearchSettings
) -> Matches:
    """The queries' rows may have more columns, and rows without words, which find nothing."""
    if corpus.portable:
        corpus = corpus.gathered()
        kinds = {name: corpus.table[name].type for name in ("id", "label")}
    else:
        corpus = replace(corpus, documents=corpus.rows(engine))
        kinds = corpus.rows(engine).types
    types = {"row": LONG, "distance": DOUBLE, "neighbor_id": kinds["id"], "neighbor_label": kinds["label"]}
    method = _with_whole_corpus if corpus.portable else _in_rounds
    rows, fates = method(engine, _Searcher(metric, settings, types), queries, corpus)
    return Matches(rows, dict(zip(FATES, fates.tolist(), strict=True)))


def _seconds(queries: Corpus, corpus: Corpus) -> float:
    return queries.weight * corpus.weight * _SECONDS_A_CELL + queries.count * corpus.block_count() * _SECONDS_A_QUERY


def _with_whole_corpus(engine: Engine, searcher: _Searcher, queries: Corpus, corpus: Corpus) -> tuple[Rows, I64]:
    shared, rows = engine.share(corpus), queries.rows(engine)

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        batch, whole = in_order(batch, ["key"]), shared.get()  # equal queries are solved once
        for some in (batch[each] for each in searcher.slices(len(batch), whole.count)):
            best, fates = joined([], searcher.types), Counter[str]()
            for block in whole.blocks:
                found = searcher.find(some, block, searcher.limits(best, len(some)), fates)
                best = searcher.best(joined([best, found], searcher.types)) if len(best) else found
            yield columns_of(some) | {"neighbors": searcher.as_lists(best, len(some)), **_noted(fates, len(some))}

    seconds = _seconds(queries, corpus)
    tasks = engine.tasks_for(seconds, queries.count, queries.block_count(QUERY_BLOCK_WORDS))
    kept = rows.group("key", tasks, work, rows.types | searcher.lists | _FATES).keep()
    return kept.drop("fates"), _fates_of(kept)


def _rounds(blocks: int, settings: SearchSettings) -> Iterator[range]:
    first, stop = 0, 1 if settings.count else blocks
    while first < blocks:
        yield range(first, min(stop, blocks))
        first, stop = stop, stop + stop * _ROUND_GROWTH


def _deal(documents: Documents, share: int, shares: int) -> I64:
    """Deal distinct documents longest first, there and back, and return the rows of one share."""
    distinct, numbers = documents.distinct()
    turns = np.empty(len(distinct), np.int64)
    turns[np.argsort(-distinct.lengths, kind="stable")] = np.arange(len(distinct)) % (2 * shares)
    return np.flatnonzero(np.minimum(turns, 2 * shares - 1 - turns)[numbers] == share)


def _in_rounds(engine: Engine, searcher: _Searcher, queries: Corpus, corpus: Corpus) -> tuple[Rows, I64]:
    count, asking = queries.block_count(QUERY_BLOCK_WORDS), queries.rows(engine)
    worded = asking.select("id", "key", *BAG_COLUMNS).filter(lambda batch: lengths_of(batch["word_ids"]) > 0)
    sides = [worded.blocks("key", count), corpus.rows(engine).drop("text_hash").blocks("key", corpus.block_count())]
    types = searcher.types | {"block": LONG, "id": asking.types["id"], "key": LONG}
    found, fates = None, np.zeros(len(FATES), np.int64)

    def limits(number: int, batch: Batch) -> Iterator[Columns]:
        best = searcher.best(batch)
        values = searcher.limits(best, best["row"][-1].as_py() + 1)
        yield {"block": [number], "limits": [values]}

    for blocks in _rounds(corpus.block_count(), searcher.settings):
        meetings, seconds = count * len(blocks), _seconds(queries, corpus) * len(blocks) / corpus.block_count()
        shares = math.ceil(engine.tasks_for(seconds, queries.count * len(blocks)) / meetings)
        tasks = [(left, right, left) for left in range(count) for right in blocks for _ in range(shares)]
        notes: list[Blocks] = []
        if found is not None:
            notes = [
                found.group("block", count, limits, {"block": LONG, "limits": pa.list_(DOUBLE)}).blocks("block", count)
            ]
        work = _Tile(searcher, count, shares)
        part = engine.meet([*sides, *notes], [task[: 2 + len(notes)] for task in tasks], work, types | _FATES).keep()
        fates += _fates_of(part)
        part = part.where("fates", None).drop("fates")
        found = part if found is None else found.union(part)

    def lists(_: int, batch: Batch) -> Iterator[Columns]:
        ids = batch["id"].unique()
        best = searcher.best(as_batch(columns_of(batch) | {"row": positions(batch["id"], ids)}, searcher.types))
        yield {"id": ids, "neighbors": searcher.as_lists(best, len(ids))}

    assert found is not None
    tasks_wanted = max(count, int(fates[FATES.index("solved")]) // _MOST_PAIRS_KEPT)
    return asking.lookup(found.group("key", tasks_wanted, lists, {"id": types["id"]} | searcher.lists), "id"), fates


@dataclass(frozen=True)
class _Tile:
    """One task of a round: a share of a block of queries against a block of the corpus."""

    searcher: _Searcher
    query_blocks: int
    shares: int

    def __call__(self, number: int, blocks: list[Batch | None]) -> Iterator[Columns]:
        left, right, *notes = blocks
        if left is None or right is None:
            return
        queries, block, fates = Block.of(left), Block.of(right), Counter[str]()
        known = np.asarray(notes[0]["limits"].flatten()) if notes and notes[0] is not None else np.empty(0)
        limits = np.pad(known, (0, len(left) - len(known)), constant_values=np.inf)
        share = _deal(queries.documents, number % self.shares, self.shares)
        for rows in (share[each] for each in self.searcher.slices(len(share), len(right))):
            found = self.searcher.find(queries.table.take(rows), block, limits[rows], fates)
            own = rows[np.asarray(found["row"])]
            keys = queries.table["key"].take(own)
            columns = {"row": own, "id": queries.table["id"].take(own), "key": keys}
            yield columns_of(found) | columns | {"block": np.asarray(keys) % self.query_blocks}
        yield _noted(fates, 1)


def neighbor_columns(batch: Batch) -> dict[str, pa.Array]:
    """Return the rows of `neighbors/` for a batch of `Matches`."""
    lengths, entries = lengths_of(batch["neighbors"]), batch["neighbors"].flatten()
    owners = np.repeat(np.arange(len(batch)), lengths)
    return {"query_id": batch["id"].take(owners), "rank": ranks(owners) + 1} | {n: entries.field(n) for n in _ENTRY}


def neighbor_types(rows: Rows, labelled: bool) -> Types:
    entry = {field.name: field.type for field in rows.types["neighbors"].value_type}
    types = {"query_id": rows.types["id"], "neighbor_id": entry["neighbor_id"], "rank": INT, "distance": DOUBLE}
    return types | ({"neighbor_label": entry["neighbor_label"]} if labelled else {})


def as_neighbors(matches: Matches, labelled: bool) -> Rows:
    """Return the `neighbors/` table."""
    rows = matches.rows.select("id", "neighbors")
    return rows.map(lambda batch: [neighbor_columns(batch)], neighbor_types(rows, labelled))


def voters(neighbors: pa.Array | pa.ChunkedArray, classes: pa.Array) -> tuple[F64, I64]:
    """Return lists of neighbours as a matrix of distances, padded with infinity, and one of class numbers."""
    lengths, entries = lengths_of(neighbors), as_array(neighbors, neighbors.type).flatten()
    filled = np.arange(lengths.max(initial=1)) < lengths[:, None]
    distances, labels = np.full(filled.shape, np.inf), np.zeros(filled.shape, np.int64)
    distances[filled], labels[filled] = entries.field("distance"), positions(entries.field("neighbor_label"), classes)
    return distances, labels


def measure_recall(
    engine: Engine, metric: Shared[Metric], corpus: Corpus, settings: SearchSettings, got: Matches, seed: int
) -> dict[str, float | int]:
    """Search exactly for a random sample of the queries, and return the share of their neighbours that `got` has."""
    sample = at_random(got.rows, _RECALL_QUERIES, seed)
    queries = Corpus.of(sample.drop_columns("neighbors"), labelled=False)
    true = search(engine, metric, queries, corpus, replace(settings, shortlist=None)).rows.collect()

    def pairs(table: pa.Table) -> set[tuple]:
        rows = table.select(["id", "neighbors"]).to_pylist()
        return {(row["id"], entry["neighbor_id"]) for row in rows for entry in row["neighbors"] or ()}

    wanted = pairs(true)
    return {"recall": len(wanted & pairs(sample)) / len(wanted) if wanted else 1.0, "recall_queries": len(sample)}
