"""The additive model of feature columns, against scikit-learn and the truth."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from swmd_spark.training.additive import AdditiveFit, Examples, refit, select_effects
from swmd_spark.training.bases import ColumnValues, design

LOG_ODDS = {
    "a band": (lambda x: np.where(np.abs(x[:, 0] - 0.5) < 0.7, 4, -4), [(0,)]),
    "only together": (lambda x: np.where((x[:, 0] > 0) == (x[:, 1] < 3), 3, -3), [(0, 1)]),
    "codes": (lambda x: np.array([2, -2, 0, 3, -3, 1])[x[:, 1].astype(int)], [(1,)]),
    "nothing": (lambda x: np.zeros(len(x)), []),
}


def examples(log_odds, count, seed):
    random = np.random.default_rng(seed)
    numbers = np.column_stack([random.normal(size=count), random.integers(6, size=count), random.random(count)])
    targets = (random.random(count) < expit(log_odds(numbers))).astype(np.int64)
    columns = [ColumnValues("number", pa.array([f"{value:.10g}" for value in own])) for own in numbers.T]
    return numbers, Examples(["size", "code", "noise"], columns, targets, class_count=2)


def probabilities(effects, known, new):
    margins = np.tile(np.log(known.prior), (len(new.targets), 1))
    return softmax(margins + sum(effect.margins(new.columns) for effect in effects), axis=1)


@pytest.mark.parametrize("case", LOG_ODDS)
def test_it_finds_the_true_effects_and_fits_them_as_well_as_boosted_trees(case):
    log_odds, columns = LOG_ODDS[case]
    known_numbers, known = examples(log_odds, 800, seed=0)
    new_numbers, new = examples(log_odds, 2000, seed=1)
    effects = select_effects(known).effects
    assert [effect.columns for effect in effects] == columns
    trees = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=6).fit(known_numbers, known.targets)
    peer_loss = log_loss(new.targets, trees.predict_proba(new_numbers))
    assert log_loss(new.targets, probabilities(effects, known, new)) < peer_loss + 0.03


def test_the_weights_are_those_of_scikit_learns_logistic_regression():
    """With even classes the prior is no offset, and two classes' weights halve the penalty on their difference."""
    _, drawn = examples(lambda x: np.sin(2 * x[:, 0]) * 2, 500, seed=0)
    known = drawn.subset(np.concatenate([np.flatnonzero(drawn.targets == label)[:200] for label in (0, 1)]))
    (effect,) = select_effects(known).effects
    effects = refit(AdditiveFit((effect,), np.ones(len(effect.terms))), known)
    matrix = sparse.hstack([design(term, known.columns) for term in effect.terms])
    peer = LogisticRegression(C=2, fit_intercept=False, tol=1e-8, max_iter=1000).fit(matrix, known.targets)
    assert probabilities(effects, known, known) == pytest.approx(peer.predict_proba(matrix), abs=0.01)
