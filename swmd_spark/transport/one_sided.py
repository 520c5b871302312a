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

K1 = 1.2
B = 0.75
LEAST_COSINE = 0.6  # t

_WHOLE = 1 << 32  # shares are whole numbers of this unit, so that a running sum does not depend on other passages


class Routes(NamedTuple):
    """The pairs of a query word and a term that are similar, in the order of the words and then of filling."""

    word: I64  # its place in the query
    term: I32
    similarity: F64


class Plan(NamedTuple):
    """The shares x that are not 0, in the order of the passages and then of the routes."""

    passage: I64
    route: I64
    share: F64


def idf(frequencies: I64, passages: int) -> F64:
    """Return Lucene's log(1 + (N − n + ½) / (n + ½)), for words that are in n of N passages."""
    return np.log1p((passages - frequencies + 0.5) / (frequencies + 0.5))


def capacities(counts: I32, lengths: I32, mean_length: float) -> F64:
    """Return c for words that have these counts, in passages of these lengths."""
    return counts / (counts + K1 * (1 - B + B * lengths / mean_length))


def similarities(cosines: F64) -> F64:
    return np.maximum(0, (cosines - LEAST_COSINE) / (1 - LEAST_COSINE))


def optimal_plan(routes: Routes, passage: I64, route: I64, capacity: F64) -> Plan:
    """Fill the routes that are open in some passages. Each is given by its passage, its number and its capacity."""
    order = np.argsort(passage * len(routes.word) + route)
    passage = passage[order]
    route = route[order]
    room = np.rint(capacity[order] * _WHOLE).astype(np.int64)
    filled = np.cumsum(room) - room
    knapsack = passage * len(routes.word) + np.searchsorted(routes.word, routes.word)[route]
    is_first = np.ones(len(knapsack), bool)
    is_first[1:] = knapsack[1:] != knapsack[:-1]
    filled -= np.maximum.accumulate(filled * is_first)
    taken = np.minimum(room, _WHOLE - filled)
    is_used = taken > 0
    return Plan(passage[is_used], route[is_used], taken[is_used] / _WHOLE)
