import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from swmd_spark.learning import blend
from swmd_spark.learning.blend import FLOOR, Blend


def drawn_from(weights, rows, classes, seed=0):
    """Return two parts' outputs, and classes that follow their blend."""
    random = np.random.default_rng(seed)
    shares, probabilities = softmax(2 * random.normal(size=(2, rows, classes)), axis=2)
    chances = weights.probabilities(shares, probabilities)
    return shares, probabilities, (chances.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)


@given(seed=st.integers(0, 1000), vote=st.floats(0.01, 5), sparse=st.floats(0.01, 5), classes=st.integers(2, 6))
def test_the_blend_follows_its_formula(seed, vote, sparse, classes):
    weights = Blend(vote, sparse)
    shares, probabilities, _ = drawn_from(weights, 5, classes, seed)
    product = (shares + FLOOR) ** vote * probabilities**sparse
    np.testing.assert_allclose(weights.probabilities(shares, probabilities), product / product.sum(1)[:, None], 1e-4)


def test_a_part_that_knows_no_word_leaves_the_answer_to_the_other():
    shares, probabilities = np.array([[0, 0], [0.97, 0.03], [0, 0]]), np.array([[0.2, 0.8], [0, 0], [0, 0]])
    expected = [[0.2, 0.8], [1 / 1.06, 0.06 / 1.06], [0, 0]]
    np.testing.assert_allclose(Blend(1, 1).probabilities(shares, probabilities), expected)


def test_two_classes_are_weighed_as_logistic_regression_weighs_them():
    shares, probabilities, truth = drawn_from(Blend(1.5, 0.3), 4000, 2)
    odds = np.hstack([np.diff(np.log(shares + FLOOR)), np.diff(np.log(probabilities))])
    reference = LogisticRegression(C=1e9, fit_intercept=False).fit(odds, truth)
    found, _ = blend.weigh(shares, probabilities, truth)
    assert (found.vote_weight, found.sparse_weight) == pytest.approx(reference.coef_[0], rel=0.02)


def test_overconfident_parts_give_calibrated_probabilities():
    found, _ = blend.weigh(*drawn_from(Blend(0.4, 0.25), 2000, 4))
    shares, probabilities, truth = drawn_from(Blend(0.4, 0.25), 20_000, 4, seed=1)
    pooled = found.probabilities(shares, probabilities)
    confidence, right = pooled.max(axis=1), pooled.argmax(axis=1) == truth
    for rows in np.array_split(np.argsort(confidence), 5):
        assert confidence[rows].mean() == pytest.approx(right[rows].mean(), abs=0.03)
    assert probabilities.max(axis=1).mean() > np.mean(probabilities.argmax(axis=1) == truth) + 0.2


def test_a_few_rows_without_an_error_do_not_drive_the_weights_up():
    found, _ = blend.weigh(np.eye(3), 0.9 * np.eye(3) + 0.1 / 3, np.arange(3))
    assert found.vote_weight < 1.2 * Blend.vote_weight
    assert found.sparse_weight < 1.2 * Blend.sparse_weight


def test_the_penalty_is_weakened_for_as_long_as_that_helps():
    shares, probabilities, truth = drawn_from(Blend(0.5, 1), 500, 3)
    useless = np.full_like(probabilities, 1 / 3)
    choice = blend.choose(shares, truth, lambda settings: probabilities if settings.l2 == 0.03 else useless)
    assert choice.sparse.l2 == 0.03
    errors = choice.report["held_out_errors"]
    assert errors["blend"] < errors["sparse"] == np.mean(probabilities.argmax(axis=1) != truth) < errors["vote"]
