"""Exact distances from one query to the candidates of a table, and the cascade of bounds that spares most of them."""

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64
from swmd_spark.kernels import duals, simplex
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf, loop
from swmd_spark.kernels.pair import Bags, set_candidate, set_query, width_of
from swmd_spark.kernels.simd import item
from swmd_spark.kernels.workspace import Workspace

# What became of a candidate in `scan`.
SINKHORN_BOUND, ABANDONED, SOLVED = range(3)

_SMALL = 300  # cells; under this, Sinkhorn iterations cost more than the pivots that they save
_SHARPNESS = (15.0, 45.0, 135.0)  # the distance over ε, in each round
_ITERATIONS = 8  # in each round


@leaf
def _solve(table: F32, a: F64, b: F64, limit: float, space: Workspace) -> tuple[float, int]:
    """Return the current pair's distance, or infinity if it passes `limit`, and what became of it."""
    keep_loops_rolled()
    n, m = a.size, b.size
    bound = duals.relax_query(table, space.pair, n, m)
    if n * m >= _SMALL:
        for sharpness in _SHARPNESS:
            if bound > 1e-20:
                refined = duals.refine(
                    table, space.pair, space.packed, space.gibbs, n, m, bound / sharpness, _ITERATIONS
                )
                bound = max(bound, refined)
            if bound > limit:
                return np.inf, SINKHORN_BOUND
    distance = simplex.solve(table, space.pair, space.tree, a, b, limit)
    return distance, ABANDONED if distance == np.inf else SOLVED


@loop
def distances(table: F32, a: F64, bags: Bags, candidates: I64, space: Workspace, out: F64) -> None:
    """Write the distance from the query, whose mass is `a`, to each candidate."""
    set_query(space.pair, a)
    for at in range(candidates.size):
        first, m = set_candidate(space.pair, bags, candidates[at], width_of(a.size))
        out[at], _ = _solve(table, a, bags.mass[first : first + m], np.inf, space)


@loop
def relaxed_bounds(minima: F32, bags: Bags, out: F64) -> None:
    """Write, for every document, the cost of sending each of its words to the nearest word of the query.

    This is one side of the relaxed distance of Kusner et al. (2015), in linear time (Atasu et al., 2017).
    """
    keep_loops_rolled()
    for document in range(out.size):
        total = 0.0
        for at in range(bags.starts[document], bags.starts[document + 1]):
            total += item(bags.mass, at) * item(minima, item(bags.words, at))
        out[document] = total * (1 - 1e-8)


@loop
def tightened_bounds(
    table: F32, minima: F32, a: F64, bags: Bags, candidates: I64, limit: float, space: Workspace, out: F64
) -> None:
    """Write the better of the relaxed distance's two sides, each tightened by a c-transform."""
    keep_loops_rolled()
    set_query(space.pair, a)
    for at in range(candidates.size):
        first, m = set_candidate(space.pair, bags, candidates[at], width_of(a.size))
        for j in range(width_of(m)):
            space.pair.g[j] = item(minima, item(bags.words, first + j)) if j < m else 0.0
        duals.raise_f(table, space.pair, a.size, m)
        out[at] = duals.value(space.pair, a.size, m)
        if out[at] <= limit:
            out[at] = max(out[at], duals.relax_query(table, space.pair, a.size, m))


@inline_leaf
def _keep(best: F64, distance: float, copies: int) -> None:
    """Insert copies of a distance in the ascending array of the best, dropping its largest."""
    at = best.size - 1
    while at >= 0 and best[at] > distance:
        best[at] = best[at - copies] if at >= copies and best[at - copies] > distance else distance
        at -= 1


@loop
def scan(
    table: F32,
    a: F64,
    bags: Bags,
    candidates: I64,
    bounds: F64,
    copies: I32,
    best: F64,
    space: Workspace,
    out: F64,
    fates: I64,
) -> int:
    """Solve candidates in the order of their ascending bounds, until a bound passes the last of `best`.

    Writes each distance, or infinity, updates `best`, counts the `fates`, and returns how many were looked at.
    """
    set_query(space.pair, a)
    for at in range(candidates.size):
        if bounds[at] > best[-1]:
            return at
        first, m = set_candidate(space.pair, bags, candidates[at], width_of(a.size))
        out[at], fate = _solve(table, a, bags.mass[first : first + m], best[-1], space)
        fates[fate] += 1
        _keep(best, out[at], copies[candidates[at]])
    return candidates.size
