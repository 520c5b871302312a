"""Train the other classifiers of an ensemble after its vote, weigh them, and leave out those that do not help."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, Mask
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.classify.members import SHARD_ENTRIES, BlendData, Candidate, LinearTargets, MemberTrainer
from swmd_spark.classify.trainer import Trained
from swmd_spark.columns import TEXT, Batch, as_array, in_order, positions
from swmd_spark.documents.bags import count_classes, read_bags
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.engine.rows import Rows
from swmd_spark.settings.limits import MOST_WEIGHTS
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.terms import are_pairs
from swmd_spark.training import logistic
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.ensemble import VOTE, Ensemble, Half, Weighed, first_weights, fit_half, weigh
from swmd_spark.training.logistic import FeatureShard
from swmd_spark.training.run import Run
from swmd_spark.training.scores import among, error_rate
from swmd_spark.training.sparse import features
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.vocabulary import count_matrix, document_frequencies, in_vocabulary
from swmd_spark.training.voting import HeldOut

LEAST_GAIN = 2.0  # in log likelihood. A useless classifier, with its one weight, gains so much once in forty times.
_FEATURES = "log-tfidf"
_PAIR_SCALES = (0.7, 0.0)  # of a pair's idf: with word pairs, and without
_PAIR_WEIGHTS = 4_000_000  # at most, for the commonest pairs
_DOCUMENTS_A_PAIR = 20_000  # in a large corpus, a pair must be in one of so many


@dataclass(frozen=True)
class EnsembleReport:
    weights: Ensemble
    details: dict[str, Any]  # from the classifiers' trainers
    left_out: tuple[str, ...]  # the classifiers that were tried, and did not help
    held_out_log_loss: float | None = None
    held_out_errors: dict[str, float] = field(default_factory=dict)  # of each that was tried, and of the `blend`

    def summary(self) -> dict[str, Any]:
        summary = self.weights.stored()
        for name in ("dense", *self.left_out):
            summary.setdefault(f"{name}_weight", 0.0)
        summary |= self.details
        if self.held_out_errors:
            summary |= {"held_out_log_loss": self.held_out_log_loss, "held_out_errors": self.held_out_errors}
        return summary


class TrainedEnsemble(NamedTuple):
    members: list[Candidate]  # those that joined the vote
    report: EnsembleReport
    held_out: HeldOut | None  # the rows that no classifier saw, with the pooled probabilities
    data: BlendData

    @property
    def row_counts(self) -> RowCounts:
        return self.data.row_counts

    @property
    def rows(self) -> Rows:
        return self.data.rows

    @property
    def targets(self) -> LinearTargets:
        return self.data.targets


@dataclass(frozen=True)
class _Pool:
    """The classifiers that have joined so far, as the held-out rows see them."""

    vote: HeldOut
    answers: dict[str, F64]
    default_weights: dict[str, float]
    unseen: Mask

    def joined_by(self, candidate: Candidate) -> "_Pool":
        unseen = self.unseen if candidate.unseen is None else self.unseen & candidate.unseen
        return replace(self, answers=self.answers | {candidate.classifier.name: candidate.held_out}, unseen=unseen)

    def is_better_than(self, smaller: "_Pool") -> bool:
        if not self.unseen.any():
            return False
        gain = replace(smaller, unseen=self.unseen).weighed.log_loss - self.weighed.log_loss
        return bool(gain * self.unseen.sum() >= LEAST_GAIN)

    @cached_property
    def weighed(self) -> Weighed:
        return weigh(self._unseen_answers(), self.vote.truth[self.unseen], self.default_weights)

    def pooled(self) -> HeldOut:
        probabilities = self.weighed.ensemble.probabilities(self._unseen_answers())
        return self.vote.subset(self.unseen)._replace(probabilities=probabilities)

    def error_of(self, name: str) -> float:
        return error_rate(self.answers[name][self.unseen], self.vote.truth[self.unseen])

    def _unseen_answers(self) -> dict[str, F64]:
        return {name: own[self.unseen] for name, own in self.answers.items()}


def fit_ensemble(
    engine: Engine, source: Input, vote: Trained, members: Sequence[MemberTrainer], run: Run, classes: pa.Array | None
) -> TrainedEnsemble:
    """The classifier on words also learns from rows that have no word with a vector, so it may have more classes.

    If all the `classes` are given, some of them may have no row.
    """
    assert vote.training_set is not None
    rules = replace(vote.classifier.rules.every_word(), pairs=True)
    bags = read_bags(engine, replace(source, unique=True), rules)
    vote_rows = vote.training_set.prepared.source.rows.where("id", None, equal=False)
    vote_columns = ["id", "embedding"] if vote.embedder else ["id"]
    rows = bags.used.drop("embedding").lookup(vote_rows.select(*vote_columns, vote_key="key"), "id").cache()
    labelled_classes, shares = count_classes(bags.used)
    classes = labelled_classes if classes is None else classes
    shares = among(shares[None], positions(labelled_classes, classes), len(classes))[0]
    form = vote.classifier.calibrator.form
    targets = LinearTargets(classes, form, vote.training_set.folds, among_classes(vote, classes))
    held_out_rows = in_order(vote.training_set.held_out_rows, ["id"])
    data = BlendData(source, rows, bags.row_counts, shares, targets, vote.embedder, held_out_rows, run)
    candidates = [trainer.fit(engine, data) for trainer in (_WordTrainer(rules, bags.words), *members)]
    return weigh_candidates(data, [each for each in candidates if each])


def weigh_candidates(data: BlendData, candidates: Sequence[Candidate]) -> TrainedEnsemble:
    """Try each in turn beside the vote of `data.targets`. With no held-out rows, all join at their default weights."""
    vote = data.targets.vote
    weights = {each.classifier.name: each.default_weight for each in candidates}
    weights |= first_weights(data.targets.form, with_encoder=data.embedder is not None)
    details = {key: value for each in candidates for key, value in each.details.items()}
    if vote is None:
        report = EnsembleReport(Ensemble.of(weights, data.targets.form, data.class_shares), details, ())
        return TrainedEnsemble(list(candidates), report, None, data)

    pool = _Pool(vote, {VOTE: vote.probabilities}, weights, np.ones(len(vote.truth), bool))
    members = []
    errors_left_out = {}
    for candidate in candidates:
        larger = pool.joined_by(candidate)
        if candidate.required or larger.is_better_than(pool):
            members.append(candidate)
            pool = larger
        else:
            errors_left_out[candidate.classifier.name] = larger.error_of(candidate.classifier.name)
    pooled = pool.pooled()
    errors = {name: pool.error_of(name) for name in pool.answers} | errors_left_out | {"blend": pooled.error}
    report = EnsembleReport(pool.weighed.ensemble, details, tuple(errors_left_out), pool.weighed.log_loss, errors)
    return TrainedEnsemble(members, report, pooled, data)


def among_classes(vote: Trained, classes: pa.Array) -> HeldOut | None:
    """Restate the vote's held-out rows for a list of classes that has all of its own."""
    if vote.held_out is None:
        return None
    own_classes = vote.classifier.classes
    form = vote.classifier.calibrator.form
    return vote.held_out._replace(
        probabilities=among(vote.held_out.probabilities, positions(own_classes, classes), len(classes)),
        truth=form.encode(form.decode(vote.held_out.truth, own_classes), classes),
    )


