import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.kernels import costs, exact
from swmd_spark.kernels.workspace import new_workspace
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.tables import Tables, document
from tests.references import pot_matrix, random_documents, random_metric

CASES = {
    "seed": st.integers(0, 10**6),
    "learned": st.booleans(),
    "grid": st.booleans(),
    "scale": st.sampled_from([1e-3, 1, 1e3]),
}


def setting(seed, learned, grid, scale):
    random = np.random.default_rng(seed)
    metric = random_metric(random, 90, learned=learned, grid=grid)
    metric = Metric(metric.points * np.float32(scale), metric.weights, metric.squared)
    documents = random_documents(random, 12, 90, 50)
    bags = documents.bags(metric.weights)
    table = Tables(metric).one(*document(bags, 0), bags, np.arange(12))
    solved = np.empty(12)
    exact.distances(*table.problem, np.arange(12), new_workspace(50), solved)
    np.testing.assert_allclose(
        solved, pot_matrix(metric, documents.take(np.array([0])), documents)[0], rtol=1e-5, atol=1e-9 * scale**2
    )
    return metric, bags, table, solved


@given(**CASES)
def test_no_cheap_bound_exceeds_the_distance(seed, learned, grid, scale):
    metric, bags, table, solved = setting(seed, learned, grid, scale)
    relaxed, tightened = np.empty(12), np.where(np.arange(12) % 2, np.inf, 0)
    exact.relaxed_bounds(table.minima, table.bags, relaxed)
    exact.tightened_bounds(*table.problem, np.arange(12), new_workspace(50).pair, tightened)
    assert (relaxed <= solved).all()
    assert (tightened <= solved).all()
    centroids = costs.centroids(metric.points, bags)
    gaps = np.linalg.norm(centroids - centroids[0], axis=1) ** (2 if learned else 1)
    assert (gaps <= solved * (1 + 1e-4) + 1e-6 * scale ** (2 if learned else 1)).all()


@given(**CASES)
def test_sinkhorn_and_simplex_bounds_never_drop_a_pair_at_its_own_distance(seed, learned, grid, scale):
    _, _, table, solved = setting(seed, learned, grid, scale)
    for candidate, distance in enumerate(solved):
        out, fates = np.empty(1), np.zeros(3, np.int64)
        arguments = np.array([candidate]), np.zeros(1), np.zeros(12, np.int64), np.zeros(12), np.array([distance])
        exact.scan(*table.problem, *arguments, new_workspace(50), out, fates)
        assert out[0] == distance


def test_centroids_are_the_mean_of_the_words():
    random = np.random.default_rng(0)
    metric, bags = random_metric(random, 30), random_documents(random, 5, 30, 10).bags()
    expected = [mass @ metric.points[words] for words, mass in (document(bags, row) for row in range(5))]
    np.testing.assert_allclose(costs.centroids(metric.points, bags), expected, atol=1e-6)


@pytest.mark.skipif("NUMBA_CPU_NAME" in os.environ, reason="this is already the run for a plain processor")
@pytest.mark.slow
def test_kernels_are_right_on_a_processor_without_wide_vectors():
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    tests = (
        "tests/transport/test_solving.py::test_all_pairs_equal_pot",
        "tests/transport/test_solving.py::test_sinkhorn_equals_pot[0.1]",
        "tests/kernels/test_lists.py",
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *tests], env=plain, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout
