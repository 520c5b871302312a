"""Entropic transport from one query to the candidates of a table.

A pair is tried on the table's shared kernel, then on a kernel of its own built from potentials found at larger ε.
One that both miss is left as NaN, for `log_domain`. Potentials are those of Tⱼᵢ = aᵢ bⱼ exp((fᵢ + gⱼ − Cⱼᵢ) / ε).
"""

import math
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64
from swmd_spark.kernels import duals, newton, sinkhorn
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, kernel, leaf, loop
from swmd_spark.kernels.pair import FAR, Bags, Pair, set_candidate, set_query, width_of
from swmd_spark.kernels.workspace import Workspace


class Solutions(NamedTuple):
    """One entry for each candidate. With empty `f` and `g`, no potentials are kept."""

    cost: F64  # ⟨T, C⟩
    iterations: I32  # 0 after `log_domain`
    f: F32  # a padded row for each candidate
    g: F32  # laid out as the bags' words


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
def solve(
    table: F32,
    minima: F32,
    gibbs: F32,
    a: F64,
    bags: Bags,
    candidates: I64,
    epsilon: float,
    tolerance: float,
    space: Workspace,
    out: Solutions,
) -> None:
    """Solve each candidate. `minima` are the table's row minima, and `gibbs` is room for its kernel.

    A caller that keeps potentials wants the plan, and is spared the tighter tolerance that a small value needs.
    """
    n, width, pair, relative = a.size, width_of(a.size), space.pair, out.f.size == 0
    set_query(pair, a)
    sinkhorn.fill_gibbs(table, minima, width, epsilon, gibbs)
    for at in range(candidates.size):
        first, m = set_candidate(pair, bags, candidates[at], width)
        cost, iterations = sinkhorn.solve(table, pair.rows, gibbs, pair, width, m, tolerance, relative)
        if math.isnan(cost) or not relative:
            duals.set_g_to_minima(pair, minima, bags.words, first, m)
            for i in range(n):
                pair.f[i] = 0.0
        if math.isnan(cost):
            cost, iterations = _solve_in_stages(table, n, m, epsilon, tolerance, relative, space)
        out.cost[at], out.iterations[at] = cost, iterations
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
