"""Exact distances from one query to the candidates of a table, and the cascade of bounds that spares most of them."""

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64
from swmd_spark.kernels import duals, simplex
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf, loop
from swmd_spark.kernels.pair import Bags, Pair, set_candidate, set_query, width_of
from swmd_spark.kernels.simd import item
from swmd_spark.kernels.workspace import Workspace

# What became of a candidate in `scan`.
SINKHORN_BOUND, ABANDONED, SOLVED = range(3)

_SMALL = 300  # cells; under this, Sinkhorn iterations cost more than the pivots that they save
_ROUNDS = ((7, 4), (20, 6), (60, 8), (150, 10))  # the distance over ε, and the iterations at that ε


@inline_leaf
def _select(minima: F32, n: int, bags: Bags, candidate: int, pair: Pair) -> tuple[int, int]:
    """Make a candidate the current one, with g at its row minima. Return where its words start, and their number."""
    first, m = set_candidate(pair, bags, candidate, width_of(n))
    duals.set_g_to_minima(pair, minima, bags.words, first, m)
    return first, m


@leaf
def _solve(
    table: F32, minima: F32, a: F64, bags: Bags, candidate: int, limit: float, space: Workspace
) -> tuple[float, int]:
    """Return a candidate's distance, or infinity if it passes `limit`, and what became of it."""
    keep_loops_rolled()
    n = a.size
    pair = space.pair
    first, m = _select(minima, n, bags, candidate, pair)
    bound = duals.relax(table, pair, n, m)
    if n * m >= _SMALL and bound > 1e-20:
        for sharpness, iterations in _ROUNDS:
            bound = max(
                bound, duals.refine(table, pair, space.packed, space.gibbs, n, m, bound / sharpness, iterations)
            )
            if bound > limit:
                return np.inf, SINKHORN_BOUND
    distance = simplex.solve(table, pair, space.tree, a, bags.mass[first : first + m], limit)
    return distance, ABANDONED if distance == np.inf else SOLVED


@loop
def distances(table: F32, minima: F32, a: F64, bags: Bags, candidates: I64, space: Workspace, out: F64) -> None:
    """Write the distance from the query, whose mass is `a`, to each candidate."""
    set_query(space.pair, a)
    for at in range(candidates.size):
        out[at], _ = _solve(table, minima, a, bags, candidates[at], np.inf, space)


@loop
def plans(
    table: F32, minima: F32, a: F64, bags: Bags, space: Workspace, starts: I64, i: I32, j: I32, mass: F64, cost: F64
) -> None:
    """Write the optimal plan from the query to each candidate, as the n + m − 1 edges of its basis from starts[c] on.

    An edge ships `mass`, which may be 0, from the query's i-th word to the candidate's j-th, at `cost` a unit.
    """
    keep_loops_rolled()
    set_query(space.pair, a)
    tree = space.tree
    width = width_of(a.size)
    for candidate in range(starts.size - 1):
        _solve(table, minima, a, bags, candidate, np.inf, space)
        for at in range(starts[candidate], starts[candidate + 1]):
            node = tree.order[at - starts[candidate] + 1]
            ends = np.int64(node), np.int64(tree.parent[node])
            i[at] = min(ends)
            j[at] = max(ends) - width
            mass[at] = simplex.shipped(tree, node)
            cost[at] = item(table, space.pair.rows[j[at]] + i[at])


@loop
def relaxed_bounds(minima: F32, bags: Bags, out: F64) -> None:
    """Write, for every document, the cost of sending each of its words to the nearest word of the query.

    This is one side of the relaxed distance of Kusner et al. (2015), in linear time (Atasu et al., 2017).
    """
    keep_loops_rolled()
    for document in range(out.size):
        at = item(bags.starts, document)
        last = item(bags.starts, document + 1) - 1
        total = 0.0  # two sums, so that neither waits for the other
        other = 0.0
        while at < last:
            total += item(bags.mass, at) * item(minima, item(bags.words, at))
            other += item(bags.mass, at + 1) * item(minima, item(bags.words, at + 1))
            at += 2
        total += item(bags.mass, last) * item(minima, item(bags.words, last)) * (at == last)
        out[document] = (total + other) * (1 - 1e-8)


@loop
def tightened_bounds(table: F32, minima: F32, a: F64, bags: Bags, candidates: I64, pair: Pair, bounds: F64) -> None:
    """Write the bound that two c-transforms make of the relaxed distance, over each candidate's limit in `bounds`.

    Most candidates pass their limit with the first, and are spared the second.
    """
    keep_loops_rolled()
    n = a.size
    set_query(pair, a)
    for at in range(candidates.size):
        _, m = _select(minima, n, bags, candidates[at], pair)
        duals.share_minima(table, pair, n, m)
        bound = duals.value(pair, n, m)
        if bound <= bounds[at]:
            duals.raise_g(table, pair, n, m)
            bound = duals.value(pair, n, m)
        bounds[at] = bound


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
    minima: F32,
    a: F64,
    bags: Bags,
    candidates: I64,
    bounds: F64,
    copies: I64,
    context: F64,
    best: F64,
    space: Workspace,
    out: F64,
    fates: I64,
) -> int:
    """Solve candidates in the order of their ascending bounds, until a bound passes the last of `best`.

    Writes each distance with its `context` term, or infinity, updates `best`, counts the `fates`, and returns how many
    were looked at.
    """
    set_query(space.pair, a)
    for at in range(candidates.size):
        if bounds[at] > best[-1]:
            return at
        term = context[candidates[at]]
        words, fate = _solve(table, minima, a, bags, candidates[at], best[-1] * (1 + 1e-15) - term, space)
        out[at] = words + term
        fates[fate] += 1
        _keep(best, out[at], copies[candidates[at]])
    return candidates.size
