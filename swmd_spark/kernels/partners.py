"""Sinkhorn's iteration in float32, with a step that looks ahead to the answer of each word's partner.

The plan is Tⱼᵢ = vⱼ Kⱼᵢ uᵢ with Kⱼᵢ = exp((shiftⱼ − Cⱼᵢ) / ε). Two words are *partners* if each is the other's nearest,
as a word that both documents have is to itself. Their entry of K dwarfs its row and column, so in the plain iteration
each update of vⱼ undoes most of the last one of uᵢ. Here uᵢ is solved together with its partner's vⱼ, in closed form.
The fixed point is the same, and texts reach it in about a third of the iterations of over-relaxation.

Word i of a long query takes as partner the nearest of the words whose nearest is i. That needs no pass over the costs.
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, I32, I64
from swmd_spark.kernels.batch import SinkhornBatch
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
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    log,
    maximum,
    minimum,
    pick,
    prefetch_to_l2,
    put,
    root,
    short_loops,
    store,
    where_less,
)
from swmd_spark.kernels.sinkhorn import FINEST_TOLERANCE, LARGEST_SCALING, VALUE_SLACK, add_rows, dot_rows

_MAX_ITERATIONS = 300  # past this, starting from a larger ε is the faster way
_MAX_SIDE_BY_SIDE = 80  # and sooner where one slow lane holds up the others
_LINE = 16  # costs in a cache line
_FETCHED = 3  # of each eight rows of the next candidate, in one iteration
_PERIOD = 8  # one step in so many is halved: two pairs of partners that trade with each other would swing for ever


class RowExtremes(NamedTuple):
    """For each row of a table. They are found when a candidate first has the row's word."""

    nearest: I32  # the column of its least cost, or −1 until then
    largest: F32  # its largest cost


@inline_leaf
def _find_extremes(table: F32, extremes: RowExtremes, word: int, width: int, least: float) -> None:
    short_loops()
    columns = lane_numbers()
    nearest = full32(np.inf)
    largest = full32(0.0)
    for at in range(word * width, (word + 1) * width, LANES):
        cost = load(table, at)
        nearest = minimum(nearest, where_less(least, cost, np.inf, columns))
        largest = maximum(largest, cost)
        columns = columns + LANES
    put(extremes.nearest, word, np.int32(lane_min(nearest)))
    put(extremes.largest, word, lane_max(largest))


@inline_leaf
def _find_partners(table: F32, extremes: RowExtremes, batch: SinkhornBatch, words: I32, width: int) -> None:
    short_loops()
    partner_costs = batch.sums  # not in use until the first iteration
    for i in range(0, width, LANES):
        store(batch.partners, i, full32(-1.0))
        store(partner_costs, i, full32(np.inf))
    largest = full32(0.0)
    for j in range(words.size):
        word = item(words, j)
        cost = item(batch.shifts, j)
        if item(extremes.nearest, word) < 0:
            _find_extremes(table, extremes, word, width, cost)
        i = item(extremes.nearest, word)
        if cost < item(partner_costs, i):
            put(batch.partners, i, j)
            put(partner_costs, i, cost)
        largest = maximum(largest, item(extremes.largest, word))
    store(batch.largest, 0, largest)


@leaf
def _fill_gibbs(table: F32, rows: I64, shifts: F32, m: int, width: int, epsilon: float, gibbs: F32) -> None:
    """Four rows are computed together, because each exponential is a long chain. The last ones may be padding."""
    scale = 1 / epsilon
    for j in range(0, m, 4):
        r0, r1, r2, r3 = item(rows, j), item(rows, j + 1), item(rows, j + 2), item(rows, j + 3)
        s0, s1, s2, s3 = item(shifts, j), item(shifts, j + 1), item(shifts, j + 2), item(shifts, j + 3)
        i = 0
        while i < width:
            k0 = exp((s0 - load(table, r0 + i)) * scale)
            k1 = exp((s1 - load(table, r1 + i)) * scale)
            k2 = exp((s2 - load(table, r2 + i)) * scale)
            k3 = exp((s3 - load(table, r3 + i)) * scale)
            store(gibbs, j * width + i, k0)
            store(gibbs, (j + 1) * width + i, k1)
            store(gibbs, (j + 2) * width + i, k2)
            store(gibbs, (j + 3) * width + i, k3)
            i += LANES


@inline_leaf
def start_one(table: F32, extremes: RowExtremes, batch: SinkhornBatch, words: I32, width: int, epsilon: float) -> None:
    """Compute K for a candidate's `words`, find the partners, and set u to the query's mass."""
    short_loops()
    _fill_gibbs(table, batch.rows, batch.shifts, words.size, width, epsilon, batch.gibbs)
    _find_partners(table, extremes, batch, words, width)
    for i in range(0, width, LANES):
        partners = load(batch.partners, i)
        store(batch.partner_mass, i, where_less(partners, 0.0, 1.0, pick(batch.b, partners)))
        store(batch.u, i, load(batch.a, i))


