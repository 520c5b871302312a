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
    Vec,
    aligned,
    full32,
    item,
    load,
    minimum,
    padded,
    prefetch,
    put,
    short_loops,
    store,
    transpose,
)

SHORT = 16  # the longest query whose candidates lie side by side


class Batch(NamedTuple):
    """Scratch arrays. A row of the matrices belongs to one word j of the candidate, and runs over the query's words."""

    rows: I64  # where each row of costs starts, in the table or in `costs`
    gibbs_rows: I64  # and each row of `gibbs`; side by side, each lane's rows in the table
    a: F32  # the query's mass, padded with zeros
    u: F32
    sums: F32  # Kᵀv
    partners: F32  # the place in `v` of each word's partner, or −1
    partner_mass: F32
    b: F32  # the candidate's mass, padded with zeros
    v: F32
    shifts: F32  # the least cost in each row
    costs: F32  # side by side, a copy of the table's
    gibbs: F32  # K
    results: F32  # each lane's value, and then its iterations


def new_batch(longest: int) -> Batch:
    """Allocate for documents of up to `longest` words. Pages that a job never reaches cost no memory."""
    side = padded(longest) * LANES
    short = side * SHORT + LANES * LANES
    sizes = {"costs": short, "gibbs": max(short, padded(longest) ** 2), "results": 2 * LANES}
    return Batch(
        *(aligned(sizes.get(name, side), np.int64 if "rows" in name else np.float32) for name in Batch._fields)
    )


@inline_leaf
def of_row(values: F32, j: int, side_by_side: bool) -> Vec:
    """Read what belongs to the candidates' word j."""
    return load(values, j * LANES) if side_by_side else full32(item(values, j))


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
        places[length], total = total, total + places[length]
    for at in range(candidates.size):
        length = _length(bags, item(candidates, at))
        order[places[length]] = at
        places[length] += 1


@inline_leaf
def set_query(batch: Batch, mass: F64, side_by_side: bool) -> int:
    """Return the length of a row."""
    short_loops()
    size = mass.size * LANES if side_by_side else width_of(mass.size)
    for at in range(size):
        i = at // LANES if side_by_side else at
        batch.a[at] = item(mass, i) if i < mass.size else 0.0
    return size


@inline_leaf
def set_one(batch: Batch, table: F32, minima: F32, bags: Bags, candidate: int, width: int) -> int:
    """Select one candidate, whose costs stay in the table. Return its length."""
    short_loops()
    first = bags.starts[candidate]
    m = bags.starts[candidate + 1] - first
    for j in range(m):
        word = item(bags.words, first + j)
        prefetch(table, word * width)
        batch.rows[j], batch.gibbs_rows[j] = word * width, j * width
        batch.b[j], batch.shifts[j] = item(bags.mass, first + j), item(minima, word)
    for j in range(m, width_of(m)):
        batch.gibbs_rows[j], batch.b[j] = 0, 0.0
    return m


@inline_leaf
def set_side_by_side(batch: Batch, table: F32, bags: Bags, candidates: I64, chosen: I64, n: int) -> int:
    """Select up to LANES of the candidates, the longest last, and copy their costs. Return its length, made even.

    Spare lanes repeat the last candidate, and a shorter candidate repeats its last word without mass.
    """
    short_loops()
    m, width = (_length(bags, item(candidates, item(chosen, chosen.size - 1))) + 1) & -2, width_of(n)
    for lane in range(LANES):
        candidate = item(candidates, item(chosen, min(lane, chosen.size - 1)))
        source, stop = item(bags.starts, candidate), item(bags.starts, candidate + 1)
        at, row = lane, 0
        while source < stop:
            row = item(bags.words, source) * width
            put(batch.gibbs_rows, at, row)
            put(batch.b, at, item(bags.mass, source))
            source, at = source + 1, at + LANES
        while at < m * LANES:
            put(batch.gibbs_rows, at, row)
            put(batch.b, at, 0.0)
            at += LANES
    for j in range(m):
        batch.rows[j] = row = j * n * LANES
        for i in range(0, n, LANES):  # the next row overwrites the padding
            transpose(table, batch.gibbs_rows, j * LANES, i, batch.costs, row + i * LANES, LANES)
        least = full32(np.inf)
        for i in range(n):
            least = minimum(least, load(batch.costs, row + i * LANES))
        store(batch.shifts, j * LANES, least)
    return m
