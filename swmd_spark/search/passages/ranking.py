"""Rank a corpus for some queries, in two passes over its blocks.

The first counts the passages that have each query word, and the second finds each block's best documents. No statistic
is stored, so an index that was changed or is filtered answers as one built from just those rows.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import I64
from swmd_spark.columns import (
    DOUBLE,
    INT,
    LONG,
    Batch,
    Columns,
    as_batch,
    as_lists,
    bytes_to_matrix,
    columns_of,
    in_order,
    lengths_of,
    positions,
    types_of,
)
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import METADATA, metadata_column, unpack_metadata
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.passages.block import PassageBlock
from swmd_spark.search.passages.reader import PassageReader
from swmd_spark.search.passages.scoring import FLOW_TYPES, BlockScorer, WeightedQueries, found_types
from swmd_spark.search.passages.sources import PassageCorpus
from swmd_spark.search.searcher import MOST_PAIRS_HELD
from swmd_spark.search.within import Grouping
from swmd_spark.settings.search import RankingSettings
from swmd_spark.transport import one_sided
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.search import ranks

DOCUMENT_METADATA = f"document_{METADATA}"
QUERIES_AT_ONCE = 200_000  # that come to this process, and go to every task

_QUERY_METADATA = f"query_{METADATA}"
_HIT_COLUMNS = ("query_id", "document_id", "rank", "score", "passage_start", "passage_end")
_ANY_WORD = -1  # stands in every passage, and so counts them
_SECONDS_A_QUERY = 1e-3  # in each block. These two are rough, for sizing tasks.
_SECONDS_A_PASSAGE = 1e-8


@dataclass(frozen=True)
class Hits:
    """Each query's best documents."""

    rows: Rows  # cached
    row_counts: RowCounts  # of the queries
    count: int
    answered: int  # the queries that have any

    def table(self, query_columns: Sequence[str], document_columns: Sequence[str] | None) -> Rows:
        """Return `hits/`, with some fields of each side's metadata. None is all of them."""
        metadata = [name for name in (_QUERY_METADATA, DOCUMENT_METADATA) if name in self.rows.types]
        rows = self.rows.select(*_HIT_COLUMNS, *metadata).in_files(self.count, ["query_id", "rank"])
        rows = unpack_metadata(rows, _QUERY_METADATA, "query_", query_columns)
        return unpack_metadata(rows, DOCUMENT_METADATA, "document_", document_columns)

    def flows(self) -> Rows:
        """Return `flows/`, for hits that were explained."""
        rows = self.rows.select("query_id", "document_id", "rank", "context_score", "flows")
        types = {name: rows.types[name] for name in ("query_id", "document_id", "rank")}

        def work(batch: Batch) -> list[Columns]:
            hits = batch.drop_columns("flows").take(np.repeat(np.arange(len(batch)), lengths_of(batch["flows"])))
            return [columns_of(hits) | columns_of(Batch.from_struct_array(batch["flows"].flatten()))]

        return rows.in_files(self.count, ["query_id", "rank"], 500).map(
            work, types | FLOW_TYPES | {"context_score": DOUBLE}
        )


def find_hits(
    engine: Engine,
    reader: PassageReader,
    source: Input,
    corpus: PassageCorpus,
    settings: RankingSettings,
    within: Sequence[str] = (),
) -> Hits:
    """Find each query's best documents, among those that have its values in the columns `within`."""
    groupings = Grouping.of_sides(within, source.rows.types, corpus.types) if within else None
    if not settings.context_weight:
        reader = replace(reader, has_context=False)
    queries, row_counts = reader.read_queries(engine, source)
    search = _Search(engine, reader, corpus, settings, groupings)
    with engine.stage("Searching"):
        parts = [search.hits_of(batch) for batch in _in_batches(queries, row_counts.used)]
        rows = functools.reduce(lambda one, other: one.union(other), parts).cache()
        by_rank = rows.totals(["rank"])["rows"].to_pylist()
    return Hits(rows, row_counts, sum(by_rank), max(by_rank, default=0))


def _in_batches(queries: Rows, count: int) -> Iterator[Batch]:
    """Yield at least one batch."""
    batch_count = max(1, math.ceil(count / QUERIES_AT_ONCE))
    for number in range(batch_count):
        some = queries.filter(functools.partial(_has_remainder, number, batch_count))
        yield as_batch(some.collect(), queries.types)


def _has_remainder(remainder: int, divisor: int, batch: Batch) -> np.ndarray:
    return np.asarray(batch["key"]) % divisor == remainder


class _Statistics(NamedTuple):
    passages: int
    length: int  # of them all
    frequencies: I64  # the passages that have each word


