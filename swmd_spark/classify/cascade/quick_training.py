"""Fit the quick stage of a cascade.

One logistic regression is on a text's TF-IDF, x, and another on its sum of word vectors, x E, where a rare word borrows
from those near it. Held-out rows weigh the two. The margins a x W + b x E V are linear in x, so the fit is stored as
the weights a W + b E V, and scoring needs no vector.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.classify.cascade.quick import PAIR_SCALE, QuickClassifier, uncalibrated_scores
from swmd_spark.classify.ensemble_training import TrainedEnsemble, choose_terms, least_pair_documents
from swmd_spark.classify.members import SHARD_ENTRIES
from swmd_spark.columns import TEXT, TEXTS, Batch, Columns, as_array, positions
from swmd_spark.documents.sampling import has_id
from swmd_spark.documents.targets import Targets
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.engine.sharding import Shards
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.text.terms import SplitTexts, are_pairs
from swmd_spark.training import logistic
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.logistic import FeatureShard
from swmd_spark.training.logistic_loss import logistic_loss
from swmd_spark.training.sparse.features import inverse_frequencies
from swmd_spark.training.voting import HeldOut

_TERM_L2 = 0.03
_VECTOR_L2 = 0.25
_MOST_VECTORS = 30_000  # those of the commonest words
_DEFAULT_POOLING = np.array([0.8, 0.5, 0.0])
_PULL = 2.0  # of the pooling towards that default, which decides if hardly any held-out row is wrong


class _WordVectors(NamedTuple):
    """The rows of E that are not zero."""

    columns: I64  # among the terms
    vectors: F32
    mean_sum: F32

    @classmethod
    def of(cls, lexicon: Lexicon, terms: pa.Array, frequencies: F64, sample: csr_array) -> "_WordVectors":
        """Centre the sums of a sample of the texts, and scale them to a length of about 1."""
        numbers = positions(terms, pa.array(lexicon.words, TEXT))
        columns = np.flatnonzero(numbers >= 0)
        columns = columns[np.argsort(-frequencies[columns], kind="stable")[:_MOST_VECTORS]]
        vectors = lexicon.vectors[numbers[columns]].astype(np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        vectors -= vectors.sum(axis=0) / max(1, len(vectors))
        sums = sample[:, columns] @ vectors
        scale = max(float(sums.var(axis=0).sum()), 1e-2) ** -0.5
        return cls(columns, vectors * scale, sums.mean(axis=0) * scale)

    def sums(self, tfidf: csr_array) -> F32:
        return tfidf[:, self.columns] @ self.vectors - self.mean_sum


class _Fit(NamedTuple):
    """Both regressions as weights of the terms. The first axis has the one on terms, and then the one on vectors."""

    weights: F32  # (2, terms, classes)
    intercepts: F64  # (3, classes); the last are the base rates, which are the margins of an average text


class _Regressions(NamedTuple):
    on_terms: Shards[FeatureShard]
    on_vectors: Shards[FeatureShard]
    word_vectors: _WordVectors
    term_count: int
    class_count: int

    def fit(self, fold: int | None = None) -> _Fit:
        """Fit the rows outside a fold."""
        columns, vectors, mean_sum = self.word_vectors
        of_terms, term_intercepts = self._solve(self.on_terms, self.term_count, _TERM_L2, fold)
        of_vectors, base_rates = self._solve(self.on_vectors, len(mean_sum), _VECTOR_L2, fold)
        weights = np.zeros((2, *of_terms.shape), np.float32)
        weights[0] = of_terms
        weights[1, columns] = vectors @ of_vectors
        return _Fit(weights, np.stack([term_intercepts, base_rates - mean_sum @ of_vectors, base_rates]))

    def _solve(self, shards: Shards[FeatureShard], width: int, l2: float, fold: int | None) -> tuple[F64, F64]:
        zeros = np.zeros((width + 1, self.class_count), np.float32)
        return logistic.split(logistic.fit(shards, zeros, l2, fold))


class FittedQuick(NamedTuple):
    classifier: QuickClassifier  # not yet calibrated
    held_out: HeldOut  # the blend's held-out rows, each scored by a fit without its fold


def fit_quick(engine: Engine, blend: TrainedEnsemble, lexicon: Lexicon) -> FittedQuick:
    """Fit to the rows and folds of a blend, with the word vectors of its vote."""
    targets = blend.targets
    documents = blend.row_counts.used
    held_out = blend.held_out
    assert held_out is not None
    keep_case = lexicon.rules.keep_case
    rows = blend.rows.select("id", "label", "key", "vote_key", "content")
    terms, frequencies = choose_terms(_as_bags(rows, keep_case), documents, len(targets.classes))
    idf = inverse_frequencies(frequencies, documents) * np.where(are_pairs(terms), PAIR_SCALE, 1)
    unfitted = QuickClassifier(
        terms, idf, np.empty((0, 0), np.float32), np.empty(0), keep_case, Calibrator.identity(targets.form)
    )
    contents = _contents_of(rows, held_out.ids)
    word_vectors = _WordVectors.of(lexicon, terms, frequencies, unfitted.tfidf(unfitted.count(contents)))

    shard_count = math.ceil((frequencies.sum() + documents * len(word_vectors.mean_sum)) / SHARD_ENTRIES)
    shards = engine.shards(rows, shard_count, partial(targets.examples, partial(_tfidf, engine.share(unfitted))))
    on_vectors, _ = shards.map(partial(_as_sums, engine.share(word_vectors)))
    on_terms, _ = shards.map(lambda shard: (shard._replace(features=logistic.for_products(shard.features)), 0))
    regressions = _Regressions(on_terms, on_vectors, word_vectors, len(terms), len(targets.classes))

    # For each held-out row, the parts that the pooling weighs: the two regressions, and the base rates.
    margins = np.zeros((3, *held_out.probabilities.shape))
    intercepts = np.zeros_like(margins)
    known_shares = np.zeros(len(contents))
    for fold in np.unique(held_out.folds).tolist():
        places = np.flatnonzero(held_out.folds == fold)
        fit = regressions.fit(fold)
        margins[:2, places], known_shares[places] = _margins_as_if_new(
            unfitted, fit, contents.take(places), frequencies, documents
        )
        intercepts[:, places] = fit.intercepts[:, None]
    pooling = _fit_pooling(margins + intercepts, held_out.truth)
    probabilities, outlier_scores = uncalibrated_scores(
        targets.form, np.tensordot(pooling, margins, 1), np.tensordot(pooling, intercepts, 1), known_shares
    )

    fit = regressions.fit()
    weights = np.tensordot(pooling[:2].astype(np.float32), fit.weights, 1)
    classifier = replace(unfitted, weights=weights, intercepts=pooling @ fit.intercepts)
    return FittedQuick(
        classifier, held_out._replace(probabilities=probabilities, remoteness=outlier_scores, novelty=None)
    )


def _as_bags(rows: Rows, keep_case: bool) -> Rows:
    def work(batch: Batch) -> list[Columns]:
        return [{"words": SplitTexts.of(batch["content"], keep_case).bags()[0]}]

    return rows.select("content").map(work, {"words": TEXTS})


def _contents_of(rows: Rows, ids: pa.Array) -> pa.Array:
    table = rows.select("id", "content").filter(lambda batch: has_id(batch, ids)).collect()
    contents = as_array(table["content"], table["content"].type)
    return contents.take(positions(ids, as_array(table["id"], ids.type)))


def _tfidf(shared: Shared[QuickClassifier], batch: Batch) -> csr_array:
    classifier = shared.get()
    return classifier.tfidf(classifier.count(batch["content"]))


def _as_sums(word_vectors: Shared[_WordVectors], shard: FeatureShard) -> tuple[FeatureShard, int]:
    return shard._replace(features=word_vectors.get().sums(shard.features)), 0


def _margins_as_if_new(
    unfitted: QuickClassifier, fit: _Fit, fold: pa.Array, frequencies: F64, documents: int
) -> tuple[F64, F64]:
    """Return a fold's margins under each regression, and its known shares.

    The terms that are in the vocabulary only thanks to the fold are forgotten, so its texts are as new ones will be.
    """
    elsewhere = frequencies - np.bincount(unfitted.count(fold).known.indices, minlength=len(frequencies))
    kept = elsewhere >= np.where(are_pairs(unfitted.terms), least_pair_documents(documents), 1)
    classifier = replace(unfitted, terms=unfitted.terms.filter(kept), idf=unfitted.idf[kept])
    counts = classifier.count(fold)
    tfidf = classifier.tfidf(counts)
    return np.stack([tfidf @ weights[kept] for weights in fit.weights]), classifier.known_shares(counts)


def _fit_pooling(margins: F64, truth: Targets) -> F64:
    """Return the weights under which the sum of some margins, of shape (parts, rows, classes), has the least loss."""
    from scipy.optimize import minimize  # slow to import, and scoring has no use for it

    def loss(pooling: F64) -> tuple[float, F64]:
        found = logistic_loss(np.tensordot(pooling, margins, 1), truth)
        gaps = pooling - _DEFAULT_POOLING
        return found.total + _PULL * gaps @ gaps, np.tensordot(margins, found.slopes, 2) + 2 * _PULL * gaps

    return minimize(loss, _DEFAULT_POOLING, jac=True, bounds=[(0, None), (0, None), (None, None)]).x.round(4)