@inline_leaf
def start_side_by_side(batch: SinkhornBatch, size: int, m: int, epsilon: float) -> None:
    """Compute K, find the partners, and set u to the query's mass."""
    short_loops()
    largest = full32(0.0)
    for i in range(0, size, LANES):
        least = full32(np.inf)
        nearest = place = lane_numbers()
        for j in range(m):
            cost = load(batch.costs, j * size + i)
            store(batch.gibbs, j * size + i, exp((load(batch.shifts, j * LANES) - cost) * (1 / epsilon)))
            nearest = where_less(cost, least, place, nearest)
            least = minimum(least, cost)
            largest = maximum(largest, cost)
            place = place + LANES
        partners = where_less(pick(batch.shifts, nearest), least, -1.0, nearest)
        store(batch.partners, i, partners)
        store(batch.partner_mass, i, where_less(partners, 0.0, 1.0, pick(batch.b, partners)))
        store(batch.u, i, load(batch.a, i))
    store(batch.largest, 0, largest)


@inline_leaf
def _fetch_next_costs(table: F32, batch: SinkhornBatch, width: int, j: int, iteration: int) -> None:
    """A large table is not in the cache. The first iterations wait for no memory, so each fetches some of its rows."""
    short_loops()
    share = _FETCHED * LANES // 8
    for row in range(j + iteration * share, j + min(LANES, (iteration + 1) * share)):
        start = item(batch.next_rows, row)
        for i in range(0, width, _LINE):
            prefetch_to_l2(table, start + i)
        prefetch_to_l2(table, start + width - 1)


@inline_leaf
def _update_v_of_one(table: F32, batch: SinkhornBatch, width: int, m: int, iteration: int) -> None:
    short_loops()
    gibbs = batch.gibbs
    rows = batch.gibbs_rows
    for j in range(0, m, LANES):
        _fetch_next_costs(table, batch, width, j, iteration)
        second_half = LANES == 16 and j + 8 < m
        sums = dot_rows(gibbs, eight(rows, j), batch.u, width)
        if LANES == 16:
            sums = fold_sum(sums, dot_rows(gibbs, eight(rows, j + 8), batch.u, width) if second_half else sums)
        store(batch.v, j, load(batch.b, j) / sums)
        add_rows(gibbs, eight(rows, j), eight(batch.v, j), batch.sums, width)
        if second_half:
            add_rows(gibbs, eight(rows, j + 8), eight(batch.v, j + 8), batch.sums, width)


@inline_leaf
def _update_v_side_by_side(batch: SinkhornBatch, size: int, m: int) -> None:
    short_loops()
    for j in range(0, m, 2):
        row = j * size
        first = full32(0.0)
        second = full32(0.0)
        for i in range(0, size, LANES):
            u = load(batch.u, i)
            first = fma(load(batch.gibbs, row + i), u, first)
            second = fma(load(batch.gibbs, row + size + i), u, second)
        first = load(batch.b, j * LANES) / first
        second = load(batch.b, (j + 1) * LANES) / second
        store(batch.v, j * LANES, first)
        store(batch.v, (j + 1) * LANES, second)
        for i in range(0, size, LANES):
            sums = fma(load(batch.gibbs, row + i), first, load(batch.sums, i))
            store(batch.sums, i, fma(load(batch.gibbs, row + size + i), second, sums))


@inline_leaf
def _update_v(table: F32, batch: SinkhornBatch, size: int, m: int, side_by_side: bool, iteration: int) -> Vec:
    """Make the candidate's marginal exact, and leave Kᵀv in `sums`. Return the L1 error of the query's marginal."""
    short_loops()
    errors = full32(0.0)
    for i in range(0, size, LANES):
        store(batch.sums, i, errors)
    if side_by_side:
        _update_v_side_by_side(batch, size, m)
    else:
        _update_v_of_one(table, batch, size, m, iteration)
    for i in range(0, size, LANES):
        errors = errors + absolute(load(batch.u, i) * load(batch.sums, i) - load(batch.a, i))
    return errors if side_by_side else full32(lane_sum(errors))


@inline_leaf
def _update_u(batch: SinkhornBatch, size: int, step: Vec) -> None:
    """Scale each uᵢ by the ρ that makes its marginal exact after its partner has answered, or by a `step` of that.

    The partners exchange t, and ship p and q to other words. So p ρ + b t ρ / (q + t ρ) = a, a quadratic in ρ.
    With no partner t is 0, and this is Sinkhorn's step. Both p and q are kept above the rounding of their differences.
    """
    short_loops()
    for i in range(0, size, LANES):
        u = load(batch.u, i)
        a = load(batch.a, i)
        b = load(batch.partner_mass, i)
        t = u * pick(batch.v, load(batch.partners, i))
        floor = fma(t, 1e-6, 1e-18)
        p = maximum(u * load(batch.sums, i) - t, floor)
        q = maximum(b - t, floor)
        square = p * t
        linear = fma(t, b - a, p * q) * 0.5
        constant = a * q
        stable = root(fma(linear, linear, square * constant)) + absolute(linear)
        ratio = where_less(0.0, linear, constant, stable) / where_less(0.0, linear, stable, square)
        store(batch.u, i, where_less(0.0, step, u * fma(ratio, step, 1.0 - step), u))


