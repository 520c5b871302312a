"""One query against the candidates of a table: ever tighter lower bounds, and then the solver.

The entropic plan is a feasible plan, so its cost is at least the exact distance, and the same bounds serve it.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64
from swmd_spark.kernels import exact
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.solving import Solver
from swmd_spark.transport.tables import Table

# What can become of a pair, in the order of the cascade.
FATES = (
    "duplicate",
    "context_bound",
    "list_bound",
    "relaxed_bound",
    "tightened_bound",
    "shortlist",
    "sinkhorn_bound",
    "simplex_bound",
    "solved",
)
_SEEDS = 8  # candidates that are ranked for each neighbour wanted, to find a first threshold
_SINKHORN_RUN = 32  # entropic problems solved between looks at the threshold


class Candidates(NamedTuple):
    table: Table
    copies: I64  # the places that each would take among the best
    context: F64  # the term that adds to each one's distance


class Pruner:
    """For one thread, and documents of up to `longest` words. `wanted` is the number of neighbours, if any."""

    def __init__(self, settings: SearchSettings, wanted: int | None, longest: int) -> None:
        self.settings = settings
        self.wanted = wanted
        self._solver = Solver(settings, longest)
        self.fates: Counter[str] = Counter()
        self.is_approximate = bool(settings.shortlist and wanted)
        # A Sinkhorn value may fall short of the true one by a few tolerances.
        self._margin = 1 - min(1.0, 10 * settings.tolerance) if settings.solver == "sinkhorn" else 1.0

    def run(self, given: Candidates, best: F64) -> tuple[I64, F64]:
        """Return candidates and distances that include all within the last of `best`, which is kept up to date."""
        count = len(given.copies)
        wanted = self.wanted
        fates = self.fates
        relaxed = np.empty(count)
        exact.relaxed_bounds(given.table.minima, given.table.bags, relaxed)
        self._complete(relaxed, given.context)
        found = []
        budget = max(self.settings.shortlist or count, wanted or 0)
        seeded = 0
        if wanted and best[-1] == np.inf and count > _SEEDS * wanted:
            lowest = relaxed.argpartition(_SEEDS * wanted)[: _SEEDS * wanted]
            seeds, bounds = self._tighten(given, lowest, np.inf)
            found.append(self._solve(given, seeds[:wanted], bounds[:wanted], best))
            relaxed[seeds[:wanted]] = np.nan
            budget -= wanted
            seeded = wanted
        (survivors,) = (relaxed <= best[-1]).nonzero()
        candidates, bounds = self._tighten(given, survivors, best[-1])
        found.append(self._solve(given, candidates[:budget], bounds[:budget], best))
        solved, distances = map(np.concatenate, zip(*found, strict=True))
        unseen = int(bounds[budget:].searchsorted(best[-1], "right"))
        fates["relaxed_bound"] += count - seeded - len(survivors)
        fates["tightened_bound"] += seeded + len(survivors) - len(solved) - unseen
        fates["shortlist"] += unseen
        return solved, distances

    def exact_limit(self, limit: float) -> float:
        """Return the exact distance beyond which the one that is wanted passes a limit."""
        return limit / self._margin if self._margin else np.inf

    def _complete(self, bounds: F64, context: F64) -> None:
        """Turn bounds on the exact distance between the words into bounds on the distance that is wanted."""
        if self._margin != 1:
            bounds *= self._margin
        bounds += context

    def _tighten(self, given: Candidates, candidates: I64, limit: float) -> tuple[I64, F64]:
        """Return the candidates whose tightened bound is within the limit, and those bounds, ascending."""
        context = given.context[candidates]
        bounds = self.exact_limit(limit) - context
        exact.tightened_bounds(*given.table.problem, candidates, self._solver.space.pair, bounds)
        self._complete(bounds, context)
        (kept,) = (bounds <= limit).nonzero()
        kept = kept[bounds[kept].argsort()]
        return candidates[kept], bounds[kept]

    def _solve(self, given: Candidates, candidates: I64, bounds: F64, best: F64) -> tuple[I64, F64]:
        (table, copies, context) = given
        distances = np.empty(len(candidates))
        if self.settings.solver == "exact":
            fates = np.zeros(3, np.int64)
            space = self._solver.space
            done = exact.scan(*table.problem, candidates, bounds, copies, context, best, space, distances, fates)
            for fate, count in zip(FATES[-3:], fates.tolist(), strict=True):
                self.fates[fate] += count
            return candidates[:done], distances[:done]
        done = 0
        while (stop := int(np.searchsorted(bounds, best[-1], side="right"))) > done:
            run = slice(done, min(stop, done + max(_SINKHORN_RUN, done)))
            distances[run] = self._solver.solve(table, candidates[run])[0] + context[candidates[run]]
            more = np.repeat(distances[run], np.minimum(copies[candidates[run]], len(best)))
            best[:] = np.sort(np.concatenate([best, more]))[: len(best)]
            done = run.stop
        self.fates["solved"] += done
        return candidates[:done], distances[:done]
