"""Find training documents whose neighbours disagree with their labels.

Searching a corpus against itself would cost far more than training did. So centroids screen every document, and the
distance itself is found only from a doubtful one to its nearest by centroid, which is how training compares them too.
"""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.kernels.costs import centroids
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import nearest

NEIGHBORS, CANDIDATES = 5, 200
_DOUBT = 2  # of a document's nearest centroids that share another label


class Verdicts(NamedTuple):
    """What its neighbours say of each of some documents."""

    rival: I64  # the commonest label among them besides its own
    agreeing: I64  # how many have that label
    distance: F64  # the mean to those


class Audit(NamedTuple):
    doubtful: int
    checked: I64  # the most doubtful documents
    verdicts: Verdicts  # on those


def verdicts(own: I64, distances: F64, labels: I64) -> Verdicts:
    """Judge documents by rows of their neighbours' distances and labels."""
    against = labels != own[:, None]
    support = ((labels[:, :, None] == labels[:, None, :]) & against[:, None, :]).sum(axis=2)
    rival = np.take_along_axis(labels, support.argmax(axis=1)[:, None], axis=1)
    agreeing = against & (labels == rival)
    count = agreeing.sum(axis=1)
    return Verdicts(rival[:, 0], count, (distances * agreeing).sum(axis=1) / np.maximum(count, 1))


def _nearest_centres(centres: F32, rows: I64, count: int) -> tuple[F64, I64]:
    """Return the squared distances to the `count` nearest other centres of each row, and their numbers."""
    if not len(rows):
        return np.empty((0, count)), np.empty((0, count), np.int64)
    distances, numbers = NearestNeighbors(metric="sqeuclidean").fit(centres).kneighbors(centres[rows], count + 1)
    others = np.argsort(numbers == rows[:, None], axis=1, kind="stable")[:, :count]  # with copies, it may not be first
    return np.take_along_axis(distances, others, axis=1).astype(np.float64), np.take_along_axis(numbers, others, axis=1)


def audit(metric: Metric, documents: Documents, labels: I64, most: int) -> Audit:
    """Screen more than NEIGHBORS documents, and check at most `most` of them."""
    centres = centroids(metric.points, documents.bags(metric.weights))
    distances, near = _nearest_centres(centres, np.arange(len(documents)), NEIGHBORS)
    rough = verdicts(labels, distances, labels[near])
    doubtful = int(np.count_nonzero(rough.agreeing >= _DOUBT))
    checked = np.lexsort((rough.distance, -rough.agreeing))[: min(doubtful, most)]

    candidates = np.sort(_nearest_centres(centres, checked, min(CANDIDATES, len(documents) - 1))[1])
    distances, near = distances[checked], near[checked]
    for at, own in enumerate(candidates):
        found = nearest(metric, documents.take(checked[at : at + 1]), documents.take(own), SearchSettings(k=NEIGHBORS))
        distances[at], near[at] = found.distance, own[found.neighbor]
    return Audit(doubtful, checked, verdicts(labels[checked], distances, labels[near]))
