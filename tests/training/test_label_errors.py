from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

from swmd_spark.training import label_errors
from tests.references import pot_matrix, problem, random_documents, random_metric


@given(st.integers(0, 3), st.lists(st.integers(0, 3), min_size=5, max_size=5))
def test_the_rival_is_the_commonest_other_label(own, labels):
    (rival,), (count,), (distance,) = label_errors.verdicts(np.array([own]), np.arange(5.0)[None], np.array([labels]))
    others = Counter(label for label in labels if label != own)
    assert count == max(others.values(), default=0)
    if others:
        assert others[rival] == count
        assert distance == pytest.approx(np.mean([at for at, label in enumerate(labels) if label == rival]))


def test_a_models_word_stands_and_spares_the_screening():
    random = np.random.default_rng(0)
    metric, labels = random_metric(random, 200, learned=True), random.integers(0, 3, 40)
    documents, said = random_documents(random, 40, 200, 9, shortest=5), labels.copy()
    assert not len(label_errors.audit(metric, documents, labels, 100, said).checked)
    said[7] = (labels[7] + 1) % 3

    doubtful, checked, verdicts = label_errors.audit(metric, documents, labels, 100, said)

    nearest = np.argsort(pot_matrix(metric, documents.take(checked), documents)[0])[1:6]
    assert (doubtful, *checked, *verdicts.rival) == (0, 7, said[7])
    assert verdicts.agreeing[0] == (labels[nearest] == said[7]).sum()


@pytest.mark.parametrize("most", [7, 100])
def test_centroids_choose_the_documents_and_the_distance_judges_them(most):
    random = np.random.default_rng(0)
    metric, labels = random_metric(random, 200, learned=True), random.integers(0, 2, 40)
    documents = random_documents(random, 40, 200, 9, shortest=5)

    found = label_errors.audit(metric, documents, labels, most, np.full(40, label_errors.UNJUDGED))

    centres = [
        problem(metric, documents, row, documents, row)[0] @ metric.points[documents.take(np.array([row])).words]
        for row in range(40)
    ]
    rough = (labels[NearestNeighbors(n_neighbors=5).fit(centres).kneighbors()[1]] != labels[:, None]).sum(axis=1)
    assert found.doubtful == (rough >= 2).sum()
    assert rough[found.checked].tolist() == sorted(rough[rough >= 2], reverse=True)[:most]
    nearest = np.argsort(pot_matrix(metric, documents.take(found.checked), documents), axis=1)[:, 1:6]
    assert found.verdicts.agreeing.tolist() == (labels[nearest] != labels[found.checked, None]).sum(axis=1).tolist()
