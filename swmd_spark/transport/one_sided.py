"""One-sided transport: the mass of a query's words moves to a passage's, and the rest of the passage costs nothing.

    maximise Σᵢⱼ aᵢ xᵢⱼ sᵢⱼ   subject to   0 ≤ xᵢⱼ ≤ cⱼ  and  Σⱼ xᵢⱼ ≤ 1

Query word i has the mass aᵢ, in proportion to its count and its idf. Passage word j can take the share
cⱼ = tf / (tf + K) of each, with BM25's K, and pays sᵢⱼ = max(0, (cos − t) / (1 − t)). Each query word is thus a
fractional knapsack, filled in the order of falling similarity. If only equal words are similar, the optimum is BM25,
divided by the query's total idf.

Robertson and Zaragoza (2009), "The probabilistic relevance framework: BM25 and beyond".
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I32, I64

K1 = 1.2  # the inverted lists of a saved index are bounds only under these two
B = 0.75
LEAST_COSINE = 0.6  # t


class Routes(NamedTuple):
    """The pairs of a query word and a term that are similar, in the order of the words and then of filling."""

    word: I64  # its place in the query
    term: I32
    similarity: F64


def idf(frequencies: I64, passages: int) -> F64:
    """Return Lucene's log(1 + (N − n + ½) / (n + ½)), for words that are in n of N passages."""
    return np.log1p((passages - frequencies + 0.5) / (frequencies + 0.5))


def saturation(mean_length: float) -> tuple[float, float]:
    """Return the base and the slope of K = base + slope × a passage's length."""
    return K1 * (1 - B), K1 * B / mean_length


def similarities(cosines: F64) -> F64:
    return np.maximum(0, (cosines - LEAST_COSINE) / (1 - LEAST_COSINE))
