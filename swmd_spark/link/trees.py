"""Gradient-boosted oblivious trees, which correct a linear score where comparisons only matter together.

All the nodes of one level of such a tree ask the same question, so a prediction is a few passes over whole columns.
Each step from a node to its child is credited to the comparison that was asked about.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from swmd_spark.arrays import F32, F64, I64

_TREES = 100
_DEPTH = 4
_LEARNING_RATE = 0.15
_PENALTY = 3.0  # on the square of a leaf's value
_BINS = 16
_TRIED_SHARE = 0.25  # of the comparisons, at each level


class TreeLevel(NamedTuple):
    """One level of a tree. A pair goes from node n to node 2n + 1 if its comparison is above the threshold, else 2n."""

    comparison: int
    threshold: float
    steps: list[float]  # what each node of the next level adds to the score


Tree = list[TreeLevel]


def add_steps(trees: list[Tree], values: F32, parts: F64, part_of: I64) -> None:
    """Add the trees' output for some pairs (pairs × comparisons) to the `parts` of their scores (parts × pairs)."""
    for tree in trees:
        nodes = np.zeros(len(values), np.intp)
        for level in tree:
            nodes = 2 * nodes + (values[:, level.comparison] > np.float32(level.threshold))
            parts[part_of[level.comparison]] += np.take(level.steps, nodes)


def fit_trees(values: F32, scores: F64, targets: F64, weights: F64, seed: int) -> list[Tree]:
    """Lower the weighted logistic loss of some scores, by one Newton step for each tree."""
    random = np.random.default_rng(seed)
    quantiles = np.arange(1, _BINS) / _BINS
    thresholds = [np.quantile(np.unique(column), quantiles, method="lower") for column in values.T]
    bins = np.array([np.searchsorted(edges, column) for edges, column in zip(thresholds, values.T, strict=True)])
    tried_count = max(1, round(_TRIED_SHARE * len(bins)))
    trees = []
    for _ in range(_TREES):
        probabilities = expit(scores)
        gradients = weights * (targets - probabilities)
        hessians = weights * probabilities * (1 - probabilities)
        nodes = np.zeros(len(values), np.intp)
        node_values: np.ndarray = np.zeros(1)
        tree = []
        for depth in range(1, _DEPTH + 1):
            tried = random.choice(len(bins), tried_count, replace=False)
            gains = np.array([_gains(nodes * _BINS + bins[at], gradients, hessians, 1 << depth - 1) for at in tried])
            best, edge = np.unravel_index(gains.argmax(), gains.shape)
            comparison = int(tried[best])
            nodes = 2 * nodes + (bins[comparison] > edge)
            parent_values = np.repeat(node_values, 2)
            node_values = _LEARNING_RATE * np.bincount(nodes, gradients, 1 << depth)
            node_values /= np.bincount(nodes, hessians, 1 << depth) + _PENALTY
            tree.append(
                TreeLevel(comparison, float(thresholds[comparison][edge]), (node_values - parent_values).tolist())
            )
        scores = scores + node_values[nodes]
        trees.append(tree)
    return trees


def _gains(cells: I64, gradients: F64, hessians: F64, node_count: int) -> F64:
    """Return the gain of a split after each bin but the last. A pair's cell is its node and its bin."""
    gradient_sums, hessian_sums = (
        np.bincount(cells, each, node_count * _BINS).reshape(node_count, _BINS).cumsum(axis=1)
        for each in (gradients, hessians)
    )
    below = gradient_sums**2 / (hessian_sums + _PENALTY)
    above = (gradient_sums[:, -1:] - gradient_sums) ** 2 / (hessian_sums[:, -1:] - hessian_sums + _PENALTY)
    return (below + above).sum(axis=0)[:-1]
