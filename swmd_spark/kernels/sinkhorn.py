"""Sinkhorn's iteration in float32 (Cuturi, 2013), over-relaxed (Thibault et al., 2017).

The plan is Tⱼᵢ = vⱼ Kⱼᵢ uᵢ, and both scalings are updated in one pass over K. This serves a K that has absorbed
potentials (`duals.pack_gibbs`). From a cold start, `partners` is faster.
"""

import math

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf
from swmd_spark.kernels.pair import Pair, eight
from swmd_spark.kernels.simd import (
    LANES,
    Vec,
    absolute,
    fma,
    fold_sum,
    full32,
    item,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    short_loops,
    store,
)

MAX_ITERATIONS = 1000  # past this, Newton's method is the faster way
_OVERSHOOT = 0.45  # each step goes this share beyond Sinkhorn's
LARGEST_SCALING = 1e22  # with larger uᵢ vⱼ, an entry of K that was rounded to 0 could carry mass
FINEST_TOLERANCE = 2e-6  # float32 cannot bring the marginals closer
VALUE_SLACK = 4.0  # a value may be off by this many tolerances, relative to itself


@inline_leaf
def dot_rows(gibbs: F32, starts: tuple, u: F32, width: int) -> Vec:
    """Return ⟨Kⱼ, u⟩ for eight rows, each still spread over LANES / 8 lanes."""
    short_loops()
    r0, r1, r2, r3, r4, r5, r6, r7 = starts
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full32(0.0)
    i = 0
    while i < width:
        x = load(u, i)
        s0 = fma(load(gibbs, r0 + i), x, s0)
        s1 = fma(load(gibbs, r1 + i), x, s1)
        s2 = fma(load(gibbs, r2 + i), x, s2)
        s3 = fma(load(gibbs, r3 + i), x, s3)
        s4 = fma(load(gibbs, r4 + i), x, s4)
        s5 = fma(load(gibbs, r5 + i), x, s5)
        s6 = fma(load(gibbs, r6 + i), x, s6)
        s7 = fma(load(gibbs, r7 + i), x, s7)
        i += LANES
    return fold_sum(fold_sum(fold_sum(s0, s1), fold_sum(s2, s3)), fold_sum(fold_sum(s4, s5), fold_sum(s6, s7)))


@inline_leaf
def add_rows(gibbs: F32, starts: tuple, scalings: tuple, sums: F32, width: int) -> None:
    """Add Σⱼ vⱼ Kⱼ over eight rows to `sums`."""
    short_loops()
    r0, r1, r2, r3, r4, r5, r6, r7 = starts
    v0, v1, v2, v3, v4, v5, v6, v7 = scalings
    i = 0
    while i < width:
        even = load(gibbs, r0 + i) * v0
        odd = load(gibbs, r1 + i) * v1
        even = fma(load(gibbs, r2 + i), v2, even)
        odd = fma(load(gibbs, r3 + i), v3, odd)
        even = fma(load(gibbs, r4 + i), v4, even)
        odd = fma(load(gibbs, r5 + i), v5, odd)
        even = fma(load(gibbs, r6 + i), v6, even)
        odd = fma(load(gibbs, r7 + i), v7, odd)
        store(sums, i, load(sums, i) + (even + odd))
        i += LANES


@inline_leaf
def _rescale(scaling: Vec, sums: Vec, mass: Vec, overshoot: float) -> Vec:
    """Return scaling × ρ^(1 + overshoot) to first order, where ρ would make the marginal exact."""
    ratio = mass / maximum(scaling * sums, 1e-35)
    return scaling * ratio * minimum(fma(ratio, overshoot, 1 - overshoot), 1 + overshoot)


