import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from swmd_spark.engine.sharding import LocalShards
from swmd_spark.training import ensemble as blend
from swmd_spark.training import logistic
from swmd_spark.training.ensemble import FLOOR, Ensemble
from swmd_spark.training.logistic import FeatureShard
from swmd_spark.training.voting import HeldOut

DEFAULTS = {"vote": 0.8, "sparse": 0.6}


def drawn_from(weights, rows, classes, seed=0):
    """Return the parts' outputs, and classes that follow their blend."""
    random = np.random.default_rng(seed)
    parts = {name: softmax(2 * random.normal(size=(rows, classes)), axis=1) for name in weights}
    chances = Ensemble(weights).probabilities(parts)
    return parts, (chances.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)


@given(seed=st.integers(0, 1000), vote=st.floats(0.01, 5), sparse=st.floats(0.01, 5), classes=st.integers(2, 6))
def test_the_blend_follows_its_formula(seed, vote, sparse, classes):
    weights = {"other": 0.7, "vote": vote, "sparse": sparse}
    parts, _ = drawn_from(weights, 5, classes, seed)
    product = (parts["vote"] + FLOOR) ** vote * parts["sparse"] ** sparse * parts["other"] ** 0.7
    stored = Ensemble.read(Ensemble(weights).stored())
    np.testing.assert_allclose(stored.probabilities(parts), product / product.sum(1)[:, None], 1e-4)


def test_a_part_that_knows_no_word_leaves_the_answer_to_the_other():
    parts = {"vote": np.array([[0, 0], [0.97, 0.03], [0, 0]]), "sparse": np.array([[0.2, 0.8], [0, 0], [0, 0]])}
    expected = [[0.2, 0.8], [1 / 1.06, 0.06 / 1.06], [0, 0]]
    np.testing.assert_allclose(Ensemble({"vote": 1, "sparse": 1}).probabilities(parts), expected)


def test_two_classes_are_weighed_as_logistic_regression_weighs_them():
    parts, truth = drawn_from({"vote": 1.5, "sparse": 0.3}, 4000, 2)
    odds = np.hstack([np.diff(np.log(parts["vote"] + FLOOR)), np.diff(np.log(parts["sparse"]))])
    reference = LogisticRegression(C=1e9, fit_intercept=False).fit(odds, truth)
    found, _ = blend.weigh(parts, truth, DEFAULTS)
    assert list(found.weights.values()) == pytest.approx(reference.coef_[0], rel=0.02)


def test_overconfident_parts_give_calibrated_probabilities():
    weights = {"vote": 0.4, "sparse": 0.25}
    found, _ = blend.weigh(*drawn_from(weights, 2000, 4), DEFAULTS)
    parts, truth = drawn_from(weights, 20_000, 4, seed=1)
    pooled = found.probabilities(parts)
    confidence, right = pooled.max(axis=1), pooled.argmax(axis=1) == truth
    for rows in np.array_split(np.argsort(confidence), 5):
        assert confidence[rows].mean() == pytest.approx(right[rows].mean(), abs=0.03)
    assert parts["sparse"].max(axis=1).mean() > np.mean(parts["sparse"].argmax(axis=1) == truth) + 0.2


def test_a_few_rows_without_an_error_do_not_drive_the_weights_up():
    found, _ = blend.weigh({"vote": np.eye(3), "sparse": 0.9 * np.eye(3) + 0.1 / 3}, np.arange(3), DEFAULTS)
    assert all(found.weights[name] < 1.2 * default for name, default in DEFAULTS.items())


def examples(features, labels, shards=1):
    whole = FeatureShard(features.astype(np.float32), labels, np.arange(len(labels)) % 5, np.arange(len(labels)))
    return LocalShards(tuple(FeatureShard(*(each[at::shards] for each in whole)) for at in range(shards)))


@pytest.mark.parametrize(("form", "shards"), [(np.asarray, 1), (csr_array, 3)])
def test_the_quick_fit_is_scikit_learns(form, shards):
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(200, 12)) / 3, random.integers(0, 4, 200)
    features[:, :4] += np.eye(4)[labels] / 2
    found = logistic.fit(examples(form(features), labels, shards), np.zeros((13, 4), np.float32), 0.1, 0, 1e-8)
    fitted, constant = np.arange(200) % 5 != 0, np.column_stack([features, np.full(200, 0.25)])
    reference = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(constant[fitted], labels[fitted])
    np.testing.assert_allclose(found, reference.coef_.T, atol=0.02)


def test_a_half_takes_the_telling_features_and_is_judged_on_rows_that_it_was_not_fitted_to():
    random = np.random.default_rng(0)
    labels, noise = random.integers(0, 3, 150), random.normal(size=(150, 200)) / 14
    vote = HeldOut(None, np.full((150, 3), 1 / 3), labels, np.arange(150) % 5, np.zeros(150))
    useless, telling = examples(noise, labels), examples(noise + np.eye(200)[labels] / 2, labels)
    by_heart, chosen = (blend.fit_half(own, (200, 3), vote) for own in ([useless], [useless, telling]))
    assert np.mean(by_heart.held_out.argmax(axis=1) == labels) < 0.45
    assert chosen.choice == 1
    assert np.mean(chosen.held_out.argmax(axis=1) == labels) > 0.95
