from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swmd_spark.kernels.costs import centroids
from swmd_spark.settings.distance import CentroidSearch, SearchSettings
from swmd_spark.transport import lists as inverted
from swmd_spark.transport import near_words, routes, tables
from swmd_spark.transport.context import as_codes, squared_gaps, squared_length, unit_rows
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.search import nearest
from swmd_spark.transport.searchable import Searchable
from tests.references import assert_nearest, pot_matrix, random_documents, random_metric
from tests.transport.test_solving import matrix


def lists(found, queries):
    return [
        list(zip(found.neighbor[found.query == q], found.distance[found.query == q], strict=True))
        for q in range(queries)
    ]


def with_duplicates(random, count, words, longest):
    return random_documents(random, count, words, longest).take(random.integers(0, count, count + count // 2))


def with_context(random, metric, documents, width=20):
    """Give equal bags the same code, or now and then another."""
    numbers = documents.distinct()[1] + (random.random(len(documents)) < 0.1)
    codes = as_codes(random.normal(size=(len(documents) + 1, width)))[numbers]
    return replace(metric, context_weight=0.7), replace(documents, context=codes)


@contextmanager
def small_lists(depth=12):
    """Have the smallest blocks use their lists, in several stages."""
    with (
        patch.multiple(inverted, FEWEST_DOCUMENTS=1, LONGEST_MEAN=100, _FIRST_STAGE=16, _MOST_SURVIVORS=0.9),
        patch.multiple(routes, _DRAWN_A_SEED=2, _TABLED_A_SEED=1, _SEEDS=3),
        patch.object(near_words, "DEPTH", depth),
    ):
        yield


def stored(metric, documents):
    arrays = Searchable.of(metric, documents, lasting=True).arrays()
    return Searchable.from_arrays({name: array.copy() for name, array in arrays.items()})


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    learned=st.booleans(),
    grid=st.booleans(),
    context=st.booleans(),
    k=st.sampled_from([None, 1, 3, 10, 500]),
    share=st.sampled_from([None, 0.0, 0.1]),
    solver=st.sampled_from(["exact", "exact", "sinkhorn"]),
    skip_self=st.booleans(),
    longest=st.sampled_from([2, 8, 40]),
    allowed_share=st.sampled_from([None, None, 0.7, 0.02]),
    groups=st.sampled_from([None, None, 2, 30]),
    depth=st.sampled_from([None, 2, 12, 256]),
)
def test_search_is_brute_force_to_the_bit(
    seed, learned, grid, context, k, share, solver, skip_self, longest, allowed_share, groups, depth
):
    random = np.random.default_rng(seed)
    metric, corpus = random_metric(random, 60, learned=learned, grid=grid), with_duplicates(random, 70, 60, longest)
    metric, corpus = with_context(random, metric, corpus) if context else (metric, corpus)
    selves = random.integers(0, len(corpus), 6)
    queries, meet = corpus.take(selves), np.ones((6, len(corpus)), bool)
    truth = matrix(metric, queries, corpus, solver=solver)
    limit = None if share is None else float(np.quantile(truth, share, method="lower"))
    wanted, filters = SearchSettings(k=k, max_distance=limit, solver=solver), {}
    if allowed_share:
        filters["allowed"] = random.random(len(corpus)) < allowed_share
        meet &= filters["allowed"]
    if groups:
        filters["within"] = random.integers(-1, groups, 6), random.integers(0, groups, len(corpus))
        meet &= np.equal.outer(*filters["within"])
    with small_lists(depth) if depth else nullcontext():
        block = stored(metric, corpus)
        found = nearest(metric, queries, block, wanted, selves=selves if skip_self else None, **filters)
    for query, got in enumerate(lists(found, 6)):
        rows = [row for row in np.flatnonzero(meet[query]) if not (skip_self and row == selves[query])]
        ranked = sorted((truth[query, row], row) for row in rows if limit is None or truth[query, row] <= limit)
        assert got == [(row, distance) for distance, row in ranked][: wanted.count]
    assert sum(found.fates.values()) == meet.sum()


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


@pytest.mark.parametrize("context", [False, True])
def test_a_large_block_of_short_texts_is_searched_by_its_lists_as_pot_would(context):
    random = np.random.default_rng(5)
    metric, words = (
        random_metric(random, 3000, learned=context),
        np.sort(random.integers(0, 1000, (9000, 3)) * 3 + [0, 1, 2]),
    )
    documents = Documents.from_lists(words.tolist(), np.ones_like(words).tolist())
    metric, documents = with_context(random, metric, documents) if context else (metric, documents)
    queries, block = documents.take(np.arange(3)), Searchable.of(metric, documents)
    truth, found = matrix(metric, queries, documents), nearest(metric, queries, block, SearchSettings(k=5))
    for query, got in enumerate(lists(found, 3)):
        rows = np.argsort(truth[query], kind="stable")[:5]
        assert got == list(zip(rows, truth[query, rows], strict=True))
        by_words = pot_matrix(metric, queries.take(np.array([query])), documents.take(rows))[0]
        by_context = metric.context_costs(queries.context[[query]], documents.context[rows])
        np.testing.assert_allclose(truth[query, rows], by_words + by_context, rtol=2e-6, atol=1e-7)
    assert found.fates["list_bound"] > 0.95 * 3 * 9000

    rough = nearest(metric, queries, block, SearchSettings(k=5, shortlist=30))
    assert rough.fates["shortlist"] >= 3 * (9000 - 30) - rough.fates["duplicate"]
    np.testing.assert_array_equal(rough.distance, truth[rough.query, rough.neighbor])
    assert len(rough.query) == 15
    assert np.isin(found.distance, rough.distance).mean() > 0.7


def test_a_shortlist_solves_no_more_than_it_says_and_counts_the_rest():
    random = np.random.default_rng(6)
    metric, documents = random_metric(random, 300), random_documents(random, 200, 300, 40, 30)
    found = nearest(metric, documents.take(np.arange(4)), documents, SearchSettings(k=5, shortlist=8))
    assert len(found.query) == 20
    assert found.fates["solved"] + found.fates["sinkhorn_bound"] + found.fates["simplex_bound"] <= 4 * 8
    assert found.fates["shortlist"] > 0
    assert sum(found.fates.values()) == 800


@pytest.mark.parametrize("context", [False, True])
def test_a_centroid_search_is_exact_among_the_nearest_centroids_whatever_the_other_queries(context):
    random = np.random.default_rng(8)
    metric, documents = random_metric(random, 300, learned=True), random_documents(random, 129, 300, 40, 5)
    metric, documents = with_context(random, metric, documents) if context else (metric, documents)
    queries, corpus = documents.take(np.arange(9)), documents.take(np.arange(9, 129))
    wanted, truth = CentroidSearch(k=4, centroids=12), matrix(metric, queries, corpus)
    found = nearest(metric, queries, corpus, wanted)
    centres = centroids(metric.points, documents.bags(metric.weights))
    for query, got in enumerate(lists(found, 9)):
        gaps = np.square(centres[9:] - centres[query]).sum(axis=1)
        chosen = np.argsort(gaps + metric.context_costs(queries.context[[query]], corpus.context))[:12]
        assert got == [(row, truth[query, row]) for row in sorted(chosen, key=truth[query].__getitem__)[:4]]
        assert [got] == lists(nearest(metric, queries.take(np.array([query])), corpus, wanted), 1)
    assert found.fates["shortlist"] == 9 * 108
    assert sum(found.fates.values()) == 9 * 120


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0)])
def test_an_empty_side_finds_nothing(sizes):
    random = np.random.default_rng(0)
    metric, documents = with_context(random, random_metric(random, 20), random_documents(random, 5, 20, 4))
    sides = [documents.take(np.arange(size)) for size in sizes]
    for within in (None, tuple(np.zeros(size, np.int64) for size in sizes)):
        for wanted in (SearchSettings(), CentroidSearch(k=1, centroids=2)):
            assert not len(nearest(metric, *sides, wanted, within=within).query)


@pytest.mark.parametrize("width", [7, 64, 384, 768])
def test_codes_keep_the_gaps_of_embeddings_with_huge_components_or_a_common_offset(width):
    random = np.random.default_rng(width)
    plain = random.normal(size=(10, width))
    embeddings = np.vstack([plain, plain + 3, plain + width**0.5 * np.eye(10, width), np.eye(5, width)])
    codes, unit = as_codes(embeddings), unit_rows(embeddings)
    found = squared_gaps(codes, codes) / squared_length(width)
    assert found == pytest.approx(2 - 2 * unit @ unit.T, rel=0.02, abs=0.02)
