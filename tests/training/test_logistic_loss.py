import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_expit, log_softmax

from swmd_spark.training.logistic_loss import logistic_loss

CASES = {
    "softmax": (3, np.array([0, 2, 1, 1]), lambda margins, y: -log_softmax(margins, axis=1)[np.arange(4), y].sum()),
    "binary": (1, np.array([0, 1, 1, 0]), lambda margins, y: -log_expit(margins[:, 0] * (2 * y - 1)).sum()),
    "multilabel": (2, np.eye(4, 2, dtype=bool), lambda margins, y: -log_expit(margins * (2 * y - 1)).sum()),
}


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("case", CASES)
def test_the_loss_and_its_slopes_match_scipy(case, scale):
    outputs, targets, reference = CASES[case]
    margins = scale * np.random.default_rng(0).normal(size=(4, outputs))
    loss = logistic_loss(margins, targets)
    assert loss.total == pytest.approx(reference(margins, targets))
    slopes = approx_fprime(margins.ravel(), lambda flat: reference(flat.reshape(4, -1), targets), 1e-6)
    np.testing.assert_allclose(loss.slopes.ravel(), slopes, atol=1e-5)
    assert logistic_loss(margins.astype(np.float32), targets).slopes.dtype == np.float32
