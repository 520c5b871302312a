"""The classifier that has a weight for each word and class."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.classifier import Featurized, ScoreFunction, Scores, StandaloneClassifier
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.columns import (
    INT,
    INTS,
    TEXT,
    Batch,
    Columns,
    as_lists,
    lengths_of,
)
from swmd_spark.documents.bags import bags_of, reject_unknown
from swmd_spark.documents.inputs import Input
from swmd_spark.engine.base import Engine
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.contents import Content
from swmd_spark.text.lexicon import TextRules
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.ensemble import SPARSE
from swmd_spark.training.sparse.attribution import sentence_ratios, word_contributions
from swmd_spark.training.sparse.features import weigh
from swmd_spark.training.sparse.model import SparseModel


class FlatBags(NamedTuple):
    """Bags of words, one after another. A word outside the vocabulary has the number −1."""

    numbers: I64
    counts: I64
    lengths: I64

    @classmethod
    def of(cls, model: SparseModel, words: Sequence[Sequence[str]], counts: Sequence[Sequence[int]]) -> Self:
        return cls(
            model.columns(chain.from_iterable(words)),
            np.fromiter(chain.from_iterable(counts), np.int64),
            np.fromiter(map(len, words), np.int64),
        )

    @property
    def rows(self) -> I64:
        """The row of each word."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def known_counts(self, model: SparseModel) -> csr_array:
        known = self._known(model)
        entries = (self.counts[known].astype(np.float64), (self.rows[known], self.numbers[known]))
        return csr_array(entries, shape=(len(self.lengths), len(model.words)))

    def known_shares(self, model: SparseModel) -> F64:
        """Return the share of each text's squared TF-IDF length that is in words which training saw."""
        known = self._known(model)
        unseen_idf = model.idf.max() + np.log(2)  # a word of no document, beside a word of one
        squares = np.square((1 + np.log(self.counts)) * np.where(known, model.idf[self.numbers], unseen_idf))
        totals = np.bincount(self.rows, squares, len(self.lengths))
        return np.bincount(self.rows, squares * known, len(self.lengths)) / totals.clip(1e-12)

    def _known(self, model: SparseModel) -> Mask:
        return (self.numbers >= 0) & (model.idf[self.numbers] > 0)


def linear_probabilities(model: SparseModel, bags: FlatBags) -> F64:
    """A text with no known word has only zeros."""
    counts = bags.known_counts(model)
    return model.probabilities(counts) * (np.diff(counts.indptr) > 0)[:, None]


def linear_outlier_scores(model: SparseModel, bags: FlatBags) -> F64:
    margins = weigh(bags.known_counts(model), "log-tfidf", model.idf) @ model.weights
    return outlier_scores_of(margins, bags.known_shares(model))


def outlier_scores_of(margins: F64, known_shares: F64) -> F64:
    """Return minus the evidence for any one class: the top margin's lead over the mean, times the known share.

    A text is strange if its words are new, or speak for no class. One with no known word is infinitely so.
    """
    lead = np.abs(margins[:, 0]) if margins.shape[1] == 1 else margins.max(axis=1) - margins.mean(axis=1)
    return np.where(known_shares > 0, -lead * known_shares, np.inf)


