"""The nearest-neighbour baselines: a representation of the documents, perhaps a learned metric, and a vote.

They choose k and the vote's weights just as S-WMD does. A learned metric starts from its representation's best
settings, and then tunes its own.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, normalize

from swmd_spark.arrays import F32
from swmd_spark.compare.baselines.features import BM25, MSDA, LeadingAxes, Topics, WordFilter
from swmd_spark.compare.baselines.itml import ITML
from swmd_spark.compare.baselines.lmnn import LMNN
from swmd_spark.compare.baselines.neighbors import Features, nearest
from swmd_spark.compare.contest import Contest, Predictor
from swmd_spark.compare.examples import Examples, folds
from swmd_spark.documents.decision_rules import DecisionRule
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.training.scores import brier_score
from swmd_spark.training.tuning import Range, Space, Study
from swmd_spark.training.voting import MOST_VOTERS, Vote, choose_vote

HELD_OUT_ROWS = 1000  # folds are added until they hold this many
METRIC_DIMENSIONS = 200  # the most that a metric is learned in
METRIC_ROWS = 3000  # the most that LMNN and NCA learn from: a step of either compares all pairs


class Placed(NamedTuple):
    """Training rows as features, and the way to give other rows theirs."""

    features: Features
    labels: Targets
    place: Callable[[Any], Features]
    norm: str | None = "l2"


class Fold(NamedTuple):
    fitting: Placed
    held_out: Features
    truth: Targets


class Chosen(NamedTuple):
    """A trial's vote, and its folds for the next stage to start from."""

    vote: Vote
    folds: list[Fold]
    rule: DecisionRule  # which turns shares into labels


# Gives the features of the next stage, from those of the last and a trial's settings.
Stage = Callable[[Placed, dict[str, Any]], Placed]


def _through(placed: Placed, *steps: Any, norm: str | None = "l2") -> Placed:
    pipeline = make_pipeline(*steps)
    return Placed(pipeline.fit_transform(placed.features), placed.labels, pipeline.transform, norm)


def _represent(contest: Contest, name: str, counts: Placed, settings: dict[str, Any]) -> Placed:
    allowed = contest.material.content_words | settings.get("keep_stop_words", False)
    seed = contest.seed
    if name in ("bow", "tfidf"):
        weights = TfidfTransformer(norm=None, use_idf=name == "tfidf", sublinear_tf=settings["log_counts"])
        return _through(counts, WordFilter(allowed), weights, norm=settings["norm"])
    if name == "bm25":
        return _through(counts, WordFilter(allowed), BM25(settings["k1"], settings["b"]), norm=settings["norm"])
    shared = WordFilter(allowed, least=2)  # a word of one document says nothing about which words go together
    if name == "lda":
        return _through(counts, shared, Topics(settings["topics"], seed))
    last = LeadingAxes(**settings, seed=seed) if name == "lsi" else MSDA(**settings, seed=seed)
    return _through(counts, shared, TfidfTransformer(sublinear_tf=True), last)


_WORDS: Space = {"norm": ["l1", "l2"], "keep_stop_words": [False, True]}
_SPACES: dict[str, Space] = {
    "bow": {**_WORDS, "log_counts": [True, False]},
    "tfidf": {**_WORDS, "log_counts": [True, False]},
    "bm25": {**_WORDS, "k1": Range(1.5, 0.3, 10.0), "b": [0.75, 0.25, 0.5, 1.0]},
    "lsi": {"dimensions": Range(64, 8, 512)},
    "lda": {"topics": Range(40, 5, 200)},
    "msda": {"noise": [0.9, 0.5, 0.7, 0.8, 0.95], "layers": [1, 2, 3]},
    "itml": {"dimensions": Range(100, 16, METRIC_DIMENSIONS), "gamma": Range(0.1, 0.001, 10.0)},
    "lmnn": {
        "dimensions": Range(200, 16, METRIC_DIMENSIONS),
        "targets": Range(5, 1, 15),
        "iterations": Range(10, 2, 50),
    },
    "nca": {
        "dimensions": Range(200, 16, METRIC_DIMENSIONS),
        "scale": Range(2.0, 0.5, 8.0),
        "iterations": Range(5, 2, 40),
    },
}


def _reduce(seed: int, placed: Placed) -> Placed:
    return _through(placed, Normalizer(), LeadingAxes(METRIC_DIMENSIONS, seed))


def _learn_metric(seed: int, name: str, reduced: Placed, settings: dict[str, Any]) -> Placed:
    def leading(features: F32) -> F32:
        return normalize(features[:, : settings["dimensions"]])

    points = leading(reduced.features)
    labels = reduced.labels
    if name == "itml":
        learner = ITML(settings["gamma"], seed=seed).fit(points, labels)
    else:
        if name == "lmnn":
            learner = LMNN(settings["targets"], iterations=settings["iterations"])
        else:
            start = settings["scale"] * np.eye(points.shape[1])
            learner = NeighborhoodComponentsAnalysis(init=start, max_iter=settings["iterations"])
        sample = np.random.default_rng(seed).permutation(len(points))[:METRIC_ROWS]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopping early is the point
            learner.fit(points[sample], labels[sample])
    mapping = learner.components_.T.astype(np.float32)
    return Placed(points @ mapping, labels, lambda features: leading(features) @ mapping)


