"""The loops of the S-WMD gradient, for one query and a table whose every document was solved with potentials."""

import math

import numpy as np

from swmd_spark.arrays import F32, F64, I32
from swmd_spark.kernels.compiler import keep_loops_rolled, loop
from swmd_spark.kernels.entropic import Solutions
from swmd_spark.kernels.pair import Bags, Pair, set_query, width_of
from swmd_spark.kernels.signatures import MatrixF32
from swmd_spark.kernels.simd import LANES, exp, fma, item, load, store

_HEADROOM = 45.0  # taken from an exponent and given back, so that a negligible share is 0 and not a subnormal number


@loop
def add_plans(
    table: F32, a: F64, bags: Bags, solutions: Solutions, factors: F64, epsilon: float, pair: Pair, out: F32
) -> None:
    """Add each document's plan, times its factor, to `out`, which is laid out as the table."""
    keep_loops_rolled()
    width = width_of(a.size)
    set_query(pair, a)
    for document in range(factors.size):
        if factors[document] == 0:
            continue
        for at in range(bags.starts[document], bags.starts[document + 1]):
            row = item(bags.words, at) * width
            factor = factors[document] * item(bags.mass, at)
            for i in range(0, width, LANES):
                slack = load(solutions.f, document * width + i) + item(solutions.g, at) - load(table, row + i)
                plan = exp(slack * (1 / epsilon) - _HEADROOM) * math.exp(_HEADROOM) * load(pair.a, i)
                store(out, row + i, fma(plan, factor, load(out, row + i)))


@loop
def add_pulls(points: MatrixF32, words: I32, shipped: F32, destinations: MatrixF32, out: MatrixF32) -> None:
    """Add 2 Σⱼ Tᵢⱼ (zᵢ − zⱼ) to each word's row, given shipped = Σⱼ Tᵢⱼ and destinations = Σⱼ Tᵢⱼ zⱼ."""
    for at in range(words.size):
        point = points[words[at]]
        row = out[words[at]]
        destination = destinations[at]
        for k in range(row.size):
            row[k] += np.float32(2) * (shipped[at] * point[k] - destination[k])
