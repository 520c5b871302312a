"""Entropic transport from one query to the candidates of a table.

A pair that `solve` misses is left as NaN for `retry`, which starts from potentials found at larger ε, and then for
`log_domain`. Potentials are those of Tⱼᵢ = aᵢ bⱼ exp((fᵢ + gⱼ − Cⱼᵢ) / ε).
"""

import math
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64
from swmd_spark.kernels import batch as batches
from swmd_spark.kernels import duals, newton, partners, sinkhorn
from swmd_spark.kernels.batch import SHORT, SinkhornBatch
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, kernel, leaf, loop
from swmd_spark.kernels.pair import FAR, Bags, Pair, set_candidate, set_query, width_of
from swmd_spark.kernels.partners import RowExtremes
from swmd_spark.kernels.simd import LANES, fma, item, load, log, put, short_loops, store
from swmd_spark.kernels.workspace import Workspace


class Solutions(NamedTuple):
    """One entry for each candidate. With empty `f` and `g`, no potentials are kept."""

    cost: F64  # ⟨T, C⟩; where potentials are kept, it only tells by NaN that a pair is not solved
    iterations: I32  # 0 after `log_domain`
    f: F32  # a padded row for each candidate
    g: F32  # laid out as the bags' words


@inline_leaf
def _take_logarithms(batch: SinkhornBatch, size: int, height: int, epsilon: float) -> None:
    """Turn u into f, and v into g."""
    short_loops()
    for i in range(0, size, LANES):
        store(batch.u, i, log(load(batch.u, i) / load(batch.a, i)) * epsilon)
    for j in range(0, height, LANES):
        store(batch.v, j, fma(log(load(batch.v, j) / load(batch.b, j)), epsilon, load(batch.shifts, j)))


@inline_leaf
def _copy_potentials(batch: SinkhornBatch, lane: int, step: int, n: int, f: F32, g: F32) -> None:
    short_loops()
    for i in range(width_of(n)):
        put(f, i, item(batch.u, i * step + lane) if i < n else -FAR)
    for j in range(g.size):
        put(g, j, item(batch.v, j * step + lane))


@loop
def solve(
    table: F32,
    minima: F32,
    a: F64,
    bags: Bags,
    candidates: I64,
    epsilon: float,
    tolerance: float,
    batch: SinkhornBatch,
    extremes: RowExtremes,
    order: I64,
    out: Solutions,
) -> None:
    """Solve each candidate. `minima` are the table's row minima, and `order` is room for a number for each.

    A caller that keeps potentials wants the plan, and is spared the value and the tighter tolerance that it may need.
    """
    keep_loops_rolled()
    n = a.size
    width = width_of(n)
    needs_value = out.f.size == 0
    side_by_side = n <= SHORT
    size = batches.set_query(batch, a, side_by_side)
    step = LANES if side_by_side else 1
    batches.sort_by_length(bags, candidates, batch.rows, order)
    for start in range(0, candidates.size, step):
        chosen = order[start : start + step]
        if side_by_side:
            m = batches.set_side_by_side(batch, table, bags, candidates, chosen, n)
            partners.start_side_by_side(batch, size, m, epsilon)
        else:
            candidate = candidates[chosen[0]]
            following = candidates[order[min(start + 1, order.size - 1)]]
            m = batches.set_one(batch, minima, bags, candidate, following, width)
            words = bags.words[bags.starts[candidate] : bags.starts[candidate + 1]]
            partners.start_one(table, extremes, batch, words, width, epsilon)
        partners.solve(table, batch, size, m, side_by_side, epsilon, tolerance, needs_value)
        if not needs_value:
            _take_logarithms(batch, size, m * step, epsilon)
        for lane in range(chosen.size):
            at = item(chosen, lane)
            out.cost[at] = item(batch.results, lane)
            out.iterations[at] = item(batch.results, LANES + lane)
            if not needs_value:
                g = out.g[bags.starts[candidates[at]] : bags.starts[candidates[at] + 1]]
                _copy_potentials(batch, lane, step, n, out.f[at * width :], g)


@leaf
def _solve_in_stages(
    table: F32, n: int, m: int, epsilon: float, tolerance: float, relative: bool, space: Workspace
) -> tuple[float, int]:
    keep_loops_rolled()
    stage = max(duals.relax(table, space.pair, n, m) / 15, 9 * epsilon)
    while stage > 1.5 * epsilon:
        duals.refine(table, space.pair, space.packed, space.gibbs, n, m, stage, np.int64(16))
        stage /= 3
    duals.pack_gibbs(table, space.pair, space.packed, space.gibbs, n, m, epsilon)
    return sinkhorn.solve(table, space.pair.rows, space.gibbs, space.packed, width_of(n), m, tolerance, relative)


@inline_leaf
def _keep_potentials(pair: Pair, n: int, m: int, epsilon: float, f: F32, g: F32) -> None:
    for i in range(width_of(n)):
        f[i] = pair.f[i] + epsilon * math.log(pair.u[i] / pair.a[i]) if i < n else -FAR
    for j in range(m):
        g[j] = pair.g[j] + epsilon * math.log(pair.v[j] / pair.b[j])


@loop
def retry(
    table: F32,
    minima: F32,
    a: F64,
    bags: Bags,
    candidates: I64,
    epsilon: float,
    tolerance: float,
    space: Workspace,
    out: Solutions,
) -> None:
    """Solve in stages each candidate whose cost is NaN."""
    n = a.size
    width = width_of(a.size)
    pair = space.pair
    relative = out.f.size == 0
    set_query(pair, a)
    for at in range(candidates.size):
        if math.isnan(out.cost[at]):
            first, m = set_candidate(pair, bags, candidates[at], width)
            duals.set_g_to_minima(pair, minima, bags.words, first, m)
            out.cost[at], out.iterations[at] = _solve_in_stages(table, n, m, epsilon, tolerance, relative, space)
            if not relative:
                _keep_potentials(pair, n, m, epsilon, out.f[at * width :], out.g[first:])


@kernel
def log_domain(
    table: F32,
    a: F64,
    bags: Bags,
    candidate: int,
    epsilon: float,
    tolerance: float,
    pair: Pair,
    out: Solutions,
    at: int,
) -> None:
    """Solve one candidate by Newton's method in float64, as entry `at` of `out`."""
    set_query(pair, a)
    first, m = set_candidate(pair, bags, candidate, width_of(a.size))
    out.cost[at] = newton.solve(table, pair, a, bags.mass[first : first + m], epsilon, tolerance)
    out.iterations[at] = 0
    if out.f.size:
        sinkhorn.start(pair, width_of(a.size), m)
        _keep_potentials(pair, a.size, m, epsilon, out.f[at * width_of(a.size) :], out.g[first:])
