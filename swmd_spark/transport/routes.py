"""The ways in which queries find their candidates in a block. Each hands them to the same cascade."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64, Mask
from swmd_spark.kernels import codes, costs
from swmd_spark.settings.distance import CentroidSearch
from swmd_spark.transport import lists
from swmd_spark.transport.cascade import Candidates, Pruner
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.lists import ListReader, Lists, lowest
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.searchable import Searchable
from swmd_spark.transport.tables import Table, Tables, document

_GAP_CELLS = 1 << 25  # 128 MiB of gaps from queries' contexts to documents'
_NO_GAPS = np.empty(0, np.float32)
_FEW_QUERIES = 3  # gain nothing by sharing their tables' columns
_FEW_CANDIDATES = 1 / 64  # the share of a block that is better served by a table of its own
_SMALL_LIMIT = 0.85  # under this share of the lists' bound, words alone rule most documents out
_SMALL_LIMIT_DEPTH = 32  # of that bound
_LONGEST_QUERY = 128  # words; the lists of a longer one reach most documents
_LEAST_SHARE = 1 / 32  # of a block that a filter must leave, for its lists to pay
_BLOCK_TO_DRAWN = 2  # and the least ratio of its documents to those that a first pass draws
_SEEDS = 20  # an exact search first looks for at least so many good candidates, to find a limit
_TABLED_A_SEED = 3
_DRAWN_A_SEED = 24
_DRAWN_A_PLACE = 14  # on a shortlist
_ENTRIES = 1 / 160  # that a first pass reads, for each document of the block and each seed or place
_LEAST_ENTRIES = 1 / 8


class _FirstPass(NamedTuple):
    """The effort spent on a query's likeliest candidates."""

    entries: float  # of the lists, for each document of the block
    drawn: int  # documents that the lists give
    tabled: int  # the best of those, which go on to the cascade

    @classmethod
    def of(cls, cascade: Pruner) -> "_FirstPass":
        """A shortlist is chosen here and not by the cascade, whose lower bounds rank worse than the lists' estimate."""
        if cascade.is_approximate:
            places = max(cascade.wanted or 0, cascade.settings.shortlist or 0)
            return cls(max(_LEAST_ENTRIES, places * _ENTRIES), _DRAWN_A_PLACE * places, places)
        seeds = max(cascade.wanted or 0, _SEEDS)
        return cls(max(_LEAST_ENTRIES, seeds * _ENTRIES), _DRAWN_A_SEED * seeds, _TABLED_A_SEED * seeds)


def longest_listed_shortlist(documents: int) -> int:
    """Return the longest shortlist that a block of so many documents draws from its lists, and not by a scan."""
    return documents // (_BLOCK_TO_DRAWN * _DRAWN_A_PLACE)


class Queries(NamedTuple):
    documents: Documents  # distinct
    limits: F64  # the distance beyond which each wants nothing; it falls as the search goes on
    skipped: I64  # a document that each does not want, or -1; it may be found all the same


