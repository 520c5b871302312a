"""Sinkhorn's iteration in float32, with a step that looks ahead to the answer of each word's partner.

The plan is Tⱼᵢ = vⱼ Kⱼᵢ uᵢ with Kⱼᵢ = exp((shiftⱼ − Cⱼᵢ) / ε). Two words are *partners* if each is the other's nearest,
as a word that both documents have is to itself. Their entry of K dwarfs its row and column, so in the plain iteration
each update of vⱼ undoes most of the last one of uᵢ. Here uᵢ is solved together with its partner's vⱼ, in closed form.
The fixed point is the same, and texts reach it in about a third of the iterations of over-relaxation.
"""

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.kernels.batch import Batch, of_row
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf
from swmd_spark.kernels.pair import eight
from swmd_spark.kernels.simd import (
    LANES,
    Vec,
    absolute,
    exp,
    fma,
    fold_sum,
    full32,
    item,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    log,
    maximum,
    minimum,
    pick,
    prefetch,
    root,
    short_loops,
    store,
    where_less,
)
from swmd_spark.kernels.sinkhorn import FINEST_TOLERANCE, LARGEST_SCALING, VALUE_SLACK, add_rows, dot_rows

_MAX_ITERATIONS = 300  # past this, starting from a larger ε is the faster way
_MAX_SIDE_BY_SIDE = 80  # and sooner where one slow lane holds up the others
_LINE = 16  # costs in a cache line
_PERIOD = 8  # one step in so many is halved: two pairs of partners that trade with each other would swing for ever


@inline_leaf
def _start(costs: F32, batch: Batch, size: int, m: int, side_by_side: bool, epsilon: float) -> None:
    """Compute K, find the partners, and set u to the query's mass."""
    short_loops()
    stride = np.float32(LANES if side_by_side else 1)
    for i in range(0, size, LANES):
        least, ahead = full32(np.inf), min(i + _LINE, size - 1)
        nearest = place = lane_numbers() if side_by_side else full32(0.0)
        for j in range(m):
            cost = load(costs, item(batch.rows, j) + i)
            prefetch(costs, item(batch.rows, j) + ahead)  # a large table is not in the cache
            store(batch.gibbs, j * size + i, exp((of_row(batch.shifts, j, side_by_side) - cost) * (1 / epsilon)))
            nearest, least, place = where_less(cost, least, place, nearest), minimum(least, cost), place + stride
        mass = load(batch.a, i)
        partners = where_less(0.0, mass, where_less(pick(batch.shifts, nearest), least, -1.0, nearest), -1.0)
        store(batch.partners, i, partners)
        store(batch.partner_mass, i, where_less(partners, 0.0, 1.0, pick(batch.b, partners)))
        store(batch.u, i, mass)


@inline_leaf
def _update_v_of_one(batch: Batch, width: int, m: int) -> None:
    short_loops()
    gibbs, rows = batch.gibbs, batch.gibbs_rows
    for j in range(0, m, LANES):
        second_half = LANES == 16 and j + 8 < m
        sums = dot_rows(gibbs, eight(rows, j), batch.u, width)
        if LANES == 16:
            sums = fold_sum(sums, dot_rows(gibbs, eight(rows, j + 8), batch.u, width) if second_half else sums)
        store(batch.v, j, load(batch.b, j) / sums)
        add_rows(gibbs, eight(rows, j), eight(batch.v, j), batch.sums, width)
        if second_half:
            add_rows(gibbs, eight(rows, j + 8), eight(batch.v, j + 8), batch.sums, width)


@inline_leaf
def _update_v_side_by_side(batch: Batch, size: int, m: int) -> None:
    short_loops()
    for j in range(0, m, 2):
        row, first, second = j * size, full32(0.0), full32(0.0)
        for i in range(0, size, LANES):
            u = load(batch.u, i)
            first, second = fma(load(batch.gibbs, row + i), u, first), fma(load(batch.gibbs, row + size + i), u, second)
        first, second = load(batch.b, j * LANES) / first, load(batch.b, (j + 1) * LANES) / second
        store(batch.v, j * LANES, first)
        store(batch.v, (j + 1) * LANES, second)
        for i in range(0, size, LANES):
            sums = fma(load(batch.gibbs, row + i), first, load(batch.sums, i))
            store(batch.sums, i, fma(load(batch.gibbs, row + size + i), second, sums))


@inline_leaf
def _update_v(batch: Batch, size: int, m: int, side_by_side: bool) -> Vec:
    """Make the candidate's marginal exact, and leave Kᵀv in `sums`. Return the L1 error of the query's marginal."""
    short_loops()
    errors = full32(0.0)
    for i in range(0, size, LANES):
        store(batch.sums, i, errors)
    if side_by_side:
        _update_v_side_by_side(batch, size, m)
    else:
        _update_v_of_one(batch, size, m)
    for i in range(0, size, LANES):
        errors = errors + absolute(load(batch.u, i) * load(batch.sums, i) - load(batch.a, i))
    return errors if side_by_side else full32(lane_sum(errors))


