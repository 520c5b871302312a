"""The two forms of labels, against SciPy and scikit-learn."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, f1_score

from swmd_spark.documents.targets import MULTILABEL, SINGLE_LABEL, LabelForm

CLASSES = pa.array(["a", "b", "c"])


@pytest.mark.parametrize("labels", [["b", "a", "c"], [["a", "c"], [], ["b"]]])
def test_a_column_comes_back_from_its_targets(labels):
    column = pa.array(labels)
    form = pickle.loads(pickle.dumps(LabelForm.of_column(column.type)))
    targets = form.encode(column, CLASSES)
    assert LabelForm.of_targets(targets) == form
    assert form.decode(targets, CLASSES).to_pylist() == labels
    assert form.column_type(CLASSES.type) == column.type
    np.testing.assert_allclose(form.memberships(targets, 3).sum(axis=1), 1)


def test_margins_become_a_softmax_or_sigmoids():
    margins = np.random.default_rng(0).normal(0, 300, (50, 3))
    np.testing.assert_allclose(SINGLE_LABEL.probabilities(margins), softmax(margins, axis=1), atol=1e-15)
    np.testing.assert_allclose(MULTILABEL.probabilities(margins), expit(margins), atol=1e-15)


@pytest.mark.parametrize("form", [SINGLE_LABEL, MULTILABEL])
def test_the_rule_chosen_on_shards_has_the_scores_that_it_states(form):
    random = np.random.default_rng(1)
    margins = random.normal(-1, 2, (200, 3))
    probabilities = form.probabilities(margins)
    truth = form.default_rule.decide(form.probabilities(margins + random.normal(1, 1, margins.shape)))
    counts = form.count_outcomes(probabilities[:70], truth[:70]) + form.count_outcomes(probabilities[70:], truth[70:])
    best = form.best_rule(counts)
    predicted = best.rule.decide(probabilities)
    assert best.micro_f1 == pytest.approx(f1_score(truth, predicted, average="micro"))
    assert best.error == pytest.approx(1 - accuracy_score(truth, predicted))
    assert best.error == pytest.approx(form.differ(truth, predicted).mean())
    assert best.micro_f1 >= f1_score(truth, form.default_rule.decide(probabilities), average="micro") - 1e-12
