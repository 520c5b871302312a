import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.text.words import tokenize
from swmd_spark.training.sparse.training import Supplied
from tests.sparse_examples import accuracy, class_probabilities, cvxpy_optimum, reviews, trained

FIXED = {"l1": 0.05, "l2": 0.1, "group_strength": 0.02}


def counts_and_labels(rows, model):
    counts = CountVectorizer(analyzer=tokenize, vocabulary=model.words).transform([row[0] for row in rows])
    return counts.toarray().astype(float), np.array([model.classes.index(row[1]) for row in rows])


@pytest.mark.parametrize("classes", [("bad", "good"), ("bad", "fair", "good")])
@pytest.mark.parametrize(("features", "l1", "l2"), [("log-tfidf", 0, 0.1), ("counts", 1, 0), ("log-tfidf", 0.2, 0.3)])
def test_without_groups_it_matches_scikit_learn(classes, features, l1, l2):
    rows, texts = reviews(90, classes), [text for text, _ in reviews(20, classes, seed=1)]
    vectorizer = TfidfVectorizer(analyzer=tokenize, sublinear_tf=True)
    if features == "counts":
        vectorizer = CountVectorizer(analyzer=tokenize)
    peer = LogisticRegression(C=1 / (l1 + l2), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-9, max_iter=10**5)
    peer.fit(vectorizer.fit_transform([text for text, _ in rows]), [label for _, label in rows])

    model = trained(rows, groups="none", features=features, l1=l1, l2=l2, tolerance=1e-9).model
    assert model.words == list(vectorizer.get_feature_names_out())
    np.testing.assert_allclose(model.weights, peer.coef_.T, atol=2e-3)
    np.testing.assert_array_equal(model.weights == 0, peer.coef_.T == 0)
    np.testing.assert_allclose(
        class_probabilities(model, texts), peer.predict_proba(vectorizer.transform(texts)), atol=1e-3
    )


@pytest.mark.parametrize("shards", [1, 4])
def test_all_supplied_kinds_of_group_add_up_to_the_stated_objective(shards):
    rows = [
        ("Good film. Good cast!", "yes", "(S (NP good film) (NP good cast))"),
        ("Bad film. Dull.", "no", "(S (NP bad film) (A dull))"),
        ("Good film.", "yes", "(NP good film)"),
        ("Dull cast", "no", "(NP dull (N cast) (X unheard))"),
    ]
    supplied = Supplied(paths={"good": "0", "Bad": "10", "dull": "11"}, groups=[["FILM", "cast", "cast", "plot"]])
    progress = Progress()
    result = trained(rows, shards, supplied, progress, groups="sentence,parse,brown", features="counts", **FIXED)
    groups = ["good film", "good cast", "bad film", "dull", "good film", "dull cast"]
    groups += ["good film", "good cast", "good film cast", "bad film", "dull", "bad film dull", "good film"]
    groups += ["cast", "dull cast", "good bad dull", "good", "bad dull", "bad", "dull", "film cast"]
    numbered = [[result.model.words.index(word) for word in group.split()] for group in groups]
    optimum = cvxpy_optimum(*counts_and_labels(rows, result.model), numbered, FIXED.values())
    assert result.solution.objective == pytest.approx(optimum, rel=1e-4)
    assert result.summary()["groups"]["total"] == len(groups)
    assert "1 of the 3 words of --groups-table, such as 'plot'" in progress.warnings[0]


@pytest.mark.parametrize(
    "options",
    [{"groups": "sentence"}, {"groups": "brown,lda"}, {"groups": "none", "add_features": "brown,lda"}],
    ids=str,
)
def test_shards_do_not_change_the_optimum(options):
    one, many = (trained(reviews(120), shards, brown_clusters=8, topics=5, **options, **FIXED) for shards in (1, 5))
    assert many.solution.objective == pytest.approx(one.solution.objective, rel=1e-4)
    assert accuracy(many.model, reviews(100, seed=1)) > 0.95


def test_added_features_fold_into_the_word_weights():
    rows, paths = reviews(60), {f"{label}{n}": path for label, path in [("bad", "0"), ("good", "1")] for n in range(8)}
    model = trained(
        rows, 1, Supplied(paths), groups="none", add_features="brown", features="counts", l1=0, l2=1, tolerance=1e-9
    ).model
    counts, labels = counts_and_labels(rows, model)
    pooling = np.array([[paths.get(word) == path for path in "01"] for word in model.words]) / np.sqrt(8)
    widened = np.hstack([counts, counts @ pooling])
    expected = LogisticRegression(tol=1e-10).fit(widened, labels).predict_proba(widened)
    np.testing.assert_allclose(class_probabilities(model, [text for text, _ in rows]), expected, atol=1e-3)


def test_groups_switch_whole_sentences_off():
    result = trained(reviews(200), features="counts", l1=0, l2=0.1, group_strength=0.1)
    kept = {word for word, weight in zip(result.model.words, result.model.weights, strict=True) if weight.any()}
    assert {f"{label}{n}" for label in ("bad", "good") for n in range(8)} <= kept
    assert result.summary()["words"]["share_kept"] < 0.5


def test_rare_words_can_be_left_out():
    rows = [("one two", "a"), ("one three", "b"), ("two four", "a")]
    assert trained(rows, min_documents=2, **FIXED).model.words == ["one", "two"]
    with pytest.raises(InputError, match="Lower --min-documents"):
        trained(rows, min_documents=3, **FIXED)


def test_the_summary_is_plain_json():
    summary = json.loads(json.dumps(trained(reviews(40)).summary(), allow_nan=False))
    assert summary["convergence"]["converged"]
    assert set(summary["convergence"]["history"][0]) == {"objective", "primal_residual", "dual_residual"}
    assert set(summary["tuning"]["path"][0]) >= {"l1", "l2", "group_strength", "error", "words_kept"}


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({**FIXED, "max_iterations": 2}, "stopped at --max-iterations 2"),
        ({**FIXED, "l1": 0, "l2": 0}, "--l1 and --l2 are both 0"),
        ({**FIXED, "group_strength": 1000}, "Every weight is zero"),
    ],
)
def test_doubtful_fits_are_warned_of(options, warning):
    progress = Progress()
    trained(reviews(40), progress=progress, **options)
    (given,) = progress.warnings
    assert warning in given


def test_two_rows_are_enough_to_train_and_it_says_what_is_missing():
    rows = [("good film", True), ("bad film", False)]
    progress = Progress()
    assert accuracy(trained(rows, progress=progress).model, rows) == 1
    assert "too few rows" in progress.warnings[0]


def test_bad_input_is_named():
    with pytest.raises(InputError, match="No word of --groups-table, such as 'zebra'"):
        trained(reviews(10), supplied=Supplied(groups=[["zebra"]]))
