"""Squared gaps between vectors of bytes. They are whole numbers, and exact up to 2²⁴."""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, I8, I32, I64
from swmd_spark.kernels.compiler import inline_leaf, loop
from swmd_spark.kernels.sifting import add_products, less_twice, prefetch
from swmd_spark.kernels.signatures import MatrixF32
from swmd_spark.kernels.simd import LANES, aligned, full32, item, load, store, transpose

_LINE = 64  # bytes; rows are padded to this on every processor, so that stored codes serve any
_STRIP = 2 * LANES  # rows that are worked on together


class Codes(NamedTuple):
    """Many codes, ready to be compared with others."""

    packed: MatrixF32  # each component plus 128, four to an element
    norms: F32  # squared

    @classmethod
    def of(cls, codes: I8) -> "Codes":
        packed = _padded(codes).view(np.uint8)
        packed ^= 128
        return cls(packed.view(np.float32), _norms(codes).astype(np.float32))


def _padded(codes: I8) -> I8:
    return np.pad(codes, ((0, 0), (0, -codes.shape[1] % _LINE)))


def _norms(codes: I8) -> I32:
    return np.einsum("ij,ij->i", codes, codes, dtype=np.int32)


def gap_width(rows: int) -> int:
    """Return the room that `squared_gaps` needs for each query."""
    return -(-rows // _STRIP) * _STRIP


def squared_gaps(queries: I8, codes: Codes, rows: I64, room: F32) -> MatrixF32:
    """Return the gaps from each query to some rows of the codes. They lie in `room`, each query's together."""
    offsets = _norms(queries) + 256 * queries.sum(axis=1, dtype=np.int32)  # takes the 128 out again
    panels = aligned(_STRIP * (codes.packed.shape[1] + 1), np.float32)
    starts = np.empty(_STRIP, np.int64)
    out = room[: len(queries) * gap_width(len(rows))].reshape(len(queries), -1)
    _fill_gaps(_padded(queries).view(np.int32).ravel(), offsets, codes, rows, starts, panels, out)
    return out[:, : len(rows)]


@inline_leaf
def _pack(codes: Codes, rows: I64, first: int, starts: I64, panels: F32) -> None:
    """Transpose a strip of rows, and put their norms last. Past the end, the last row repeats."""
    size = codes.packed.shape[1]
    last = rows.size - 1
    for r in range(_STRIP):
        row = item(rows, min(first + r, last))
        starts[r] = row * size
        panels[size * _STRIP + r] = item(codes.norms, row)
        for k in range(0, size, _LINE // 4):
            prefetch(codes.packed, item(rows, min(first + r + _STRIP, last)) * size + k)
    for k in range(0, size, LANES):
        for half in range(0, _STRIP, LANES):
            transpose(codes.packed, starts, half, k, panels, k * _STRIP + half, _STRIP)


@inline_leaf
def _six_queries(queries: I32, first: int, last: int, size: int, panels: F32) -> tuple:
    """Return the products of six queries with both halves of a strip. Past the end, the last query repeats."""
    q0 = first * size
    q1 = min(first + 1, last) * size
    q2 = min(first + 2, last) * size
    q3 = min(first + 3, last) * size
    q4 = min(first + 4, last) * size
    q5 = min(first + 5, last) * size
    s0 = s1 = s2 = s3 = s4 = s5 = t0 = t1 = t2 = t3 = t4 = t5 = full32(0.0)
    for k in range(size):
        x = load(panels, k * _STRIP)
        y = load(panels, k * _STRIP + LANES)
        s0 = add_products(s0, x, item(queries, q0 + k))
        t0 = add_products(t0, y, item(queries, q0 + k))
        s1 = add_products(s1, x, item(queries, q1 + k))
        t1 = add_products(t1, y, item(queries, q1 + k))
        s2 = add_products(s2, x, item(queries, q2 + k))
        t2 = add_products(t2, y, item(queries, q2 + k))
        s3 = add_products(s3, x, item(queries, q3 + k))
        t3 = add_products(t3, y, item(queries, q3 + k))
        s4 = add_products(s4, x, item(queries, q4 + k))
        t4 = add_products(t4, y, item(queries, q4 + k))
        s5 = add_products(s5, x, item(queries, q5 + k))
        t5 = add_products(t5, y, item(queries, q5 + k))
    return s0, t0, s1, t1, s2, t2, s3, t3, s4, t4, s5, t5


@loop
def _fill_gaps(queries: I32, offsets: I32, codes: Codes, rows: I64, starts: I64, panels: F32, out: MatrixF32) -> None:
    size = codes.packed.shape[1]
    (count, width) = out.shape
    for first in range(0, rows.size, _STRIP):
        _pack(codes, rows, first, starts, panels)
        for query in range(0, count, 6):
            products = _six_queries(queries, query, count - 1, size, panels)
            for at in range(2 * min(6, count - query)):
                own = query + (at >> 1)
                half = (at & 1) * LANES
                gaps = less_twice(products[at], item(offsets, own)) + load(panels, size * _STRIP + half)
                store(out, own * width + first + half, gaps)
