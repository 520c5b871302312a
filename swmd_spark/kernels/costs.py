"""Tables of costs between word vectors.

A cost is Σₖ (xₖ − yₖ)², summed in order, and not ‖x‖² + ‖y‖² − 2⟨x, y⟩ from a GEMM. So there is no cancellation,
equal vectors cost exactly 0, and a cost has the same bits in whichever table it stands.
"""

import numpy as np

from swmd_spark.arrays import F32, I32, I64
from swmd_spark.kernels.compiler import inline_leaf, keep_loops_rolled, loop
from swmd_spark.kernels.pair import Bags, width_of
from swmd_spark.kernels.sifting import prefetch
from swmd_spark.kernels.signatures import MatrixF32
from swmd_spark.kernels.simd import LANES, Vec, fma, full32, item, lane_min, load, minimum, root, store, transpose

_STRIP = 256  # words that are worked on together, so that they stay in the level 2 cache


@loop
def pack_panels(vectors: MatrixF32, words: I32, panels: F32) -> None:
    """Transpose the words' vectors, LANES words to a panel. Padding repeats the last word."""
    dimensions = vectors.shape[1]
    for i in range(width_of(words.size)):
        word = words[min(i, words.size - 1)]
        first = (i & -LANES) * dimensions + i % LANES
        for k in range(dimensions):
            panels[first + k * LANES] = vectors[word, k]


@inline_leaf
def _add_square(total: Vec, column: Vec, value: float) -> Vec:
    difference = column - value
    return fma(difference, difference, total)


@inline_leaf
def _eight_rows(vectors: MatrixF32, words: I32, row: int, panels: F32, first: int) -> tuple:
    """Return the squared distances from eight words to one panel. Past the end, the last word repeats."""
    size = vectors.shape[1]
    last = words.size - 1
    w0 = words[row] * size
    w1 = words[min(row + 1, last)] * size
    w2 = words[min(row + 2, last)] * size
    w3 = words[min(row + 3, last)] * size
    w4 = words[min(row + 4, last)] * size
    w5 = words[min(row + 5, last)] * size
    w6 = words[min(row + 6, last)] * size
    w7 = words[min(row + 7, last)] * size
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full32(0.0)
    for k in range(size):
        if first == 0:  # the next eight words may lie anywhere in a large vocabulary
            prefetch(vectors, item(words, min(row + 8 + (k & 7), last)) * size + k)
        column = load(panels, first * size + k * LANES)
        s0 = _add_square(s0, column, item(vectors, w0 + k))
        s1 = _add_square(s1, column, item(vectors, w1 + k))
        s2 = _add_square(s2, column, item(vectors, w2 + k))
        s3 = _add_square(s3, column, item(vectors, w3 + k))
        s4 = _add_square(s4, column, item(vectors, w4 + k))
        s5 = _add_square(s5, column, item(vectors, w5 + k))
        s6 = _add_square(s6, column, item(vectors, w6 + k))
        s7 = _add_square(s7, column, item(vectors, w7 + k))
    return s0, s1, s2, s3, s4, s5, s6, s7


@loop
def fill_table(vectors: MatrixF32, words: I32, panels: F32, width: int, squared: bool, table: F32) -> None:
    """Write the cost from words[r] to packed word i at table[r * width + i]."""
    for strip in range(0, width, _STRIP):
        for row in range(0, words.size, 8):
            for first in range(strip, min(width, strip + _STRIP), LANES):
                squares = _eight_rows(vectors, words, row, panels, first)
                for r in range(min(8, words.size - row)):
                    store(table, (row + r) * width + first, squares[r] if squared else root(squares[r]))


@loop
def table_from_columns(columns: F32, starts: I64, rows: int, table: F32) -> None:
    """Build a table whose column i is columns[starts[i] : starts[i] + rows]. Both sides are whole vectors."""
    width = starts.size
    for strip in range(0, rows, _STRIP):
        for i in range(0, width, LANES):
            for row in range(strip, min(rows, strip + _STRIP), LANES):
                transpose(columns, starts, i, row, table, row * width + i, width)


@loop
def row_minima(table: F32, rows: int, width: int, minima: F32) -> None:
    """Write each row's least cost: that from its word to the nearest word of the query."""
    keep_loops_rolled()
    for row in range(rows):
        least = load(table, row * width)
        for i in range(LANES, width, LANES):
            least = minimum(least, load(table, row * width + i))
        minima[row] = lane_min(least)


def centroids(vectors: MatrixF32, bags: Bags) -> MatrixF32:
    """Return each document's Σᵢ massᵢ xᵢ. The distance between two of them is the word centroid distance."""
    result = np.zeros((bags.starts.size - 1, vectors.shape[1]), np.float32)
    _add_centroids(vectors, bags, result)
    return result


@loop
def _add_centroids(vectors: MatrixF32, bags: Bags, out: MatrixF32) -> None:
    for document in range(out.shape[0]):
        for at in range(bags.starts[document], bags.starts[document + 1]):
            word = bags.words[at]
            mass = np.float32(bags.mass[at])
            for k in range(vectors.shape[1]):
                out[document, k] += mass * vectors[word, k]
