"""Score passages by one-sided transport and context. `transport.one_sided` has the problem."""

from typing import Annotated, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I8, I32, I64
from swmd_spark.kernels.compiler import inline_leaf, loop
from swmd_spark.kernels.sifting import prefetch
from swmd_spark.kernels.simd import item

MatrixI8 = Annotated[I8, 2]
_LINE = 64  # bytes
_AHEAD = 8  # rows


class PassageBags(NamedTuple):
    """Passage p has terms[starts[p] : starts[p + 1]]. Those of one document are neighbours."""

    documents: I32
    starts: I64
    terms: I32
    counts: I32
    lengths: I32  # the sum of each passage's counts


class Knapsacks(NamedTuple):
    """A query's routes, which are numbered in the order of its words and then of filling."""

    word: I64  # of each route
    gain: F64  # the word's mass times the similarity
    rows: I32  # of each term, from 1; or 0 if it has no route
    starts: I64  # row r has the routes members[starts[r − 1] : starts[r]]
    members: I64
    base: float  # K = base + slope × the passage's length
    slope: float
    routes: I64  # these two get the routes that a passage opens, and their shares
    shares: F64


class ContextTerm(NamedTuple):
    """weight − factor × the squared gap between two codes, which is at most highest − fall × that of the sketches."""

    query: I8
    codes: MatrixI8
    weight: float
    factor: float
    sketch_gaps: F32
    highest: float
    fall: float
    rounding: float  # what a bound's sum in float32 may have lost of it, for which `highest` allows


class Leaders(NamedTuple):
    """The passages that were among the best when they were scored."""

    heap: F64  # the scores of k distinct documents, with the least first; zeros stand for those not yet found
    passages: I64
    scores: F64


@inline_leaf
def _squared_gap(query: I8, codes: MatrixI8, row: int) -> int:
    total = np.int32(0)
    first = row * query.size
    for at in range(query.size):
        difference = np.int32(np.int32(item(codes, first + at)) - np.int32(item(query, at)))
        total = np.int32(total + np.int32(difference * difference))
    return int(total)


@inline_leaf
def _read_ahead(codes: MatrixI8, row: int) -> None:
    for at in range(0, codes.shape[1], _LINE):
        prefetch(codes, row * codes.shape[1] + at)


@loop
def row_gaps(query: I8, codes: MatrixI8, rows: I64, out: F64) -> None:
    """Write the squared gap from one code to each of some rows."""
    for at in range(rows.size):
        _read_ahead(codes, rows[min(at + _AHEAD, rows.size - 1)])
        out[at] = _squared_gap(query, codes, rows[at])


@loop
def fill(bags: PassageBags, passage: int, knapsacks: Knapsacks) -> int:
    """Write the routes that a passage opens, in order, and the optimal share of each. Return their number."""
    routes = knapsacks.routes
    shares = knapsacks.shares
    saturation = knapsacks.base + knapsacks.slope * bags.lengths[passage]
    opened = 0
    for entry in range(bags.starts[passage], bags.starts[passage + 1]):
        row = item(knapsacks.rows, item(bags.terms, entry))
        if not row:
            continue
        for member in range(knapsacks.starts[row - 1], knapsacks.starts[row]):
            route = knapsacks.members[member]
            place = opened
            while place and routes[place - 1] > route:
                routes[place] = routes[place - 1]
                shares[place] = shares[place - 1]
                place -= 1
            routes[place] = route
            shares[place] = bags.counts[entry] / (bags.counts[entry] + saturation)
            opened += 1

    left = 1.0
    for at in range(opened):
        if at and knapsacks.word[routes[at]] != knapsacks.word[routes[at - 1]]:
            left = 1.0
        shares[at] = min(shares[at], left)
        left -= shares[at]
    return opened


@inline_leaf
def _replace_least(heap: F64, score: float) -> None:
    place = 0
    while 2 * place + 1 < heap.size:
        child = 2 * place + 1
        if child + 1 < heap.size and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= score:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = score


@loop
def solve(
    bags: PassageBags,
    knapsacks: Knapsacks,
    context: ContextTerm,
    candidates: I64,
    bounds: F32,
    leaders: Leaders,
    count: int,
) -> int:
    """Add to `count` leaders the ascending candidates that beat the k-th document so far. Return their new number.

    The `bounds` are those of the scores, less the context's `highest`.
    """
    heap = leaders.heap
    for at in range(candidates.size):
        ahead = min(at + _AHEAD, candidates.size - 1)
        if bounds[ahead] + context.highest > heap[0]:
            _read_ahead(context.codes, candidates[ahead])
        if bounds[at] + context.highest <= heap[0]:
            continue
        passage = candidates[at]
        score = 0.0
        if context.weight:
            score = context.weight - context.factor * _squared_gap(context.query, context.codes, passage)
            if bounds[at] + context.fall * context.sketch_gaps[passage] + score + context.rounding <= heap[0]:
                continue
        for route in range(fill(bags, passage, knapsacks)):
            score += knapsacks.gain[knapsacks.routes[route]] * knapsacks.shares[route]
        if score > heap[0]:
            if not count or bags.documents[passage] != bags.documents[leaders.passages[count - 1]]:
                _replace_least(heap, score)
            leaders.passages[count] = passage
            leaders.scores[count] = score
            count += 1
    return count
