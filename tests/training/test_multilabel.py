"""The mathematics of several labels a row, against scikit-learn and finite differences."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score

from swmd_spark.documents.decision_rules import best_cutoff, count_by_cutoff
from swmd_spark.documents.labels import as_sets
from swmd_spark.documents.targets import MULTILABEL
from swmd_spark.engine.sharding import LocalShards
from swmd_spark.training import logistic
from swmd_spark.training.distance.loss import loss_and_slopes
from swmd_spark.training.ensemble import weigh


@given(st.lists(st.none() | st.lists(st.none() | st.sampled_from("abc"), max_size=4), max_size=6))
def test_lists_become_sets_and_flags_and_come_back(rows):
    lists, classes = pa.array([["b"], *rows], pa.list_(pa.string()))[1:], pa.array(["a", "b", "c"])
    expected = [own if own is None else sorted({*own} - {None}) for own in rows]
    assert as_sets(lists, lists.flatten()).to_pylist() == expected
    assert (
        MULTILABEL.decode(MULTILABEL.encode(lists, classes), classes, np.asarray(lists.is_null())).to_pylist()
        == expected
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_cutoff_has_the_best_micro_f1_and_its_counts_add_up(seed):
    random = np.random.default_rng(seed)
    probabilities = random.random((60, 3)).round(1)
    truth = random.random((60, 3)) < probabilities**2

    cutoff = best_cutoff(
        count_by_cutoff(probabilities[:20], truth[:20]) + count_by_cutoff(probabilities[20:], truth[20:])
    )

    scores = [f1_score(truth, probabilities >= each / 10, average="micro") for each in range(1, 11)]
    assert cutoff.micro_f1 == pytest.approx(max(scores))
    assert cutoff.error == pytest.approx(1 - accuracy_score(truth, probabilities >= cutoff.rule.cutoff))


def test_a_neighbour_counts_by_the_labels_that_it_shares():
    flags, energies = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 0]], bool), np.array([2, 0.5, 1, 0])
    same = MULTILABEL.similarity(flags, flags)
    np.testing.assert_allclose(same[[0, 3]], [[1, 1 / 2, 1 / 3, 0], [0, 0, 0, 1]])

    def loss(own):
        return -np.log(np.exp(-own) @ same[0] / np.exp(-own).sum())

    found, slopes = loss_and_slopes(energies, same[0])
    assert found == pytest.approx(loss(energies))
    np.testing.assert_allclose(slopes, approx_fprime(energies, loss), atol=1e-6)


def test_each_label_has_the_logistic_regression_of_scikit_learn():
    random = np.random.default_rng(0)
    features, flags, folds = (
        random.normal(size=(80, 4)).astype(np.float32),
        random.random((80, 2)) < 0.3,
        np.arange(80) % 4,
    )
    shards = LocalShards((logistic.FeatureShard(features, flags, folds, np.arange(80)),))

    weights = logistic.fit(shards, np.zeros((5, 2), np.float32), 1.0, fold=0, excess=1e-8)

    places, probabilities = logistic.held_out_probabilities(shards, weights, 0)
    padded = np.column_stack([features, np.full(80, 0.25)])
    for own, labels in zip(probabilities.T, flags.T, strict=True):
        peer = LogisticRegression(fit_intercept=False, tol=1e-8).fit(padded[folds > 0], labels[folds > 0])
        np.testing.assert_allclose(own, peer.predict_proba(padded[places])[:, 1], atol=2e-3)


def test_the_blend_passes_over_a_useless_part_and_one_with_no_answer_leaves_the_prior():
    random = np.random.default_rng(0)
    margins = random.normal(-2, 2, (3000, 3))
    parts = {"vote": random.random(margins.shape), "sparse": expit(margins)}

    blend, _ = weigh(parts, random.random(margins.shape) < parts["sparse"], {"vote": 0.5, "sparse": 0.8})

    assert blend.weights == pytest.approx({"vote": 0, "sparse": 1}, abs=0.1)
    alone = blend.probabilities({"vote": np.array([blend.prior]), "sparse": np.zeros((1, 3))})
    np.testing.assert_allclose(logit(alone[0]), logit(blend.prior) + blend.bias)