@inline_leaf
def _weighted_costs(table: F32, batch: SinkhornBatch, j: int, i: int) -> Vec:
    return load(batch.gibbs, item(batch.gibbs_rows, j) + i) * load(table, item(batch.rows, j) + i)


@inline_leaf
def _plan_cost_of_one(table: F32, batch: SinkhornBatch, width: int, m: int) -> Vec:
    """Return parts of ⟨T, C⟩, which the lanes sum to. Two rows are read at a time."""
    short_loops()
    total = full32(0.0)
    for j in range(0, m, 2):
        first = second = full32(0.0)
        for i in range(0, width, LANES):
            u = load(batch.u, i)
            first = fma(_weighted_costs(table, batch, j, i), u, first)
            second = fma(_weighted_costs(table, batch, j + 1, i), u, second)
        total = total + fma(first, item(batch.v, j), second * item(batch.v, j + 1))
    return total


@inline_leaf
def _plan_cost_side_by_side(batch: SinkhornBatch, size: int, m: int) -> Vec:
    short_loops()
    total = full32(0.0)
    for j in range(m):
        row = full32(0.0)
        for i in range(0, size, LANES):
            row = fma(load(batch.gibbs, j * size + i) * load(batch.costs, j * size + i), load(batch.u, i), row)
        total = fma(row, load(batch.v, j * LANES), total)
    return total


@inline_leaf
def _transport_cost(table: F32, batch: SinkhornBatch, size: int, m: int, side_by_side: bool, epsilon: float) -> Vec:
    """Return ⟨T, C⟩.

    The mass that a word has yet to ship is charged at the word's potential, which removes most of the error left.
    """
    short_loops()
    total = _plan_cost_side_by_side(batch, size, m) if side_by_side else _plan_cost_of_one(table, batch, size, m)
    for i in range(0, size, LANES):
        u = load(batch.u, i)
        a = load(batch.a, i)
        owed = (a - u * load(batch.sums, i)) * where_less(0.0, a, log(u / a), 0.0)
        total = fma(owed, epsilon, total)
    return total if side_by_side else full32(lane_sum(total))


@inline_leaf
def _largest_scaling(scalings: F32, count: int, side_by_side: bool) -> Vec:
    short_loops()
    largest = full32(1.0)
    for at in range(0, count, LANES):
        largest = maximum(largest, load(scalings, at))
    return largest if side_by_side else full32(lane_max(largest))


@inline_leaf
def _unfinished(error: Vec, target: Vec, iterations: Vec, limit: int) -> Vec:
    """Return 1 in the lanes that have not met their target, but may yet. An overflow ends in an error of NaN."""
    hopeful = where_less(iterations, limit, where_less(target, FINEST_TOLERANCE, 0.0, 1.0), 0.0)
    return where_less(error, target, 0.0, where_less(error, np.inf, hopeful, 0.0))


@leaf
def solve(
    table: F32,
    batch: SinkhornBatch,
    size: int,
    m: int,
    side_by_side: bool,
    epsilon: float,
    tolerance: float,
    needs_value: bool,
) -> None:
    """Iterate from a start, and write each lane's value to `results`, and after them its iterations.

    The value is NaN if float32 scaling fails. Otherwise it is ⟨T, C⟩, with the tighter tolerance of `sinkhorn.solve`,
    or 0 unless the caller `needs_value`. A lane that has met its target keeps its u while others go on.
    """
    keep_loops_rolled()
    limit = _MAX_SIDE_BY_SIDE if side_by_side else _MAX_ITERATIONS
    target = full32(tolerance)
    going = full32(1.0)
    iterations = phase = value = full32(0.0)
    iteration = np.int64(0)  # for a literal, numba would compile the callee twice
    while True:
        error = _update_v(table, batch, size, m, side_by_side, iteration)
        iteration += 1
        iterations = iterations + going
        phase = where_less(phase + going, _PERIOD, phase + going, 0.0)
        going = _unfinished(error, target, iterations, limit)
        if needs_value and lane_max(going) == 0:
            value = _transport_cost(table, batch, size, m, side_by_side, epsilon)
            largest = load(batch.largest, 0)
            allowed = value * (VALUE_SLACK * tolerance)
            tighter = where_less(allowed, error * largest, allowed * 0.9 / largest, target)
            target = where_less(error, target, tighter, target)
            going = _unfinished(error, target, iterations, limit)
        if lane_max(going) == 0:
            break
        _update_u(batch, size, where_less(0.0, phase, going, going * 0.5))
    largest_u = _largest_scaling(batch.u, size, side_by_side)
    largest_v = _largest_scaling(batch.v, m * LANES if side_by_side else m, side_by_side)
    value = where_less(largest_u * largest_v, LARGEST_SCALING, value, np.nan)
    value = where_less(target, FINEST_TOLERANCE, np.nan, value)
    store(batch.results, 0, where_less(error, target, value, np.nan))
    store(batch.results, LANES, iterations)
