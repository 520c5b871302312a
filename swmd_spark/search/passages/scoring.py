"""What one task of a search does: some queries meet a block of passages."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I32, I64, Mask
from swmd_spark.columns import DOUBLE, INT, LONG, TEXT, Columns, Types, as_lists, as_mask, bytes_to_matrix, positions
from swmd_spark.documents.metadata import metadata_column
from swmd_spark.search.passages.block import PassageBlock
from swmd_spark.search.within import Grouping, numbered
from swmd_spark.settings.search import RankingSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.one_sided import Routes
from swmd_spark.transport.passages import NearTerms, PassageQuery, PassageRanker, Ranking

FLOW_TYPES = {"query_word": TEXT, "document_word": TEXT, "mass": DOUBLE, "similarity": DOUBLE}
_NO_TERMS = NearTerms(np.empty(0, np.int32), np.empty(0))
_LEAST_MASS = 1e-9  # of a flow that is written
_HITS_A_BATCH = 10_000


def found_types(document_types: Types, settings: RankingSettings) -> Types:
    """Return the columns of what a task finds, in which `row` is the query."""
    types = {"row": LONG, "score": DOUBLE, "passage_start": INT, "passage_end": INT}
    types |= {f"document_{name}": document_types[name] for name in ("id", "label", *metadata_column(document_types))}
    return types | ({"context_score": DOUBLE, "flows": pa.list_(pa.struct(FLOW_TYPES))} if settings.explain else {})


class WeightedQueries(NamedTuple):
    """Queries whose words have been weighed by the whole corpus."""

    words: pa.Array  # distinct
    codes: pa.Array  # of each word; NULL if it matches only itself
    bags: Documents  # of places among the `words`, with the context
    mass: F64  # of each entry of the bags
    context_weights: F64  # of each query
    groups: pa.Array | None  # the name of each query's group
    mean_length: float  # of the corpus's passages


class BlockScorer:
    """Finds the best documents of one block for some `rows` of the queries."""

    def __init__(self, block: PassageBlock, queries: WeightedQueries, rows: I64, settings: RankingSettings) -> None:
        self._block = block
        self._queries = queries
        self._rows = rows
        self._explains = settings.explain
        self._ranker = PassageRanker(block.passages, queries.mean_length, settings.k)
        self._near = self._near_terms(np.unique(queries.bags.take(rows).words))

    def find(self, grouping: Grouping | None) -> Iterator[Columns]:
        """Yield batches of `found_types`. A query meets only its own group of the corpus."""
        found = _Found(self._block)
        for rows, allowed in self._meetings(grouping):
            passages = np.flatnonzero(allowed)
            for row, query in self._as_queries(rows, passages) if len(passages) else ():
                ranking = self._ranker.rank(query, allowed, passages)
                found.add(row, ranking, self._explanation(row, query, ranking) if self._explains else None)
                if found.count >= _HITS_A_BATCH:
                    yield found.columns()
                    found = _Found(self._block)
        if found.count:
            yield found.columns()

    def _meetings(self, grouping: Grouping | None) -> Iterator[tuple[I64, Mask]]:
        """Yield the queries of each group, and the passages that they may meet."""
        block = self._block
        if grouping is None or self._queries.groups is None:
            yield self._rows, block.allowed
            return
        query_groups, passage_groups = numbered(self._queries.groups.take(self._rows), block.groups(grouping))
        for group in np.unique(query_groups):
            yield self._rows[query_groups == group], block.allowed & (passage_groups == group)

    def _near_terms(self, words: I32) -> dict[int, NearTerms]:
        """Return the block's terms that each word may go to. The word itself is first, whatever its code."""
        codes = self._queries.codes.take(words)
        coded_words = words[as_mask(codes.is_valid())].tolist()
        near_coded = self._block.passages.near_terms(bytes_to_matrix(codes.drop_null(), np.int8))
        near = dict.fromkeys(words.tolist(), _NO_TERMS) | dict(zip(coded_words, near_coded, strict=True))
        own_terms = positions(self._queries.words.take(words), self._block.terms)
        for word, own in zip(words[own_terms >= 0].tolist(), own_terms[own_terms >= 0].astype(np.int32), strict=True):
            terms, similarities = near[word]
            near[word] = NearTerms(np.append(own, terms[terms != own]), np.append(1.0, similarities[terms != own]))
        return near

    def _as_queries(self, rows: I64, passages: I64) -> Iterator[tuple[int, PassageQuery]]:
        queries = self._queries
        bags = queries.bags
        passage_count = len(self._block.allowed)
        spread_gaps = np.zeros(passage_count, np.float32)
        all_gaps = self._block.passages.context.sketch_gaps(bags.context[rows], passages)
        for row, gaps in zip(rows.tolist(), all_gaps, strict=True):
            weight = float(queries.context_weights[row])
            if not weight:
                gaps = gaps[:0]
            elif len(passages) < passage_count:
                spread_gaps[passages] = gaps
                gaps = spread_gaps
            span = slice(bags.starts[row], bags.starts[row + 1])
            near = [self._near[word] for word in bags.words[span].tolist()]
            routes = Routes(
                word=np.repeat(np.arange(len(near)), [len(each.terms) for each in near]),
                term=np.concatenate([each.terms for each in near]),
                similarity=np.concatenate([each.similarities for each in near]),
            )
            yield row, PassageQuery(queries.mass[span], routes, weight, bags.context[row], gaps)

    def _explanation(self, row: int, query: PassageQuery, ranking: Ranking) -> Columns:
        """Return each hit's flows. What a query word could not place goes to no word, so the masses sum to 1."""
        routes = query.routes
        hit_count = len(ranking.passages)
        word_count = len(query.mass)
        owners, used, shares = self._ranker.plans(query, ranking.passages)
        cells = owners * word_count + routes.word[used]
        shares_left = 1 - np.bincount(cells, shares, hit_count * word_count)
        cells_left = np.flatnonzero(shares_left > _LEAST_MASS)
        nowhere = np.full(len(cells_left), -1)

        cells = np.append(cells, cells_left)
        order = np.argsort(cells, kind="stable")
        hits, words = np.divmod(cells[order], word_count)
        terms = np.append(routes.term[used], nowhere)[order]
        bags = self._queries.bags
        flows = {
            "query_word": self._queries.words.take(bags.words[bags.starts[row] + words]),
            "document_word": self._block.terms.take(pa.array(terms, mask=terms < 0)),
            "mass": query.mass[words] * np.append(shares, shares_left[cells_left])[order],
            "similarity": np.append(routes.similarity[used], np.zeros(len(cells_left)))[order],
        }
        entries = pa.record_batch(flows).to_struct_array()
        return {
            "context_score": pa.array(self._ranker.context_scores(query, ranking.passages)),
            "flows": as_lists(entries, np.bincount(hits, minlength=hit_count)),
        }


class _Found:
    """The hits of some queries in one block."""

    def __init__(self, block: PassageBlock) -> None:
        self.count = 0
        self._block = block
        self._rows: list[int] = []
        self._rankings: list[Ranking] = []
        self._explanations: list[Columns] = []

    def add(self, row: int, ranking: Ranking, explanation: Columns | None) -> None:
        self.count += len(ranking.passages)
        self._rows.append(row)
        self._rankings.append(ranking)
        if explanation:
            self._explanations.append(explanation)

    def columns(self) -> Columns:
        block = self._block
        passages = np.concatenate([ranking.passages for ranking in self._rankings])
        documents = block.table.take(block.passages.bags.documents[passages])
        columns = {
            "row": np.repeat(self._rows, [len(ranking.passages) for ranking in self._rankings]),
            "score": np.concatenate([ranking.scores for ranking in self._rankings]),
            "passage_start": block.spans["start"].take(passages),
            "passage_end": block.spans["end"].take(passages),
        }
        for name in self._explanations[0] if self._explanations else ():
            columns[name] = pa.concat_arrays([each[name] for each in self._explanations])
        return columns | {f"document_{name}": documents[name] for name in documents.schema.names}
