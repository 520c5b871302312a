"""Nearest neighbours among a corpus, block by block. What earlier blocks gave a query is the distance to beat.

A corpus that a task can hold or map goes to the queries. Any other is searched in rounds.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import I64
from swmd_spark.columns import DOUBLE, INT, Batch, Columns, Types, columns_of, in_order, lengths_of
from swmd_spark.documents.metadata import METADATA, metadata_column, unpack_metadata
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.blocks import BlockSource
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distributed_search import DamagedBlockError, IndexFiles, ShuffledBlocks, search_in_rounds
from swmd_spark.search.searcher import (
    FATE_TYPES,
    Searcher,
    estimated_seconds,
    fate_column,
    query_block_count,
    total_fates,
)
from swmd_spark.search.stored import Stored, warn_of_damage
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import FATES, ranks

NEIGHBOR_METADATA = f"neighbor_{METADATA}"
_QUERY_METADATA = f"query_{METADATA}"
_GROUPED_SECONDS = 80  # a core, at most, that a search within groups is taken to last: few of its pairs may meet


class Matches(NamedTuple):
    """`neighbors` is an ascending list of distance, neighbor_id, neighbor_label and, if there is any, neighbor_kept."""

    rows: Rows  # the queries' own, with `neighbors`
    fates: dict[str, int]  # of all the pairs that may meet


def search(
    engine: Engine, metric: Shared[Metric], queries: Corpus, corpus: Corpus, settings: SearchSettings
) -> Matches:
    """The queries' rows may have more columns, and rows without words, which find nothing."""
    searcher = Searcher.of(metric, settings, queries.types, corpus)
    if isinstance(corpus.documents, Stored) and corpus.documents.is_mapped:
        rows, fates = _search_index(engine, searcher, queries, corpus, corpus.documents)
    else:
        rows, fates = _search_rows(engine, searcher, queries, corpus)
    return Matches(rows, dict(zip(FATES, fates.tolist(), strict=True)))


def _search_index(
    engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus, stored: Stored
) -> tuple[Rows, I64]:
    """Search the stored blocks, unless one fails its check or the queries are too many to be sent to the files."""
    files = stored.files
    if not engine.files.too_large_to_share([(each.file.place, each.file.size) for each in files]):
        if stored.has_intact_blocks(engine):
            return _search_shared(engine, searcher, queries, corpus, stored.shared(engine))
    elif queries.portable:
        tasks_can_check = all(each.has_checksum and each.file.is_present() for each in files)
        if tasks_can_check or stored.has_intact_blocks(engine):
            schedule = IndexFiles(engine, searcher, queries, corpus, files)
            try:
                return search_in_rounds(searcher, queries.rows(engine), schedule)
            except DamagedBlockError as error:
                warn_of_damage(engine, str(error))
    return _search_rows(engine, searcher, queries, corpus)


def _search_rows(engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus) -> tuple[Rows, I64]:
    """Build the blocks where they are searched."""
    if not corpus.portable and not engine.is_local:
        return search_in_rounds(searcher, queries.rows(engine), ShuffledBlocks(engine, searcher, queries, corpus))
    if isinstance(corpus.documents, Stored) and not corpus.portable:  # the engine may find it too large
        corpus = replace(corpus, documents=corpus.rows(engine))
    return _search_shared(engine, searcher, queries, corpus, engine.share(corpus.held))


def _search_shared(
    engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus, shared: Shared[BlockSource]
) -> tuple[Rows, I64]:
    """Each task has some queries, and all the blocks."""
    document_count = corpus.count
    threads = engine.cores if engine.is_local else 1

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        batch = in_order(batch, ["key"])  # equal queries are solved once
        blocks = shared.get().blocks(searcher.metric.get(), threads=threads)
        for span in searcher.slices(len(batch), document_count):
            some = batch[span]
            fates = Counter[str]()
            best = searcher.among(some, blocks, fates)
            yield columns_of(some) | {"neighbors": searcher.as_lists(best, len(some))} | fate_column(fates, len(some))

    seconds = estimated_seconds(queries, corpus)
    if searcher.within:
        seconds = min(seconds, _GROUPED_SECONDS * engine.cores)
    tasks = engine.tasks_for(seconds, queries.count, query_block_count(queries))
    rows = queries.rows(engine)
    rows = rows.group("key", tasks, work, rows.types | searcher.list_types | FATE_TYPES).cache()
    reports = rows.where("fates", None, equal=False).select("fates").collect()
    return rows.drop("fates"), total_fates(reports)


def neighbor_columns(batch: Batch) -> dict[str, pa.Array]:
    """Return the rows of `neighbors/` for a batch of `Matches`."""
    entries = batch["neighbors"].flatten()
    owners = np.repeat(np.arange(len(batch)), lengths_of(batch["neighbors"]))
    query = {f"query_{name}": batch[name].take(owners) for name in ("id", METADATA) if name in batch.schema.names}
    return query | {"rank": ranks(owners) + 1} | {field.name: entries.field(field.name) for field in entries.type}


def neighbor_types(rows: Rows, labelled: bool) -> Types:
    entry = {field.name: field.type for field in rows.types["neighbors"].value_type}
    types = {"query_id": rows.types["id"], "neighbor_id": entry["neighbor_id"], "rank": INT, "distance": DOUBLE}
    if labelled:
        types["neighbor_label"] = entry["neighbor_label"]
    if METADATA in rows.types:
        types[_QUERY_METADATA] = rows.types[METADATA]
    if NEIGHBOR_METADATA in entry:
        types[NEIGHBOR_METADATA] = entry[NEIGHBOR_METADATA]
    return types


def as_neighbors(matches: Matches, labelled: bool) -> Rows:
    """Return the `neighbors/` table, with each side's metadata still in one column."""
    rows = matches.rows.select("id", "neighbors", *metadata_column(matches.rows.types))
    return rows.map(lambda batch: [neighbor_columns(batch)], neighbor_types(rows, labelled))


def with_metadata(neighbors: Rows, queries: Sequence[str] | None = None, corpus: Sequence[str] | None = None) -> Rows:
    """Give `neighbors/` a column for each field of a side's metadata, or for those that are named."""
    neighbors = unpack_metadata(neighbors, _QUERY_METADATA, "query_", queries)
    return unpack_metadata(neighbors, NEIGHBOR_METADATA, "neighbor_", corpus)
