import json

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from swmd_spark.training.sparse.admm import solve
from swmd_spark.training.sparse.penalties import Strengths
from tests.sparse_examples import cvxpy_optimum, first_state, objective

DEFAULTS = {"tolerance": 1e-5, "max_iterations": 500}


def random_problem(seed, classes=2, rows=60, words=15):
    random = np.random.default_rng(seed)
    features = random.poisson(0.6, (rows, words)).astype(float)
    truth = random.normal(size=(words, classes)) * (random.random((words, 1)) < 0.4)
    labels = (features @ truth + random.gumbel(size=(rows, classes))).argmax(axis=1)
    labels[:classes] = np.arange(classes)
    groups = [sorted(random.choice(words, random.integers(1, 6), replace=False).tolist()) for _ in range(10)]
    return features, labels, [groups[0], *groups]


@pytest.mark.parametrize("shards", [1, 4])
@pytest.mark.parametrize("number", range(6))
def test_reaches_the_known_optima(sample_data, number, shards):
    case = json.loads((sample_data / "oracles" / "group_lasso_cases.json").read_text())[number]
    problem = case["X"], case["y"], case["groups"]
    strengths = Strengths(case["l1"], case["l2"], case["group_strength"])
    solution = solve(first_state(*problem, shards), strengths, **DEFAULTS)
    weights, expected = solution.weights[:-1], np.reshape(case["weights"], (24, -1))
    assert solution.converged
    assert objective(*problem, strengths, weights, solution.weights[-1]) == pytest.approx(case["objective"], rel=1e-4)
    assert solution.objective == pytest.approx(case["objective"], rel=1e-4)
    np.testing.assert_allclose(weights, expected, atol=0.02)
    assert np.all(weights[np.abs(expected) > 0.02] != 0)
    assert np.count_nonzero(weights[expected == 0]) <= 0.2 * (expected == 0).sum()


@settings(max_examples=25, phases=[Phase.generate])  # shrinking a failure would take minutes
@given(
    seed=st.integers(0, 1000),
    classes=st.integers(2, 4),
    shards=st.integers(1, 5),
    strengths=st.sampled_from([(0.3, 0, 0), (0, 0.05, 0), (0.1, 0, 0.3), (0, 1, 1), (2, 0.1, 0.05), (0.05, 0.01, 3)]),
)
def test_agrees_with_cvxpy(seed, classes, shards, strengths):
    problem = random_problem(seed, classes)
    solution = solve(first_state(*problem, shards), Strengths(*strengths), **DEFAULTS)
    assert solution.converged
    assert solution.objective == pytest.approx(cvxpy_optimum(*problem, strengths), rel=1e-4)
    assert solution.objective == pytest.approx(
        objective(*problem, strengths, solution.weights[:-1], solution.weights[-1])
    )


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("strengths", [(100, 0, 0), (0, 0, 100), (1e9, 1e9, 1e9)])
def test_a_large_strength_leaves_only_the_intercept(strengths, shards):
    features, labels, groups = random_problem(0)
    solution = solve(
        first_state(features, labels, [*groups, list(range(15))], shards), Strengths(*strengths), **DEFAULTS
    )
    assert solution.converged
    assert not solution.weights[:-1].any()
    assert solution.weights[-1, 0] == pytest.approx(np.log(labels.mean() / (1 - labels.mean())), abs=0.01)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_warm_start_from_far_away_is_not_mistaken_for_the_optimum(shards):
    problem = random_problem(1)
    state = first_state(*problem, shards)
    for strengths in [(0, 1e-3, 0), (500, 0, 0), (0.1, 0, 0), (0, 0, 300), (0, 0.1, 0.1), (3, 0, 0), (0.1, 0, 0.5)]:
        solution = solve(state, Strengths(*strengths), **DEFAULTS)
        assert solution.objective == pytest.approx(cvxpy_optimum(*problem, strengths), rel=1e-4), strengths
        state = solution.state


def test_a_state_can_start_many_fits():
    state = first_state(*random_problem(2), shards=2)
    first, second = (solve(state, Strengths(0.1, 0.1, 0.1), **DEFAULTS) for _ in range(2))
    assert first.history == second.history


def test_the_iteration_cap_is_reported():
    solution = solve(first_state(*random_problem(3)), Strengths(0.1, 0, 0.1), tolerance=1e-5, max_iterations=2)
    assert not solution.converged
    assert len(solution.history) == 2
    assert solution.history[0].objective == pytest.approx(60 * np.log(2))
