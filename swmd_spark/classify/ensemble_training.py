"""Train the linear classifier of a blend, on words and on embeddings, and weigh its halves against the vote."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, Mask
from swmd_spark.classify.classifier import Classifier, Trained
from swmd_spark.classify.dense import EmbeddingClassifier
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.columns import LONG, TEXT, Batch, as_array, as_mask, in_order, lengths_of, positions
from swmd_spark.documents.bags import count_classes, read_bags
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.documents.targets import labels_of, targets_of
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.engine.rows import Rows
from swmd_spark.engine.sharding import Shards
from swmd_spark.errors import InputError
from swmd_spark.search.context import Embedder
from swmd_spark.settings.limits import MOST_WEIGHTS
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.words import tie_breaker
from swmd_spark.training import logistic
from swmd_spark.training.calibration import SeveralLabelsTrust, Trust
from swmd_spark.training.cutoffs import best_cutoff, count_by_cutoff
from swmd_spark.training.distance.splitting import Folds
from swmd_spark.training.distance.training_set import embeddings_of
from swmd_spark.training.ensemble import Ensemble, Half, fit_half, weigh
from swmd_spark.training.logistic import Examples
from swmd_spark.training.scores import among
from swmd_spark.training.sparse import features
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.voting import HeldOut

SHARD_ENTRIES = 8_000_000  # of features that are not 0
_FEATURES = "log-tfidf"
_PAIR_SCALES = (0.7, 0.0)  # of a pair's idf: with word pairs, and without
_PAIR_WEIGHTS = 4_000_000  # at most, for the commonest pairs
_DOCUMENTS_A_PAIR = 20_000  # in a large corpus, a pair must be in one of so many


class Blended(NamedTuple):
    parts: list[Classifier]  # after the vote
    blend: Ensemble
    held_out: HeldOut | None  # of the pool
    row_counts: RowCounts


class _Task(NamedTuple):
    """What both halves are fitted to."""

    classes: pa.Array
    folds: Folds
    vote: HeldOut | None
    several: bool  # labels a row

    def examples(self, matrix_of: Callable[[Batch], Any], batch: Batch) -> Examples:
        batch = in_order(batch, ["id"])  # sums then do not depend on the order of the input
        places = positions(batch["id"], self.vote.ids) if self.vote else np.full(len(batch), -1)
        folds = self.folds.of_keys(np.asarray(pc.coalesce(batch["vote_key"], batch["key"])))
        return Examples(matrix_of(batch), targets_of(batch["label"], self.classes), folds, places)

    def trust_in(self, half: Half) -> Trust:
        """Return what a half needs to stand alone."""
        if self.several and self.vote:
            return SeveralLabelsTrust.at(best_cutoff(count_by_cutoff(half.held_out, self.vote.truth)))
        return Trust().suited(self.several)


def fit_to_blend(engine: Engine, source: Input, vote: Trained) -> Blended:
    """The linear classifier also learns from rows that have no word with a vector, so it may have more classes."""
    assert vote.rows is not None
    rules = replace(vote.part.rules.every_word(), pairs=True)
    bags, prepared = read_bags(engine, replace(source, unique=True), rules), vote.rows.prepared.source.rows
    known = prepared.where("id", None, equal=False).select("id", *["embedding"] * bool(vote.embedder), vote_key="key")
    rows = bags.used.select("id", "label", "key", "words", "counts").lookup(known, "id").keep()
    (classes, shares), held_out = count_classes(bags.used), vote.held_out
    if held_out:
        numbers = positions(vote.part.classes, classes)
        held_out = held_out._replace(
            shares=among(held_out.shares, numbers, len(classes)),
            truth=targets_of(labels_of(held_out.truth, vote.part.classes), classes),
        )
    task, count = _Task(classes, vote.rows.folds, held_out, vote.part.trust.several), bags.row_counts.used

    with one_blas_thread():
        with engine.stage("Fitting the sparse part"):
            model, rules, half = _fit_words(engine, rows, count, bags.words, rules, task)
        parts: list[Classifier] = [LinearClassifier(model, rules, classes, shares, trust=task.trust_in(half))]
        halves, facts = {"sparse": half}, dict[str, Any](l2=half.l2, word_pairs=rules.pairs)
        if vote.embedder:
            with engine.stage("Fitting the dense part"):
                dense, halves["dense"] = _fit_embeddings(engine, rows, count, vote.embedder, task)
            parts, facts = [*parts, dense], facts | {"dense_l2": halves["dense"].l2}
    blend = Ensemble.default(1 + len(parts), shares if task.several else None)
    if held_out:
        answers = {"vote": held_out.shares} | {name: half.held_out for name, half in halves.items()}
        blend, loss = weigh(list(answers.values()), held_out.truth)
        answers["blend"] = blend.probabilities(*answers.values())
        errors = {name: held_out._replace(shares=own).error for name, own in answers.items()}
        facts |= {"held_out_log_loss": loss, "held_out_errors": errors}
        held_out = held_out._replace(shares=answers["blend"])
    engine.progress.facts["blend"] = asdict(blend) | facts
    return Blended(parts, blend, held_out, bags.row_counts)


def _vocabulary(rows: Rows, documents: int, classes: int) -> tuple[pa.Array, F64, Mask]:
    """Return all the words and the commonest pairs in order, the documents that have each, and which are pairs."""

    def counted(pairs: bool, least: int) -> pa.Table:
        def work(batch: Batch) -> list[dict[str, Any]]:
            words = batch["words"].flatten()
            input_counts = pc.value_counts(words.filter(as_mask(pc.match_substring(words, " ")) == pairs))
            return [{"word": input_counts.field("values"), "documents": input_counts.field("counts")}]

        def merged(_: int, batch: Batch) -> list[dict[str, Any]]:
            sums = pa.table(batch).group_by("word", use_threads=False).aggregate([("documents", "sum")])
            sums = sums.filter(pc.greater_equal(sums["documents_sum"], least))
            return [{"word": sums["word"], "documents": sums["documents_sum"]}]

        types = {"word": TEXT, "documents": LONG}
        input_counts = rows.select("words").map(work, types).add(_grouped, group=LONG)
        return input_counts.group("group", 1 + documents // _DOCUMENTS_A_PAIR, merged, types).collect()

    words, pairs = counted(False, 1), counted(True, max(2, documents // _DOCUMENTS_A_PAIR))
    if len(words) * classes > MOST_WEIGHTS:
        raise InputError(
            f"{len(words):,} words and {classes:,} classes need more than {MOST_WEIGHTS:,} weights, which is the limit "
            "of a blend. Merge classes, or use --method swmd."
        )
    pairs = pairs.sort_by([("documents", "descending"), ("word", "ascending")])[: _PAIR_WEIGHTS // classes]
    table = pa.concat_tables([words, pairs]).sort_by("word")
    are_pairs = as_mask(pc.match_substring(table["word"], " "))
    return as_array(table["word"], TEXT), np.asarray(table["documents"], float), are_pairs


def _grouped(batch: Batch) -> dict[str, Any]:
    return {"group": [tie_breaker(word) for word in batch["word"].to_pylist()]}


def _fit_words(
    engine: Engine, rows: Rows, documents: int, entries: int, rules: TextRules, task: _Task
) -> tuple[SparseModel, TextRules, Half]:
    words, frequencies, are_pairs = _vocabulary(rows, documents, len(task.classes))
    idfs = [features.inverse_frequencies(frequencies, documents) * np.where(are_pairs, s, 1) for s in _PAIR_SCALES]
    shared = engine.share(words)

    def counts_of(batch: Batch) -> csr_array:
        columns, lengths = positions(batch["words"].flatten(), shared.get()), lengths_of(batch["words"])
        known, owners = columns >= 0, np.repeat(np.arange(len(batch)), lengths)
        values = np.asarray(batch["counts"].flatten(), np.float32)[known]
        return csr_array((values, (owners[known], columns[known])), shape=(len(batch), len(shared.get())))

    rows = rows.select("id", "label", "key", "vote_key", "words", "counts")
    counts = engine.shards(rows, math.ceil(entries / SHARD_ENTRIES), partial(task.examples, counts_of))
    choices = [counts.map(partial(_weighed, idf))[0] for idf in idfs[: 1 + bool(are_pairs.any())]]
    half = fit_half(choices, (len(words), len(task.classes)), task.vote)
    (weights, intercepts), idf = logistic.split(half.weights), idfs[half.choice]
    if len(task.classes) == 2 and not task.several:
        weights, intercepts = np.diff(weights), np.diff(intercepts)
    kept = idf > 0
    model = SparseModel(
        task.classes.to_pylist(),
        words.filter(kept).to_pylist(),
        _FEATURES,
        idf[kept],
        weights[kept],
        intercepts,
        task.several,
    )
    return model, replace(rules, pairs=bool(are_pairs[kept].any())), half


def _weighed(idf: F64, shard: Examples) -> tuple[Examples, int]:
    matrix = features.weigh(shard.features, _FEATURES, idf).astype(np.float32)
    matrix.eliminate_zeros()
    return shard._replace(features=matrix), 0


def _fit_embeddings(
    engine: Engine, rows: Rows, documents: int, embedder: Embedder, task: _Task
) -> tuple[Classifier, Half]:
    """Embeddings are centred and scaled for the fit, and the weights are then stated for them as they are."""
    rows = rows.select("id", "label", "key", "vote_key", "embedding").where("embedding", None, equal=False)
    shards: Shards[Examples] = engine.shards(
        rows, math.ceil(documents * 400 / SHARD_ENTRIES), partial(task.examples, embeddings_of)
    )
    sums = shards.total(lambda shard: np.append(shard.features.sum(axis=0, dtype=np.float64), len(shard.labels)))
    mean = sums[:-1] / sums[-1]
    scale = max(1 - float(mean @ mean), 1e-6) ** -0.5  # each has length 1
    shards, _ = shards.map(lambda own: (own._replace(features=((own.features - mean) * scale).astype(np.float32)), 0))
    half = fit_half([shards], (len(mean), len(task.classes)), task.vote)
    weights, intercepts = logistic.split(half.weights)
    weights = np.column_stack([scale * weights.T, intercepts - scale * mean @ weights])
    return EmbeddingClassifier(embedder, weights, task.classes, task.several), half
