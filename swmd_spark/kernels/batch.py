"""The candidates that Sinkhorn works on at one time, in either of two layouts.

A long query takes one candidate at a time, and its own words fill the lanes. A short one would leave most lanes empty,
so it takes LANES candidates *side by side*, one in each lane: every number of the first layout becomes a whole vector.
The layout depends on the query alone and lanes never mix, so no pair's value depends on its company.
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf
from swmd_spark.kernels.pair import Bags, width_of
from swmd_spark.kernels.simd import (
    LANES,
    aligned,
    full32,
    item,
    load,
    minimum,
    padded,
    put,
    short_loops,
    store,
    transpose,
)

SHORT = 16  # the longest query whose candidates lie side by side


class SinkhornBatch(NamedTuple):
    """Scratch arrays. A row of the matrices belongs to one word j of the candidate, and runs over the query's words."""

    rows: I64  # where each row of costs starts in the table
    gibbs_rows: I64  # and in `gibbs`
    next_rows: I64  # the next candidate's `rows`
    lane_rows: I64  # side by side, where each lane's rows start in the table
    a: F32  # the query's mass, padded with zeros
    u: F32
    sums: F32  # Kᵀv
    partners: F32  # the place in `v` of each word's partner, or −1
    partner_mass: F32
    b: F32  # the candidate's mass, padded with zeros
    v: F32
    shifts: F32  # the least cost in each row
    largest: F32  # each lane's largest cost
    costs: F32  # side by side, a copy of the table's
    gibbs: F32  # K
    results: F32  # each lane's value, and then its iterations


def new_batch(longest: int) -> SinkhornBatch:
    """Allocate for documents of up to `longest` words. Pages that a job never reaches cost no memory."""
    side = padded(longest) * LANES
    matrix = side * SHORT + LANES * LANES
    return SinkhornBatch(
        rows=aligned(side, np.int64),
        gibbs_rows=aligned(side, np.int64),
        next_rows=aligned(side, np.int64),
        lane_rows=aligned(side, np.int64),
        a=aligned(side, np.float32),
        u=aligned(side, np.float32),
        sums=aligned(side, np.float32),
        partners=aligned(side, np.float32),
        partner_mass=aligned(side, np.float32),
        b=aligned(side, np.float32),
        v=aligned(side, np.float32),
        shifts=aligned(side, np.float32),
        largest=aligned(LANES, np.float32),
        costs=aligned(matrix, np.float32),
        gibbs=aligned(max(matrix, padded(longest) ** 2), np.float32),
        results=aligned(2 * LANES, np.float32),
    )


@inline_leaf
def _length(bags: Bags, document: int) -> int:
    return item(bags.starts, document + 1) - item(bags.starts, document)


@leaf
def sort_by_length(bags: Bags, candidates: I64, places: I64, order: I64) -> None:
    """Write the candidates' numbers in the list, shortest first. `places` is room for a count of each length."""
    keep_loops_rolled()
    longest = total = 0
    for at in range(candidates.size):
        longest = max(longest, _length(bags, item(candidates, at)))
    for length in range(longest + 1):
        places[length] = 0
    for at in range(candidates.size):
        places[_length(bags, item(candidates, at))] += 1
    for length in range(longest + 1):
        count = places[length]
        places[length] = total
        total += count
    for at in range(candidates.size):
        length = _length(bags, item(candidates, at))
        order[places[length]] = at
        places[length] += 1


@inline_leaf
def set_query(batch: SinkhornBatch, mass: F64, side_by_side: bool) -> int:
    """Return the length of a row."""
    short_loops()
    size = mass.size * LANES if side_by_side else width_of(mass.size)
    for at in range(size):
        i = at // LANES if side_by_side else at
        batch.a[at] = item(mass, i) if i < mass.size else 0.0
    return size


@inline_leaf
def set_one(batch: SinkhornBatch, minima: F32, bags: Bags, candidate: int, following: int, width: int) -> int:
    """Select one candidate, whose costs stay in the table, and note the rows of the `following` one. Return its length.

    Padding repeats a row, without mass.
    """
    short_loops()
    first = bags.starts[candidate]
    m = _length(bags, candidate)
    for j in range(m):
        word = item(bags.words, first + j)
        put(batch.rows, j, word * width)
        put(batch.gibbs_rows, j, j * width)
        put(batch.b, j, item(bags.mass, first + j))
        put(batch.shifts, j, item(minima, word))
    for j in range(m, width_of(m)):
        put(batch.rows, j, item(batch.rows, 0))
        put(batch.gibbs_rows, j, 0)
        put(batch.b, j, 0.0)
        put(batch.shifts, j, item(batch.shifts, 0))
    last = item(bags.starts, following + 1) - 1
    for j in range(width_of(m)):
        put(batch.next_rows, j, item(bags.words, min(item(bags.starts, following) + j, last)) * width)
    return m


@inline_leaf
def set_side_by_side(batch: SinkhornBatch, table: F32, bags: Bags, candidates: I64, chosen: I64, n: int) -> int:
    """Select up to LANES of the candidates, the longest last, and copy their costs. Return its length, made even.

    Spare lanes repeat the last candidate, and a shorter candidate repeats its last word without mass.
    """
    short_loops()
    m = (_length(bags, item(candidates, item(chosen, chosen.size - 1))) + 1) & -2
    width = width_of(n)
    for lane in range(LANES):
        candidate = item(candidates, item(chosen, min(lane, chosen.size - 1)))
        source = item(bags.starts, candidate)
        stop = item(bags.starts, candidate + 1)
        at = lane
        row = 0
        while source < stop:
            row = item(bags.words, source) * width
            put(batch.lane_rows, at, row)
            put(batch.b, at, item(bags.mass, source))
            source = source + 1
            at = at + LANES
        while at < m * LANES:
            put(batch.lane_rows, at, row)
            put(batch.b, at, 0.0)
            at += LANES
    for j in range(m):
        row = j * n * LANES
        for i in range(0, n, LANES):  # the next row overwrites the padding
            transpose(table, batch.lane_rows, j * LANES, i, batch.costs, row + i * LANES, LANES)
        least = full32(np.inf)
        for i in range(n):
            least = minimum(least, load(batch.costs, row + i * LANES))
        store(batch.shifts, j * LANES, least)
    return m
