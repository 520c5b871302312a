"""Exact nearest neighbours in one process, by a cascade of lower bounds.

The entropic plan is a feasible plan, so its cost is at least the exact distance, and the same bounds serve it.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I32, I64
from swmd_spark.kernels import exact
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.solving import Solver, longest
from swmd_spark.transport.tables import Table, Tables

# What can become of a pair, in the order of the cascade.
FATES = ("duplicate", "relaxed_bound", "tightened_bound", "shortlist", "sinkhorn_bound", "simplex_bound", "solved")
_SEEDS = 8  # candidates that are ranked for each neighbour wanted, to find a first threshold
_SINKHORN_RUN = 32  # entropic problems solved between looks at the threshold


class Neighbors(NamedTuple):
    """Sorted by query, distance and neighbour."""

    query: I64
    neighbor: I64
    distance: F64
    fates: Counter[str]


class _Cascade:
    """Takes one query at a time through the bounds."""

    def __init__(self, settings: SearchSettings, solver: Solver) -> None:
        self._settings, self._solver = settings, solver
        self.fates: Counter[str] = Counter()
        # A Sinkhorn value may fall short of the true one by a few tolerances.
        self._margin = 1 - min(1.0, 10 * settings.tolerance) if settings.solver == "sinkhorn" else 1.0

    def run(self, table: Table, copies: I32, best: F64, wanted: int | None, context: F64) -> tuple[I64, F64]:
        """Return candidates and distances that include all within the last of `best`, which is kept up to date."""
        relaxed = np.empty(len(copies))
        exact.relaxed_bounds(table.minima, table.bags, relaxed)
        relaxed, self._context = relaxed * self._margin + context, context
        found, budget = [], max(self._settings.shortlist or len(copies), wanted or 0)
        if wanted and best[-1] == np.inf and len(copies) > _SEEDS * wanted:
            seeds, bounds = self._tighten(table, np.argpartition(relaxed, _SEEDS * wanted)[: _SEEDS * wanted], np.inf)
            found.append(self._solve(table, seeds[:wanted], bounds[:wanted], copies, best))
            relaxed[seeds[:wanted]], budget = np.nan, budget - wanted
            self.fates["tightened_bound"] += wanted - len(found[0][0])
        self.fates["relaxed_bound"] += int(np.count_nonzero(relaxed > best[-1]))
        survivors = np.flatnonzero(relaxed <= best[-1])
        candidates, bounds = self._tighten(table, survivors, best[-1])
        found.append(self._solve(table, candidates[:budget], bounds[:budget], copies, best))
        unseen = int(np.count_nonzero(bounds[budget:] <= best[-1]))
        self.fates.update(shortlist=unseen, tightened_bound=len(survivors) - len(found[-1][0]) - unseen)
        return np.concatenate([part[0] for part in found]), np.concatenate([part[1] for part in found])

    def _tighten(self, table: Table, candidates: I64, limit: float) -> tuple[I64, F64]:
        """Return the candidates whose tightened bound is within the limit, and those bounds, ascending."""
        bounds = np.empty(len(candidates))
        exact.tightened_bounds(*table.problem, candidates, self._solver.space.pair, bounds)
        bounds = bounds * self._margin + self._context[candidates]
        kept = np.flatnonzero(bounds <= limit)
        kept = kept[np.argsort(bounds[kept])]
        return candidates[kept], bounds[kept]

    def _solve(self, table: Table, candidates: I64, bounds: F64, copies: I32, best: F64) -> tuple[I64, F64]:
        distances = np.empty(len(candidates))
        if self._settings.solver == "exact" and not self._context.any():
            fates = np.zeros(3, np.int64)
            done = exact.scan(*table.problem, candidates, bounds, copies, best, self._solver.space, distances, fates)
            self.fates.update(dict(zip(FATES[-3:], fates.tolist(), strict=True)))
            return candidates[:done], distances[:done]
        done = 0
        while (stop := int(np.searchsorted(bounds, best[-1], side="right"))) > done:
            run = slice(done, min(stop, done + max(_SINKHORN_RUN, done)))
            distances[run] = self._solver.solve(table, candidates[run])[0] + self._context[candidates[run]]
            more = np.repeat(distances[run], np.minimum(copies[candidates[run]], len(best)))
            best[:], done = np.sort(np.concatenate([best, more]))[: len(best)], run.stop
        self.fates["solved"] += done
        return candidates[:done], distances[:done]


class _Groups:
    """The members of numbered groups, each group's in ascending order."""

    def __init__(self, numbers: I64) -> None:
        self.sizes = np.bincount(numbers)
        self._members, self._starts = np.argsort(numbers, kind="stable"), np.cumsum(self.sizes) - self.sizes

    def expand(self, groups: I64, most: int | None = None) -> tuple[I64, I64]:
        """Return the first `most` members of each listed group, and the place in the list that each came from."""
        sizes = self.sizes[groups] if most is None else np.minimum(self.sizes[groups], most)
        origins = np.repeat(np.arange(len(groups)), sizes)
        offsets = np.arange(len(origins)) - (np.cumsum(sizes) - sizes)[origins]
        return self._members[self._starts[groups][origins] + offsets], origins