@dataclass(frozen=True)
class _Search:
    engine: Engine
    reader: PassageReader
    corpus: PassageCorpus
    settings: RankingSettings
    groupings: tuple[Grouping, Grouping] | None  # of the queries, and of the corpus

    def hits_of(self, batch: Batch) -> Rows:
        engine = self.engine
        blocks = self.corpus.blocks
        names = ("id", *metadata_column(types_of(batch)))
        query_columns = pa.record_batch({f"query_{name}": batch[name] for name in names})
        found = found_types(self.corpus.types, self.settings)
        types = types_of(query_columns) | {"rank": INT} | found
        queries = self._weighted(batch) if len(batch) and len(blocks) else None
        if queries is None:
            return engine.table(pa.schema(types).empty_table())

        seconds = len(batch) * (len(blocks) * _SECONDS_A_QUERY + self.corpus.count * _SECONDS_A_PASSAGE)
        shares = math.ceil(engine.tasks_for(seconds, len(batch) * len(blocks)) / len(blocks))
        task = _ScoringTask(engine.share(queries), shares, self.settings, self.groupings and self.groupings[1])
        most_found = len(batch) * min(self.settings.k * len(blocks), self.corpus.count)
        merge = functools.partial(_best_of_blocks, engine.share(query_columns), self.settings.k)
        return blocks.map(engine, shares, task, found).group("row", 1 + most_found // MOST_PAIRS_HELD, merge, types)

    def _weighted(self, batch: Batch) -> WeightedQueries | None:
        """Return None if no passage counts."""
        coded = batch["words"].flatten().dictionary_encode()
        words = coded.dictionary
        statistics = self._statistics(words)
        if not statistics.passages:
            return None
        bags = Documents.from_arrow(as_lists(coded.indices, lengths_of(batch["words"])), batch["counts"])
        bags = replace(bags, context=bytes_to_matrix(batch["context"], np.int8))
        mass = bags.bags(one_sided.idf(statistics.frequencies, statistics.passages)).mass
        codes, has_meaning = self.reader.word_codes(self.engine, words.to_pylist())
        weight = self.settings.context_weight if self.reader.has_context else 0.0
        return WeightedQueries(
            words=words,
            codes=codes,
            bags=bags,
            mass=mass,
            context_weights=weight * np.add.reduceat(mass * has_meaning[bags.words], bags.starts[:-1]),
            groups=self.groupings[0].names(batch) if self.groupings else None,
            mean_length=statistics.length / statistics.passages,
        )

    def _statistics(self, words: pa.Array) -> _Statistics:
        count = functools.partial(_count_passages, self.engine.share(words))
        rows = self.corpus.blocks.map(self.engine, 1, count, {"word": LONG, "passages": LONG, "length": LONG})
        totals = rows.totals(["word"], ["passages", "length"])
        frequencies = np.zeros(len(words) + 1, np.int64)
        frequencies[np.asarray(totals["word"])] = np.asarray(totals["passages"])
        return _Statistics(int(frequencies[_ANY_WORD]), sum(totals["length"].to_pylist()), frequencies[:-1])


def _count_passages(words: Shared[pa.Array], block: PassageBlock, _: int) -> Iterator[Columns]:
    length = block.passages.bags.lengths.sum(where=block.allowed, dtype=np.int64)
    yield {"word": [_ANY_WORD], "passages": [np.count_nonzero(block.allowed)], "length": [length]}
    terms = positions(words.get(), block.terms)
    known = np.flatnonzero(terms >= 0)
    frequencies = block.passages.frequencies(terms[known], block.allowed)
    yield {"word": known, "passages": frequencies, "length": np.zeros_like(known)}


@dataclass(frozen=True)
class _ScoringTask:
    """A share of the queries against a block."""

    queries: Shared[WeightedQueries]
    shares: int
    settings: RankingSettings
    grouping: Grouping | None

    def __call__(self, block: PassageBlock, share: int) -> Iterator[Columns]:
        queries = self.queries.get()
        rows = np.arange(share, len(queries.bags), self.shares)
        if len(rows) and block.allowed.any():
            yield from BlockScorer(block, queries, rows, self.settings).find(self.grouping)


def _best_of_blocks(query_columns: Shared[Batch], count: int, _: int, found: Batch) -> Iterator[Columns]:
    found = in_order(found.append_column("loss", pa.array(-np.asarray(found["score"]))), ["row", "loss", "document_id"])
    places = ranks(np.asarray(found["row"]))
    best = found.filter(places < count)
    yield columns_of(best) | columns_of(query_columns.get().take(best["row"])) | {"rank": places[places < count] + 1}
