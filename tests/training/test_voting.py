import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score
from sklearn.neighbors import KNeighborsClassifier

from swmd_spark.training.scores import classification_scores
from swmd_spark.training.voting import Vote, choose_vote


@pytest.mark.parametrize(("power", "weights"), [(0, "uniform"), (1, "distance")])
def test_votes_equal_scikit_learn(power, weights):
    random = np.random.default_rng(0)
    points, labels, queries = random.normal(size=(50, 2)), np.arange(50) % 3, random.normal(size=(20, 2))
    reference = KNeighborsClassifier(7, weights=weights).fit(points, labels)
    distances, rows = reference.kneighbors(queries, 12)
    np.testing.assert_allclose(
        Vote(7, power).probabilities(distances, labels[rows], 3), reference.predict_proba(queries), atol=1e-8
    )


def test_a_tie_goes_to_the_nearer_class_and_padding_has_no_vote():
    shares = Vote(4, 0).probabilities(np.array([[1.0, 2.0, np.inf, np.inf]]), np.array([[1, 0, 0, 0]]), 2)
    assert shares.argmax() == 1
    np.testing.assert_allclose(shares, [[0.5, 0.5]])


def test_noisy_labels_get_many_voters():
    labels = (np.random.default_rng(0).random((300, 19)) < 0.3).astype(np.int64)
    distances = np.tile(np.linspace(1, 1.1, 19), (300, 1))
    vote = choose_vote(distances, labels, np.zeros(300, np.int64), 2, None)
    error = vote.probabilities(distances, labels, 2).argmax(axis=1).mean()
    assert vote.k > 14
    assert error < 0.1


@given(st.lists(st.tuples(st.sampled_from("abcz"), st.sampled_from("abc")), min_size=1))
def test_scores_equal_scikit_learn(outcomes):
    scores, (truth, predicted) = (
        classification_scores([(*each, 1) for each in outcomes], "abc"),
        zip(*outcomes, strict=True),
    )
    assert scores["error"] == pytest.approx(1 - accuracy_score(truth, predicted))
    assert scores["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))


@pytest.mark.parametrize(("label", "classes"), [("1", [0, 1]), (1.0, [0, 1]), ("True", [False, True]), (1, ["0", "1"])])
def test_a_label_of_another_type_matches_the_class_that_it_spells(label, classes):
    assert classification_scores([(label, classes[1], 1)], classes)["error"] == 0
