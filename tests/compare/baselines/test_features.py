import itertools

import numpy as np
import pytest
from gensim.models import LuceneBM25Model
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from swmd_spark.compare.baselines.features import BM25, MSDA, LeadingAxes, Topics, WordFilter, denoiser
from swmd_spark.compare.baselines.neighbors import nearest


def random_counts(rows, words, seed=0, rate=0.6):
    return csr_array(np.random.default_rng(seed).poisson(rate, (rows, words)).astype(np.float32))


def as_gensim(counts):
    return [[(word, value) for word, value in enumerate(row) if value] for row in counts.toarray().tolist()]


@pytest.mark.parametrize(("k1", "b"), [(1.5, 0.75), (0.4, 1.0), (6.0, 0.0)])
def test_bm25_equals_gensims(k1, b):
    fitting, others = random_counts(30, 12), random_counts(5, 12, seed=1)
    reference = LuceneBM25Model(as_gensim(fitting), k1=k1, b=b)
    reference.avgdl = fitting.sum() / 30  # gensim would count each distinct word once here, and only here
    found = as_gensim(BM25(k1, b).fit(fitting).transform(others))
    for ours, document in zip(found, as_gensim(others), strict=True):
        assert dict(ours) == pytest.approx(dict(reference[document]), rel=1e-5)


def test_the_vocabulary_comes_from_the_fitting_rows_alone():
    fitting, other = csr_array([[1, 2, 0, 4], [1, 0, 0, 3]]), csr_array([[5, 6, 7, 8]])
    allowed = np.array([True, True, True, False])
    assert WordFilter(allowed).fit(fitting).transform(other).toarray().tolist() == [[5, 6]]
    assert WordFilter(allowed, least=2).fit(fitting).transform(other).toarray().tolist() == [[5]]
    assert WordFilter(allowed, least=3).fit(fitting).transform(other).toarray().tolist() == [[5, 6, 8]]


@pytest.mark.parametrize("dimensions", [3, 50])
def test_leading_axes_are_those_of_the_full_svd(dimensions):
    counts = random_counts(20, 9)
    left, values, _ = np.linalg.svd(counts.toarray(), full_matrices=False)
    found = LeadingAxes(dimensions).fit_transform(counts)
    np.testing.assert_allclose(np.abs(found), np.abs(left * values)[:, :dimensions], atol=1e-3)


def test_topics_separate_two_vocabularies_and_place_an_empty_row():
    blocks = np.kron(np.eye(2), np.ones((20, 10)))
    counts = csr_array(random_counts(40, 20, rate=2).toarray() * blocks)
    topics = Topics(2)
    for roots in (topics.fit_transform(counts), topics.transform(counts)):
        np.testing.assert_allclose(np.linalg.norm(roots, axis=1), 1, atol=1e-5)
        np.testing.assert_allclose(roots[:, np.argsort(-roots[0])] ** 2, blocks[:, ::10], atol=0.05)
    assert np.linalg.norm(topics.transform(csr_array((1, 20)))) == pytest.approx(1)


def least_squares_over_every_corruption(inputs, targets, noise):
    masks = np.array(list(itertools.product([0, 1], repeat=inputs.shape[1])))
    roots = np.sqrt(np.where(masks, 1 - noise, noise).prod(axis=1))
    design = np.vstack(
        [root * np.c_[inputs * mask, np.ones(len(inputs))] for mask, root in zip(masks, roots, strict=True)]
    )
    return np.linalg.lstsq(design, np.vstack([root * targets for root in roots]))[0]


@given(seed=st.integers(0, 1000), noise=st.floats(0.05, 0.9))
def test_the_denoiser_is_least_squares_over_every_corruption(seed, noise):
    inputs, targets = random_counts(25, 4, seed, rate=2), random_counts(25, 3, seed + 1)
    expected = least_squares_over_every_corruption(inputs.toarray(), targets.toarray(), noise)
    np.testing.assert_allclose(denoiser(inputs, targets, noise), expected, atol=1e-4)
    np.testing.assert_allclose(denoiser(inputs.toarray(), targets.toarray(), noise), expected, atol=1e-4)


def test_msda_stacks_denoisers():
    counts = random_counts(40, 5, rate=0.5)
    hidden, layers = counts.toarray(), []
    for _ in range(2):
        hidden = np.tanh(np.c_[hidden, np.ones(40)] @ least_squares_over_every_corruption(hidden, hidden, 0.6))
        centred = hidden - hidden.mean(axis=0)
        layers.append(centred / np.sqrt(np.square(centred).sum(axis=1).mean()))
    model = MSDA(noise=0.6, layers=2)
    np.testing.assert_allclose(model.fit_transform(counts), np.hstack(layers), atol=1e-3)
    np.testing.assert_allclose(model.transform(counts[:3]), np.hstack(layers)[:3], atol=1e-3)


def test_msda_recovers_the_frequent_words_from_each_part_of_a_large_vocabulary():
    dense = random_counts(60, 6).toarray()
    dense[:, [1, 3, 4]] += 1
    parts = np.array_split(np.random.default_rng(0).permutation(6), 2)
    recovered = [
        np.c_[dense[:, part], np.ones(60)]
        @ least_squares_over_every_corruption(dense[:, part], dense[:, [1, 3, 4]], 0.5)
        for part in parts
    ]
    mapping = MSDA(noise=0.5, layers=1, width=3).fit(csr_array(dense)).maps_[0]
    np.testing.assert_allclose(np.c_[dense, np.ones(60)] @ mapping, np.mean(recovered, axis=0), atol=1e-3)


@given(seed=st.integers(0, 1000), k=st.integers(1, 30), norm=st.sampled_from(["l1", "l2", None]))
def test_nearest_is_brute_force(seed, k, norm):
    sides = random_counts(7, 6, seed), random_counts(20, 6, seed + 1)
    dense = [side.toarray() for side in sides]
    if norm:
        dense = [side / np.maximum(np.linalg.norm(side, int(norm[1]), axis=1, keepdims=True), 1e-9) for side in dense]
    expected = cdist(*dense, "cityblock" if norm == "l1" else "euclidean")
    usable = dense[1].any(axis=1) | (norm is None)
    distances, found = nearest(*sides, k, norm)
    np.testing.assert_allclose(distances, np.sort(expected[:, usable])[:, :k], atol=1e-3)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, found, axis=1), atol=1e-3)
    assert all(len(set(row)) == len(row) for row in found.tolist())


def test_tied_neighbours_come_in_their_own_order():
    references = np.array([[2.0], [1], [-1], [1], [0.5]])
    assert nearest(np.zeros((1, 1)), references, 3, None)[1].tolist() == [[4, 1, 2]]
