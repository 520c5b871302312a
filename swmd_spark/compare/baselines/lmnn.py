"""Large margin nearest neighbours (Weinberger and Saul, 2009)."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import euclidean_distances

from swmd_spark.arrays import F32, F64, I64

_BLOCK = 256  # rows whose distances to the later classes are held at once


def target_neighbors(points: F32, labels: I64, k: int) -> I64:
    """Return each row's k nearest of its own class. Where the class is too small, the row itself fills in."""
    targets = np.arange(len(points))[:, None].repeat(k, axis=1)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        distances = euclidean_distances(points[members], squared=True)
        np.fill_diagonal(distances, np.inf)
        count = min(k, len(members) - 1)
        targets[members, :count] = members[np.argsort(distances, axis=1, kind="stable")[:, :count]]
    return targets


def loss_and_gradient(projection: F64, points: F32, labels: I64, targets: I64, push: float) -> tuple[float, F64]:
    """Return the loss, and its gradient by L, for d(i, j) = ‖L(xᵢ − xⱼ)‖², targets j and rows l of other classes:

    (1 − push) Σᵢⱼ d(i, j) + push Σᵢⱼₗ max(0, 1 + d(i, j) − d(i, l))
    """
    order = np.argsort(labels, kind="stable")
    points = points[order]
    labels = labels[order]
    targets = np.argsort(order)[targets[order]]
    mapped = points @ projection.T.astype(points.dtype)
    rows = np.arange(len(points))
    lengths = np.square(mapped).sum(axis=1)
    real = (targets != rows[:, None]).T
    margins = np.where(real, [1 + np.square(mapped - mapped[each]).sum(axis=1) for each in targets.T], -np.inf)
    hinges = np.zeros(margins.shape, np.int64)
    by_mapped = np.zeros_like(mapped)
    for first in range(0, np.searchsorted(labels, labels[-1]), _BLOCK):
        # Each pair of unlike rows is met once, from the earlier class, and tried against the margins of both.
        block = slice(first, first + _BLOCK)
        later = slice(np.searchsorted(labels, labels[first], "right"), None)
        distances = (-2 * mapped[block]) @ mapped[later].T + lengths[block, None] + lengths[later]
        distances[labels[block, None] >= labels[later]] = np.inf
        violations = np.zeros(distances.shape, np.uint8)
        for margin, count in zip(margins, hinges, strict=True):
            for side, axis in ((block, 1), (later, 0)):
                inside = (distances < np.expand_dims(margin[side], axis)).view(np.uint8)
                violations += inside
                count[side] += inside.sum(axis=axis, dtype=np.int32)
        _add_pulls(by_mapped, mapped, block, later, violations * mapped.dtype.type(-push))
    # The loss is linear in the distances while the same hinges are active. These are its slopes by them.
    slopes = (1 - push) * real + push * hinges
    starts = np.arange(len(points) + 1) * targets.shape[1]
    pulls = csr_array((slopes.T.ravel(), targets.ravel(), starts), (len(rows),) * 2)
    _add_pulls(by_mapped, mapped, slice(None), slice(None), pulls)
    # A sum of weighted squared distances is half the product of the points with its gradient.
    loss = push * hinges.sum() + np.einsum("ij,ij->", mapped, by_mapped, dtype=np.float64) / 2
    return float(loss), (by_mapped.T @ points).astype(np.float64)


def _add_pulls(gradient: F32, mapped: F32, left: slice, right: slice, weights: F32 | csr_array) -> None:
    """Add the gradient of Σ weightsᵢⱼ ‖zᵢ − zⱼ‖² by the points z, for i on the left and j on the right."""
    gradient[left] += 2 * (weights.sum(axis=1)[:, None] * mapped[left] - weights @ mapped[right])
    gradient[right] += 2 * (weights.sum(axis=0)[:, None] * mapped[right] - weights.T @ mapped[left])


class LMNN(TransformerMixin, BaseEstimator):
    """Learns a square L by L-BFGS, from `scale` times the identity. Few iterations are the regulariser."""

    def __init__(self, targets: int = 3, push: float = 0.5, scale: float = 1.0, iterations: int = 30) -> None:
        self.targets = targets
        self.push = push
        self.scale = scale
        self.iterations = iterations

    def fit(self, points: F32, labels: I64) -> Self:
        targets = target_neighbors(points, labels, self.targets)
        start = self.scale * np.eye(points.shape[1])

        def objective(flat: F64) -> tuple[float, F64]:
            loss, gradient = loss_and_gradient(flat.reshape(start.shape), points, labels, targets, self.push)
            return loss, gradient.ravel()

        found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": self.iterations})
        self.components_ = found.x.reshape(start.shape).astype(points.dtype)
        return self

    def transform(self, points: F32) -> F32:
        return points @ self.components_.T
