"""A lower bound from inverted lists, which reads only the documents that have a word near one of the query's.

List the nearest words of query word i down to some depth, and let Rᵢ be the cost of the first one left out. A unit of
mass pays at least Rᵢ, less the *saving* Rᵢ − Cᵢⱼ if it goes to a listed word j. So D ≥ Σᵢ aᵢ Rᵢ − Σⱼ sⱼ, where sⱼ is
the most that a document's word j can save: bⱼ maxᵢ (Rᵢ − Cᵢⱼ), and no more than Σᵢ aᵢ (Rᵢ − Cᵢⱼ).

That holds for any cost. Nothing here allows for rounding: the caller does.
"""

from typing import Annotated, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64, Mask
from swmd_spark.kernels import duals
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, leaf, loop
from swmd_spark.kernels.pair import Bags, Pair, set_query, width_of
from swmd_spark.kernels.sifting import lanes_above, lowest_bit, prefetch
from swmd_spark.kernels.signatures import MatrixF32
from swmd_spark.kernels.simd import LANES, aligned, fma, full32, item, lane_sum, load, maximum, minimum, padded, store
from swmd_spark.kernels.simplex import U32

_TILE = 1 << 16  # documents whose savings are added up together, in the level 2 cache
_LIST_OVERHEAD = 32  # what a list costs to open, in entries


class Postings(NamedTuple):
    """Word w is in the documents of entries[starts[w] : starts[w + 1]], which ascend.

    An entry is a document's number, above `bits` bits for the word's mass in it, rounded up.
    """

    starts: I64
    entries: U32
    bits: int


class Query(NamedTuple):
    """For each of its words: the mass, and the block's nearest words with their ascending costs.

    No cost is above the true one, and no word that is left out costs less than the last.
    """

    mass: F64
    words: Annotated[I32, 2]
    costs: MatrixF32


class ListBuffers(NamedTuple):
    """Scratch arrays for one query. Each of its near words has a row, and all other words share row 0."""

    rows: I32  # of each word
    table: F32  # the costs, less Rᵢ at full depth, laid out as in `pair`
    totals: F32  # the entries above each depth
    depths: I64
    active: I32  # the rows whose lists are open
    slope: F32  # a row's saving for each step of mass
    cap: F32  # and at most
    cursor: I64  # its next entry
    end: I64
    tile: F32


def new_buffers(vocabulary: int, longest: int, depth: int) -> ListBuffers:
    """Allocate for queries of up to `longest` words."""
    rows = longest * depth + 1
    return ListBuffers(
        rows=np.zeros(vocabulary, np.int32),
        table=aligned(rows * padded(longest), np.float32),
        totals=np.empty(rows, np.float32),
        depths=np.empty(rows, np.int64),
        active=np.empty(rows, np.int32),
        slope=np.empty(rows, np.float32),
        cap=np.empty(rows, np.float32),
        cursor=np.empty(rows, np.int64),
        end=np.empty(rows, np.int64),
        tile=aligned(_TILE, np.float32),
    )


@loop
def fill_postings(bags: Bags, postings: Postings, places: I64) -> None:
    """Write the entries. `places` is a copy of the lists' starts."""
    steps = (1 << postings.bits) - 1
    for document in range(bags.starts.size - 1):
        for at in range(bags.starts[document], bags.starts[document + 1]):
            word = bags.words[at]
            postings.entries[places[word]] = (document << postings.bits) + min(steps, int(bags.mass[at] * steps) + 1)
            places[word] += 1


@loop
def near_squares(points: MatrixF32, word: int, others: I32, out: F32) -> None:
    """Write the squared gap from one word to each of some others. It may differ from a table's in the last bits."""
    keep_loops_rolled()
    size = points.shape[1]
    for at in range(others.size):
        other = others[at] * size
        ahead = others[min(at + 3, others.size - 1)] * size
        total = full32(0.0)
        for k in range(0, size & -LANES, LANES):
            prefetch(points, ahead + k)
            difference = load(points, word * size + k) - load(points, other + k)
            total = fma(difference, difference, total)
        out[at] = lane_sum(total)
        for k in range(size & -LANES, size):
            gap = item(points, word * size + k) - item(points, other + k)
            out[at] += gap * gap