@dataclass(frozen=True, eq=False)
class LinearClassifier(StandaloneClassifier):
    name = SPARSE
    scored_columns = ("linear_words", "linear_counts")

    weights: SparseModel
    text_rules: TextRules
    classes: pa.Array  # those of `weights`, in the labels' own type
    class_shares: F64  # in training
    calibrator: Calibrator
    novelty_scorer: NoveltyScorer = field(default_factory=NoveltyScorer)
    acceptance: AcceptancePolicy = field(default_factory=AcceptancePolicy)
    language: str = SparseSettings.language  # in which texts are split into sentences

    @property
    def rules(self) -> TextRules:
        return self.text_rules

    def featurize(self, engine: Engine, source: Input) -> Featurized:
        shared = engine.share(self)

        def work(batch: Batch) -> Columns:
            classifier = shared.get()
            columns = bags_of(batch, classifier.rules, cap=True)
            words = columns.pop("words")
            bags = FlatBags.of(classifier.weights, words, columns.pop("counts"))
            known_words = np.bincount(bags.rows, bags.numbers >= 0, len(batch))
            reject_unknown(columns, np.flatnonzero(known_words == 0), "never seen", words.__getitem__)
            return columns | {
                "linear_words": as_lists(bags.numbers, bags.lengths),
                "linear_counts": as_lists(bags.counts, bags.lengths),
            }

        rows = source.rows.add(work, truncated=INT, linear_words=INTS, linear_counts=INTS)
        return Featurized(self, replace(source, rows=rows))

    def score_function(self, engine: Engine) -> ScoreFunction:
        shared = engine.share(self)

        def score(batch: Batch) -> Scores:
            classifier = shared.get()
            bags = FlatBags(
                np.asarray(batch["linear_words"].flatten(), np.int64),
                np.asarray(batch["linear_counts"].flatten(), np.int64),
                lengths_of(batch["linear_words"]),
            )
            probabilities = linear_probabilities(classifier.weights, bags)
            if not classifier.novelty_scorer.fitted:  # it held no rows out, or is calibrated by its ensemble
                return Scores(probabilities, np.zeros(len(batch)), np.full(len(batch), np.nan))
            outlier_scores = linear_outlier_scores(classifier.weights, bags)
            calibrated = classifier.calibrator.calibrated(probabilities, outlier_scores)
            return Scores(calibrated, outlier_scores, classifier.novelty_scorer.novelty(outlier_scores))

        return score

    def prior(self, engine: Engine) -> F64:
        return self.class_shares

    def sentences(self, content: Content, chosen: int) -> dict[str, Sequence]:
        """Return how much each sentence of a text speaks for the class of that number."""
        found = sentence_ratios(self.weights, self.rules, content, chosen, self.language)
        return {
            "position": range(1, len(found.sentences) + 1),
            "sentence": found.sentences,
            "ratio": found.values.tolist(),
        }

    def contributions(self, content: Content, chosen: int) -> dict[str, Sequence]:
        """Return how much each word of a text speaks for the class of that number, and against which."""
        found = word_contributions(self.weights, self.rules, content, chosen)
        columns = {"word": found.words, "count": found.counts.tolist(), "contribution": found.values.tolist()}
        against = None if found.against is None else self.weights.classes[found.against]
        return {**columns, "against": [against] * len(found.words)}

    def write(self, draft: Draft) -> dict[str, Any]:
        model = self.weights
        words = pa.array(model.words, TEXT)
        size, outputs = model.weights.shape
        favoured = self.classes[-outputs:]  # of two classes, only the second has weights
        weights = {
            "word": words.take(np.repeat(np.arange(size), outputs)),
            "weight": model.weights.ravel(),
            "label": favoured.take(np.tile(np.arange(outputs), size)),
        }
        draft.write_table("word_weights", pa.table(weights))
        draft.write_table("intercepts", pa.table({"label": favoured, "intercept": model.intercepts}))
        draft.write_table("vocabulary", pa.table({"word": words, "idf": model.idf}))
        return {
            "features": model.features,
            "text": self.rules.stored(),
            "language": self.language,
            "several_labels": self.calibrator.form.multilabel,
            "prior": self.class_shares.tolist(),
            "trust": self._stored_calibration(),
        }

    @classmethod
    def read(cls, saved: SavedFolder, classes: pa.Array) -> Self:
        details = saved.details
        vocabulary = saved.table("vocabulary")
        model = SparseModel(
            classes.to_pylist(),
            vocabulary["word"].to_pylist(),
            details["features"],
            np.array(vocabulary["idf"]),
            np.array(saved.table("word_weights", ["weight"])["weight"]).reshape(len(vocabulary), -1),
            np.array(saved.table("intercepts")["intercept"]),
            details["several_labels"],
        )
        calibration = details["trust"] or {}
        return cls(
            model,
            TextRules.read(details["text"]),
            classes,
            np.array(details["prior"]),
            Calibrator.read(calibration),
            NoveltyScorer.read(calibration),
            AcceptancePolicy.read(calibration),
            details["language"],
        )
