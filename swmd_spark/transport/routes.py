"""The ways in which queries find their candidates in a block. Each hands them to the same cascade."""

from collections.abc import Iterator

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.kernels import costs
from swmd_spark.settings.distance import CentroidSearch
from swmd_spark.transport.cascade import Candidates, Cascade
from swmd_spark.transport.context import squared_gaps
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.searchable import Searchable
from swmd_spark.transport.tables import Table, Tables, document

_GAP_CELLS = 1 << 24  # of a matrix from queries to documents
_FEW_QUERIES = 3  # gain nothing by sharing their tables' columns


class Search:
    """Distinct queries against one block, in one thread. Candidates are numbers of sets of the block's `copies`.

    Each query's entry in `limits` is the distance beyond which it wants nothing, and falls as the search goes on.
    """

    def __init__(self, metric: Metric, queries: Documents, limits: F64, block: Searchable, cascade: Cascade) -> None:
        self._metric, self._limits, self._block, self._cascade = metric, limits, block, cascade
        self._queries, self._codes = queries.bags(metric.weights), queries.context
        self._tables, self._factor = Tables(metric), metric.context_factor(queries.context.shape[1])
        self._found: list[tuple[I64, I64, F64]] = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]

    def found(self) -> tuple[I64, I64, F64]:
        """Return (query, set, distance) for at least the wanted neighbours of each query, ties included."""
        queries, sets, distances = zip(*self._found, strict=True)
        return np.concatenate(queries), np.concatenate(sets), np.concatenate(distances)

    def run(self, queries: I64, span: slice) -> None:
        """Search a span of the sets, by the cheapest route."""
        settings, count = self._cascade.settings, span.stop - span.start
        if isinstance(settings, CentroidSearch) and count > (
            most := max(settings.centroids, self._cascade.wanted or 0)
        ):
            self._by_centroids(queries, np.arange(span.start, span.stop), most)
        elif count:
            self._by_scan(queries, np.arange(span.start, span.stop))

    def _by_scan(self, queries: I64, sets: I64) -> None:
        """Every candidate meets the relaxed bound."""
        distinct = self._block.copies.distinct[sets]
        for some, gaps in self._context_gaps(queries, distinct):
            if len(some) <= _FEW_QUERIES:
                for query, own in zip(some.tolist(), gaps, strict=True):
                    self._solve_listed(query, sets, own, self._best(query))
                continue
            for query, run, table in self._tables.shared(self._queries, some, self._block.bags, distinct):
                first = int(np.searchsorted(distinct, run[0]))
                own = slice(first, first + len(run))
                self._solve(query, table, sets[own], gaps[np.searchsorted(some, query), own], self._best(query))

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

    def _context_gaps(self, queries: I64, distinct: I64) -> Iterator[tuple[I64, F32]]:
        """Yield runs of the queries, with the squared gaps from their codes to those of some distinct documents."""
        if not self._factor or not self._codes.shape[1]:
            yield queries, np.broadcast_to(np.float32(0), (len(queries), len(distinct)))
            return
        codes, step = self._block.context[distinct], max(1, _GAP_CELLS // len(distinct))
        for first in range(0, len(queries), step):
            some = queries[first : first + step]
            yield some, squared_gaps(self._codes[some], codes)

    def _best(self, query: int) -> F64:
        return np.full(self._cascade.wanted or 1, self._limits[query])

    def _solve_listed(self, query: int, sets: I64, gaps: F32, best: F64) -> None:
        """Solve a query's own candidates, on tables of their words alone."""
        words, mass = document(self._queries, query)
        for run, table in self._tables.listed(words, mass, self._block.bags, self._block.copies.distinct[sets]):
            self._solve(query, table, sets[run], gaps[run], best)

    def _solve(self, query: int, table: Table, sets: I64, gaps: F32, best: F64) -> None:
        # With no count, candidates take no place among the best, and the limit stays where it is.
        copies = self._block.copies.sizes(sets) if self._cascade.wanted else np.zeros(len(sets), np.int64)
        given = Candidates(table, copies, np.multiply(gaps, self._factor, dtype=np.float64))
        candidates, distances = self._cascade.run(given, best)
        near = distances <= best[-1]
        self._found.append((np.full(np.count_nonzero(near), query), sets[candidates[near]], distances[near]))
        self._limits[query] = best[-1]


def lowest(values: F64, count: int) -> I64:
    """Return the places of the `count` lowest values, with ties to the first."""
    within = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return within[np.argsort(values[within], kind="stable")[:count]]
