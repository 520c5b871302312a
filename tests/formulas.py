"""The distance as the documentation defines it, from a model's Parquet tables and POT alone."""

from collections import Counter

import numpy as np
import ot
import pyarrow.parquet as pq
from scipy.spatial.distance import cdist

from tests.toy import topic_vectors


def distance_function(model=None):
    vectors = {word: vector / np.linalg.norm(vector) for word, vector in topic_vectors().items()}
    weights, projection = {}, np.eye(12)
    if model:
        weights = dict(zip(*pq.read_table(model / "word_weights").to_pydict().values(), strict=True))
        projection = np.array(pq.read_table(model / "projection")["vector"].to_pylist())

    def side(text):
        counts = Counter(text.split())
        mass = np.array([count * weights.get(word, 1.0) for word, count in counts.items()])
        return mass / mass.sum(), np.array([projection @ vectors[word] for word in counts])

    def distance(left, right):
        (a, x), (b, y) = side(left), side(right)
        return ot.emd2(a, b, cdist(x, y, "sqeuclidean" if model else "euclidean"))

    return distance


def texts_of(path):
    table = pq.read_table(path)
    return dict(zip(table["id"].to_pylist(), table["text"].to_pylist(), strict=True))