@inline_leaf
def _update_u(batch: Batch, size: int, step: Vec) -> None:
    """Scale each uᵢ by the ρ that makes its marginal exact after its partner has answered, or by a `step` of that.

    The partners exchange t, and ship p and q to other words. So p ρ + b t ρ / (q + t ρ) = a, a quadratic in ρ.
    With no partner t is 0, and this is Sinkhorn's step. Both p and q are kept above the rounding of their differences.
    """
    short_loops()
    for i in range(0, size, LANES):
        u, a, b = load(batch.u, i), load(batch.a, i), load(batch.partner_mass, i)
        t = u * pick(batch.v, load(batch.partners, i))
        floor = fma(t, 1e-6, 1e-18)
        p, q = maximum(u * load(batch.sums, i) - t, floor), maximum(b - t, floor)
        square, linear, constant = p * t, fma(t, b - a, p * q) * 0.5, a * q
        stable = root(fma(linear, linear, square * constant)) + absolute(linear)
        ratio = where_less(0.0, linear, constant, stable) / where_less(0.0, linear, stable, square)
        store(batch.u, i, where_less(0.0, step, u * fma(ratio, step, 1.0 - step), u))


@inline_leaf
def _transport_cost(costs: F32, batch: Batch, size: int, m: int, side_by_side: bool, epsilon: float) -> tuple[Vec, Vec]:
    """Return ⟨T, C⟩, and the largest cost. The first is NaN if the scalings are too large to be trusted.

    The mass that a word has yet to ship is charged at the word's potential, which removes most of the error left.
    """
    short_loops()
    total = largest = full32(0.0)
    largest_u = largest_v = full32(1.0)
    for i in range(0, size, LANES):
        column = top = full32(0.0)
        for j in range(m):
            cost = load(costs, item(batch.rows, j) + i)
            column = column + load(batch.gibbs, j * size + i) * cost * of_row(batch.v, j, side_by_side)
            top = maximum(top, cost)
        u, a = load(batch.u, i), load(batch.a, i)
        owed = (a - u * load(batch.sums, i)) * where_less(0.0, a, log(u / a), 0.0)
        total = total + fma(owed, epsilon, column * u)
        largest, largest_u = maximum(largest, top), maximum(largest_u, u)
    for j in range(0, m * LANES if side_by_side else m, LANES):
        largest_v = maximum(largest_v, load(batch.v, j))
    if not side_by_side:
        total, largest = full32(lane_sum(total)), full32(lane_max(largest))
        largest_u, largest_v = full32(lane_max(largest_u)), full32(lane_max(largest_v))
    return where_less(largest_u * largest_v, LARGEST_SCALING, total, np.nan), largest


@inline_leaf
def _unfinished(error: Vec, target: Vec, iterations: Vec, limit: int) -> Vec:
    """Return 1 in the lanes that have not met their target, but may yet. An overflow ends in an error of NaN."""
    hopeful = where_less(iterations, limit, where_less(target, FINEST_TOLERANCE, 0.0, 1.0), 0.0)
    return where_less(error, target, 0.0, where_less(error, np.inf, hopeful, 0.0))


@leaf
def solve(
    costs: F32, batch: Batch, size: int, m: int, side_by_side: bool, epsilon: float, tolerance: float, relative: bool
) -> None:
    """Write each lane's ⟨T, C⟩ to `results`, and after them its iterations. The value is NaN if this cannot give it.

    A lane that has met its target keeps its u, and so its value, while others go on. `relative` is as for
    `sinkhorn.solve`.
    """
    keep_loops_rolled()
    _start(costs, batch, size, m, side_by_side, epsilon)
    limit = _MAX_SIDE_BY_SIDE if side_by_side else _MAX_ITERATIONS
    target, going, iterations, phase = full32(tolerance), full32(1.0), full32(0.0), full32(0.0)
    while True:
        error, iterations = _update_v(batch, size, m, side_by_side), iterations + going
        phase = where_less(phase + going, _PERIOD, phase + going, 0.0)
        going = _unfinished(error, target, iterations, limit)
        if lane_max(going) == 0:
            value, largest = _transport_cost(costs, batch, size, m, side_by_side, epsilon)
            if relative:
                fine = value * (VALUE_SLACK * tolerance)
                tighter = where_less(fine, error * largest, fine * 0.9 / largest, target)
                target = where_less(error, target, tighter, target)
                going = _unfinished(error, target, iterations, limit)
            if lane_max(going) == 0:
                value = where_less(target, FINEST_TOLERANCE, np.nan, value)
                store(batch.results, 0, where_less(error, target, value, np.nan))
                store(batch.results, LANES, iterations)
                return
        _update_u(batch, size, where_less(0.0, phase, going, going * 0.5))
