"""The learned metrics against their convex programs, as cvxpy solves them."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.neighbors import KNeighborsClassifier

from swmd_spark.compare.baselines import itml, lmnn


def one_useful_axis(rows, seed, noise=3.0, dimensions=3):
    random, labels = np.random.default_rng(seed), np.arange(rows) % 3
    points = random.normal(size=(rows, dimensions)) * [0.25, *[noise] * (dimensions - 1)]
    points[:, 0] += labels
    return points, labels


@pytest.mark.parametrize("gamma", [0.3, 1.0, 5.0])
def test_itml_solves_its_logdet_program(gamma):
    gaps, similar = np.random.default_rng(0).normal(size=(14, 3)), np.arange(14) % 2 == 0
    bounds = np.where(similar, 0.8, 4.0)
    metric, slacks = cp.Variable((3, 3), PSD=True), cp.Variable(14)
    divergence = cp.trace(metric) - cp.log_det(metric) + gamma * cp.sum(slacks / bounds - cp.log(slacks))
    signs = np.where(similar, 1, -1)
    cp.Problem(cp.Minimize(divergence), [cp.multiply(signs, cp.diag(gaps @ metric @ gaps.T) - slacks) <= 0]).solve(
        cp.CLARABEL
    )
    found = itml.solve(gaps, similar, bounds, gamma, sweeps=2000, tolerance=1e-9)
    np.testing.assert_allclose(found, metric.value, atol=1e-3)


def lmnn_terms(distance, labels, targets):
    pairs = [(row, target) for row, own in enumerate(targets) for target in own if target != row]
    triples = [(*pair, other) for pair, other in itertools.product(pairs, range(len(labels)))]
    pulls = [distance(*pair) for pair in pairs]
    return pulls, [1 + distance(i, j) - distance(i, other) for i, j, other in triples if labels[other] != labels[i]]


@given(seed=st.integers(0, 1000), rows=st.integers(4, 12), push=st.floats(0.1, 0.9))
def test_the_lmnn_loss_and_gradient_follow_the_definition(seed, rows, push):
    points, labels = one_useful_axis(rows, seed, noise=1.0)
    targets, projection = lmnn.target_neighbors(points, labels, 2), np.random.default_rng(seed).normal(size=(3, 3))

    def definition(flat):
        mapped = points @ flat.reshape(3, 3).T
        pulls, hinges = lmnn_terms(lambda i, j: np.square(mapped[i] - mapped[j]).sum(), labels, targets)
        return (1 - push) * sum(pulls) + push * np.maximum(hinges, 0).sum()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lmnn, "_BLOCK", 5)
        loss, gradient = lmnn.loss_and_gradient(projection, points, labels, targets, push)
    assert loss == pytest.approx(definition(projection.ravel()))
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(projection.ravel(), definition), rtol=1e-4, atol=1e-3)


def test_target_neighbours_are_the_nearest_of_the_class():
    points, labels = np.array([[0.0], [1], [3], [7], [2]]), np.array([0, 0, 0, 0, 1])
    assert lmnn.target_neighbors(points, labels, 2).tolist() == [[1, 2], [0, 2], [1, 0], [2, 1], [4, 4]]


def test_lmnn_reaches_the_optimum_of_its_semidefinite_program():
    points, labels = one_useful_axis(18, 0, noise=1.0)
    targets = lmnn.target_neighbors(points, labels, 2)
    outer = lmnn_terms(lambda i, j: np.outer(points[i] - points[j], points[i] - points[j]).ravel(), labels, targets)
    metric = cp.Variable((3, 3), PSD=True)
    pulls, hinges = np.array(outer[0]) @ cp.vec(metric, "C"), (np.array(outer[1]) - 1) @ cp.vec(metric, "C") + 1
    optimum = cp.Problem(cp.Minimize(cp.sum(pulls) / 2 + cp.sum(cp.pos(hinges)) / 2)).solve(cp.CLARABEL)
    learned = lmnn.LMNN(targets=2, iterations=300).fit(points, labels).components_
    assert lmnn.loss_and_gradient(learned, points, labels, targets, 0.5)[0] == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize("learner", [itml.ITML(sweeps=3), lmnn.LMNN()], ids=["itml", "lmnn"])
def test_a_learned_metric_finds_the_useful_axis(learner):
    (points, labels), (others, truth) = (one_useful_axis(150, seed, dimensions=6) for seed in (0, 1))
    learner.fit(points, labels)
    learned = KNeighborsClassifier().fit(learner.transform(points), labels).score(learner.transform(others), truth)
    assert learned > 0.85 > 0.6 > KNeighborsClassifier().fit(points, labels).score(others, truth)


@pytest.mark.parametrize("learner", [itml.ITML(), lmnn.LMNN()], ids=["itml", "lmnn"])
def test_equal_points_leave_the_metric_as_it_was(learner):
    np.testing.assert_allclose(learner.fit(np.ones((4, 2)), np.array([0, 0, 1, 1])).components_, np.eye(2), atol=1e-6)