@inline_leaf
def _update_v(gibbs: F32, pair: Pair, width: int, m: int, overshoot: float) -> Vec:
    """Update v, leave Kᵀv in `sums`, and return the errors in the candidate's marginal."""
    errors = full32(0.0)
    for i in range(0, width, LANES):
        store(pair.sums, i, errors)
    for j in range(0, m, LANES):
        second_half = LANES == 16 and j + 8 < m
        sums = dot_rows(gibbs, eight(pair.rows, j), pair.u, width)
        if LANES == 16:
            sums = fold_sum(sums, dot_rows(gibbs, eight(pair.rows, j + 8), pair.u, width) if second_half else sums)
        mass = load(pair.b, j)
        v = _rescale(load(pair.v, j), sums, mass, overshoot)
        store(pair.v, j, v)
        errors = errors + absolute(v * sums - mass)
        add_rows(gibbs, eight(pair.rows, j), eight(pair.v, j), pair.sums, width)
        if second_half:
            add_rows(gibbs, eight(pair.rows, j + 8), eight(pair.v, j + 8), pair.sums, width)
    return errors


@inline_leaf
def start(pair: Pair, width: int, m: int) -> None:
    """Set the scalings to the masses, which is to set both potentials to zero."""
    for i in range(0, width, LANES):
        store(pair.u, i, load(pair.a, i))
    for j in range(0, m, LANES):
        store(pair.v, j, load(pair.b, j))


@leaf
def iterate(gibbs: F32, pair: Pair, width: int, m: int, tolerance: float, limit: int) -> tuple[int, float]:
    """Scale until the L1 errors of both marginals sum to `tolerance`, or `limit` times.

    Returns the iterations taken and the last error, which is NaN or infinite after an overflow.
    """
    keep_loops_rolled()
    error = np.inf
    for iteration in range(limit):
        errors = _update_v(gibbs, pair, width, m, np.float32(_OVERSHOOT if iteration else 0.0))
        for i in range(0, width, LANES):
            errors = errors + absolute(load(pair.u, i) * load(pair.sums, i) - load(pair.a, i))
        error = lane_sum(errors)
        if not tolerance < error < 1e30:
            return iteration + 1, error
        for i in range(0, width, LANES):
            store(pair.u, i, _rescale(load(pair.u, i), load(pair.sums, i), load(pair.a, i), np.float32(_OVERSHOOT)))
    return limit, error


@inline_leaf
def _transport_cost(table: F32, rows: I64, gibbs: F32, pair: Pair, width: int, m: int) -> tuple[float, float]:
    """Return ⟨T, C⟩ for a unit of mass, and the largest cost."""
    total = mass = largest = full32(0.0)
    for i in range(0, width, LANES):
        column = top = full32(0.0)
        for j in range(m):
            cost = load(table, item(rows, j) + i)
            column = column + load(gibbs, item(pair.rows, j) + i) * cost * item(pair.v, j)
            top = maximum(top, cost)
        u = load(pair.u, i)
        total = fma(column, u, total)
        mass = fma(load(pair.sums, i), u, mass)
        largest = maximum(largest, top)
    return np.float64(lane_sum(total)) / lane_sum(mass), lane_max(largest)


@inline_leaf
def _largest(values: F32, count: int) -> float:
    top = full32(0.0)
    for at in range(0, count, LANES):
        top = maximum(top, load(values, at))
    return np.float64(lane_max(top))


@leaf
def solve(
    table: F32, rows: I64, gibbs: F32, pair: Pair, width: int, m: int, tolerance: float, relative: bool
) -> tuple[float, int]:
    """Return ⟨T, C⟩ and the iterations taken. The value is NaN if float32 scaling cannot give it.

    `rows` addresses the costs in `table`, as pair.rows does the kernel in `gibbs`. Misplaced mass changes the
    value by about itself times the largest cost. With `relative`, the tolerance is tightened until that is small
    beside the value too, which matters for documents that are nearly equal.
    """
    keep_loops_rolled()
    start(pair, width, m)
    iterations = 0
    target = tolerance
    while target >= FINEST_TOLERANCE:
        taken, error = iterate(gibbs, pair, width, m, target, MAX_ITERATIONS - iterations)
        iterations += taken
        if not error <= target or _largest(pair.u, width) * _largest(pair.v, m) > LARGEST_SCALING:
            break
        value, largest = _transport_cost(table, rows, gibbs, pair, width, m)
        if not relative or error * largest <= VALUE_SLACK * tolerance * value:
            return value, iterations
        target = 0.9 * VALUE_SLACK * tolerance * value / largest
    return math.nan, iterations
