"""The linear baselines, from scikit-learn, and the most frequent class."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from swmd_spark.arrays import F64, I64
from swmd_spark.compare.baselines.features import WordFilter
from swmd_spark.compare.contest import Contest, Predictor
from swmd_spark.compare.examples import Content, Examples, folds
from swmd_spark.documents.decision_rules import DecisionRule
from swmd_spark.documents.targets import LabelForm
from swmd_spark.text.lexicon import TextRules
from swmd_spark.training.scores import brier_score
from swmd_spark.training.tuning import Range, Space

HELD_OUT_ROWS = 3000  # folds are added until they hold this many
_SVM: Space = {"C": Range(1.0, 0.03, 30.0), "log_counts": [True, False]}


def most_frequent(contest: Contest) -> Predictor:
    labels, sizes = np.unique(contest.train.labels, axis=0, return_counts=True)
    return Predictor(lambda rows: labels[np.full(len(rows), sizes.argmax())], {})


def svm(contest: Contest) -> Predictor:
    def make(settings: dict[str, Any]) -> Pipeline:
        allowed = contest.material.content_words | settings["keep_stop_words"]
        return make_pipeline(WordFilter(allowed), *_svm_on_counts(contest, settings))

    return _tuned(contest, lambda rows: rows.counts, make, {**_SVM, "keep_stop_words": [True, False]})


def svm_with_bigrams(contest: Contest) -> Predictor:
    analyzer = partial(_words_and_pairs, contest.material.rules.every_word())
    counter = CountVectorizer(analyzer=analyzer, dtype=np.float32).fit(contest.train.contents)
    allowed = np.ones(len(counter.vocabulary_), bool)

    def make(settings: dict[str, Any]) -> Pipeline:
        return make_pipeline(WordFilter(allowed, settings["min_documents"]), *_svm_on_counts(contest, settings))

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
    features = read(contest.train)
    labels = contest.train.labels
    form = LabelForm.of_targets(labels)
    splits = list(folds(contest.train, HELD_OUT_ROWS, contest.seed))

    def fit(settings: dict[str, Any], rows: I64 | slice) -> Pipeline:
        model = make(settings)
        if form.multilabel:
            model.steps[-1] = "each", OneVsRestClassifier(model[-1])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # held-out rows judge the result
            warnings.filterwarnings("ignore", "Label .* is present in all")
            return model.fit(features[rows], labels[rows])

    def attempt(settings: dict[str, Any]) -> tuple[float, DecisionRule]:
        """Return the held-out loss, and the rule that suits the held-out rows."""
        if not splits:
            return 0.0, form.default_rule
        truth = np.concatenate([labels[test] for _, test in splits])
        fits = [(fit(settings, train), features[test]) for train, test in splits]
        if form.multilabel:
            best = form.choose_rule(np.vstack([_chances(*each) for each in fits]), truth)
            return 1 - best.micro_f1, best.rule
        margins = np.vstack([_margins(*each, contest.material.classes) for each in fits])
        return _least_brier_score(margins, truth), form.default_rule

    study = contest.tune(attempt, space)
    model = fit(study.settings, slice(None))
    rule = study.result
    if form.multilabel:
        settings = study.settings | {"cutoff": rule.cutoff}
        return Predictor(lambda rows: rule.decide(_chances(model, read(rows))), settings, study.capped)
    return Predictor(lambda rows: model.predict(read(rows)), study.settings, study.capped)


def _chances(model: Pipeline, features: Any) -> F64:
    """Squash each label's margin. A label that no row had, or that all had, is certain."""
    constant = [not hasattr(each, "coef_") for each in model[-1].estimators_]
    margins = model.decision_function(features).reshape(-1, len(constant))
    return np.where(constant, margins, expit(margins))


def _margins(model: Pipeline, features: Any, classes: int) -> F64:
    """Return a margin for every class. One that the model never saw has none that can win."""
    own = model.decision_function(features)
    margins = np.full((len(own), classes), -np.inf)
    margins[:, model.classes_] = own if own.ndim == 2 else np.stack([-own, own], axis=1)
    return margins


def _least_brier_score(margins: F64, truth: I64) -> float:
    """Score the margins at their best scale. That follows the error rate, with far less noise."""
    return minimize_scalar(lambda power: brier_score(softmax(2**power * margins, axis=1), truth), bounds=(-4, 8)).fun
