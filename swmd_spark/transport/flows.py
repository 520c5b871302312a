"""The optimal transport plan between two documents, word by word."""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I32, I64
from swmd_spark.kernels import exact
from swmd_spark.kernels.workspace import new_workspace
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.solving import longest, paired_tables

_LEAST_MASS = 1e-10  # the solver rounds masses to 2⁻⁴⁵, and ships the differences too


class Flows(NamedTuple):
    """The entries of the plans T that are not 0, sorted by pair and then by falling mass.

    A pair's masses sum to each word's own on both sides, and Σ mass × cost is its exact distance.
    """

    pair: I64
    left_word: I32
    right_word: I32
    mass: F64
    cost: F64  # of moving a unit of mass between the two words, with the pair's context term
    context_cost: F64  # that term


def optimal_flows(metric: Metric, left: Documents, right: Documents) -> Flows:
    """Return a plan from each left document to the right one in the same row. Of equally good plans, it is any one."""
    space = new_workspace(longest(left, right))
    edges = left.lengths + right.lengths - 1
    total = edges.sum()
    pair = np.empty(total, np.int64)
    i = np.empty(total, np.int32)
    j = np.empty(total, np.int32)
    mass = np.empty(total)
    cost = np.empty(total)
    done = 0
    for rows, table in paired_tables(metric, left, right):
        starts = done + np.concatenate([[0], np.cumsum(edges[rows])])
        exact.plans(*table.problem, space, starts, i, j, mass, cost)
        pair[done : starts[-1]] = np.repeat(rows, edges[rows])
        done = starts[-1]
    kept = np.flatnonzero(mass > _LEAST_MASS)
    kept = kept[np.lexsort((-mass[kept], pair[kept]))]
    pair = pair[kept]
    words = left.words[left.starts[pair] + i[kept]], right.words[right.starts[pair] + j[kept]]
    context = metric.context_costs(left.context, right.context)[pair]
    return Flows(pair, *words, mass[kept], cost[kept] + context, context)
