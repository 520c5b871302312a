"""Random problems, and their answers from POT."""

import numpy as np
import ot
from scipy.spatial.distance import cdist

from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric


def random_documents(random, count, words, longest, shortest=1):
    sizes = random.integers(shortest, min(longest, words) + 1, count)
    return Documents.from_lists(
        [np.sort(random.choice(words, size, replace=False)) for size in sizes],
        [random.integers(1, 4, size) for size in sizes],
    )


def random_metric(random, words, *, learned=False, grid=False):
    """With `grid`, the points have small whole coordinates, which gives many tied and zero costs."""
    points = random.integers(0, 3, (words, 2)) if grid else random.normal(size=(words, 12))
    points = points if grid else points / np.linalg.norm(points, axis=1, keepdims=True)
    weights = np.exp(random.uniform(np.log(0.01), np.log(10), words)).astype(np.float32) if learned else None
    return Metric(points.astype(np.float32), weights, squared=learned)


def problem(metric, left, i, right, j):
    """Return two documents' masses and costs, in float64."""
    sides = []
    for documents, row in ((left, i), (right, j)):
        span = slice(*documents.starts[row : row + 2])
        words, mass = documents.words[span], documents.counts[span].astype(float)
        mass = mass if metric.weights is None else mass * metric.weights[words]
        sides.append((metric.points[words].astype(float), mass / mass.sum()))
    (x, a), (y, b) = sides
    return a, b, cdist(x, y, "sqeuclidean" if metric.squared else "euclidean")


def pot_matrix(metric, left, right):
    return np.array(
        [[ot.emd2(*problem(metric, left, i, right, j)) for j in range(len(right))] for i in range(len(left))]
    )


def assert_nearest(found, truth, k=None, limit=np.inf, tolerance=2e-6):
    """Check one query's ranked (neighbour, distance) list against a mapping of every candidate to its distance.

    Distances that are within the tolerance of one another may come in either order.
    """
    within = sorted(distance for distance in truth.values() if distance <= limit)[:k]
    assert len({neighbor for neighbor, _ in found}) == len(found)
    np.testing.assert_allclose([distance for _, distance in found], within, rtol=tolerance, atol=1e-7)
    np.testing.assert_allclose([truth[neighbor] for neighbor, _ in found], within, rtol=tolerance, atol=1e-7)
    assert found == sorted(found, key=lambda entry: (entry[1], entry[0]))