@loop
def begin(postings: Postings, query: Query, buffers: ListBuffers) -> None:
    """Give the query's near words their rows. The caller sets them back to 0 afterwards."""
    keep_loops_rolled()
    n, deepest = query.words.shape
    width = width_of(n)
    rows = 1
    for lane in range(0, width, LANES):
        store(buffers.table, lane, full32(0.0))
    for i in range(n):
        total = 0
        for at in range(i * deepest, (i + 1) * deepest):
            word = item(query.words, at)
            ahead = item(query.words, min(at + 12, n * deepest - 1))
            prefetch(postings.starts, ahead)
            prefetch(buffers.rows, ahead)
            buffers.totals[at] = total
            total += item(postings.starts, word + 1) - item(postings.starts, word) + _LIST_OVERHEAD
            if item(buffers.rows, word) == 0:
                for lane in range(0, width, LANES):
                    store(buffers.table, rows * width + lane, full32(0.0))
                buffers.rows[word] = rows
                rows = rows + 1
            buffers.table[item(buffers.rows, word) * width + i] = item(query.costs, at) - query.costs[i, deepest - 1]


@leaf
def _set_depths(query: Query, buffers: ListBuffers, price: float, budget: float) -> float:
    """Give each word the depth with the highest aᵢ Rᵢ, less a `price` for each entry. Return the entries."""
    keep_loops_rolled()
    n, deepest = query.words.shape
    total = 0.0
    for i in range(n):
        best = -np.inf
        chosen = i * deepest
        rate = price / query.mass[i]
        for at in range(i * deepest, (i + 1) * deepest):
            if item(buffers.totals, at) > budget:
                break
            worth = item(query.costs, at) - rate * item(buffers.totals, at)
            if worth > best:
                best = worth
                chosen = at
        buffers.depths[i] = chosen - i * deepest
        total += buffers.totals[chosen]
    return total


@loop
def plan(query: Query, buffers: ListBuffers, budget: float) -> float:
    """Choose the depths that raise Σ aᵢ Rᵢ most for a `budget` of entries, and return that sum.

    A common word's list is thus read last, if at all.
    """
    keep_loops_rolled()
    price = 0.0
    step = 64.0
    base = 0.0
    for i in range(query.mass.size):
        price += query.mass[i] * query.costs[i, -1] / budget
    for _ in range(6):
        price = price / step if _set_depths(query, buffers, price / step, budget) <= budget else price
        step = np.sqrt(step)
    _set_depths(query, buffers, price, budget)
    for i in range(query.mass.size):
        base += query.mass[i] * query.costs[i, buffers.depths[i]]
    return base


@inline_leaf
def _seek(postings: Postings, word: int, document: int) -> int:
    low = postings.starts[word]
    high = postings.starts[word + 1]
    while document > 0 and low < high:
        middle = (low + high) >> 1
        if item(postings.entries, middle) >> postings.bits < document:
            low = middle + 1
        else:
            high = middle
    return low


@loop
def open_lists(postings: Postings, query: Query, buffers: ListBuffers, first: int) -> int:
    """Open the planned lists at document `first`, and return their number."""
    keep_loops_rolled()
    count = 0
    for i in range(query.mass.size):
        for depth in range(buffers.depths[i]):
            buffers.end[buffers.rows[query.words[i, depth]]] = -1
    for i in range(query.mass.size):
        for depth in range(buffers.depths[i]):
            word = query.words[i, depth]
            row = buffers.rows[word]
            saving = query.costs[i, buffers.depths[i]] - query.costs[i, depth]
            if buffers.end[row] < 0:
                buffers.cursor[row] = _seek(postings, word, first)
                buffers.end[row] = postings.starts[word + 1]
                buffers.active[count] = row
                buffers.cap[row] = 0
                buffers.slope[row] = 0
                count += 1
            buffers.cap[row] += query.mass[i] * saving
            buffers.slope[row] = max(buffers.slope[row], saving / ((1 << postings.bits) - 1))
    return count


