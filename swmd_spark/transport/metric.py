"""What defines a distance: where words lie, what they weigh, and how a gap between them is charged."""

from dataclasses import dataclass

import numpy as np

from swmd_spark.arrays import F32, F64, I8
from swmd_spark.transport.context import paired_gaps, squared_length

_ROWS = 1 << 14  # projected at a time


@dataclass(frozen=True, eq=False)
class Parameters:
    """The projection A (r × d) and the word weights w (V)."""

    projection: F32
    weights: F32
    spelling: float = 0.0  # the weight of the squared gap between two words' letters, in the cost between them


@dataclass(frozen=True, eq=False)
class Metric:
    """Plain WMD has the word vectors as `points`, no weights and Euclidean costs.

    Supervised WMD has the projected vectors A xᵢ, weights w and squared costs. Either may have a context term.
    """

    points: F32
    weights: F32 | None = None
    squared: bool = False
    context_weight: float = 0.0  # λ

    @classmethod
    def learned(cls, vectors: F32, parameters: Parameters, first: int = 0) -> "Metric":
        """Project the `vectors` (V × d) of words from number `first` on.

        Words past the end of the weights were not seen in training, and weigh 1. The product is in float64, so that
        a word's point does not depend on its place in the matrix.
        """
        projection = parameters.projection
        weights = parameters.weights[first:]
        points = np.empty((len(vectors), len(projection)), np.float32)
        transposed = projection.T.astype(np.float64)
        for first in range(0, len(vectors), _ROWS):
            points[first : first + _ROWS] = vectors[first : first + _ROWS] @ transposed
        return cls(points, np.pad(weights, (0, len(vectors) - len(weights)), constant_values=1), squared=True)

    def joined(self, more: "Metric") -> "Metric":
        """Return the metric that has another's words after its own."""
        if not len(self.points) or not len(more.points):
            return self if len(self.points) else more
        weights = None if self.weights is None else np.concatenate([self.weights, more.weights])
        return Metric(np.concatenate([self.points, more.points]), weights, self.squared, self.context_weight)

    def context_factor(self, width: int) -> float:
        """Return what a unit of squared gap costs, between codes of this width."""
        return self.context_weight / squared_length(width)

    def context_costs(self, left: I8, right: I8) -> F64:
        """Return the context term between the codes of each row. It adds to the distance between the words."""
        if not left.shape[1]:
            return np.zeros(len(right))
        return self.context_factor(left.shape[1]) * paired_gaps(left, right).astype(np.float64)
