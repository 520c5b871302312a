"""From featurized rows to predictions: pool the classifiers' probabilities, decide, and accept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64
from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.classifier import FULL, NEW_CLASSES, QUICK, ScoreFunction, Scores, slices
from swmd_spark.classify.embedding_novelty import EmbeddingNovelty
from swmd_spark.classify.features import NOTE_TYPES, FeatureModel, notes
from swmd_spark.columns import DOUBLE, DOUBLES, Batch, Columns, as_mask, columns_of, lists_to_matrix, matrix_to_lists
from swmd_spark.documents.features import FEATURES
from swmd_spark.engine.base import Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.ensemble import Ensemble
from swmd_spark.training.scores import among

_LASTING_COLUMNS = {"content", "reason", "neighbors", FEATURES}  # features that later steps read too


class Member(NamedTuple):
    """One classifier of a model, as a task needs it."""

    name: str
    score: ScoreFunction
    class_numbers: I64  # of its own classes, among the model's
    scored_columns: tuple[str, ...]


@dataclass(frozen=True)
class Scorer:
    """It is small enough to go into a task, and lasts as long as the engine that shares its members' weights."""

    members: tuple[Member, ...]
    ensemble: Ensemble | None  # if there are several members
    calibrator: Calibrator
    acceptance: AcceptancePolicy
    classes: pa.Array
    max_error: float | None
    caches_probabilities: bool  # or else rows keep their features, and probabilities are computed again when read
    quick: "Scorer | None" = None  # the stage before this one, in a cascade
    embedding_novelty: Shared[EmbeddingNovelty] | None = None  # which refines the first member's
    features: Shared[FeatureModel] | None = None  # which add to the members' answer for the text
    new_classes: Sequence[int] = ()  # the places of those that no training row had

    def predict(self, rows: Rows) -> Rows:
        """Add `prediction`, `confidence`, `novelty` and, if wanted, `accepted`.

        A row keeps its `reason` only if no classifier has an answer.
        """
        types = rows.types | {
            "prediction": self.calibrator.form.column_type(self.classes.type),
            "confidence": DOUBLE,
            "novelty": DOUBLE,
        }
        if self.features:
            types |= NOTE_TYPES
        if self.max_error is not None:
            types["accepted"] = pa.bool_()
        if self.caches_probabilities:
            spent = set(self._scored_columns(rows)) - _LASTING_COLUMNS
            types = {name: kind for name, kind in types.items() if name not in spent} | {"probabilities": DOUBLES}

        def work(whole: Batch) -> Iterator[Columns]:
            for batch in slices(whole, len(self.classes)):
                yield columns_of(batch) | self.predictions(batch)

        return rows.map(work, types)

    def probability_columns(self, rows: Rows) -> list[str]:
        """Name the columns of predicted rows that `probabilities` reads."""
        if self.caches_probabilities:
            return ["probabilities"]
        own = self._scored_columns(rows)
        return [*own, "stage", *self.quick.probability_columns(rows)] if self.quick else own

    def probabilities(self, batch: Batch) -> F64:
        """Return those of a few predicted rows, of shape (rows, classes)."""
        if self.caches_probabilities:
            return lists_to_matrix(batch["probabilities"], float)
        if self.quick is None:
            return self._scores(batch).probabilities
        probabilities = np.zeros((len(batch), len(self.classes)))
        is_quick = as_mask(pc.equal(batch["stage"], QUICK))
        for scorer, own in ((self.quick, is_quick), (self, ~is_quick)):
            if own.any():
                probabilities[own] = scorer._scores(batch.filter(own)).probabilities
        return probabilities

    def with_probabilities(self, rows: Rows) -> Rows:
        """Give predicted rows their `probabilities` as maps. Those are large, so do not keep or sort the result."""

        def work(whole: Batch) -> Iterator[Columns]:
            for batch in slices(whole, len(self.classes)):
                yield columns_of(batch) | {"probabilities": self._as_maps(self.probabilities(batch))}

        return rows.map(work, rows.types | {"probabilities": pa.map_(self.classes.type, DOUBLE)})

    def _scored_columns(self, rows: Rows) -> list[str]:
        wanted = {name for member in self.members for name in member.scored_columns} | {FEATURES}
        return [name for name in rows.types if name in wanted]

    def _scores(self, batch: Batch) -> Scores:
        return self._calibrated(self._text_scores(batch), batch)

    def _text_scores(self, batch: Batch) -> Scores:
        """The first classifier says how remote and how novel a text is."""
        scores = [member.score(batch) for member in self.members]
        first = scores[0]
        if self.ensemble is None:
            return first
        probabilities = {
            member.name: among(own.probabilities, member.class_numbers, len(self.classes))
            for own, member in zip(scores, self.members, strict=True)
        }
        of_new_classes = probabilities.pop(NEW_CLASSES, None)
        pooled = self.ensemble.probabilities(probabilities)
        if of_new_classes is not None:
            pooled = self._with_new_classes(pooled, of_new_classes)
        return first._replace(probabilities=pooled)

    def _with_new_classes(self, pooled: F64, new: F64) -> F64:
        """Classes that no training row had take their share first."""
        left = 1.0 if self.calibrator.form.multilabel else 1 - new.sum(axis=1, keepdims=True)
        pooled[:, self.new_classes] = 0
        answered = pooled.any(axis=1, keepdims=True)
        if not self.calibrator.form.multilabel:
            pooled /= np.where(answered, pooled.sum(axis=1, keepdims=True), 1)
        return (pooled * left + new) * answered

    def _calibrated(self, of_text: Scores, batch: Batch) -> Scores:
        """Add any features, and calibrate. A classifier that stands alone has done that itself."""
        stage = QUICK if self.members[0].name == QUICK else FULL
        if self.ensemble is None and stage == FULL:
            return of_text
        probabilities, remoteness, novelty = of_text
        assert remoteness is not None
        if self.features is None:
            return Scores(self.calibrator.calibrated(probabilities, remoteness), remoteness, novelty)
        # An answer from the features alone is no worse for the distance of a text that is not there.
        remoteness = np.where(probabilities.any(axis=1), remoteness, self.calibrator.median)
        combined, is_whole = self.features.get().combine(stage, probabilities, batch)
        combined[is_whole] = self.calibrator.calibrated(combined[is_whole], remoteness[is_whole])
        return Scores(combined, remoteness, novelty)

    def predictions(self, batch: Batch) -> dict[str, Any]:
        """Return the columns that `predict` sets, for a few rows."""
        of_text = self._text_scores(batch)
        probabilities, remoteness, novelty = self._calibrated(of_text, batch)
        assert remoteness is not None
        assert novelty is not None
        if self.embedding_novelty is not None:
            novelty = self.embedding_novelty.get().novelty(batch["embedding"], novelty)
        answered = np.asarray(probabilities.any(axis=1))
        chosen, confidence = self.calibrator.decide(probabilities, remoteness)
        if self.new_classes:  # no training row is like these, so none of them is accepted
            is_new = self.calibrator.form.indicators(chosen, len(self.classes))[:, self.new_classes].any(axis=1)
            novelty = np.where(is_new, 1.0, novelty)
        columns = {
            "prediction": self.calibrator.form.decode(chosen, self.classes, ~answered),
            "confidence": np.where(answered, confidence, 0),
            "novelty": pa.array(novelty, from_pandas=True),
        }
        if self.features:
            columns |= notes(of_text.probabilities, probabilities)
        if batch["reason"].null_count < len(batch):
            columns |= {name: pc.if_else(answered, None, batch[name]) for name in ("reason", "detail")}
        if self.max_error is not None:
            columns["accepted"] = answered & self.acceptance.accepts(confidence, novelty, self.max_error)
        if self.caches_probabilities:
            columns["probabilities"] = matrix_to_lists(probabilities)
        return columns

    def _as_maps(self, probabilities: F64) -> pa.Array:
        rows, count = probabilities.shape
        offsets = np.arange(rows + 1, dtype=np.int32) * count
        keys = self.classes.take(np.tile(np.arange(count), rows))
        return pa.MapArray.from_arrays(offsets, keys, pa.array(probabilities.ravel()))
