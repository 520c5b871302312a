"""Find training documents whose neighbours disagree with their labels.

Searching a corpus against itself would cost far more than training did. So centroids screen the documents that no
model has judged, and the distance itself is found only from a doubtful one to its nearest by centroid.
"""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from swmd_spark.arrays import F64, I64
from swmd_spark.kernels.costs import centroids
from swmd_spark.settings.distance import CentroidSearch
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import nearest

NEIGHBORS = 5
CANDIDATES = 200
UNJUDGED = -1
_DOUBT = 2  # a document is doubtful if so many of its nearest centroids share another label


class Verdicts(NamedTuple):
    """What its neighbours say of each of some documents."""

    rival: I64  # the commonest label among them besides its own
    agreeing: I64  # how many have that label
    distance: F64  # the mean to those


class Audit(NamedTuple):
    doubtful: int  # of the unjudged
    checked: I64  # the documents that a model doubts, and then the most doubtful of the unjudged
    verdicts: Verdicts  # on those


def verdicts(own: I64, distances: F64, labels: I64, said: I64 | int = UNJUDGED) -> Verdicts:
    """Judge documents by rows of their neighbours' distances and labels. A rival that is `said` stands."""
    against = labels != own[:, None]
    support = ((labels[:, :, None] == labels[:, None, :]) & against[:, None, :]).sum(axis=2)
    rival = np.where(said == UNJUDGED, labels[np.arange(len(own)), support.argmax(axis=1)], said)
    agreeing = against & (labels == rival[:, None])
    count = agreeing.sum(axis=1)
    return Verdicts(rival, count, (distances * agreeing).sum(axis=1) / np.maximum(count, 1))


def _nearest_centres(metric: Metric, documents: Documents, rows: I64) -> tuple[F64, I64]:
    """Return the squared distances to the nearest other centres of each row, with context, and their numbers."""
    if not len(rows):
        return np.empty((0, NEIGHBORS)), np.empty((0, NEIGHBORS), np.int64)
    context = documents.context * np.float32(metric.context_factor(documents.context.shape[1]) ** 0.5)
    centres = np.hstack([centroids(metric.points, documents.bags(metric.weights)), context])
    distances, numbers = NearestNeighbors(metric="sqeuclidean").fit(centres).kneighbors(centres[rows], NEIGHBORS + 1)
    others = np.argsort(numbers == rows[:, None], axis=1, kind="stable")[:, :-1]  # with copies, it may not be first
    return np.take_along_axis(distances, others, axis=1).astype(np.float64), np.take_along_axis(numbers, others, axis=1)


def audit(metric: Metric, documents: Documents, labels: I64, most: int, said: I64) -> Audit:
    """Of more than NEIGHBORS documents, check those `said` to have another label, and at `most` so many UNJUDGED."""
    unjudged = np.flatnonzero(said == UNJUDGED)
    distances, near = _nearest_centres(metric, documents, unjudged)
    rough = verdicts(labels[unjudged], distances, labels[near])
    doubtful = int(np.count_nonzero(rough.agreeing >= _DOUBT))
    screened = unjudged[np.lexsort((rough.distance, -rough.agreeing))[: min(doubtful, most)]]

    checked = np.append(np.flatnonzero((said != UNJUDGED) & (said != labels)), screened)
    wanted = CentroidSearch(k=NEIGHBORS, centroids=CANDIDATES, exclude_self=True)
    found = nearest(metric, documents.take(checked), documents, wanted, selves=checked)
    distances = found.distance.reshape(-1, NEIGHBORS)
    near = found.neighbor.reshape(-1, NEIGHBORS)
    return Audit(doubtful, checked, verdicts(labels[checked], distances, labels[near], said[checked]))