def ranks(sorted_keys: I64) -> I64:
    """Return each entry's place, from 0, among the entries with its key."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)


def nearest(
    metric: Metric,
    queries: Documents,
    corpus: Documents,
    settings: SearchSettings,
    *,
    limits: F64 | None = None,
    selves: I64 | None = None,
) -> Neighbors:
    """Find each query's neighbours as brute force would, with ties going to the lower document number.

    `limits` are distances beyond which each query wants nothing. `selves` are corpus documents that each query
    must skip, or -1. Equal documents on either side are solved once.
    """
    limits = np.minimum(
        np.full(len(queries), np.inf) if limits is None else limits,
        np.inf if settings.max_distance is None else settings.max_distance,
    )
    wanted = None if settings.count is None else min(len(corpus), settings.count + (selves is not None))
    (distinct_queries, query_numbers), (distinct_corpus, corpus_numbers) = queries.distinct(), corpus.distinct()
    askers, answers = _Groups(query_numbers), _Groups(corpus_numbers)
    widest = np.zeros(len(distinct_queries))
    np.maximum.at(widest, query_numbers, limits)

    cascade = _Cascade(settings, Solver(settings, longest(queries, corpus)))
    query, neighbor, distance = _search(
        metric, distinct_queries, distinct_corpus, answers.sizes, widest, wanted, cascade
    )
    cascade.fates["duplicate"] = len(queries) * len(corpus) - len(distinct_queries) * len(distinct_corpus)

    neighbor, origins = answers.expand(neighbor, wanted)
    query, second_origins = askers.expand(query[origins])
    neighbor, distance = neighbor[second_origins], distance[origins][second_origins]
    kept = np.flatnonzero((distance <= limits[query]) & (True if selves is None else neighbor != selves[query]))
    kept = kept[np.lexsort((neighbor[kept], distance[kept], query[kept]))]
    if settings.count is not None:
        kept = kept[ranks(query[kept]) < settings.count]
    return Neighbors(query[kept], neighbor[kept], distance[kept], cascade.fates)


def _search(
    metric: Metric,
    queries: Documents,
    corpus: Documents,
    copies: I64,
    limits: F64,
    wanted: int | None,
    cascade: _Cascade,
) -> tuple[I64, I64, F64]:
    """Return (query, neighbour, distance) for at least the wanted neighbours of each query, ties included."""
    # With no count, candidates take no place among the best, and the limit stays where it is.
    copies32 = (copies if wanted else np.zeros_like(copies)).astype(np.int32)
    found: list[tuple[I64, I64, F64]] = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    tables = Tables(metric).shared(
        queries.bags(metric.weights), np.arange(len(queries)), corpus.bags(metric.weights), np.arange(len(corpus))
    )
    for query, run, table in tables:
        best = np.full(wanted or 1, limits[query])
        own = slice(run[0], run[-1] + 1)
        context = metric.context_costs(queries.context[query : query + 1], corpus.context[own])
        candidates, distances = cascade.run(table, copies32[own], best, wanted, context)
        near = distances <= best[-1]
        found.append((np.full(np.count_nonzero(near), query), run[candidates[near]], distances[near]))
        limits[query] = best[-1]
    numbers, neighbors, values = zip(*found, strict=True)
    return np.concatenate(numbers), np.concatenate(neighbors), np.concatenate(values)
