import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.errors import InputError
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.transport import solving as transport
from swmd_spark.transport import tables
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from tests.references import pot_matrix, problem, random_documents, random_metric

seeds = st.integers(0, 10**6)


def matrix(metric, left, right, **settings):
    values = np.full((len(left), len(right)), np.nan)
    for part in transport.all_pairs(metric, left, right, SolverSettings(**settings)):
        assert np.isnan(values[part.left, part.right]).all()
        values[part.left, part.right] = part.distance
    return values


def pot_sinkhorn(a, b, costs, epsilon):
    """POT's log-domain solver, warm-started from larger ε so that it converges."""
    potentials = np.zeros(len(a)), np.zeros(len(b))
    for stage in epsilon * 2.0 ** np.arange(8, -1, -1):
        warm = tuple(each / stage for each in potentials)
        plan, log = ot.bregman.sinkhorn_log(
            a, b, costs, stage, numItermax=1500, stopThr=1e-7, log=True, warmstart=warm, warn=False
        )
        potentials = log["log_u"] * stage, log["log_v"] * stage
    assert np.abs(plan.sum(axis=1) - a).sum() < 1e-3
    return (plan * costs).sum()


@given(seeds, st.booleans(), st.booleans(), st.sampled_from([3, 20, 70]))
def test_all_pairs_equal_pot(seed, learned, grid, longest):
    random = np.random.default_rng(seed)
    metric, documents = random_metric(random, 80, learned=learned, grid=grid), random_documents(random, 6, 80, longest)
    found = matrix(metric, documents, documents)
    np.testing.assert_allclose(found, pot_matrix(metric, documents, documents), rtol=1e-6, atol=1e-9)
    assert (np.diag(found) == 0).all()


def test_long_documents_with_equal_masses_equal_pot():
    random = np.random.default_rng(0)
    documents = Documents.from_lists(
        [range(400), range(300, 700), range(0, 1000, 5)], [[1] * 400, [1] * 400, [1] * 200]
    )
    for metric in (random_metric(random, 1000), random_metric(random, 1000, grid=True)):
        np.testing.assert_allclose(
            matrix(metric, documents, documents), pot_matrix(metric, documents, documents), atol=1e-6
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("epsilon", [1, 0.1, 0.01, 0.001])
def test_sinkhorn_equals_pot(epsilon):
    random = np.random.default_rng(3)
    for learned in (False, True):
        metric, documents = random_metric(random, 60, learned=learned), random_documents(random, 4, 60, 40, 3)
        found = matrix(metric, documents, documents, solver="sinkhorn", epsilon=epsilon)
        for i, j in ((0, 1), (2, 3), (3, 1), (2, 2)):
            expected = pot_sinkhorn(*problem(metric, documents, i, documents, j), epsilon)
            assert found[i, j] == pytest.approx(expected, rel=5e-3, abs=1e-6)


@given(
    seeds, st.booleans(), st.booleans(), st.sampled_from([10, 0.1, 1e-2, 1e-3, 1e-5]), st.sampled_from([0.05, 1, 30])
)
def test_sinkhorn_lies_between_the_exact_distance_and_its_entropy_bound(seed, learned, grid, epsilon, scale):
    random = np.random.default_rng(seed)
    metric, documents = random_metric(random, 50, learned=learned, grid=grid), random_documents(random, 5, 50, 30)
    metric = Metric(metric.points * np.float32(scale), metric.weights, learned)
    exact, found = (
        matrix(metric, documents, documents),
        matrix(metric, documents, documents, solver="sinkhorn", epsilon=epsilon),
    )
    assert (found >= exact * 0.995 - 1e-6 * scale**2).all()
    assert (found <= (exact + epsilon * np.log(30)) * 1.005 + 1e-6 * scale**2).all()


def test_the_fast_path_agrees_with_the_log_domain():
    random = np.random.default_rng(5)
    metric, documents = random_metric(random, 70), random_documents(random, 25, 70, 60)
    fast, fine = (
        matrix(metric, documents, documents, solver="sinkhorn", tolerance=tolerance) for tolerance in (1e-3, 1e-8)
    )
    np.testing.assert_allclose(fast, fine, rtol=4e-3, atol=1e-9)


@pytest.mark.parametrize("solver", ["exact", "sinkhorn"])
def test_a_distance_has_the_same_bits_however_the_work_is_split(solver, monkeypatch):
    random = np.random.default_rng(1)
    metric, documents = random_metric(random, 300, learned=True), random_documents(random, 20, 300, 40)
    whole = matrix(metric, documents, documents, solver=solver)
    monkeypatch.setattr(tables, "TABLE_CELLS", 2000)
    monkeypatch.setattr(transport, "TABLE_CELLS", 2000)
    monkeypatch.setattr(tables, "_COLUMN_CELLS", 3000)
    np.testing.assert_array_equal(matrix(metric, documents, documents, solver=solver), whole)
    left, right = random.integers(0, 20, (2, 200))
    listed = transport.listed_pairs(metric, documents.take(left), documents.take(right), SolverSettings(solver=solver))
    np.testing.assert_array_equal(listed.distance, whole[left, right])


def test_an_epsilon_that_cannot_be_reached_is_refused():
    random = np.random.default_rng(0)
    metric, documents = (
        Metric(random_metric(random, 40).points * np.float32(1e8)),
        random_documents(random, 3, 40, 20, 10),
    )
    with pytest.raises(InputError, match="--solver exact"):
        matrix(metric, documents, documents, solver="sinkhorn", epsilon=1e-9)
