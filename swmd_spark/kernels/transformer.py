"""The layers of a BERT encoder (Devlin and others, 2019), on the tokens of several texts, one after another.

Arrays are flat, with a row for each token, and operands are as in `tiles`. Widths are multiples of SIDE. Whole blocks
of rows are read and written, so each array has SIDE spare rows, which must be finite. No row depends on another text's.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swmd_spark.arrays import F32, I64
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, loop
from swmd_spark.kernels.simd import (
    LANES,
    Vec,
    absolute,
    aligned,
    exp,
    fma,
    full32,
    item,
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
    transpose,
)
from swmd_spark.kernels.tiles import SIDE, begin, end, has_tiles, multiply, pack_two_rows, prefetch, put

if TYPE_CHECKING:
    Operand = NDArray[Any]
else:  # the type that these kernels are compiled for ahead of a job
    Operand = NDArray[np.uint16] if has_tiles() else F32

_T5, _T4, _T3, _T2, _T1 = (
    each / math.tau**0.5 for each in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
)


class Heads(NamedTuple):
    """What attention reads, and its room."""

    joined: Operand  # each row has the queries, the keys and the values of every head
    words: F32  # the same, as units of four bytes
    row_starts: I64  # in `words`
    keys: Operand
    key_words: F32  # the same, as units of four bytes
    values: Operand
    shares: Operand
    scores: F32
    mask: F32  # −∞ for the keys that only fill a block
    scales: F32

    @classmethod
    def of(cls, joined: Operand, rows: int, stride: int, size: int) -> "Heads":
        keys, values, shares = (aligned(rows * each, joined.dtype.type) for each in (size, size, SIDE))
        scores, mask, scales = (aligned(count, np.float32) for count in (rows * SIDE, rows, SIDE))
        words, starts = joined.view(np.float32), np.arange(rows) * (stride * joined.itemsize // 4)
        return cls(joined, words, starts, keys, keys.view(np.float32), values, shares, scores, mask, scales)


@inline_leaf
def _prefetch_share(panels: Operand, panel: int, depth: int, row: int) -> None:
    """Fetch two lines of a panel for each row that meets the one before it. The weights outgrow a core's cache."""
    if row < depth // 2:
        prefetch(panels, panel * depth + 2 * SIDE * row)
        prefetch(panels, panel * depth + 2 * SIDE * row + SIDE)


@inline_leaf
def _gelu(x: Vec) -> Vec:
    """Return x Φ(x), by Abramowitz and Stegun's 26.2.17, to 1e-7."""
    size = absolute(x)
    t = 1.0 / fma(size, 0.2316419, 1.0)
    tail = fma(fma(fma(fma(t, _T5, _T4), t, _T3), t, _T2), t, _T1) * t * exp(x * x * -0.5)
    return maximum(x, 0.0) - size * tail


@loop
def project(rows: int, values: Operand, panels: Operand, bias: F32, gelu: bool, block: F32, out: Operand) -> None:
    """Set `out` to values × panels + bias, or to its GELU. `block` is room for one."""
    width = len(bias)
    depth = len(panels) // width
    begin(values)
    for column in range(0, width, SIDE):
        for top in range(0, rows, SIDE):
            multiply(values, top * depth, depth, panels, column * depth, depth, block, 0, SIDE)
            for row in range(SIDE):
                _prefetch_share(panels, column + SIDE, depth, top + row)
                for at in range(0, SIDE, LANES):
                    value = load(block, row * SIDE + at) + load(bias, column + at)
                    put(out, (top + row) * width + column + at, _gelu(value) if gelu else value)
    end(values)


@loop
def add_projection(rows: int, values: Operand, panels: Operand, bias: F32, block: F32, states: F32) -> None:
    """Add values × panels + bias to the states."""
    width = len(bias)
    depth = len(panels) // width
    begin(values)
    for column in range(0, width, SIDE):
        for top in range(0, rows, SIDE):
            multiply(values, top * depth, depth, panels, column * depth, depth, block, 0, SIDE)
            for row in range(SIDE):
                _prefetch_share(panels, column + SIDE, depth, top + row)
                for at in range(0, SIDE, LANES):
                    place = (top + row) * width + column + at
                    store(states, place, load(block, row * SIDE + at) + load(bias, column + at) + load(states, place))
    end(values)


@loop
def normalise(rows: int, states: F32, used: int, gain: F32, shift: F32, epsilon: float, out: Operand) -> None:
    """Standardise each row in place, scale and shift it, and copy it to `out`. Columns past the `used` are zeros."""
    keep_loops_rolled()
    width = len(gain)
    for first in range(0, rows * width, width):
        total = squares = full32(0.0)
        for at in range(first, first + width, LANES):
            total = total + load(states, at)
        mean = lane_sum(total) / used
        for at in range(first, first + width, LANES):
            squares = fma(load(states, at) - mean, load(states, at) - mean, squares)
        scale = 1 / math.sqrt((lane_sum(squares) - (width - used) * mean * mean) / used + epsilon)
        for at in range(0, width, LANES):
            value = fma((load(states, first + at) - mean) * scale, load(gain, at), load(shift, at))
            store(states, first + at, value)
            put(out, first + at, value)


@inline_leaf
def _pack(own: Heads, first: int, count: int, keys: int, width: int, head: int, size: int) -> None:
    """Make panels of one head's keys, transposed, and of its values, for the `count` tokens from `first`."""
    ratio = len(own.joined) // len(own.words)  # a pair of bfloat16 is transposed as one
    for key in range(0, count, LANES):
        panel = key // SIDE * SIDE * size // ratio + key % SIDE
        for at in range(0, size // ratio, LANES):
            column = (width + head) // ratio + at
            transpose(own.words, own.row_starts, first + key, column, own.key_words, panel + at * SIDE, SIDE)
    for column in range(0, size, SIDE):
        for key in range(0, count, 2):
            at = ((first + key) * 3 + 2) * width + head + column
            pack_two_rows(own.joined, at, 3 * width, own.values, column * keys + key * SIDE)


@inline_leaf
def _exponentials(own: Heads, first: int, count: int) -> float:
    """Write the shares of a softmax of some scores before its division, and return the divisor."""
    highest, total = full32(-np.inf), full32(0.0)
    for at in range(0, count, LANES):
        highest = maximum(highest, load(own.scores, first + at) + load(own.mask, at))
    top = lane_max(highest)
    for at in range(0, count, LANES):
        share = exp(load(own.scores, first + at) + load(own.mask, at) - top)
        total = total + share
        put(own.shares, first + at, share)
    return lane_sum(total)


@inline_leaf
def _attend_block(own: Heads, top: int, rows: int, keys: int, width: int, head: int, size: int, out: Operand) -> None:
    """Write one head's output for up to SIDE rows from `top`, given the panels of their text."""
    for key in range(0, keys, SIDE):
        multiply(own.joined, top * 3 * width + head, 3 * width, own.keys, key * size, size, own.scores, key, keys)
    for row in range(rows):
        own.scales[row] = 1 / _exponentials(own, row * keys, keys)
    for column in range(0, size, SIDE):
        multiply(own.shares, 0, keys, own.values, column * keys, keys, own.scores, 0, SIDE)
        for row in range(rows):
            for at in range(0, SIDE, LANES):
                value = load(own.scores, row * SIDE + at) * item(own.scales, row)
                put(out, (top + row) * width + head + column + at, value)


@loop
def attend(starts: I64, heads: int, size: int, own: Heads, out: Operand) -> None:
    """Set `out` to softmax(Q Kᵀ) V, for each head of each text. Text t has the rows from starts[t] to starts[t + 1]."""
    keep_loops_rolled()
    begin(out)
    width = heads * size
    for text in range(len(starts) - 1):
        first, stop = item(starts, text), item(starts, text + 1)
        keys = (stop - first + SIDE - 1) // SIDE * SIDE
        for key in range(keys):
            own.mask[key] = 0.0 if first + key < stop else -np.inf
        for head in range(0, width, size):
            _pack(own, first, stop - first, keys, width, head, size)
            for top in range(first, stop, SIDE):
                _attend_block(own, top, SIDE if top + SIDE < stop else stop - top, keys, width, head, size, out)
    end(out)