def least_pair_documents(documents: int) -> int:
    return max(2, documents // _DOCUMENTS_A_PAIR)


def choose_terms(bags: Rows, documents: int, classes: int) -> tuple[pa.Array, F64]:
    """Return the commonest words and pairs of the column `words` in order, and the documents that have each."""
    least = least_pair_documents(documents)
    tasks = 1 + documents // _DOCUMENTS_A_PAIR
    table = document_frequencies(bags, tasks, lambda terms, frequencies: ~are_pairs(terms) | (frequencies >= least))
    table = table.sort_by([("documents", "descending"), ("word", "ascending")])
    words = table.filter(~are_pairs(table["word"]))[: MOST_WEIGHTS // classes]
    pairs = table.filter(are_pairs(table["word"]))[: _PAIR_WEIGHTS // classes]
    table = pa.concat_tables([words, pairs]).sort_by("word")
    return as_array(table["word"], TEXT), np.asarray(table["documents"], float)


@dataclass(frozen=True)
class _WordTrainer:
    rules: TextRules
    entries: int  # the distinct words and pairs of each row, summed

    def fit(self, engine: Engine, data: BlendData) -> Candidate:
        targets = data.targets
        with one_blas_thread(), engine.stage("Fitting the sparse part"):
            model, half = self._fit_weights(engine, data)
        rules = replace(self.rules, pairs=bool(are_pairs(pa.array(model.words, TEXT)).any()))
        # It can also stand alone, and so has its own decision rule.
        rule = targets.form.choose_rule(half.held_out, targets.vote.truth).rule if targets.vote else None
        calibrator = Calibrator.identity(targets.form, rule)
        classifier = LinearClassifier(model, rules, targets.classes, data.class_shares, calibrator)
        return Candidate(classifier, half.held_out, required=True, details={"l2": half.l2, "word_pairs": rules.pairs})

    def _fit_weights(self, engine: Engine, data: BlendData) -> tuple[SparseModel, Half]:
        targets = data.targets
        words, frequencies = choose_terms(data.rows, data.row_count, len(targets.classes))
        is_pair = are_pairs(words)
        idfs = [
            features.inverse_frequencies(frequencies, data.row_count) * np.where(is_pair, s, 1) for s in _PAIR_SCALES
        ]
        shared = engine.share(words)

        def counts_of(batch: Batch) -> csr_array:
            own_words, counts = count_matrix(batch["words"], batch["counts"])
            return in_vocabulary(counts, positions(own_words, shared.get()), len(shared.get()))

        rows = data.rows.select("id", "label", "key", "vote_key", "words", "counts")
        counts = engine.shards(rows, math.ceil(self.entries / SHARD_ENTRIES), partial(targets.examples, counts_of))
        choices = [counts.map(partial(_weighed, idf))[0] for idf in idfs[: 1 + bool(is_pair.any())]]
        half = fit_half(choices, (len(words), len(targets.classes)), targets.vote)
        weights, intercepts = logistic.split(half.weights)
        idf = idfs[half.choice]
        if len(targets.classes) == 2 and not targets.form.multilabel:
            weights = np.diff(weights)
            intercepts = np.diff(intercepts)
        kept = idf > 0
        model = SparseModel(
            targets.classes.to_pylist(),
            words.filter(kept).to_pylist(),
            _FEATURES,
            idf[kept],
            weights[kept],
            intercepts,
            targets.form.multilabel,
        )
        return model, half


def _weighed(idf: F64, shard: FeatureShard) -> tuple[FeatureShard, int]:
    matrix = features.weigh(shard.features, _FEATURES, idf).astype(np.float32)
    matrix.eliminate_zeros()
    return shard._replace(features=logistic.for_products(matrix)), 0
