"""Fit the quick stage of a cascade.

A text's TF-IDF, x, is joined to its sum of word vectors, x E, so that a rare word borrows from those near it. The
margins x W + x E V are linear in x, so the fit is stored as the weights W + E V, and scoring needs no vector.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, sparray

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.classify.ensemble_training import SHARD_ENTRIES, TrainedEnsemble, choose_terms, least_pair_documents
from swmd_spark.classify.quick import PAIR_SCALE, QuickClassifier
from swmd_spark.columns import TEXT, TEXTS, Batch, Columns, as_array, positions
from swmd_spark.documents.sampling import has_id
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.text.terms import SplitTexts, are_pairs
from swmd_spark.training import logistic
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.sparse.features import inverse_frequencies
from swmd_spark.training.voting import HeldOut

_L2 = 0.03
_SUM_LENGTH = 0.7  # the root mean square of ‖x E‖, beside ‖x‖ = 1
_MOST_VECTORS = 30_000  # those of the commonest words


class _WordVectors(NamedTuple):
    """The rows of E that are not zero."""

    columns: I64  # among the terms
    vectors: F32

    @classmethod
    def of(cls, lexicon: Lexicon, terms: pa.Array, frequencies: F64) -> "_WordVectors":
        numbers = positions(terms, pa.array(lexicon.words, TEXT))
        columns = np.flatnonzero(numbers >= 0)
        columns = columns[np.argsort(-frequencies[columns], kind="stable")[:_MOST_VECTORS]]
        vectors = lexicon.vectors[numbers[columns]].astype(np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        vectors -= vectors.sum(axis=0) / max(1, len(vectors))
        return cls(columns, vectors)

    def sums(self, tfidf: csr_array) -> F32:
        return tfidf[:, self.columns] @ self.vectors

    def scaled_for(self, tfidf: csr_array) -> "_WordVectors":
        """Take a sample of the texts. A long one has many related words, and so a longer sum."""
        mean_square = float(np.square(self.sums(tfidf)).sum()) / tfidf.shape[0]
        return self._replace(vectors=self.vectors * (_SUM_LENGTH / math.sqrt(max(mean_square, 1e-2))))


@dataclass(frozen=True)
class _JoinedFeatures:
    """A sparse matrix beside a dense one, as `logistic.fit` multiplies them. As one sparse matrix, they are slower."""

    sparse: sparray
    dense: F32
    transposed: bool = False

    @property
    def T(self) -> "_JoinedFeatures":
        return replace(self, transposed=not self.transposed)

    def __matmul__(self, matrix: F32) -> F32:
        if self.transposed:
            return np.vstack([self.sparse.T @ matrix, self.dense.T @ matrix])
        width = self.sparse.shape[1]
        return self.sparse @ matrix[:width] + self.dense @ matrix[width:]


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
    word_vectors = _WordVectors.of(lexicon, terms, frequencies).scaled_for(unfitted.tfidf(unfitted.count(contents)))
    shared = engine.share((unfitted, word_vectors))

    def features_of(batch: Batch) -> _JoinedFeatures:
        classifier, vectors = shared.get()
        tfidf = classifier.tfidf(classifier.count(batch["content"]))
        return _JoinedFeatures(logistic.for_products(tfidf), vectors.sums(tfidf))

    dimensions = word_vectors.vectors.shape[1]
    shard_count = math.ceil((frequencies.sum() + documents * dimensions) / SHARD_ENTRIES)
    shards = engine.shards(rows, shard_count, partial(targets.examples, features_of))

    probabilities = np.zeros_like(held_out.shares)
    outlier_scores = np.zeros(len(contents))
    zeros = np.zeros((len(terms) + dimensions + 1, len(targets.classes)), np.float32)
    weights = zeros
    for fold in np.unique(held_out.folds).tolist():
        places = np.flatnonzero(held_out.folds == fold)
        own = contents.take(places)
        weights = logistic.fit(shards, zeros, _L2, fold)
        classifier = _without_terms_of(_with_weights(unfitted, weights, word_vectors), own, frequencies, documents)
        probabilities[places], outlier_scores[places], _ = classifier.scores(own)
    classifier = _with_weights(unfitted, logistic.fit(shards, weights, _L2), word_vectors)
    return FittedQuick(classifier, held_out._replace(shares=probabilities, remoteness=outlier_scores, novelty=None))


def _as_bags(rows: Rows, keep_case: bool) -> Rows:
    def work(batch: Batch) -> list[Columns]:
        return [{"words": SplitTexts.of(batch["content"], keep_case).bags()[0]}]

    return rows.select("content").map(work, {"words": TEXTS})


def _contents_of(rows: Rows, ids: pa.Array) -> pa.Array:
    table = rows.select("id", "content").filter(lambda batch: has_id(batch, ids)).collect()
    contents = as_array(table["content"], table["content"].type)
    return contents.take(positions(ids, as_array(table["id"], ids.type)))


def _with_weights(classifier: QuickClassifier, fitted: F32, word_vectors: _WordVectors) -> QuickClassifier:
    weights, intercepts = logistic.split(fitted)
    of_terms, of_vectors = np.split(weights, [len(classifier.terms)])
    of_terms[word_vectors.columns] += word_vectors.vectors @ of_vectors
    return replace(classifier, weights=of_terms.astype(np.float32), intercepts=intercepts)


def _without_terms_of(classifier: QuickClassifier, fold: pa.Array, frequencies: F64, documents: int) -> QuickClassifier:
    """Forget the terms that are in the vocabulary only thanks to a fold, whose texts are then as new ones will be."""
    elsewhere = frequencies - np.bincount(classifier.count(fold).known.indices, minlength=len(frequencies))
    kept = elsewhere >= np.where(are_pairs(classifier.terms), least_pair_documents(documents), 1)
    terms = classifier.terms.filter(kept)
    return replace(classifier, terms=terms, idf=classifier.idf[kept], weights=classifier.weights[kept])
