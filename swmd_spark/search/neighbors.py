"""Nearest neighbours among a corpus, block by block. What earlier blocks gave a query is the distance to beat.

A corpus that a task can hold or map goes to the queries. Any other is met in rounds.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import I64
from swmd_spark.columns import DOUBLE, INT, Batch, Columns, Types, columns_of, in_order, lengths_of
from swmd_spark.documents.metadata import KEPT, kept_column, spread_kept
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search import searcher as searching
from swmd_spark.search.blocks import BlockSource
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distributed_search import from_files, in_rounds
from swmd_spark.search.searcher import FATE_NOTES, Searcher, fates_of, noted, seconds_of
from swmd_spark.search.stored import Stored
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import FATES, ranks

_GROUPED_SECONDS = 80  # a core, at most, that a search within groups is taken to last: few of its pairs may meet
_LASTING_QUERIES = 5000  # in one process, from which it pays to build blocks as an index does


class Matches(NamedTuple):
    """`neighbors` is an ascending list of distance, neighbor_id, neighbor_label and, if there is any, neighbor_kept."""

    rows: Rows  # the queries' own, with `neighbors`
    fates: dict[str, int]  # of all the pairs that may meet


def search(
    engine: Engine, metric: Shared[Metric], queries: Corpus, corpus: Corpus, settings: SearchSettings
) -> Matches:
    """The queries' rows may have more columns, and rows without words, which find nothing."""
    searcher, stored = Searcher.of(metric, settings, queries.types, corpus), corpus.documents
    if isinstance(stored, Stored) and stored.is_mapped:
        files = stored.files
        if not engine.reads_apart([(file, size) for file, size, _ in files]):
            rows, fates = _with_whole_corpus(engine, searcher, queries, corpus, stored.shared(engine))
        elif queries.portable:
            rows, fates = from_files(engine, searcher, queries, corpus, stored)
        else:
            rows, fates = in_rounds(engine, searcher, queries, corpus)
    elif corpus.portable or engine.holds_all:
        if isinstance(stored, Stored) and not corpus.portable:  # the engine may find it too large
            corpus = replace(corpus, documents=corpus.rows(engine))
        rows, fates = _with_whole_corpus(engine, searcher, queries, corpus, engine.share(corpus.held))
    else:
        rows, fates = in_rounds(engine, searcher, queries, corpus)
    return Matches(rows, dict(zip(FATES, fates.tolist(), strict=True)))


def _with_whole_corpus(
    engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus, shared: Shared[BlockSource]
) -> tuple[Rows, I64]:
    rows, documents, threads = queries.rows(engine), corpus.count, engine.cores if engine.holds_all else 1
    lasting = queries.count * threads >= _LASTING_QUERIES * engine.cores and not searcher.within

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        batch = in_order(batch, ["key"])  # equal queries are solved once
        blocks = shared.get().blocks(searcher.metric.get(), lasting=lasting, threads=threads)
        for some in (batch[each] for each in searcher.slices(len(batch), documents)):
            best = searcher.among(some, blocks, fates := Counter[str]())
            yield columns_of(some) | {"neighbors": searcher.as_lists(best, len(some)), **noted(fates, len(some))}

    least = queries.block_count(searching.QUERY_BLOCK_WORDS)
    seconds = min(seconds_of(queries, corpus), _GROUPED_SECONDS * engine.cores if searcher.within else np.inf)
    tasks = engine.tasks_for(seconds, queries.count, least)
    kept = rows.group("key", tasks, work, rows.types | searcher.lists | FATE_NOTES).keep()
    return kept.drop("fates"), fates_of(kept)


def neighbor_columns(batch: Batch) -> dict[str, pa.Array]:
    """Return the rows of `neighbors/` for a batch of `Matches`."""
    lengths, entries = lengths_of(batch["neighbors"]), batch["neighbors"].flatten()
    owners = np.repeat(np.arange(len(batch)), lengths)
    own = {f"query_{name}": batch[name].take(owners) for name in ("id", KEPT) if name in batch.schema.names}
    return own | {"rank": ranks(owners) + 1} | {field.name: entries.field(field.name) for field in entries.type}


def neighbor_types(rows: Rows, labelled: bool) -> Types:
    entry = {field.name: field.type for field in rows.types["neighbors"].value_type}
    types = {"query_id": rows.types["id"], "neighbor_id": entry["neighbor_id"], "rank": INT, "distance": DOUBLE}
    types |= {"neighbor_label": entry["neighbor_label"]} if labelled else {}
    kept = {"query_kept": rows.types.get(KEPT), "neighbor_kept": entry.get("neighbor_kept")}
    return types | {name: kind for name, kind in kept.items() if kind is not None}


def as_neighbors(matches: Matches, labelled: bool) -> Rows:
    """Return the `neighbors/` table, with each side's kept columns still in one."""
    rows = matches.rows.select("id", "neighbors", *kept_column(matches.rows.types))
    return rows.map(lambda batch: [neighbor_columns(batch)], neighbor_types(rows, labelled))


def with_kept(neighbors: Rows, queries: Sequence[str] | None = None, corpus: Sequence[str] | None = None) -> Rows:
    """Give `neighbors/` a column for each that a side has kept, or for those of them that are named."""
    return spread_kept(spread_kept(neighbors, "query_kept", "query_", queries), "neighbor_kept", "neighbor_", corpus)
