"""A shard of the training set."""

import copy
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, I32, I64
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.engine.sharding import add_reports
from swmd_spark.kernels.costs import centroids
from swmd_spark.kernels.pair import Bags
from swmd_spark.training.distance.whitening import Scatter
from swmd_spark.transport.context import unit_rows
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric, Parameters

_SCATTER_ROWS = 2000  # at a time, since each has a number for every class


class ProjectedShard(NamedTuple):
    """A shard under given parameters."""

    metric: Metric
    bags: Bags
    centroids: F32


def _renumbered(documents: Documents) -> tuple[I32, Documents]:
    """Return the documents' distinct words, and the documents with those numbered from 0."""
    vocabulary, words = np.unique(documents.words, return_inverse=True)
    return vocabulary, Documents(documents.starts, words.astype(np.int32), documents.counts)


def _most_frequent_words(documents: Documents, most: int) -> Documents:
    """Cut each document to `most` words. Ties fall at random, so that a word cut from one document stays in others."""
    owners = np.repeat(np.arange(len(documents)), documents.lengths)
    ranked = np.lexsort((np.random.default_rng(0).random(len(owners)) - documents.counts, owners))
    ranks = np.arange(len(owners)) - documents.starts[owners]
    kept = np.sort(ranked[ranks < most])
    starts = np.append(0, np.cumsum(documents.lengths.clip(max=most)))
    return Documents(starts, documents.words[kept], documents.counts[kept])


class LabelledShard:
    """Labelled documents that are compared only with one another. Words are renumbered from 0.

    Its first fold is `held_out`, and the rest is `fitting`. Without context, `embeddings` has no columns.
    """

    def __init__(
        self, documents: Documents, labels: Targets, folds: I64, vectors: F32, embeddings: F32 | None = None
    ) -> None:
        self.vocabulary, self.documents = _renumbered(documents)
        self.vectors = vectors[self.vocabulary]
        self.labels = labels
        self._folds = folds
        self.embeddings = np.empty((len(labels), 0), np.float32) if embeddings is None else embeddings
        self.contents = self.documents.distinct()[1]  # equal for equal documents, which teach each other nothing
        self._hold_out(0)

    def _hold_out(self, fold: int) -> None:
        self.fitting = np.flatnonzero(self._folds != fold)
        self.held_out = np.flatnonzero(self._folds == fold)
        self._fold = fold
        self._lock = threading.Lock()
        self._latest: tuple[Parameters, ProjectedShard] | None = None
        self._directions: F32 | None = None
        self._other_fold: LabelledShard | None = None  # the last that was asked for
        self._shortened: dict[int, LabelledShard] = {}

    def in_fold(self, fold: int, work: Callable[["LabelledShard"], Any]) -> Any:
        """Do some work with another fold held out."""
        if fold == self._fold:
            return work(self)
        with self._lock:
            if self._other_fold is None or self._other_fold._fold != fold:
                self._other_fold = copy.copy(self)
                self._other_fold._hold_out(fold)
            shard = self._other_fold
        return work(shard)

    def shortened(self, most_words: int | None) -> "LabelledShard":
        """Return the same rows, with only the most frequent words of each. Documents that were equal count as equal."""
        if most_words is None or self.documents.lengths.max(initial=0) <= most_words:
            return self
        with self._lock:
            if most_words not in self._shortened:
                shard = copy.copy(self)
                shard._hold_out(self._fold)
                words, shard.documents = _renumbered(_most_frequent_words(self.documents, most_words))
                shard.vocabulary = self.vocabulary[words]
                shard.vectors = self.vectors[words]
                self._shortened[most_words] = shard
            return self._shortened[most_words]

    def similarity(self, queries: I64 | list[int], references: I64) -> np.ndarray:
        """Return the share of their labels that each query has in common with each reference."""
        return LabelForm.of_targets(self.labels).similarity(self.labels[queries], self.labels[references])

    def scatter(self, classes: int, *, whole: bool = False) -> Scatter:
        rows = np.arange(len(self.labels)) if whole else self.fitting
        chunks = (rows[first : first + _SCATTER_ROWS] for first in range(0, len(rows), _SCATTER_ROWS))
        return add_reports(Scatter.of(self.embeddings[chunk], self.labels[chunk], classes) for chunk in chunks)

    def directions(self) -> F32:
        """Return each document's z, under the projection that the fitting ones give."""
        with self._lock:
            if self._directions is None:
                projection = self.scatter(self.labels.max() + 1).projection()
                self._directions = unit_rows(self.embeddings @ projection[:, :-1].T + projection[:, -1])
            return self._directions

    def view(self, parameters: Parameters) -> ProjectedShard:
        """Project the shard, once for all the tasks of a step."""
        with self._lock:
            if self._latest is None or self._latest[0] is not parameters:
                metric = Metric(self.vectors @ parameters.projection.T, parameters.weights[self.vocabulary], True)
                bags = self.documents.bags(metric.weights)
                self._latest = parameters, ProjectedShard(metric, bags, centroids(metric.points, bags))
            return self._latest[1]
