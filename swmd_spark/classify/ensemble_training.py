"""Train the linear classifiers of an ensemble, on words and on embeddings, and weigh them against the vote."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import Classifier
from swmd_spark.classify.dense import EmbeddingClassifier
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.classify.trainer import Trained
from swmd_spark.columns import TEXT, Batch, as_array, in_order, positions
from swmd_spark.documents.bags import count_classes, read_bags
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.engine.rows import Rows
from swmd_spark.engine.sharding import Shards
from swmd_spark.search.context import Embedder
from swmd_spark.settings.limits import MOST_WEIGHTS
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.terms import are_pairs
from swmd_spark.training import logistic
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.distance.training_set import embeddings_of
from swmd_spark.training.ensemble import Ensemble, Half, fit_half, weigh
from swmd_spark.training.folds import Folds
from swmd_spark.training.logistic import FeatureShard
from swmd_spark.training.scores import among
from swmd_spark.training.sparse import features
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.vocabulary import count_matrix, document_frequencies, in_vocabulary
from swmd_spark.training.voting import HeldOut

SHARD_ENTRIES = 8_000_000  # of features that are not 0
_FEATURES = "log-tfidf"
_PAIR_SCALES = (0.7, 0.0)  # of a pair's idf: with word pairs, and without
_PAIR_WEIGHTS = 4_000_000  # at most, for the commonest pairs
_DOCUMENTS_A_PAIR = 20_000  # in a large corpus, a pair must be in one of so many


@dataclass(frozen=True)
class EnsembleReport:
    weights: Ensemble
    l2: float  # the penalty of the classifier on words
    word_pairs: bool
    dense_l2: float | None = None
    held_out_log_loss: float | None = None
    held_out_errors: dict[str, float] = field(default_factory=dict)  # of each classifier, and of the `blend`

    def summary(self) -> dict[str, Any]:
        summary = asdict(self.weights) | {"l2": self.l2, "word_pairs": self.word_pairs}
        if self.dense_l2 is not None:
            summary["dense_l2"] = self.dense_l2
        if self.held_out_errors:
            summary |= {"held_out_log_loss": self.held_out_log_loss, "held_out_errors": self.held_out_errors}
        return summary


class LinearTargets(NamedTuple):
    """What the linear classifiers are fitted to. It can go into a task."""

    classes: pa.Array
    form: LabelForm
    folds: Folds
    vote: HeldOut | None

    def examples(self, matrix_of: Callable[[Batch], Any], batch: Batch) -> FeatureShard:
        batch = in_order(batch, ["id"])  # sums then do not depend on the order of the input
        places = positions(batch["id"], self.vote.ids) if self.vote else np.full(len(batch), -1)
        folds = self.folds.of_keys(np.asarray(pc.coalesce(batch["vote_key"], batch["key"])))
        return FeatureShard(matrix_of(batch), self.form.encode(batch["label"], self.classes), folds, places)

    def calibrator_for(self, half: Half) -> Calibrator:
        """Return the decision rule with which a classifier can also stand alone."""
        rule = self.form.choose_rule(half.held_out, self.vote.truth).rule if self.vote else None
        return Calibrator.identity(self.form, rule)


class TrainedEnsemble(NamedTuple):
    classifiers: list[Classifier]  # after the vote
    report: EnsembleReport
    held_out: HeldOut | None  # with the pooled probabilities
    row_counts: RowCounts
    rows: Rows  # the used ones, as `targets.examples` takes them, with their `content`
    targets: LinearTargets


def fit_ensemble(engine: Engine, source: Input, vote: Trained) -> TrainedEnsemble:
    """The classifier on words also learns from rows that have no word with a vector, so it may have more classes."""
    assert vote.training_set is not None
    rules = replace(vote.classifier.rules.every_word(), pairs=True)
    bags = read_bags(engine, replace(source, unique=True), rules)
    vote_rows = vote.training_set.prepared.source.rows.where("id", None, equal=False)
    vote_columns = ["id", "embedding"] if vote.embedder else ["id"]
    rows = bags.used.select("id", "label", "key", "content", "words", "counts")
    rows = rows.lookup(vote_rows.select(*vote_columns, vote_key="key"), "id").cache()
    classes, shares = count_classes(bags.used)
    form = vote.classifier.calibrator.form
    held_out = _among_classes(vote, classes)
    targets = LinearTargets(classes, form, vote.training_set.folds, held_out)
    count = bags.row_counts.used

    with one_blas_thread():
        with engine.stage("Fitting the sparse part"):
            model, rules, sparse = _fit_words(engine, rows, count, bags.words, rules, targets)
        classifiers: list[Classifier] = [
            LinearClassifier(model, rules, classes, shares, targets.calibrator_for(sparse))
        ]
        halves = {"sparse": sparse}
        if vote.embedder:
            with engine.stage("Fitting the dense part"):
                dense, halves["dense"] = _fit_embeddings(engine, rows, count, vote.embedder, targets)
            classifiers.append(dense)
    default = Ensemble.default(1 + len(classifiers), form, shares)
    report = EnsembleReport(default, sparse.l2, rules.pairs, halves["dense"].l2 if vote.embedder else None)
    if held_out:
        report, held_out = _weigh_classifiers(report, held_out, halves)
    return TrainedEnsemble(classifiers, report, held_out, bags.row_counts, rows, targets)


def _among_classes(vote: Trained, classes: pa.Array) -> HeldOut | None:
    """Restate the vote's held-out rows for a list of classes that has all of its own."""
    if vote.held_out is None:
        return None
    own_classes = vote.classifier.classes
    form = vote.classifier.calibrator.form
    return vote.held_out._replace(
        shares=among(vote.held_out.shares, positions(own_classes, classes), len(classes)),
        truth=form.encode(form.decode(vote.held_out.truth, own_classes), classes),
    )


