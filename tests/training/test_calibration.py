import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from swmd_spark.engine.sharding import add_reports
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.distance.whitening import Scatter


def overconfident(rows, seed):
    """Return probabilities that are too sharp, the classes, and a remoteness that makes errors likelier."""
    random = np.random.default_rng(seed)
    logits, remote = 2 * random.normal(size=(rows, 4)), random.uniform(1, 3, rows)
    truth = (logits / remote[:, None] + random.gumbel(size=logits.shape)).argmax(axis=1)
    return softmax(2 * logits, axis=1), truth, remote


def test_confidence_matches_accuracy_on_other_rows():
    calibrator = Calibrator.fit(*overconfident(4000, 0))
    probabilities, truth, remote = overconfident(20_000, 1)
    confidence = calibrator.calibrated(probabilities, remote).max(axis=1)
    right = probabilities.argmax(axis=1) == truth
    assert probabilities.max(axis=1).mean() > right.mean() + 0.2
    for rows in np.array_split(np.argsort(confidence), 5):
        assert confidence[rows].mean() == pytest.approx(right[rows].mean(), abs=0.06)
    assert calibrator.coefficients[2] < 0


@given(st.integers(0, 1000), st.floats(0.05, 5), st.floats(-5, 5))
def test_calibration_changes_no_answer_and_no_zero(seed, slope, offset):
    probabilities, _, remote = overconfident(20, seed)
    probabilities[np.random.default_rng(seed).random(probabilities.shape) < 0.4] = 0
    probabilities /= np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-300)
    moved = Calibrator(coefficients=(slope, offset, -1), median=2).calibrated(probabilities, remote)
    np.testing.assert_array_equal(moved.argmax(axis=1), probabilities.argmax(axis=1))
    np.testing.assert_array_equal(moved > 0, probabilities > 0)
    np.testing.assert_allclose(moved.sum(axis=1), probabilities.sum(axis=1))


def test_the_contexts_projection_stretches_what_parts_the_classes_in_any_sharding():
    random = np.random.default_rng(0)
    labels, embeddings = np.arange(600) % 2, random.normal(size=(600, 4)) * [0.5, 0.5, 3, 0.5] + 7
    embeddings[:, 0] += 3 * labels
    whole = Scatter.of(embeddings, labels, 2).projection()
    in_parts = add_reports(Scatter.of(embeddings[at::3], labels[at::3], 2) for at in range(3)).projection()
    np.testing.assert_allclose(in_parts, whole, atol=1e-4)
    assert list(np.argsort(np.diag(whole))[[0, -1]]) == [2, 0]
    np.testing.assert_allclose(whole @ np.append(embeddings.mean(axis=0), 1), 0, atol=1e-4)
