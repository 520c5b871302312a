import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport import tables
from swmd_spark.transport.search import nearest
from tests.references import assert_nearest, pot_matrix, random_documents, random_metric
from tests.transport.test_solving import matrix


def lists(found, queries):
    return [
        list(zip(found.neighbor[found.query == q], found.distance[found.query == q], strict=True))
        for q in range(queries)
    ]


def with_duplicates(random, count, words, longest):
    return random_documents(random, count, words, longest).take(random.integers(0, count, count + count // 2))


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    learned=st.booleans(),
    grid=st.booleans(),
    k=st.sampled_from([None, 1, 3, 10, 500]),
    share=st.sampled_from([None, 0.0, 0.1]),
    solver=st.sampled_from(["exact", "exact", "sinkhorn"]),
    skip_self=st.booleans(),
    longest=st.sampled_from([2, 8, 40]),
)
def test_search_is_brute_force_to_the_bit(seed, learned, grid, k, share, solver, skip_self, longest):
    random = np.random.default_rng(seed)
    metric, corpus = random_metric(random, 60, learned=learned, grid=grid), with_duplicates(random, 70, 60, longest)
    selves = random.integers(0, len(corpus), 6)
    queries = corpus.take(selves)
    truth = matrix(metric, queries, corpus, solver=solver)
    limit = None if share is None else float(np.quantile(truth, share, method="lower"))
    wanted = SearchSettings(k=k, max_distance=limit, solver=solver)
    found = nearest(metric, queries, corpus, wanted, selves=selves if skip_self else None)
    for query, got in enumerate(lists(found, 6)):
        ranked = sorted(
            (distance, row) for row, distance in enumerate(truth[query]) if not (skip_self and row == selves[query])
        )
        assert (
            got == [(row, distance) for distance, row in ranked if limit is None or distance <= limit][: wanted.count]
        )
    assert sum(found.fates.values()) == 6 * len(corpus)


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("cells", [1 << 24, 1500])
def test_search_equals_pot(learned, cells, monkeypatch):
    monkeypatch.setattr(tables, "TABLE_CELLS", cells)
    random = np.random.default_rng(2)
    metric = random_metric(random, 200, learned=learned)
    queries, corpus = random_documents(random, 5, 200, 45), with_duplicates(random, 150, 200, 45)
    found = nearest(metric, queries, corpus, SearchSettings(k=5))
    for got, truth in zip(lists(found, 5), pot_matrix(metric, queries, corpus), strict=True):
        assert_nearest(got, dict(enumerate(truth)), k=5)
    assert found.fates["solved"] < 0.3 * 5 * len(corpus)


def test_each_query_keeps_its_own_limit_beside_an_equal_query():
    random = np.random.default_rng(4)
    metric, corpus = random_metric(random, 50), random_documents(random, 40, 50, 10)
    queries = random_documents(random, 1, 50, 10).take(np.array([0, 0]))
    ranked = np.sort(matrix(metric, queries, corpus)[0])
    found = nearest(metric, queries, corpus, SearchSettings(k=10), limits=ranked[[1, 5]])
    assert [len(each) for each in lists(found, 2)] == [2, 6]


def test_a_shortlist_solves_no_more_than_it_says_and_counts_the_rest():
    random = np.random.default_rng(6)
    metric, documents = random_metric(random, 300), random_documents(random, 200, 300, 40, 30)
    found = nearest(metric, documents.take(np.arange(4)), documents, SearchSettings(k=5, shortlist=8))
    assert len(found.query) == 20
    assert found.fates["solved"] + found.fates["sinkhorn_bound"] + found.fates["simplex_bound"] <= 4 * 8
    assert found.fates["shortlist"] > 0
    assert sum(found.fates.values()) == 800