def _weigh_classifiers(
    report: EnsembleReport, vote: HeldOut, halves: dict[str, Half]
) -> tuple[EnsembleReport, HeldOut]:
    probabilities = {"vote": vote.shares} | {name: half.held_out for name, half in halves.items()}
    weights, loss = weigh(list(probabilities.values()), vote.truth)
    pooled = weights.probabilities(*probabilities.values())
    errors = {name: vote._replace(shares=own).error for name, own in (probabilities | {"blend": pooled}).items()}
    report = replace(report, weights=weights, held_out_log_loss=loss, held_out_errors=errors)
    return report, vote._replace(shares=pooled)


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


def _fit_words(
    engine: Engine, rows: Rows, documents: int, entries: int, rules: TextRules, targets: LinearTargets
) -> tuple[SparseModel, TextRules, Half]:
    words, frequencies = choose_terms(rows, documents, len(targets.classes))
    is_pair = are_pairs(words)
    idfs = [features.inverse_frequencies(frequencies, documents) * np.where(is_pair, s, 1) for s in _PAIR_SCALES]
    shared = engine.share(words)

    def counts_of(batch: Batch) -> csr_array:
        own_words, counts = count_matrix(batch["words"], batch["counts"])
        return in_vocabulary(counts, positions(own_words, shared.get()), len(shared.get()))

    rows = rows.select("id", "label", "key", "vote_key", "words", "counts")
    counts = engine.shards(rows, math.ceil(entries / SHARD_ENTRIES), partial(targets.examples, counts_of))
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
    return model, replace(rules, pairs=bool(is_pair[kept].any())), half


def _weighed(idf: F64, shard: FeatureShard) -> tuple[FeatureShard, int]:
    matrix = features.weigh(shard.features, _FEATURES, idf).astype(np.float32)
    matrix.eliminate_zeros()
    return shard._replace(features=logistic.for_products(matrix)), 0


def _fit_embeddings(
    engine: Engine, rows: Rows, documents: int, embedder: Embedder, targets: LinearTargets
) -> tuple[Classifier, Half]:
    """Embeddings are centred and scaled for the fit, and the weights are then stated for them as they are."""
    rows = rows.select("id", "label", "key", "vote_key", "embedding").where("embedding", None, equal=False)
    shards: Shards[FeatureShard] = engine.shards(
        rows, math.ceil(documents * 400 / SHARD_ENTRIES), partial(targets.examples, embeddings_of)
    )
    sums = shards.total(lambda shard: np.append(shard.features.sum(axis=0, dtype=np.float64), len(shard.labels)))
    mean = sums[:-1] / sums[-1]
    scale = max(1 - float(mean @ mean), 1e-6) ** -0.5  # each has length 1
    shards, _ = shards.map(lambda own: (own._replace(features=((own.features - mean) * scale).astype(np.float32)), 0))
    half = fit_half([shards], (len(mean), len(targets.classes)), targets.vote)
    weights, intercepts = logistic.split(half.weights)
    weights = np.column_stack([scale * weights.T, intercepts - scale * mean @ weights])
    return EmbeddingClassifier(embedder, weights, targets.classes, targets.form), half
