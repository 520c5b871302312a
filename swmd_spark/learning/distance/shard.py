"""A shard of the training set."""

import threading
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, I64, Mask
from swmd_spark.kernels.costs import centroids
from swmd_spark.kernels.pair import Bags
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric, Parameters


class View(NamedTuple):
    """A shard under given parameters."""

    metric: Metric
    bags: Bags
    centroids: F32


class Shard:
    """Labelled documents that are compared only with one another. Words are renumbered from 0."""

    def __init__(self, documents: Documents, labels: I64, held_out: Mask, vectors: F32) -> None:
        self.vocabulary, words = np.unique(documents.words, return_inverse=True)
        self.documents = Documents(documents.starts, words.astype(np.int32), documents.counts)
        self.vectors, self.labels = vectors[self.vocabulary], labels
        self.fitting, self.held_out = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        self.contents = self.documents.distinct()[1]  # equal for equal documents, which teach each other nothing
        self._lock = threading.Lock()
        self._latest: tuple[Parameters, View] | None = None

    def view(self, parameters: Parameters) -> View:
        """Project the shard, once for all the tasks of a step."""
        with self._lock:
            if self._latest is None or self._latest[0] is not parameters:
                metric = Metric(self.vectors @ parameters.projection.T, parameters.weights[self.vocabulary], True)
                bags = self.documents.bags(metric.weights)
                self._latest = parameters, View(metric, bags, centroids(metric.points, bags))
            return self._latest[1]
