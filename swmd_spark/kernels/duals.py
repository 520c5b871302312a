"""Feasible dual potentials, fᵢ + gⱼ ≤ Cⱼᵢ. Their value ⟨f, a⟩ + ⟨g, b⟩ is a lower bound on the exact distance.

A c-transform raises one potential as far as the other allows, so it ends feasible whatever came before. The bounds
hold for any cost: none of them needs the triangle inequality.
"""

import math

import numpy as np

from swmd_spark.arrays import F32, I32
from swmd_spark.kernels import sinkhorn
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf
from swmd_spark.kernels.pair import FAR, Pair, eight, width_of
from swmd_spark.kernels.simd import (
    LANES,
    Vec,
    absolute,
    exp,
    fma,
    fold_min,
    full32,
    item,
    lane_sum,
    load,
    minimum,
    store,
)

_ROUNDING = 2.0**-22  # of one float32 operation, with room to spare


@inline_leaf
def _least_in_rows(table: F32, starts: tuple, f: F32, width: int) -> Vec:
    """Return minᵢ (Cⱼᵢ − fᵢ) for eight rows, each still spread over LANES / 8 lanes."""
    r0, r1, r2, r3, r4, r5, r6, r7 = starts
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full32(FAR)
    i = 0
    while i < width:
        x = load(f, i)
        s0 = minimum(s0, load(table, r0 + i) - x)
        s1 = minimum(s1, load(table, r1 + i) - x)
        s2 = minimum(s2, load(table, r2 + i) - x)
        s3 = minimum(s3, load(table, r3 + i) - x)
        s4 = minimum(s4, load(table, r4 + i) - x)
        s5 = minimum(s5, load(table, r5 + i) - x)
        s6 = minimum(s6, load(table, r6 + i) - x)
        s7 = minimum(s7, load(table, r7 + i) - x)
        i += LANES
    return fold_min(fold_min(fold_min(s0, s1), fold_min(s2, s3)), fold_min(fold_min(s4, s5), fold_min(s6, s7)))


@inline_leaf
def raise_g(table: F32, pair: Pair, n: int, m: int) -> None:
    """Set gⱼ = minᵢ (Cⱼᵢ − fᵢ)."""
    width = width_of(n)
    for i in range(n, width):
        pair.f[i] = -FAR
    for j in range(0, m, LANES):
        least = _least_in_rows(table, eight(pair.rows, j), pair.f, width)
        if LANES == 16:
            least = fold_min(least, _least_in_rows(table, eight(pair.rows, j + 8), pair.f, width))
        store(pair.g, j, least)


@inline_leaf
def raise_f(table: F32, pair: Pair, n: int, m: int) -> None:
    """Set fᵢ = minⱼ (Cⱼᵢ − gⱼ)."""
    for i in range(0, n, LANES):
        store(pair.f, i, full32(FAR))
    for j in range(0, m, 4):  # along the rows, which come from a table too large for the cache
        j1 = min(j + 1, m - 1)
        j2 = min(j + 2, m - 1)
        j3 = min(j + 3, m - 1)
        r0 = item(pair.rows, j)
        r1 = item(pair.rows, j1)
        r2 = item(pair.rows, j2)
        r3 = item(pair.rows, j3)
        g0 = item(pair.g, j)
        g1 = item(pair.g, j1)
        g2 = item(pair.g, j2)
        g3 = item(pair.g, j3)
        for i in range(0, n, LANES):
            first = minimum(load(table, r0 + i) - g0, load(table, r1 + i) - g1)
            second = minimum(load(table, r2 + i) - g2, load(table, r3 + i) - g3)
            store(pair.f, i, minimum(load(pair.f, i), minimum(first, second)))


@inline_leaf
def value(pair: Pair, n: int, m: int) -> float:
    """Return ⟨f, a⟩ + ⟨g, b⟩, less the most that float32 rounding can have added to it."""
    total = size = full32(0.0)
    for i in range(0, n, LANES):
        f = load(pair.f, i)
        a = load(pair.a, i)
        total = fma(f, a, total)
        size = fma(absolute(f), a, size)
    for j in range(0, m, LANES):
        g = load(pair.g, j)
        b = load(pair.b, j)
        total = fma(g, b, total)
        size = fma(absolute(g), b, size)
    return lane_sum(total) - lane_sum(size) * _ROUNDING * (8 + (n + m) // LANES)


@inline_leaf
def set_g_to_minima(pair: Pair, minima: F32, words: I32, first: int, m: int) -> None:
    """Set each gⱼ to the least cost in its row, for the candidate whose words start at `first`."""
    for j in range(m):
        pair.g[j] = item(minima, item(words, first + j))
    for j in range(m, width_of(m)):
        pair.g[j] = 0.0


@inline_leaf
def share_minima(table: F32, pair: Pair, n: int, m: int) -> None:
    """From g at the row minima, let both sides share those costs, and raise f.

    Starting from half the minima prunes better than either side of the relaxed distance does after a c-transform.
    """
    for j in range(0, m, LANES):
        store(pair.g, j, load(pair.g, j) * 0.5)
    raise_f(table, pair, n, m)


@leaf
def relax(table: F32, pair: Pair, n: int, m: int) -> float:
    """From g at the row minima, share those costs, then raise g. Return the bound."""
    keep_loops_rolled()
    share_minima(table, pair, n, m)
    raise_g(table, pair, n, m)
    return value(pair, n, m)


@leaf
def pack_gibbs(table: F32, pair: Pair, packed: Pair, gibbs: F32, n: int, m: int, epsilon: float) -> None:
    """Write Kⱼᵢ = exp((fᵢ + gⱼ − Cⱼᵢ) / ε). With tight potentials, no row or column underflows at any ε.

    `packed` is `pair` with another `rows` array, which is set to address this pair's own kernel in `gibbs`.
    """
    keep_loops_rolled()
    width = width_of(n)
    for j in range(m):
        packed.rows[j] = j * width
        for i in range(0, width, LANES):
            slack = load(pair.f, i) + item(pair.g, j) - load(table, item(pair.rows, j) + i)
            store(gibbs, j * width + i, exp(minimum(slack * (1 / epsilon), 0.0)))
    for j in range(m, width_of(m)):
        packed.rows[j] = 0


@leaf
def refine(table: F32, pair: Pair, packed: Pair, gibbs: F32, n: int, m: int, epsilon: float, iterations: int) -> float:
    """Improve feasible potentials by Sinkhorn iterations at one ε, make them feasible again, and return the bound."""
    keep_loops_rolled()
    width = width_of(n)
    pack_gibbs(table, pair, packed, gibbs, n, m, epsilon)
    sinkhorn.start(packed, width, m)
    sinkhorn.iterate(gibbs, packed, width, m, 0.0, iterations)
    for i in range(n):
        if 0 < packed.u[i] < np.inf:
            pair.f[i] += np.float32(epsilon) * math.log(packed.u[i])
    raise_g(table, pair, n, m)
    raise_f(table, pair, n, m)
    return value(pair, n, m)
