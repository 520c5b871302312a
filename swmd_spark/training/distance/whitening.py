"""The context's projection, from the classes' means and scatter.

Directions in which texts of one class differ are shrunk, and those in which the classes differ are stretched. It is
linear discriminant analysis, except that no direction is dropped: a text that is unlike every class must stay far away.
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64
from swmd_spark.documents.targets import LabelForm, Targets

_SHRINKAGE = 0.75  # of the scatter within classes, towards a sphere
_STRETCH = 10.0  # the most that a squared gap gains along a direction which parts the classes


class Scatter(NamedTuple):
    """Sums over embeddings, which add up over shards."""

    counts: F64  # of each class
    sums: F64  # (classes, c)
    squares: F64  # (c, c)

    @classmethod
    def of(cls, embeddings: F32, labels: Targets, classes: int) -> "Scatter":
        """A row with several labels is divided among them. Those with none are a class."""
        exact = embeddings.astype(np.float64)
        memberships = LabelForm.of_targets(labels).memberships(labels, classes)
        return cls(memberships.sum(axis=0), memberships.T @ exact, exact.T @ exact)

    def projection(self) -> F32:
        """Return P, with −P × the mean as its last column. It gives the embeddings a mean squared length of 1.

        P turns them as little as it can, so that a code's components stay of like size.
        """
        total = self.counts.sum()
        means = self.sums / np.maximum(self.counts, 1e-9)[:, None]
        variances, axes = np.linalg.eigh((self.squares - self.sums.T @ means) / total)
        variances = (1 - _SHRINKAGE) * variances.clip(0) + _SHRINKAGE * max(variances.mean(), 1e-9)
        whitening = axes / np.sqrt(variances) @ axes.T
        mean = self.sums.sum(axis=0) / total
        centres = (means - mean) @ whitening
        between, axes = np.linalg.eigh(centres.T * (self.counts / total) @ centres)
        between = between.clip(0)
        matrix = axes * np.sqrt(1 + _STRETCH * between / (1 + between)) @ axes.T @ whitening
        spread = np.sum(matrix @ (self.squares / total - np.outer(mean, mean)) * matrix)
        matrix /= np.sqrt(spread) if spread > 1e-9 else 1
        return np.column_stack([matrix, -matrix @ mean]).astype(np.float32)
