"""Distances between documents, exact or entropic."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I32, I64
from swmd_spark.errors import InputError
from swmd_spark.kernels import entropic, exact
from swmd_spark.kernels.batch import Batch, new_batch
from swmd_spark.kernels.entropic import Solutions
from swmd_spark.kernels.simd import padded
from swmd_spark.kernels.workspace import new_workspace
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
        self.settings, self.space, self._longest = settings, new_workspace(longest), longest

    @cached_property
    def _batch(self) -> Batch:
        return new_batch(self._longest)

    def solve(self, table: Table, candidates: I64) -> tuple[F64, I32]:
        """Return each candidate's distance and iterations."""
        if self.settings.solver == "sinkhorn":
            return self.entropic(table, candidates, potentials=False)[:2]
        distances = np.empty(len(candidates))
        exact.distances(*table.problem, candidates, self.space, distances)
        return distances, np.zeros(len(candidates), np.int32)

    def entropic(self, table: Table, candidates: I64, *, potentials: bool) -> Solutions:
        """Solve the entropic problems. Every cost that comes back is finite and has met the tolerance."""
        mass, bags = table.mass, table.bags
        count, precision = len(candidates), (float(self.settings.epsilon), float(self.settings.tolerance))
        f, g = (np.empty(size * potentials, np.float32) for size in (count * padded(len(mass)), len(bags.words)))
        out = Solutions(np.empty(count), np.empty(count, np.int32), f, g)
        entropic.solve(*table.problem, candidates, *precision, self._batch, np.empty(count, np.int64), out)
        if np.isnan(out.cost).any():
            self._solve_hard_pairs(table, candidates, precision, out)
        return out

    def _solve_hard_pairs(self, table: Table, candidates: I64, precision: tuple[float, float], out: Solutions) -> None:
        costs, _, mass, bags = table.problem
        entropic.retry(*table.problem, candidates, *precision, self.space, out)
        for at in np.flatnonzero(np.isnan(out.cost)).tolist():
            entropic.log_domain(costs, mass, bags, candidates[at], *precision, self.space.pair, out, at)
            if np.isnan(out.cost[at]):
                raise InputError(
                    f"Sinkhorn cannot reach --tolerance {self.settings.tolerance:g} at --epsilon "
                    f"{self.settings.epsilon:g}, with costs up to {costs.max():.3g}. "
                    "Raise --epsilon, or use --solver exact."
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
    queries, corpus, lengths = distinct.bags(metric.weights), right.bags(metric.weights), right.lengths
    tables = Tables(metric)
    for query, partners in enumerate(
        np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers)))[:-1]
    ):
        words, mass = document(queries, query)
        cells = np.cumsum(lengths[partners]) * padded(len(words))
        for run in np.split(partners, np.flatnonzero(np.diff(cells // TABLE_CELLS)) + 1):
            yield run, tables.one(words, mass, corpus, run)


def listed_pairs(metric: Metric, left: Documents, right: Documents, settings: SolverSettings) -> Distances:
    """Return the distance from each left document to the right one in the same row."""
    rows, solver = np.arange(len(left)), Solver(settings, longest(left, right))
    result = Distances(rows, rows, np.empty(len(rows)), np.empty(len(rows), np.int32))
    for run, table in paired_tables(metric, left, right):
        result.distance[run], result.iterations[run] = solver.solve(table, np.arange(len(run)))
    result.distance[:] += metric.context_costs(left.context, right.context)
    return result
