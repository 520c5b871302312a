"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, 2007)."""

from typing import Self

import numpy as np
from scipy.linalg import blas
from sklearn.base import BaseEstimator, TransformerMixin

from swmd_spark.arrays import F32, F64, I64, Mask

_PAIRS_A_ROW = 8
_MOST_PAIRS = 4000
_BOUND_PERCENTILES = (5, 95)


def solve(gaps: F64, similar: Mask, bounds: F64, gamma: float, sweeps: int, tolerance: float = 1e-3) -> F64:
    """Return the matrix M that, with slacks ξ, minimises D(M, I) + γ D(diag ξ, diag bounds), by Bregman projections.

    D is the LogDet divergence. For each row v of `gaps`, vᵀMv ≤ ξ if the pair is `similar`, and ≥ ξ if it is not.
    """
    metric = np.eye(gaps.shape[1], order="F")  # only the upper triangle is kept up to date
    signs = np.where(similar, 1, -1).tolist()
    inverse_slacks = (1 / bounds).tolist()
    duals = [0.0] * len(gaps)
    for _ in range(sweeps):
        moved = 0.0
        for pair, (gap, sign) in enumerate(zip(gaps, signs, strict=True)):
            pulled = blas.dsymv(1.0, metric, gap)
            distance = blas.ddot(gap, pulled)
            step = min(duals[pair], sign * gamma / (gamma + 1) * (1 / distance - inverse_slacks[pair]))
            if step:
                duals[pair] -= step
                inverse_slacks[pair] += sign * step / gamma
                metric = blas.dsyr(sign * step / (1 - sign * step * distance), pulled, a=metric, overwrite_a=True)
                moved += abs(step)
        if moved <= tolerance * sum(duals):
            break
    return np.triu(metric) + np.triu(metric, 1).T


def _pairs(labels: I64, random: np.random.Generator) -> tuple[I64, I64]:
    """Return random pairs of rows. The even ones are any two rows, and the odd ones are of one class."""
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)
    left, right = random.integers(len(labels), size=(2, min(_PAIRS_A_ROW * len(labels), _MOST_PAIRS)))
    own = labels[left[1::2]]
    right[1::2] = order[(np.cumsum(sizes) - sizes)[own] + random.integers(sizes[own])]
    return left, right


class ITML(TransformerMixin, BaseEstimator):
    """Asks that pairs of one class be among the nearest 5% of all pairs, and the others among the farthest 5%."""

    def __init__(self, gamma: float = 1.0, sweeps: int = 20, seed: int = 0) -> None:
        self.gamma = gamma
        self.sweeps = sweeps
        self.seed = seed

    def fit(self, points: F32, labels: I64) -> Self:
        left, right = _pairs(labels, np.random.default_rng(self.seed))
        gaps = (points[left] - points[right]).astype(np.float64)
        similar = labels[left] == labels[right]
        distances = np.square(gaps).sum(axis=1)
        apart = distances > 1e-9  # no metric moves equal points
        metric = np.eye(points.shape[1])
        if apart[::2].any():
            near, far = np.percentile(distances[::2][apart[::2]], _BOUND_PERCENTILES)
            metric = solve(gaps[apart], similar[apart], np.where(similar, near, far)[apart], self.gamma, self.sweeps)
        values, axes = np.linalg.eigh(metric)
        self.components_ = (axes * np.sqrt(np.maximum(values, 0))).T.astype(np.float32)
        return self

    def transform(self, points: F32) -> F32:
        return points @ self.components_.T