def _advance(fold: Fold, step: Callable[[Placed], Placed]) -> Fold:
    fitting = step(fold.fitting)
    return Fold(fitting, fitting.place(fold.held_out), fold.truth)


def _voters(placed: Placed, queries: Features) -> tuple[np.ndarray, Targets]:
    distances, rows = nearest(queries, placed.features, MOST_VOTERS, placed.norm)
    missing = (0, 0), (0, MOST_VOTERS - distances.shape[1])
    return np.pad(distances, missing, constant_values=np.inf), placed.labels[np.pad(rows, missing)]


def _judge(folds: list[Fold], classes: int, form: LabelForm) -> tuple[float, Chosen]:
    if not folds:
        return 0.0, Chosen(Vote(), folds, form.default_rule)
    distances, labels = map(np.vstack, zip(*(_voters(fold.fitting, fold.held_out) for fold in folds), strict=True))
    truth = np.concatenate([fold.truth for fold in folds])
    vote = choose_vote(distances, labels, truth, classes, None)
    shares = vote.probabilities(distances, labels, classes)
    rule = form.choose_rule(shares, truth).rule
    return brier_score(shares, truth), Chosen(vote, folds, rule)


def _tune(contest: Contest, stage: Stage, space: Space, before: Sequence[Fold]) -> Study[Chosen]:
    def attempt(settings: dict[str, Any]) -> tuple[float, Chosen]:
        after = [_advance(fold, lambda placed: stage(placed, settings)) for fold in before]
        return _judge(after, contest.material.classes, LabelForm.of_targets(contest.train.labels))

    return contest.tune(attempt, space)


def _as_they_are(contest: Contest, features: Features, norm: str | None = "l2") -> tuple[Placed, list[Fold]]:
    """Return all the training rows, and their folds."""
    whole = Placed(features, contest.train.labels, lambda same: same, norm)
    return whole, [
        Fold(whole._replace(features=features[train], labels=whole.labels[train]), features[test], whole.labels[test])
        for train, test in folds(contest.train, HELD_OUT_ROWS, contest.seed)
    ]


def _voting(
    contest: Contest, placed: Placed, chosen: Chosen, read: Callable[[Examples], Features]
) -> Callable[[Examples], Targets]:
    def predict(rows: Examples) -> Targets:
        shares = chosen.vote.probabilities(*_voters(placed, placed.place(read(rows))), contest.material.classes)
        return chosen.rule.decide(shares)

    return predict


def _represented(contest: Contest, name: str) -> tuple[Placed, Study[Chosen]]:
    def work() -> tuple[Placed, Study[Chosen]]:
        (counts, before) = _as_they_are(contest, contest.train.counts)
        stage = partial(_represent, contest, name)
        study = _tune(contest, stage, _SPACES[name], before)
        return stage(counts, study.settings), study

    return contest.once(name, work)


def by_representation(contest: Contest, name: str) -> Predictor:
    placed, study = _represented(contest, name)
    predict = _voting(contest, placed, study.result, lambda rows: rows.counts)
    return Predictor(predict, study.settings | asdict(study.result.vote), study.capped)


def by_learned_metric(contest: Contest, name: str, metric: str) -> Predictor:
    placed, first = _represented(contest, name)
    reduce = partial(_reduce, contest.seed)
    stage = partial(_learn_metric, contest.seed, metric)
    reduced, before = contest.once(
        (name, "reduced"), lambda: (reduce(placed), [_advance(fold, reduce) for fold in first.result.folds])
    )
    study = _tune(contest, stage, _SPACES[metric], before)
    vote = study.result.vote
    predict = _voting(
        contest, stage(reduced, study.settings), study.result, lambda rows: reduced.place(placed.place(rows.counts))
    )
    settings = {key: value for key, value in first.settings.items() if key != "norm"} | {metric: study.settings}
    return Predictor(predict, settings | asdict(vote), first.capped or study.capped)


def by_features(contest: Contest, read: Callable[[Examples], F32], norms: list[str | None]) -> Predictor:
    """Vote among features that need no fitting, in the best of some norms."""
    whole, before = _as_they_are(contest, read(contest.train))
    study = _tune(contest, lambda placed, settings: placed._replace(**settings), {"norm": norms}, before)
    predict = _voting(contest, whole._replace(**study.settings), study.result, read)
    return Predictor(predict, study.settings | asdict(study.result.vote), study.capped)
