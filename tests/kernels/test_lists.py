from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from swmd_spark.kernels import codes
from swmd_spark.transport import lists, near_words
from swmd_spark.transport.context import as_codes, squared_gaps
from swmd_spark.transport.lists import ListReader, Lists
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.near_words import NearWords, QuantizedWords
from tests.references import pot_matrix, random_documents, random_metric
from tests.transport.test_solving import matrix


@settings(max_examples=50)
@given(
    seed=st.integers(0, 10**6),
    learned=st.booleans(),
    grid=st.booleans(),
    context=st.booleans(),
    scale=st.sampled_from([1e-3, 1, 1e3]),
    depth=st.sampled_from([1, 3, 20, 256]),
    longest=st.sampled_from([1, 4, 30]),
)
def test_the_lists_bound_never_exceeds_the_distance(seed, learned, grid, context, scale, depth, longest):
    random, unit = np.random.default_rng(seed), scale ** (2 if learned else 1)
    metric = random_metric(random, 90, learned=learned, grid=grid)
    metric = replace(metric, points=metric.points * np.float32(scale), context_weight=context * unit)
    query, corpus = (  # the query has words that are numbered after all of the corpus's
        replace(random_documents(random, count, words, longest), context=as_codes(random.normal(size=(count, 9))))
        for count, words in ((1, 90), (24, 70))
    )
    truth, factor = matrix(metric, query, corpus)[0], metric.context_factor(9)
    gaps = squared_gaps(query.context, corpus.context)[0]
    expected = pot_matrix(metric, query, corpus)[0] + factor * gaps
    np.testing.assert_allclose(truth, expected, rtol=1e-5, atol=1e-9 * unit)

    bags, asking = corpus.bags(metric.weights), query.bags(metric.weights)
    with patch.object(near_words, "DEPTH", depth), patch.multiple(lists, _FIRST_STAGE=8, _MOST_SURVIVORS=1):
        held = Lists.of(metric, bags, lasting=True)
        for own, distance in enumerate(truth):
            near = held.near_words(metric, asking, np.array([distance]), {})
            reader = ListReader(held.postings, bags, near, np.ones(24, bool), factor, (longest, longest))
            reader.begin(asking.words, asking.mass, distance)
            documents, bounds = reader.within(gaps if context else gaps[:0], distance)
            assert own in documents
            assert (bounds <= truth[documents]).all()


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("shift", [0, 50])
def test_near_words_are_the_nearest_and_none_costs_too_much(squared, shift):
    random = np.random.default_rng(1)
    points = random.normal(size=(2000, 70)) * random.lognormal(0, 0.3, (2000, 1)) + shift
    points[-3:] *= 40  # far outside what a code can hold
    metric, own = Metric(points.astype(np.float32), squared=squared), np.arange(0, 2000, 2, dtype=np.int32)
    asked = np.arange(1940, 2000, dtype=np.int32)
    near = QuantizedWords.of(metric, own).near(metric, asked)
    true = cdist(metric.points[asked], metric.points[own], "sqeuclidean" if squared else "euclidean")
    assert (near.costs <= np.take_along_axis(true, near.near // 2, axis=1)).all()
    np.testing.assert_allclose(np.median(near.costs[:, 1:] / np.sort(true)[:, 1:256]), 1, rtol=1e-4)
    np.put_along_axis(true, near.near // 2, np.inf, axis=1)
    assert (near.costs[:, -1] <= true.min(axis=1)).all()


def test_cached_near_words_are_the_same_and_serve_only_the_blocks_own_numbers():
    points = np.random.default_rng(2).normal(size=(500, 16)).astype(np.float32)
    words = QuantizedWords.of(Metric(points), np.arange(400, dtype=np.int32))
    asked = np.arange(250, 500, dtype=np.int32)
    cache = {}
    for metric in (Metric(points), Metric(np.concatenate([points[:400], -points[400:]]))):
        found = NearWords.blank(asked, 256)
        words.fill(metric, found, np.arange(len(asked)), cache)
        np.testing.assert_equal(tuple(found), tuple(words.near(metric, asked)))
    assert sorted(cache) == list(range(250, 400))


@pytest.mark.parametrize(("queries", "width"), [(1, 384), (7, 1), (13, 100)])
def test_gaps_between_codes_are_exact(queries, width):
    random = np.random.default_rng(width)
    left, right = (random.integers(-127, 128, (count, width), np.int8) for count in (queries, 90))
    rows, room = random.integers(0, 90, 70), np.empty(queries * codes.gap_width(70), np.float32)
    gaps = codes.squared_gaps(left, codes.Codes.of(right), rows, room)
    np.testing.assert_array_equal(gaps, cdist(left, right[rows], "sqeuclidean"))