class Search:
    """Queries against one block, in one thread. Candidates are numbers of sets of the block's `copies`."""

    def __init__(self, metric: Metric, queries: Queries, block: Searchable, cascade: Pruner) -> None:
        self._metric = metric
        self._block = block
        self._cascade = cascade
        self._tables = Tables(metric)
        self._queries = queries.documents.bags(metric.weights)
        self._codes = queries.documents.context
        self._documents, self._limits, self._skipped = queries
        width = self._codes.shape[1]
        self._factor = metric.context_factor(width) if width else 0.0
        self._first_pass = _FirstPass.of(cascade)
        self._found: list[tuple[int, I64, F64]] = [(0, np.empty(0, np.int64), np.empty(0))]

    def found(self) -> tuple[I64, I64, F64]:
        """Return (query, set, distance) for at least the wanted neighbours of each query, ties included."""
        queries, sets, distances = zip(*self._found, strict=True)
        return np.repeat(queries, list(map(len, sets))), np.concatenate(sets), np.concatenate(distances)

    def run(self, queries: I64, span: slice) -> None:
        """Search a span of the sets, by the cheapest route."""
        settings = self._cascade.settings
        wanted = self._cascade.wanted or 0
        count = span.stop - span.start
        if not count or not len(queries):
            return
        if isinstance(settings, CentroidSearch) and count > max(settings.centroids, wanted):
            self._by_centroids(queries, np.arange(span.start, span.stop), max(settings.centroids, wanted))
            return
        drawn = self._first_pass.drawn if wanted else 0
        fewest = max(lists.FEWEST_DOCUMENTS, _LEAST_SHARE * len(self._block.context.norms), _BLOCK_TO_DRAWN * drawn)
        if self._block.lists and count >= fewest:
            short = np.diff(self._queries.starts)[queries] <= _LONGEST_QUERY
            queries = np.union1d(queries[~short], self._by_lists(self._block.lists, queries[short], span))
        if len(queries):
            self._by_scan(queries, np.arange(span.start, span.stop))

    def _by_scan(self, queries: I64, sets: I64) -> None:
        """Every candidate meets the relaxed bound, unless the context alone rules out most of them."""
        distinct = self._block.copies.distinct[sets]
        copies = self._copies(sets)
        for some, gaps in self._context_gaps(queries, distinct):
            pairs = zip(some.tolist(), gaps, strict=True)
            left = some[[not self._by_context(query, sets, own, len(some) <= _FEW_QUERIES) for query, own in pairs]]
            for query, run, table in self._tables.shared(self._queries, left, self._block.bags, distinct):
                first = 0 if len(run) == len(sets) else int(distinct.searchsorted(run[0]))
                own = slice(first, first + len(run))
                row = some.searchsorted(query)
                self._solve(query, table, sets[own], copies[own], gaps[row, own], self._best(query))

    def _by_context(self, query: int, sets: I64, gaps: F32, anyway: bool) -> bool:
        """Solve the candidates whose context term is within the limit, if they are few or `anyway`. Tell if it did."""
        if not anyway and (not self._factor or self._limits[query] == np.inf):
            return False
        kept = np.flatnonzero(np.multiply(gaps, self._factor, dtype=np.float64) <= self._limits[query])
        if not anyway and len(kept) > _FEW_CANDIDATES * len(sets):
            return False
        self._cascade.fates["context_bound"] += len(sets) - len(kept)
        self._solve_listed(query, sets[kept], gaps[kept], self._best(query))
        return True

    def _by_centroids(self, queries: I64, sets: I64, most: int) -> None:
        """Only the `most` candidates that are nearest by centroid and context go on, with ties to the first."""
        distinct = self._block.copies.distinct[sets]
        centres = Tables(Metric(self._block.centroids(self._metric)[distinct], squared=self._metric.squared))
        rows = centres.costs_from(costs.centroids(self._metric.points, self._queries)[queries])
        for some, gaps in self._context_gaps(queries, distinct):
            for query, own in zip(some.tolist(), gaps, strict=True):
                chosen = lowest(next(rows) + self._factor * own.astype(np.float64), most)
                self._solve_listed(query, sets[chosen], own[chosen], self._best(query))
        self._cascade.fates["shortlist"] += len(queries) * (len(sets) - most)

    def _by_lists(self, block_lists: Lists, queries: I64, span: slice) -> I64:
        """Only documents with near words go on. Return the queries for which that is most of them, untouched."""
        if not len(queries):
            return queries
        block = self._block
        query_bags = self._documents.take(queries).bags(self._metric.weights)
        limits = np.full(len(queries), np.inf) if self._cascade.is_approximate else self._limits[queries]
        near = block_lists.near_words(self._metric, query_bags, limits, block.near_word_cache)
        count = len(block.context.norms)
        allowed = np.full(count, span.stop - span.start == count)
        if not allowed[0]:
            allowed[block.copies.distinct[span]] = True
        longest = int(np.diff(query_bags.starts).max()), block.longest
        reader = ListReader(block_lists.postings, block.bags, near, allowed, self._factor, longest)
        left = []
        by_words_alone = self._limits[queries] < _SMALL_LIMIT * near.bounds(query_bags, _SMALL_LIMIT_DEPTH)
        for query, gaps in self._gaps_where_needed(queries, by_words_alone | (not self._factor)):
            mark = len(self._found)
            fates = self._cascade.fates.copy()
            drawn = self._draw(reader, query, gaps, span)
            if drawn is None:
                left.append(query)
                self._found[mark:] = []
                self._cascade.fates = fates
            else:
                fate = "shortlist" if self._cascade.is_approximate else "list_bound"
                self._cascade.fates[fate] += span.stop - span.start - drawn
        return np.array(left, np.int64)

    def _gaps_where_needed(self, queries: I64, by_words_alone: Mask) -> Iterator[tuple[int, F32]]:
        """Yield each query with its gaps to every document, or with none if it is searched `by_words_alone`."""
        yield from ((query, _NO_GAPS) for query in queries[by_words_alone].tolist())
        if not by_words_alone.all():
            for some, gaps in self._context_gaps(queries[~by_words_alone], np.arange(len(self._block.context.norms))):
                yield from zip(some.tolist(), map(np.ascontiguousarray, gaps), strict=True)

    def _draw(self, reader: ListReader, query: int, gaps: F32, span: slice) -> int | None:
        """Solve the likeliest candidates, and then all that could beat them. Return their number, if the lists served.

        A shortlist ends after the first pass.
        """
        cascade = self._cascade
        best = self._best(query)
        seeds = np.empty(0, np.int64)
        farthest = reader.begin(*document(self._queries, query), best[-1], guess=cascade.is_approximate)
        if cascade.wanted and (cascade.is_approximate or best[-1] > farthest):
            entries, drawn_count, tabled = self._first_pass
            documents, bounds = reader.likeliest(gaps, drawn_count, entries * len(reader.allowed))
            if len(documents) < cascade.wanted:
                return None
            seeds = documents[lowest(bounds, tabled)]
            self._solve_listed(query, self._sets(seeds, span), self._gaps_to(query, seeds), best)
            if cascade.is_approximate:
                return len(seeds)
        limit = cascade.exact_limit(best[-1])
        reader.allowed[seeds] = False
        drawn = reader.within(gaps, limit)
        reader.allowed[seeds] = True
        if drawn is None:
            return None
        return len(seeds) + self._solve_survivors(query, *drawn, len(gaps) > 0, span, best)

    def _solve_survivors(
        self, query: int, documents: I64, bounds: F64, with_context: bool, span: slice, best: F64
    ) -> int:
        """Solve the documents that the lists' `bounds` left, and return how many were not ruled out at once."""
        sets = self._sets(documents, span)
        copies = self._block.copies
        is_skipped = (copies.members[copies.starts[sets]] == self._skipped[query]) & (copies.sizes(sets) == 1)
        kept = np.flatnonzero(~is_skipped)
        gaps = self._gaps_to(query, documents[kept])
        if self._factor and not with_context:
            within = bounds[kept] + self._factor * gaps.astype(np.float64) <= self._cascade.exact_limit(best[-1])
            kept = kept[within]
            gaps = gaps[within]
        self._solve_listed(query, sets[kept], gaps, best)
        return len(kept)

    def _sets(self, distinct: I64, span: slice) -> I64:
        if span.stop - span.start == len(self._block.context.norms):
            return span.start + distinct
        return span.start + np.searchsorted(self._block.copies.distinct[span], distinct)

    def _context_gaps(self, queries: I64, distinct: I64) -> Iterator[tuple[I64, F32]]:
        """Yield runs of the queries, with the squared gaps from their codes to those of some distinct documents."""
        if not self._factor:
            yield queries, np.broadcast_to(np.float32(0), (len(queries), len(distinct)))
            return
        width = codes.gap_width(len(distinct))
        step = min(len(queries), max(1, _GAP_CELLS // width))
        room = np.empty(step * width, np.float32)
        for first in range(0, len(queries), step):
            some = queries[first : first + step]
            yield some, codes.squared_gaps(self._codes[some], self._block.context, distinct, room)

    def _gaps_to(self, query: int, distinct: I64) -> F32:
        return next(self._context_gaps(np.array([query]), distinct))[1][0] if len(distinct) else _NO_GAPS

    def _best(self, query: int) -> F64:
        return np.full(self._cascade.wanted or 1, self._limits[query])

    def _solve_listed(self, query: int, sets: I64, gaps: F32, best: F64) -> None:
        """Solve a query's own candidates, on tables of their words alone."""
        words, mass = document(self._queries, query)
        for run, table in self._tables.listed(words, mass, self._block.bags, self._block.copies.distinct[sets]):
            self._solve(query, table, sets[run], self._copies(sets[run]), gaps[run], best)

    def _copies(self, sets: I64) -> I64:
        """With no count, candidates take no place among the best, and the limit stays where it is."""
        return self._block.copies.sizes(sets) if self._cascade.wanted else np.zeros(len(sets), np.int64)

    def _solve(self, query: int, table: Table, sets: I64, copies: I64, gaps: F32, best: F64) -> None:
        context = np.multiply(gaps, self._factor, dtype=np.float64) if self._factor else np.zeros(len(sets))
        candidates, distances = self._cascade.run(Candidates(table, copies, context), best)
        near = distances <= best[-1]
        self._found.append((query, sets[candidates[near]], distances[near]))
        self._limits[query] = best[-1]
