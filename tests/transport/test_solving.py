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
@pytest.mark.parametrize("epsilon", [1, 0.1, 0.01, pytest.param(0.001, marks=pytest.mark.slow)])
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


def texts(random, lengths, words=150):
    """Documents that share many words, with unit vectors that are otherwise far apart, as real ones are."""
    points = random.normal(size=(words, 64))
    metric = Metric((points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32))
    often = 1 / np.arange(3, words + 3)
    chosen = [np.sort(random.choice(words, length, replace=False, p=often / often.sum())) for length in lengths]
    return metric, Documents.from_lists(chosen, [random.integers(1, 3, length) for length in lengths])


def solve_for_one(metric, documents, query, candidates, *, potentials=False, **settings):
    bags = documents.bags(metric.weights)
    table = tables.Tables(metric).one(*tables.document(bags, query), bags, np.arange(len(documents)))
    solver = transport.Solver(SolverSettings(solver="sinkhorn", **settings), transport.longest(documents))
    return solver.entropic(table, candidates, potentials=potentials)


LENGTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 70, 5, 6, 4, 11, 12, 2]  # around the edges of 8 and 16 lanes


@pytest.mark.parametrize("query", [0, 1, 4, 5, 7, 8, 12, 13])
def test_values_and_potentials_of_both_layouts_give_pots_plan(query):
    metric, documents = texts(np.random.default_rng(7), LENGTHS)
    others = np.delete(np.arange(len(documents)), query)
    values = solve_for_one(metric, documents, query, others).cost
    found = solve_for_one(metric, documents, query, others, potentials=True)
    for value, f, other in zip(values, found.f.reshape(len(others), -1), others, strict=True):
        a, b, costs = problem(metric, documents, query, documents, other)
        expected = ot.sinkhorn(a, b, costs, 0.1, numItermax=20_000, stopThr=1e-6, warn=False)
        g = found.g[slice(*documents.starts[other : other + 2])]
        plan = np.outer(a, b) * np.exp((f[: len(a), None] + g - costs) / 0.1)
        assert np.abs(plan.sum(axis=1) - a).sum() + np.abs(plan.sum(axis=0) - b).sum() < 1.01e-3
        assert np.abs(plan - expected).sum() < 5e-3
        assert value == pytest.approx((expected * costs).sum(), rel=3e-4)


@given(seeds, st.sampled_from([0.1, 0.02, 0.005]), st.booleans())
def test_a_pair_has_the_same_bits_in_any_company(seed, epsilon, potentials):
    """The query meets itself too, so some lanes tighten their tolerance, and at small ε some overflow."""
    random = np.random.default_rng(seed)
    metric, documents = texts(random, random.integers(1, 22, 24), 40)
    options = {"epsilon": epsilon, "potentials": potentials}
    whole = solve_for_one(metric, documents, 0, np.arange(24), **options)
    for some in np.split(random.permutation(24), [1, 6]):
        part = solve_for_one(metric, documents, 0, some, **options)
        np.testing.assert_array_equal(part.cost, whole.cost[some])
        np.testing.assert_array_equal(part.iterations, whole.iterations[some])
        np.testing.assert_array_equal(part.f.reshape(len(some), -1), whole.f.reshape(24, -1)[some])


def test_shared_words_do_not_slow_the_iteration():
    """Plain and over-relaxed scaling need dozens of iterations for these pairs."""
    metric, documents = texts(np.random.default_rng(2), [10, 40] * 20)
    for query in (0, 1):
        iterations = solve_for_one(metric, documents, query, np.arange(2, 40)).iterations
        assert iterations.min() > 0
        assert iterations.mean() < 7


def test_two_pairs_of_partners_do_not_swing():
    metric = Metric(np.array([[0, 0], [1, 0], [1, 0.5]], np.float32))
    documents = Documents.from_lists([[0, 1], [0, 2]], [[1, 1], [1, 1]])
    found = solve_for_one(metric, documents, 0, np.array([1]))
    assert 0 < found.iterations[0] < 20
    assert found.cost[0] == pytest.approx(pot_sinkhorn(*problem(metric, documents, 0, documents, 1), 0.1), rel=1e-3)


def test_an_epsilon_that_cannot_be_reached_is_refused():
    random = np.random.default_rng(0)
    metric, documents = (
        Metric(random_metric(random, 40).points * np.float32(1e8)),
        random_documents(random, 3, 40, 20, 10),
    )
    with pytest.raises(InputError, match="solver to exact"):
        matrix(metric, documents, documents, solver="sinkhorn", epsilon=1e-9)