@inline_leaf
def _add_savings(postings: Postings, buffers: ListBuffers, lists: int, first: int, stop: int) -> None:
    tile = buffers.tile
    entries = postings.entries
    bits = postings.bits
    for active in range(lists):
        row = item(buffers.active, active)
        ahead = item(buffers.cursor, item(buffers.active, min(active + 6, lists - 1)))
        prefetch(entries, ahead)
        prefetch(entries, ahead + 16)
        at = item(buffers.cursor, row)
        end = item(buffers.end, row)
        slope = item(buffers.slope, row)
        cap = item(buffers.cap, row)
        while at < end and item(entries, at) < stop << bits:
            entry = np.int64(item(entries, at))
            prefetch(entries, at + 64)
            tile[np.uint64((entry >> bits) - first)] += min(np.float32(entry & ((1 << bits) - 1)) * slope, cap)
            at += 1
        buffers.cursor[row] = at


@loop
def sift(
    postings: Postings,
    buffers: ListBuffers,
    lists: int,
    gaps: F32,
    factor: float,
    allowed: Mask,
    start: int,
    finish: int,
    needed: float,
    documents: I64,
    savings: F32,
) -> int:
    """Write the allowed documents from `start` to `finish` that save more than is `needed`, and return their number.

    If there are `gaps`, each document's context term is taken from its saving.
    """
    count = 0
    tile = buffers.tile
    for first in range(start, finish, _TILE):
        stop = min(finish, first + _TILE)
        for at in range(stop - first if gaps.size else 0):
            tile[np.uint64(at)] = item(gaps, first + at) * np.float32(-factor)
        _add_savings(postings, buffers, lists, first, stop)
        for at in range(0, stop - first, LANES):
            lanes = lanes_above(load(tile, at), full32(needed))
            while lanes:
                place = at + lowest_bit(lanes)
                if first + place < stop and allowed[np.uint64(first + place)]:
                    documents[count] = first + place
                    savings[count] = item(tile, place)
                    count += 1
                lanes &= lanes - 1
            store(tile, at, full32(0.0))
    return count


@inline_leaf
def _read_ahead(bags: Bags, documents: I64, at: int) -> None:
    prefetch(bags.starts, item(documents, min(at + 12, documents.size - 1)))
    first = item(bags.starts, item(documents, min(at + 6, documents.size - 1)))
    prefetch(bags.words, first)
    prefetch(bags.words, first + 12)
    prefetch(bags.mass, first)
    prefetch(bags.mass, first + 8)
    prefetch(bags.mass, first + 16)


@inline_leaf
def _by_query_words(buffers: ListBuffers, bags: Bags, first: int, stop: int, width: int, pair: Pair) -> float:
    """Return minus the most that the query's words can save, each on its own. Leave a start for f."""
    result = full32(0.0)
    for i in range(0, width, LANES):
        a = load(pair.a, i)
        total = full32(0.0)
        least = full32(0.0)
        for at in range(first, stop):
            costs = load(buffers.table, item(buffers.rows, item(bags.words, at)) * width + i)
            total = fma(minimum(a, item(bags.mass, at)), costs, total)
            least = minimum(least, costs)
        result = result + maximum(total, a * least)
        store(pair.f, i, least * 0.3)
    return lane_sum(result)


@inline_leaf
def _by_both_sides(buffers: ListBuffers, bags: Bags, first: int, m: int, n: int, pair: Pair) -> float:
    for j in range(width_of(m)):
        pair.rows[j] = item(buffers.rows, item(bags.words, first + j)) * width_of(n) if j < m else 0
        pair.b[j] = item(bags.mass, first + j) if j < m else 0.0
    duals.raise_g(buffers.table, pair, n, m)
    duals.raise_f(buffers.table, pair, n, m)
    return duals.value(pair, n, m)


@loop
def deepen(
    query: Query, buffers: ListBuffers, bags: Bags, documents: I64, limit: float, pair: Pair, bounds: F64
) -> None:
    """Add to each of `bounds` one from the document's own words, with all the near words listed.

    Those that stay within the `limit` are tightened by two c-transforms.
    """
    keep_loops_rolled()
    n = query.mass.size
    base = 0.0
    set_query(pair, query.mass)
    for i in range(n):
        base += query.mass[i] * query.costs[i, -1]
    for at in range(documents.size):
        _read_ahead(bags, documents, at)
        first = bags.starts[documents[at]]
        stop = bags.starts[documents[at] + 1]
        change = _by_query_words(buffers, bags, first, stop, width_of(n), pair)
        if bounds[at] + base + change <= limit:
            change = max(change, _by_both_sides(buffers, bags, first, stop - first, n, pair))
        bounds[at] += base + change
