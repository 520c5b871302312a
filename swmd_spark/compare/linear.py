"""The linear baselines, from scikit-learn, and the most frequent class."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from swmd_spark.arrays import F64, I64
from swmd_spark.compare.baselines.features import Vocabulary
from swmd_spark.compare.contest import Contest, Predictor
from swmd_spark.compare.examples import Content, Examples, folds
from swmd_spark.learning.scores import brier_score
from swmd_spark.learning.tuning import Range, Space
from swmd_spark.text.lexicon import TextRules

HELD_OUT_ROWS = 3000  # folds are added until they hold this many
_SVM: Space = {"C": Range(1.0, 0.03, 30.0), "log_counts": [True, False]}


def most_frequent(contest: Contest) -> Predictor:
    label = np.bincount(contest.train.labels).argmax()
    return Predictor(lambda rows: np.full(len(rows), label), {})


def svm(contest: Contest) -> Predictor:
    def make(settings: dict[str, Any]) -> Pipeline:
        allowed = contest.material.content_words | settings["keep_stop_words"]
        return make_pipeline(Vocabulary(allowed), *_svm_on_counts(contest, settings))

    return _tuned(contest, lambda rows: rows.counts, make, {**_SVM, "keep_stop_words": [True, False]})


def svm_with_bigrams(contest: Contest) -> Predictor:
    analyzer = partial(_words_and_pairs, contest.material.rules.every_word())
    counter = CountVectorizer(analyzer=analyzer, dtype=np.float32).fit(contest.train.contents)
    allowed = np.ones(len(counter.vocabulary_), bool)

    def make(settings: dict[str, Any]) -> Pipeline:
        return make_pipeline(Vocabulary(allowed, settings["min_documents"]), *_svm_on_counts(contest, settings))

    return _tuned(contest, lambda rows: counter.transform(rows.contents), make, {**_SVM, "min_documents": [2, 1]})


def logistic_on_encodings(contest: Contest) -> Predictor:
    def make(settings: dict[str, Any]) -> Pipeline:
        return make_pipeline(LogisticRegression(**settings, max_iter=300))

    return _tuned(contest, lambda rows: rows.encodings, make, {"C": Range(10.0, 0.1, 1000.0)})


def _svm_on_counts(contest: Contest, settings: dict[str, Any]) -> tuple[TfidfTransformer, LinearSVC]:
    return TfidfTransformer(sublinear_tf=settings["log_counts"]), LinearSVC(C=settings["C"], random_state=contest.seed)


def _words_and_pairs(rules: TextRules, content: Content) -> Sequence[str]:
    words = rules.split(content) if isinstance(content, str) else content
    return [*words, *map(" ".join, pairwise(words))]


def _tuned(
    contest: Contest, read: Callable[[Examples], Any], make: Callable[[dict[str, Any]], Pipeline], space: Space
) -> Predictor:
    features, labels = read(contest.train), contest.train.labels
    splits = list(folds(contest.train, HELD_OUT_ROWS, contest.seed))

    def fit(settings: dict[str, Any], rows: I64 | slice) -> Pipeline:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # held-out rows judge the result
            return make(settings).fit(features[rows], labels[rows])

    def attempt(settings: dict[str, Any]) -> tuple[float, None]:
        if not splits:
            return 0.0, None
        margins = [_margins(fit(settings, train), features[test], contest.material.classes) for train, test in splits]
        return _least_brier_score(np.vstack(margins), np.concatenate([labels[test] for _, test in splits])), None

    study = contest.tune(attempt, space)
    model = fit(study.settings, slice(None))
    return Predictor(lambda rows: model.predict(read(rows)), study.settings, study.capped)


def _margins(model: Pipeline, features: Any, classes: int) -> F64:
    """Return a margin for every class. One that the model never saw has none that can win."""
    own = model.decision_function(features)
    margins = np.full((len(own), classes), -np.inf)
    margins[:, model.classes_] = own if own.ndim == 2 else np.stack([-own, own], axis=1)
    return margins


def _least_brier_score(margins: F64, truth: I64) -> float:
    """Score the margins at their best scale. That follows the error rate, with far less noise."""
    return minimize_scalar(lambda power: brier_score(softmax(2**power * margins, axis=1), truth), bounds=(-4, 8)).fun
