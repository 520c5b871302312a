"""Train a vote: learn its distance, and choose on held-out rows how it searches, votes and is trusted."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import Trained
from swmd_spark.classify.knn import KNNClassifier, searching
from swmd_spark.columns import as_array, in_order
from swmd_spark.documents.bags import count_classes
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.labels import voters
from swmd_spark.documents.targets import Targets, are_lists, targets_of
from swmd_spark.engine.base import Engine
from swmd_spark.kernels import warming
from swmd_spark.search.context import lengths_under
from swmd_spark.search.distance import Distance
from swmd_spark.search.neighbors import search
from swmd_spark.settings.commands import DistanceTraining
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.calibration import NEAREST, Trust, remoteness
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
_ALLOWED = 0.003  # that a shortlist may add to the error, and to the Brier score


class Distances(NamedTuple):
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


@dataclass(frozen=True)
class KNNTrainer:
    plain: Distance  # to start from
    settings: TrainingSettings
    gradients: str = "auto"
    context_weights: Sequence[float] = CONTEXT_WEIGHTS  # to choose among, if there is context

    @classmethod
    def of(cls, engine: Engine, options: DistanceTraining, stop_words: Iterable[str] | None = None) -> "KNNTrainer":
        """Open the word vectors. A caller's own `stop_words` stand in for a file."""
        warming.prepare(*["training"] * (options.method != "wmd"), "search")
        plain, weight = Distance.plain(engine, options, stop_words, learning=True), options.context_weight
        return cls(plain, options.only(TrainingSettings), options.gradients, (weight,) if weight else CONTEXT_WEIGHTS)

    @property
    def blends(self) -> bool:
        return self.settings.method == "blend"

    def fit(self, engine: Engine, source: Input, run: Run) -> Trained:
        plain, rows = self.prepare(engine, source)
        documents = rows.documents.select("id", "label", "key", "counts", *["text_hash"] * bool(plain.context))
        checkpoint = run.checkpoint_for(
            lambda: run_key(documents, self.settings, self.context_weights, plain.identity())
        )

        def trial(settings: TrainingSettings) -> tuple[tuple[KNNClassifier, dict[str, Any]], HeldOut | None]:
            with engine.silenced():
                return replace(self, settings=settings)._train(engine, plain, rows, checkpoint.within(repr(settings)))

        progress = engine.progress
        if run.budget:
            with progress.stage("Tuning") as update:
                study = trials.tune(trial, self.settings, run.budget, update)
            progress.facts["tuning"] = study.summary()
            progress.in_force |= study.settings
        (part, report), held_out = study.result if run.budget else self._train(engine, plain, rows, checkpoint)
        progress.facts |= {"vote": asdict(part.vote), "shortlist": part.shortlist, "convergence": report}
        progress.facts |= {"context_weight": part.distance.metric.context_weight, "resumed": checkpoint.resumed}
        return Trained(
            part, rows.prepared.row_counts, held_out, rows, plain.context.embedder if plain.context else None
        )

    def prepare(self, engine: Engine, source: Input) -> tuple[Distance, TrainingSet]:
        """Return plain WMD with the documents' words, and the documents."""
        plain, (prepared,) = self.plain.prepare(engine, [source], check=count_classes, keep=["content", "embedding"])
        classes, _ = count_classes(prepared.corpus.rows(engine), engine.progress)
        return plain.whole(), TrainingSet.of(prepared, classes, self.settings)

    def learn(self, engine: Engine, plain: Distance, rows: TrainingSet, checkpoint: Checkpoint) -> Distances:
        if self.settings.method == "wmd":
            return Distances(plain, [plain] * rows.folds.number, {})
        here = self.gradients == "driver" or (self.gradients == "auto" and engine.in_process)
        weights = self.context_weights if plain.context else (0.0,)
        learned = rows.learn(engine, plain.lexicon.vectors, weights, self.settings, checkpoint, here=here)

        def distance(fit: Fit) -> Distance:
            context = plain.context if learned.context_weight else None
            context = context and replace(context, weight=learned.context_weight, projection=fit.context_projection)
            return Distance(plain.lexicon, fit.parameters, plain.source, context=context)

        return Distances(distance(learned.fit), list(map(distance, learned.folds)), learned.convergence)

    def _train(
        self, engine: Engine, plain: Distance, rows: TrainingSet, checkpoint: Checkpoint
    ) -> tuple[tuple[KNNClassifier, dict[str, Any]], HeldOut | None]:
        distance, folds, report = self.learn(engine, plain, rows, checkpoint)
        corpus = distance.recoded(engine, replace(rows.prepared.corpus, documents=rows.documents))
        trust = Trust().suited(are_lists(corpus.types["label"]))
        part = KNNClassifier(distance, Vote(self.settings.k or Vote.k), rows.classes, corpus, trust=trust)
        report = {"held_out_rows": len(rows.judged), "folds": rows.folds.number} | report
        with engine.stage("Choosing the vote"):
            if not rows.folds.number:
                return (part.measured(engine), report), None
            part, held_out = self._choose(engine, part, folds, rows)
        return (part, report | {"held_out_error": held_out.error}), held_out

    def _choose(
        self, engine: Engine, part: KNNClassifier, folds: Sequence[Distance], rows: TrainingSet
    ) -> tuple[KNNClassifier, HeldOut]:
        """Choose the vote, and the shortest shortlist under which it is as good."""
        classes, corpus = len(rows.classes), part.corpus
        slow = not self.settings.exact and corpus.words**2 / corpus.count >= SLOW_SEARCH
        sizes = [size for size in SHORTLISTS if slow and size <= corpus.count / 4]
        search = functools.cache(functools.partial(_search_folds, engine, folds, rows))
        # If a much shorter list is as good as the longest, more candidates have nothing to add.
        choice = self._against(search, SHORTLISTS[-1], sizes[:-1], rows.classes) if SHORTLISTS[-1] in sizes else None
        if choice is None or choice.shortlist == SHORTLISTS[-1]:
            choice = self._against(search, None, sizes, rows.classes)
        vote, shortlist, found, truth = choice
        shares, remote = vote.probabilities(found.distances, found.labels, classes), remoteness(found.distances)
        trust, ids = Trust.measure(shares, truth, remote), as_array(found.rows["id"], found.rows["id"].type)
        trust = trust.with_ordinary(found.distances[:, 0] * np.asarray(found.rows["length"]))
        own = rows.folds.of_keys(np.asarray(found.rows["key"]))
        held_out = HeldOut(ids, trust.calibrated(shares, remote), truth, own, remote)
        return replace(part, vote=vote, shortlist=shortlist, trust=trust), held_out

    def _against(
        self, search: Callable[[int, int | None], _Found], reference: int | None, sizes: list[int], labels: pa.Array
    ) -> _Choice:
        """Choose the vote under one shortlist, or exact search. Then take the first of the `sizes` that is as good."""
        classes, best = len(labels), search(max(self.settings.k or MOST_VOTERS, NEAREST), reference)
        truth = targets_of(best.rows["label"], labels)
        vote = choose_vote(best.distances, best.labels, truth, classes, self.settings.k)

        def losses(found: _Found) -> F64:
            shares = vote.probabilities(found.distances, found.labels, classes)
            return np.array([brier_score(shares, truth), error_rate(shares, truth)])

        allowed = losses(best) + _ALLOWED
        for size in (size for size in sizes if size >= 4 * vote.k):
            if (losses(found := search(max(vote.k, NEAREST), size)) <= allowed).all():
                return _Choice(vote, size, found, truth)
        return _Choice(vote, reference, best, truth)


def _search_folds(
    engine: Engine, distances: Sequence[Distance], rows: TrainingSet, k: int, shortlist: int | None
) -> _Found:
    """Search the other rows for each fold's, under the distance that was learned without it."""
    if len(rows.judged) == rows.prepared.corpus.count:  # they are all here, and too few to be worth a job for each fold
        engine = engine.here()
    tables = []
    for fold, distance in enumerate(distances):
        own, others = (distance.recoded(engine, side) for side in rows.sides(engine, fold))
        if own.count:
            matches = search(engine, distance.shared_metric(engine), own, others, searching(k, shortlist))
            table = in_order(matches.rows.select("id", "key", "label", "neighbors").collect(), ["id"])
            lengths = lengths_under(distance.context_projection, in_order(rows.held_out(fold), ["id"]))
            tables.append(table.append_column("length", pa.array(lengths)))
    table = in_order(pa.concat_tables(tables), ["id"])
    return _Found(table, *voters(table["neighbors"], rows.classes))
