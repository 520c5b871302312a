"""Train a vote: learn its distance, and choose on held-out rows how it searches and votes."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.knn import KNNClassifier, search_settings
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.classify.trainer import Trained, calibrate
from swmd_spark.columns import as_array, in_order
from swmd_spark.documents.bags import count_classes
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.labels import voters
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.engine.base import Engine
from swmd_spark.kernels import warming
from swmd_spark.search.context import lengths_under
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.neighbors import search
from swmd_spark.settings.commands import DistanceTraining
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.calibration import NEAREST, Calibrator, remoteness
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.checkpoint_folder import run_key
from swmd_spark.training.distance import trials
from swmd_spark.training.distance.trainer import Fit
from swmd_spark.training.distance.training_set import TrainingSet
from swmd_spark.training.run import Run
from swmd_spark.training.scores import brier_score, error_rate
from swmd_spark.training.voting import MOST_VOTERS, HeldOut, Vote, choose_vote

CONTEXT_WEIGHTS = (0.0, 0.06, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
SHORTLISTS = (100, 200, 400, 800)
SLOW_SEARCH = 5e6  # a query's words × the corpus's, from which a shortlist is tried
_CANDIDATES_A_VOTER = 4  # at least, in a shortlist
_ALLOWED = 0.003  # that a shortlist may add to the error, and to the Brier score


class LearnedDistances(NamedTuple):
    """What was learned."""

    final: Distance
    folds: list[Distance]  # each without one fold's rows
    report: dict[str, Any]


class _Found(NamedTuple):
    """The neighbours of the judged rows, in the order of their ids."""

    rows: pa.Table
    distances: F64
    labels: Targets


class _Choice(NamedTuple):
    vote: Vote
    shortlist: int | None
    found: _Found
    truth: Targets


class _Attempt(NamedTuple):
    """The result of training under one set of settings."""

    classifier: KNNClassifier
    convergence: dict[str, Any]


@dataclass(frozen=True)
class KNNReport:
    vote: Vote
    shortlist: int | None
    context_weight: float
    convergence: dict[str, Any]
    resumed: bool
    tuning: dict[str, Any] | None = None  # the trials, if there were any
    settings: dict[str, Any] = field(default_factory=dict)  # that they chose

    def summary(self) -> dict[str, Any]:
        summary = {
            "vote": asdict(self.vote),
            "shortlist": self.shortlist,
            "convergence": self.convergence,
            "context_weight": self.context_weight,
            "resumed": self.resumed,
        }
        return summary | {"tuning": self.tuning} if self.tuning else summary


@dataclass(frozen=True)
class KNNTrainer:
    plain: Distance  # to start from
    settings: TrainingSettings
    gradients: str = "auto"
    context_weights: Sequence[float] = CONTEXT_WEIGHTS  # to choose among, if there is context

    @classmethod
    def of(cls, engine: Engine, options: DistanceTraining, stop_words: Iterable[str] | None = None) -> "KNNTrainer":
        """Open the word vectors. A caller's own `stop_words` stand in for a file."""
        kernels = ("search",) if options.method == "wmd" else ("training", "search")
        warming.prepare(*kernels)
        plain = Distance.plain(engine, options, stop_words, learning=True)
        context_weights = (options.context_weight,) if options.context_weight else CONTEXT_WEIGHTS
        return cls(plain, options.only(TrainingSettings), options.gradients, context_weights)

    @property
    def blends(self) -> bool:
        return self.settings.method == "blend"

    def fit(self, engine: Engine, source: Input, run: Run) -> Trained:
        plain, rows = self.prepare(engine, source)
        documents = rows.documents.select("id", "label", "key", "counts", *["text_hash"] * bool(plain.context))
        checkpoint = run.checkpoint_for(
            lambda: run_key(documents, self.settings, self.context_weights, plain.identity())
        )

        def trial(settings: TrainingSettings) -> tuple[_Attempt, HeldOut | None]:
            with engine.silenced():
                return replace(self, settings=settings)._train(engine, plain, rows, checkpoint.within(repr(settings)))

        study = None
        if run.budget:
            with engine.progress.stage("Tuning") as update:
                study = trials.tune(trial, self.settings, run.budget, update)
        attempt, held_out = study.result if study else self._train(engine, plain, rows, checkpoint)
        classifier = attempt.classifier
        context_weight = classifier.distance.metric.context_weight
        report = KNNReport(
            classifier.vote, classifier.shortlist, context_weight, attempt.convergence, checkpoint.resumed
        )
        if study:
            report = replace(report, tuning=study.summary(), settings=study.settings)
        embedder = plain.context.embedder if plain.context else None
        return Trained(classifier, rows.prepared.row_counts, report, held_out, rows, embedder, checkpoint)

    def prepare(self, engine: Engine, source: Input) -> tuple[Distance, TrainingSet]:
        """Return plain WMD with the documents' words, and the documents."""
        plain, (prepared,) = self.plain.prepare(engine, [source], check=count_classes, keep=["content", "embedding"])
        classes, _ = count_classes(prepared.corpus.rows(engine), engine.progress)
        return plain.whole(), TrainingSet.of(prepared, classes, self.settings)

    def learn(self, engine: Engine, plain: Distance, rows: TrainingSet, checkpoint: Checkpoint) -> LearnedDistances:
        if self.settings.method == "wmd":
            return LearnedDistances(plain, [plain] * rows.folds.number, {})
        here = self.gradients == "driver" or (self.gradients == "auto" and engine.in_process)
        weights = self.context_weights if plain.context else (0.0,)
        learned = rows.learn(engine, plain.lexicon.vectors, weights, self.settings, checkpoint, here=here)

        def distance(fit: Fit) -> Distance:
            context = plain.context if learned.context_weight else None
            context = context and replace(context, weight=learned.context_weight, projection=fit.context_projection)
            return Distance(plain.lexicon, fit.parameters, plain.source, context=context)

        return LearnedDistances(distance(learned.fit), list(map(distance, learned.folds)), learned.convergence)

    def _train(
        self, engine: Engine, plain: Distance, rows: TrainingSet, checkpoint: Checkpoint
    ) -> tuple[_Attempt, HeldOut | None]:
        distance, fold_distances, convergence = self.learn(engine, plain, rows, checkpoint)
        corpus = distance.recoded(engine, replace(rows.prepared.corpus, documents=rows.documents))
        calibrator = Calibrator.identity(LabelForm.of_column(corpus.types["label"]))
        classifier = KNNClassifier(distance, Vote(self.settings.k or Vote.k), rows.classes, corpus, calibrator)
        convergence = {"held_out_rows": len(rows.held_out_rows), "folds": rows.folds.number} | convergence
        with engine.stage("Choosing the vote"):
            if not rows.folds.number:
                return _Attempt(classifier.measured(engine), convergence), None
            choice = self._choose(engine, corpus, fold_distances, rows)
            classifier, held_out = _calibrated(classifier, choice, rows)
        return _Attempt(classifier, convergence | {"held_out_error": held_out.error}), held_out

    def _choose(self, engine: Engine, corpus: Corpus, distances: Sequence[Distance], rows: TrainingSet) -> _Choice:
        """Choose the vote, and the shortest shortlist under which it is as good.

        A blend takes the shortest unseen, since its other classifiers make up for what a longer list would add.
        """
        slow = not self.settings.exact and corpus.words**2 / corpus.count >= SLOW_SEARCH
        sizes = [size for size in SHORTLISTS if slow and size <= corpus.count / 4]
        search = functools.cache(functools.partial(_search_folds, engine, distances, rows))
        long_enough = [size for size in sizes if size >= _CANDIDATES_A_VOTER * (self.settings.k or MOST_VOTERS)]
        if self.blends and long_enough:
            return self._against(search, long_enough[0], [], rows.classes)
        longest = SHORTLISTS[-1]
        if longest in sizes:
            # If a much shorter list is as good as the longest, more candidates have nothing to add.
            choice = self._against(search, longest, sizes[:-1], rows.classes)
            if choice.shortlist != longest:
                return choice
        return self._against(search, None, sizes, rows.classes)

    def _against(
        self, search: Callable[[int, int | None], _Found], reference: int | None, sizes: list[int], classes: pa.Array
    ) -> _Choice:
        """Choose the vote under one shortlist, or exact search. Then take the first of the `sizes` that is as good."""
        best = search(max(self.settings.k or MOST_VOTERS, NEAREST), reference)
        labels = best.rows["label"]
        truth = LabelForm.of_column(labels.type).encode(labels, classes)
        vote = choose_vote(best.distances, best.labels, truth, len(classes), self.settings.k)

        def losses(found: _Found) -> F64:
            shares = vote.probabilities(found.distances, found.labels, len(classes))
            return np.array([brier_score(shares, truth), error_rate(shares, truth)])

        allowed = losses(best) + _ALLOWED
        for size in sizes:
            if size < _CANDIDATES_A_VOTER * vote.k:
                continue
            found = search(max(vote.k, NEAREST), size)
            if (losses(found) <= allowed).all():
                return _Choice(vote, size, found, truth)
        return _Choice(vote, reference, best, truth)


