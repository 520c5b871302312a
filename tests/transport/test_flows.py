import numpy as np
import ot
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.settings.distance import SolverSettings
from swmd_spark.transport import solving as transport
from swmd_spark.transport.flows import optimal_flows
from tests.references import problem, random_documents, random_metric


@given(seed=st.integers(0, 10**6), longest=st.sampled_from([1, 3, 17, 70]), learned=st.booleans(), grid=st.booleans())
def test_flows_have_both_marginals_and_sum_to_the_distance(seed, longest, learned, grid):
    random = np.random.default_rng(seed)
    metric = random_metric(random, 80, learned=learned, grid=grid)
    left = random_documents(random, 3, 80, longest).take(np.array([2, 0, 2, 1, 0]))
    right = random_documents(random, 5, 80, longest)

    flows = optimal_flows(metric, left, right)

    distances = transport.listed_pairs(metric, left, right, SolverSettings()).distance
    np.testing.assert_allclose(np.bincount(flows.pair, flows.mass * flows.cost), distances, rtol=1e-8, atol=1e-9)
    for pair in range(5):
        (a, b, costs), own = problem(metric, left, pair, right, pair), flows.pair == pair
        i = np.searchsorted(left.take(np.array([pair])).words, flows.left_word[own])
        j = np.searchsorted(right.take(np.array([pair])).words, flows.right_word[own])
        np.testing.assert_allclose(np.bincount(i, flows.mass[own]), a, atol=1e-10)
        np.testing.assert_allclose(np.bincount(j, flows.mass[own]), b, atol=1e-10)
        np.testing.assert_allclose(flows.cost[own], costs[i, j], rtol=2e-6)
        np.testing.assert_allclose(flows.mass[own] @ costs[i, j], ot.emd2(a, b, costs), rtol=2e-6, atol=1e-9)
        assert len(i) < len(a) + len(b)
        assert (np.diff(flows.mass[own]) <= 0).all()


def test_a_document_flows_onto_itself_word_for_word():
    random = np.random.default_rng(0)
    documents = random_documents(random, 4, 80, 40)
    flows = optimal_flows(random_metric(random, 80, learned=True), documents, documents)
    assert flows.left_word.tolist() == flows.right_word.tolist()
    assert (len(flows.pair), flows.cost.max()) == (len(documents.words), 0)
