"""The quick stage of a cascade: logistic regression on the TF-IDF of words and word pairs. It needs no encoder."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from swmd_spark.arrays import F32, F64
from swmd_spark.classify.classifier import ScoreFunction, Scores
from swmd_spark.classify.linear import LinearClassifier, outlier_scores_of
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.columns import TEXT, Batch, as_array, lists_to_matrix, matrix_to_lists
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Shared
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.contents import Content, content_column
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.terms import SplitTexts, TermCounts, TermVocabulary
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.sparse.features import weigh
from swmd_spark.training.sparse.model import SparseModel

QUICK_SCORED_COLUMNS = ("content", "reason")
PAIR_SCALE = 0.5  # of a pair's idf
_FEATURES = "log-tfidf"
_TABLE = "quick_weights"


@dataclass(frozen=True, eq=False)
class QuickClassifier:
    terms: pa.Array
    idf: F64
    weights: F32  # (terms, classes)
    intercepts: F64
    keep_case: bool
    calibrator: Calibrator
    novelty_scorer: NoveltyScorer = field(default_factory=NoveltyScorer)

    def count(self, contents: pa.Array) -> TermCounts:
        return self._vocabulary.count(SplitTexts.of(contents, self.keep_case))

    def tfidf(self, counts: TermCounts) -> csr_array:
        features = weigh(counts.known, _FEATURES, self.idf)
        features.data = features.data.astype(np.float32)  # or else a product would convert all the weights
        return features

    def scores(self, contents: pa.Array) -> Scores:
        """Return the scores before calibration, which comes after any features are added."""
        counts = self.count(contents)
        margins = (self.tfidf(counts) @ self.weights).astype(np.float64)
        form = self.calibrator.form
        probabilities, outlier_scores = uncalibrated_scores(form, margins, self.intercepts, self.known_shares(counts))
        return Scores(probabilities, outlier_scores, self.novelty_scorer.novelty(outlier_scores))

    def explainer(self, like: LinearClassifier) -> LinearClassifier:
        """Return the same weights as a classifier that explains, with the classes and language of another."""
        form = self.calibrator.form
        terms = self.terms.to_pylist()
        model = SparseModel(
            like.weights.classes,
            terms,
            _FEATURES,
            self.idf,
            self.weights.astype(float),
            self.intercepts,
            form.multilabel,
        )
        rules = _TermRules(stop_words=frozenset(), max_words=sys.maxsize, keep_case=self.keep_case)
        return LinearClassifier(model, rules, like.classes, like.class_shares, self.calibrator, language=like.language)

    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the table, and return the rest for the manifest."""
        table = pa.table({"term": self.terms, "idf": self.idf, "weights": matrix_to_lists(self.weights)})
        draft.write_table(_TABLE, table)
        details = {"intercepts": self.intercepts.tolist(), "keep_case": self.keep_case}
        return details | self.calibrator.stored() | self.novelty_scorer.stored()

    @classmethod
    def read(cls, saved: SavedFolder, details: Mapping[str, Any]) -> Self:
        table = saved.table(_TABLE)
        return cls(
            terms=as_array(table["term"], TEXT),
            idf=np.array(table["idf"]),
            weights=lists_to_matrix(table["weights"]),
            intercepts=np.array(details["intercepts"]),
            keep_case=details["keep_case"],
            calibrator=Calibrator.read(details),
            novelty_scorer=NoveltyScorer.read(details),
        )

    @cached_property
    def _vocabulary(self) -> TermVocabulary:
        return TermVocabulary(self.terms)

    @cached_property
    def _unseen_idf(self) -> float:
        """That of a word of no document, beside a word of one."""
        return self.idf.max(initial=1) + np.log(2)

    def known_shares(self, counts: TermCounts) -> F64:
        """Return the share of each text's squared TF-IDF length that is in terms which training saw."""
        known = counts.known
        rows = np.repeat(np.arange(known.shape[0]), np.diff(known.indptr))
        known_squares = np.bincount(rows, np.square((1 + np.log(known.data)) * self.idf[known.indices]), known.shape[0])
        unknown_squares = (counts.unknown_words + counts.unknown_pairs * PAIR_SCALE**2) * self._unseen_idf**2
        return known_squares / np.maximum(known_squares + unknown_squares, 1e-12)


def uncalibrated_scores(form: LabelForm, margins: F64, intercepts: F64, known_shares: F64) -> tuple[F64, F64]:
    """Return the probabilities, and the outlier scores. A text with no known word has no answer."""
    probabilities = form.probabilities(margins + intercepts) * (known_shares > 0)[:, None]
    return probabilities, outlier_scores_of(margins, known_shares)


def score_function(shared: Shared[QuickClassifier]) -> ScoreFunction:
    """Return a function on the QUICK_SCORED_COLUMNS. It has no answer for a row that is already rejected."""

    def score(batch: Batch) -> Scores:
        contents = batch["content"]
        if batch["reason"].null_count < len(batch):
            contents = pc.if_else(batch["reason"].is_null(), contents, None)
        return shared.get().scores(contents)

    return score


class _TermRules(TextRules):
    """Reads one text as the quick stage does."""

    def bag(self, content: Content) -> tuple[list[str], list[int]]:
        terms, counts = SplitTexts.of(content_column([content]), self.keep_case).bags()
        return terms[0].as_py(), counts[0].as_py()
