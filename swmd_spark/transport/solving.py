"""Distances between documents, exact or entropic."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I32, I64
from swmd_spark.errors import InputError
from swmd_spark.kernels import entropic, exact
from swmd_spark.kernels.batch import SinkhornBatch, new_batch
from swmd_spark.kernels.entropic import Solutions
from swmd_spark.kernels.partners import RowExtremes
from swmd_spark.kernels.simd import padded
from swmd_spark.kernels.workspace import new_workspace
from swmd_spark.options import option_name
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.tables import TABLE_CELLS, Table, Tables, document


class Distances(NamedTuple):
    """Solved pairs, by document number."""

    left: I64
    right: I64
    distance: F64
    iterations: I32  # Sinkhorn's; 0 for a pair that was solved exactly or in the log domain


class Solver:
    """Solves the candidates of a table, for one thread and documents of up to `longest` words."""

    def __init__(self, settings: SolverSettings, longest: int) -> None:
        self.settings = settings
        self.space = new_workspace(longest)
        self._longest = longest

    @cached_property
    def _batch(self) -> SinkhornBatch:
        return new_batch(self._longest)

    def solve(self, table: Table, candidates: I64) -> tuple[F64, I32]:
        """Return each candidate's distance and iterations."""
        if self.settings.solver == "sinkhorn":
            solutions = self.entropic(table, candidates, potentials=False)
            return solutions.cost, solutions.iterations
        distances = np.empty(len(candidates))
        exact.distances(*table.problem, candidates, self.space, distances)
        return distances, np.zeros(len(candidates), np.int32)

    def entropic(self, table: Table, candidates: I64, *, potentials: bool) -> Solutions:
        """Solve the entropic problems to the tolerance, for their costs or else for their `potentials`."""
        count = len(candidates)
        out = Solutions(
            cost=np.empty(count),
            iterations=np.empty(count, np.int32),
            f=np.empty(count * padded(len(table.mass)) if potentials else 0, np.float32),
            g=np.empty(len(table.bags.words) if potentials else 0, np.float32),
        )
        extremes = RowExtremes(
            nearest=np.full(len(table.minima), -1, np.int32),
            largest=np.empty(len(table.minima), np.float32),
        )
        order = np.empty(count, np.int64)
        entropic.solve(*table.problem, candidates, *self._precision, self._batch, extremes, order, out)
        if np.isnan(out.cost).any():
            self._solve_hard_pairs(table, candidates, out)
        return out

    @property
    def _precision(self) -> tuple[float, float]:
        return float(self.settings.epsilon), float(self.settings.tolerance)

    def _solve_hard_pairs(self, table: Table, candidates: I64, out: Solutions) -> None:
        entropic.retry(*table.problem, candidates, *self._precision, self.space, out)
        pair = self.space.pair
        for at in np.flatnonzero(np.isnan(out.cost)).tolist():
            entropic.log_domain(table.costs, table.mass, table.bags, candidates[at], *self._precision, pair, out, at)
            if np.isnan(out.cost[at]):
                raise InputError(
                    f"Sinkhorn cannot reach {option_name('tolerance')} {self.settings.tolerance:g} at "
                    f"{option_name('epsilon')} {self.settings.epsilon:g}, with costs up to {table.costs.max():.3g}. "
                    f"Raise {option_name('epsilon')}, or set {option_name('solver')} to exact."
                )


def longest(*groups: Documents) -> int:
    """Return the most distinct words in any of the documents."""
    return max(int(documents.lengths.max(initial=1)) for documents in groups)


def all_pairs(
    metric: Metric, left: Documents, right: Documents, settings: SolverSettings, first: I64 | None = None
) -> Iterator[Distances]:
    """Yield the distances from each left document to every right one, or to those from first[left] on."""
    solver = Solver(settings, longest(left, right))
    tables = Tables(metric).shared(
        left.bags(metric.weights), np.arange(len(left)), right.bags(metric.weights), np.arange(len(right))
    )
    for query, run, table in tables:
        chosen = np.arange(0 if first is None else np.searchsorted(run, first[query]), len(run))
        if len(chosen):
            distances, iterations = solver.solve(table, chosen)
            distances += metric.context_costs(left.context[query : query + 1], right.context[run[chosen]])
            yield Distances(np.full(len(chosen), query), run[chosen], distances, iterations)


def paired_tables(metric: Metric, left: Documents, right: Documents) -> Iterator[tuple[I64, Table]]:
    """Yield rows, and a table with the right document of each, until every row has met its left document.

    Equal left documents share a table.
    """
    distinct, numbers = left.distinct()
    queries = distinct.bags(metric.weights)
    corpus = right.bags(metric.weights)
    lengths = right.lengths
    tables = Tables(metric)
    rows_by_query = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers)))[:-1]
    for query, partners in enumerate(rows_by_query):
        words, mass = document(queries, query)
        cells = np.cumsum(lengths[partners]) * padded(len(words))
        for run in np.split(partners, np.flatnonzero(np.diff(cells // TABLE_CELLS)) + 1):
            yield run, tables.one(words, mass, corpus, run)


def listed_pairs(metric: Metric, left: Documents, right: Documents, settings: SolverSettings) -> Distances:
    """Return the distance from each left document to the right one in the same row."""
    rows = np.arange(len(left))
    solver = Solver(settings, longest(left, right))
    result = Distances(rows, rows, np.empty(len(rows)), np.empty(len(rows), np.int32))
    for run, table in paired_tables(metric, left, right):
        result.distance[run], result.iterations[run] = solver.solve(table, np.arange(len(run)))
    result.distance[:] += metric.context_costs(left.context, right.context)
    return result
