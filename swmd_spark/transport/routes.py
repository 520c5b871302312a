"""The ways in which queries find their candidates in a block. Each hands them to the same cascade."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64, Mask
from swmd_spark.kernels import codes, costs
from swmd_spark.settings.distance import CentroidSearch
from swmd_spark.transport import lists
from swmd_spark.transport.cascade import Candidates, Cascade
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.lists import Lists, Sieve, lowest
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.searchable import Searchable
from swmd_spark.transport.tables import Table, Tables, document

_GAP_CELLS = 1 << 25  # 128 MiB of gaps from queries' contexts to documents'
_NO_GAPS = np.empty(0, np.float32)
_FEW_QUERIES = 3  # gain nothing by sharing their tables' columns
_FEW_CANDIDATES = 1 / 64  # the share of a block that is better served by a table of its own
_LIGHT, _LIGHT_DEPTH = 0.85, 32  # under this share of the bound at this depth, words alone rule most documents out
_LONGEST_QUERY = 128  # words; the lists of a longer one reach most documents
_LEAST_SHARE = 1 / 32  # of a block that a filter must leave, for its lists to pay
# For each candidate that a first pass may solve: those that get a table, and those that are drawn from the lists.
_TABLED, _DRAWN = 3, 24
_SEED_EFFORT = 20  # candidates that the first pass of an exact search may solve
_ENTRIES, _LEAST_ENTRIES = 1 / 160, 1 / 8  # that it reads for each of those and each document, and at least


class Queries(NamedTuple):
    documents: Documents  # distinct
    limits: F64  # the distance beyond which each wants nothing; it falls as the search goes on
    skipped: I64  # a document that each does not want, or -1; it may be found all the same


class Search:
    """Queries against one block, in one thread. Candidates are numbers of sets of the block's `copies`."""

    def __init__(self, metric: Metric, queries: Queries, block: Searchable, cascade: Cascade) -> None:
        self._metric, self._block, self._cascade, self._tables = metric, block, cascade, Tables(metric)
        self._queries, self._codes = queries.documents.bags(metric.weights), queries.documents.context
        self._documents, self._limits, self._skipped = queries
        self._factor = metric.context_factor(width) if (width := self._codes.shape[1]) else 0.0
        self._found: list[tuple[int, I64, F64]] = [(0, np.empty(0, np.int64), np.empty(0))]

    def found(self) -> tuple[I64, I64, F64]:
        """Return (query, set, distance) for at least the wanted neighbours of each query, ties included."""
        queries, sets, distances = zip(*self._found, strict=True)
        return np.repeat(queries, list(map(len, sets))), np.concatenate(sets), np.concatenate(distances)

    def run(self, queries: I64, span: slice) -> None:
        """Search a span of the sets, by the cheapest route."""
        settings, wanted, count = self._cascade.settings, self._cascade.wanted or 0, span.stop - span.start
        if not count or not len(queries):
            return
        if isinstance(settings, CentroidSearch) and count > (most := max(settings.centroids, wanted)):
            self._by_centroids(queries, np.arange(span.start, span.stop), most)
            return
        held, drawn = len(self._block.context.norms), _DRAWN * max(wanted, settings.shortlist or 0)
        if self._block.lists and count >= max(lists.FEWEST_DOCUMENTS, _LEAST_SHARE * held, 2 * drawn):
            short = np.diff(self._queries.starts)[queries] <= _LONGEST_QUERY
            queries = np.union1d(queries[~short], self._by_lists(self._block.lists, queries[short], span))
        if len(queries):
            self._by_scan(queries, np.arange(span.start, span.stop))

    def _by_scan(self, queries: I64, sets: I64) -> None:
        """Every candidate meets the relaxed bound, unless the context alone rules out most of them."""
        distinct, copies = self._block.copies.distinct[sets], self._copies(sets)
        for some, gaps in self._context_gaps(queries, distinct):
            pairs = zip(some.tolist(), gaps, strict=True)
            left = some[[not self._by_context(query, sets, own, len(some) <= _FEW_QUERIES) for query, own in pairs]]
            for query, run, table in self._tables.shared(self._queries, left, self._block.bags, distinct):
                first = 0 if len(run) == len(sets) else int(distinct.searchsorted(run[0]))
                own, row = slice(first, first + len(run)), some.searchsorted(query)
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

    def _by_lists(self, held: Lists, queries: I64, span: slice) -> I64:
        """Only documents with near words go on. Return the queries for which that is most of them, untouched."""
        if not len(queries):
            return queries
        block, asking = self._block, self._documents.take(queries).bags(self._metric.weights)
        limits = np.full(len(queries), np.inf) if self._cascade.is_rough else self._limits[queries]
        near = held.near_words(self._metric, asking, limits)
        allowed = np.full(count := len(block.context.norms), span.stop - span.start == count)
        if not allowed[0]:
            allowed[block.copies.distinct[span]] = True
        longest = int(np.diff(asking.starts).max()), block.longest
        sieve, left = Sieve(held.postings, block.bags, near, allowed, self._factor, longest), []
        light = self._limits[queries] < _LIGHT * near.bounds(asking, _LIGHT_DEPTH)
        for query, gaps in self._gaps_where_needed(queries, light | (not self._factor)):
            mark, fates = len(self._found), self._cascade.fates.copy()
            if (drawn := self._draw(sieve, query, gaps, span)) is None:
                left.append(query)
                self._found[mark:], self._cascade.fates = [], fates
            else:
                fate = "shortlist" if self._cascade.is_rough else "list_bound"
                self._cascade.fates[fate] += span.stop - span.start - drawn
        return np.array(left, np.int64)

    def _gaps_where_needed(self, queries: I64, light: Mask) -> Iterator[tuple[int, F32]]:
        """Yield each query with its gaps to every document, or with none if it is `light`."""
        yield from ((query, _NO_GAPS) for query in queries[light].tolist())
        if not light.all():
            for some, gaps in self._context_gaps(queries[~light], np.arange(len(self._block.context.norms))):
                yield from zip(some.tolist(), map(np.ascontiguousarray, gaps), strict=True)

    def _draw(self, sieve: Sieve, query: int, gaps: F32, span: slice) -> int | None:
        """Solve the likeliest candidates, and then all that could beat them. Return their number, if the lists served.

        A shortlist ends after the first pass.
        """
        cascade, best, seeds = self._cascade, self._best(query), np.empty(0, np.int64)
        farthest = sieve.begin(*document(self._queries, query), best[-1], guess=cascade.is_rough)
        if cascade.wanted and (cascade.is_rough or best[-1] > farthest):
            effort = max(cascade.wanted, cascade.settings.shortlist or _SEED_EFFORT)
            entries = len(sieve.allowed) * max(_LEAST_ENTRIES, effort * _ENTRIES)
            documents, bounds = sieve.likeliest(gaps, _DRAWN * effort, entries)
            if len(documents) < cascade.wanted:
                return None
            seeds = documents[lowest(bounds, _TABLED * effort)]
            self._solve_listed(query, self._sets(seeds, span), self._gaps_to(query, seeds), best)
            if cascade.is_rough:
                return len(seeds)
        limit = cascade.exact_limit(best[-1])
        sieve.allowed[seeds] = False
        drawn = sieve.within(gaps, limit)
        sieve.allowed[seeds] = True
        if drawn is None:
            return None
        sets, copies = self._sets(drawn[0], span), self._block.copies
        kept = np.flatnonzero((copies.members[copies.starts[sets]] != self._skipped[query]) | (copies.sizes(sets) > 1))
        own = self._gaps_to(query, drawn[0][kept])
        if self._factor and not len(gaps):
            within = drawn[1][kept] + self._factor * own.astype(np.float64) <= limit
            kept, own = kept[within], own[within]
        self._solve_listed(query, sets[kept], own, best)
        return len(seeds) + len(kept)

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