def _calibrated(classifier: KNNClassifier, choice: _Choice, rows: TrainingSet) -> tuple[KNNClassifier, HeldOut]:
    """Give a classifier the vote that was chosen, and all that its held-out rows show."""
    found = choice.found
    keys = np.asarray(found.rows["key"])
    outlier_scores = found.distances[:, 0] * np.asarray(found.rows["length"])
    novelty_scorer = NoveltyScorer.fit(outlier_scores)
    uncalibrated = HeldOut(
        ids=as_array(found.rows["id"], found.rows["id"].type),
        probabilities=choice.vote.probabilities(found.distances, found.labels, len(rows.classes)),
        truth=choice.truth,
        folds=rows.folds.of_keys(keys),
        remoteness=remoteness(found.distances),
        novelty=novelty_scorer.novelty(outlier_scores),
        groups=rows.copies.groups_of(keys),
    )
    calibrator, acceptance, held_out = calibrate(uncalibrated)
    classifier = replace(
        classifier,
        vote=choice.vote,
        shortlist=choice.shortlist,
        calibrator=calibrator,
        novelty_scorer=novelty_scorer,
        acceptance=acceptance,
    )
    return classifier, held_out


def _search_folds(
    engine: Engine, distances: Sequence[Distance], rows: TrainingSet, k: int, shortlist: int | None
) -> _Found:
    """Search the other rows for each fold's, under the distance that was learned without it."""
    if (
        len(rows.held_out_rows) == rows.prepared.corpus.count
    ):  # they are all here, and too few to be worth a job for each fold
        engine = engine.driver()
    tables = []
    for fold, distance in enumerate(distances):
        own, others = (distance.recoded(engine, side) for side in rows.sides(engine, fold))
        if own.count:
            matches = search(engine, distance.shared_metric(engine), own, others, search_settings(k, shortlist))
            table = in_order(matches.rows.select("id", "key", "label", "neighbors").collect(), ["id"])
            lengths = lengths_under(distance.context_projection, in_order(rows.held_out(fold), ["id"]))
            tables.append(table.append_column("length", pa.array(lengths)))
    table = in_order(pa.concat_tables(tables), ["id"])
    return _Found(table, *voters(table["neighbors"], rows.classes))
