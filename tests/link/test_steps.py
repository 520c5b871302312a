"""The parts of `link`, against independent references."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from swmd_spark.link import candidates, training
from swmd_spark.link.candidates import KeyIndex
from swmd_spark.link.comparisons import compare
from swmd_spark.link.records import Feature, Records
from swmd_spark.link.rivals import Competition, Rivals
from swmd_spark.link.tokens import normalize
from swmd_spark.link.trees import add_steps, fit_trees
from tests.link.people import TEXT_COLUMNS, people


def records(texts, features=()):
    return Records(
        [normalize(pa.array(cells, pa.string())) for cells in texts],
        [Feature.of(pa.array(cells, pa.string())) for cells in features],
    )


def test_normalizing_keeps_what_tells_things_apart():
    cells = ["KX-TG9343/T", "Straße,José", "2.5 TB", "555.123.4567", "S10+ +44", "北京x", None]
    expected = ["kxtg9343t", "strasse jose", "2·5 tb", "5551234567", "s10+ 44", "北 京 x", ""]
    assert normalize(pa.array(cells)).to_pylist() == expected


def test_feature_values_are_equal_only_if_they_are_the_same():
    words = Feature.of(pa.array(["5", "5.00", "005", "-5", "12345678901234567891", "12345678901234567892"])).words
    assert words.dictionary_encode().indices.to_pylist() == [0, 0, 0, 1, 2, 3]


@pytest.mark.parametrize(("entries", "least_found"), [(60_000, 1), (40, 0.9)])
def test_candidates_have_the_best_cosine_of_all_pairs(entries, least_found, monkeypatch):
    monkeypatch.setattr(candidates, "_ENTRIES_A_ROW", entries)
    left, right, _ = people(200, shared=1)
    index = KeyIndex.of(*(records([table[name].to_pylist() for name in TEXT_COLUMNS]) for table in (left, right)))
    everything = (index.left @ index.right.T).toarray()
    left_rows, right_rows, cosines = index.candidates(np.arange(200), 5)
    assert np.bincount(left_rows).max() == 5
    assert cosines == pytest.approx(everything[left_rows, right_rows], abs=1e-5)
    assert np.count_nonzero(everything.argmax(axis=1)[left_rows] == right_rows) >= least_found * 200


cells = st.none() | st.text("ab1 .-é北\n", max_size=12) | st.text(max_size=5)


@settings(max_examples=20)
@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=4))
def test_a_pair_compares_the_same_in_any_batch(rows):
    first, second, feature = zip(*rows, strict=True)
    table = records([first, second], [feature])
    index = KeyIndex.of(table, table)
    left_rows, right_rows = np.divmod(np.arange(len(rows) ** 2), len(rows))
    together = compare(table, table, index, left_rows, right_rows)
    assert np.isfinite(together.values).all()
    assert np.nan_to_num(together.similarities[left_rows == right_rows], nan=1) == pytest.approx(1)
    alone = compare(table, table, index, left_rows[-1:], right_rows[-1:])
    np.testing.assert_array_equal(alone.values[0], together.values[-1])


def test_rivals_on_a_tree_give_the_exact_marginals_of_a_matching():
    left = np.array([0, 0, 1, 1, 2])
    right = np.array([0, 1, 1, 2, 2])
    scores = np.array([1.0, 2.0, 1.5, -1.0, 0.5])
    subsets = [np.array(each) for each in itertools.product([False, True], repeat=5)]
    matchings = np.array([each for each in subsets if len({*left[each]}) == len({*right[each]}) == each.sum()])
    weights = np.exp(matchings @ scores)
    found = Rivals(left, right, 3, 3).probabilities(scores, np.full(5, np.nan), Competition(0, 0, 0))
    assert found == pytest.approx(weights @ matchings / weights.sum())


def test_newton_steps_reach_scikit_learns_weights(monkeypatch):
    monkeypatch.setattr(training, "_INTERCEPT_PENALTY", 0)
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 3))
    labels = 1.0 * (random.random(300) < expit(values @ [2, 1, -2] - 1))
    coefficients = np.zeros(4)
    for _ in range(12):
        coefficients = training._newton_step(values, labels, np.ones(300), np.zeros(4), 0.5, coefficients)
    peer = LogisticRegression(C=1 / 0.5, tol=1e-8).fit(values[:, :2], labels)
    assert coefficients == pytest.approx([*peer.intercept_, *peer.coef_[0], 0], abs=1e-4)


def test_trees_learn_an_interaction_and_credit_its_comparisons():
    values = np.random.default_rng(0).random((1000, 4), np.float32)
    labels = 1.0 * ((values[:, 0] > 0.5) & (values[:, 1] > 0.5))
    trees = fit_trees(values[:500], np.zeros(500), labels[:500], np.ones(500), seed=0)
    parts = np.zeros((2, 500))
    add_steps(trees, values[500:], parts, np.array([0, 0, 1, 1]))
    assert np.mean((parts.sum(axis=0) > 0) == labels[500:]) > 0.95
    assert parts[1].std() < 0.2 * parts[0].std()
