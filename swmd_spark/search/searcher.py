"""What one task of a search does: some queries meet blocks of a corpus, one at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import (
    DOUBLE,
    LONG,
    Batch,
    Types,
    as_batch,
    as_lists,
    in_order,
    joined,
    lengths_of,
    positions,
)
from swmd_spark.documents.metadata import METADATA, metadata_column
from swmd_spark.engine.base import Shared
from swmd_spark.search.blocks import BAG_COLUMNS, SearchBlock
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.within import Grouping, numbered
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import FATES, nearest, ranks

QUERY_BLOCK_WORDS = 500_000
MOST_PAIRS_HELD = 5_000_000  # in a task's memory at once, if every pair were a neighbour
FATE_TYPES = {"fates": pa.list_(LONG)}  # how many pairs each bound ruled out, and how many were solved

# Rough costs, for sizing tasks. The last two are for a query that meets inverted lists.
_SECONDS_A_CELL = 5e-10
_SECONDS_A_QUERY = 2e-4
_SECONDS_A_LISTING = 3e-3
_SECONDS_A_DOCUMENT = 8e-9


class Searcher(NamedTuple):
    """The tasks of one search pass what they have found as `types`, in which `row` is the query."""

    metric: Shared[Metric]
    settings: SearchSettings
    types: Types
    within: tuple[Grouping, Grouping] | None  # of the queries, and of the corpus

    @classmethod
    def of(cls, metric: Shared[Metric], settings: SearchSettings, queries: Types, corpus: Corpus) -> "Searcher":
        types = corpus.types
        neighbor = {f"neighbor_{name}": types[name] for name in ("id", "label", *metadata_column(types))}
        within = Grouping.of_sides(corpus.groups, queries, types) if corpus.groups else None
        return cls(metric, settings, {"row": LONG, "distance": DOUBLE, **neighbor}, within)

    @property
    def entry_types(self) -> Types:
        return {name: kind for name, kind in self.types.items() if name != "row"}

    @property
    def list_types(self) -> Types:
        return {"neighbors": pa.list_(pa.struct(self.entry_types))}

    @property
    def query_columns(self) -> list[str]:
        """All that is read of a query."""
        return ["id", *BAG_COLUMNS, *([METADATA] if self.within else [])]

    def slices(self, queries: int, documents: int) -> Iterator[slice]:
        size = max(256, MOST_PAIRS_HELD // max(1, min(documents, self.settings.count or documents)))
        return (slice(first, first + size) for first in range(0, queries, size))

    def among(self, queries: Batch, blocks: Iterable[SearchBlock], fates: Counter[str]) -> Batch:
        """Return the best of all the blocks. What the earlier ones gave a query is the distance to beat."""
        best = joined([], self.types)
        for block in blocks:
            found = self.find(queries, block, self.limits(best, len(queries)), fates)
            best = self.best(joined([best, found], self.types)) if len(best) else found
        return best

    def find(self, queries: Batch, block: SearchBlock, limits: F64, fates: Counter[str]) -> Batch:
        """Return the best of one block that are within the limits, in order."""
        rows = np.flatnonzero(lengths_of(queries["word_ids"]))  # a rejected row has no words
        queries = queries.select(self.query_columns).take(rows)
        found = nearest(
            self.metric.get(),
            Documents.from_table(queries),
            block.searchable,
            self.settings,
            limits=limits[rows],
            selves=positions(queries["id"], block.table["id"]) if self.settings.exclude_self else None,
            within=self.within and numbered(self.within[0].names(queries), block.groups(self.within[1])),
        )
        fates.update(found.fates)
        columns = {"row": rows[found.query], "distance": found.distance}
        for name in self.types:
            if name.startswith("neighbor_"):
                columns[name] = block.table[name.removeprefix("neighbor_")].take(found.neighbor)
        return as_batch(columns, self.types)

    def best(self, found: Batch) -> Batch:
        found = in_order(found, ["row", "distance", "neighbor_id"])
        return found.filter(ranks(np.asarray(found["row"])) < self.settings.count) if self.settings.count else found

    def limits(self, best: Batch, queries: int) -> F64:
        """Return each query's k-th distance so far, if it has k."""
        rows = np.asarray(best["row"])
        limits = np.full(queries, np.inf)
        last = ranks(rows) + 1 == self.settings.count
        limits[rows[last]] = np.asarray(best["distance"])[last]
        return limits

    def as_lists(self, best: Batch, queries: int) -> pa.Array:
        entries = pa.StructArray.from_arrays([best[name] for name in self.entry_types], list(self.entry_types))
        return as_lists(entries, np.bincount(np.asarray(best["row"]), minlength=queries))


def query_block_count(queries: Corpus) -> int:
    return queries.block_count(QUERY_BLOCK_WORDS)


def estimated_seconds(queries: Corpus, corpus: Corpus) -> float:
    if corpus.has_lists:
        return queries.count * (corpus.large_block_count * _SECONDS_A_LISTING + corpus.count * _SECONDS_A_DOCUMENT)
    return queries.weight * corpus.weight * _SECONDS_A_CELL + queries.count * corpus.block_count() * _SECONDS_A_QUERY


def fate_column(fates: Counter[str], rows: int) -> dict[str, Any]:
    """Return the column `fates` for a batch. Its first row has the counts, and the others are NULL."""
    return {"fates": [[fates[fate] for fate in FATES], *[None] * (rows - 1)]}


def total_fates(reports: pa.Table) -> I64:
    """Add up the rows whose `fates` are not NULL."""
    return np.array(reports["fates"].to_pylist(), np.int64).reshape(-1, len(FATES)).sum(axis=0)
