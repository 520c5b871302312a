"""Fit a model of the feature columns, and weigh it against each stage's answers for the text."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import FULL
from swmd_spark.classify.features import FeatureModel, FeatureWeights, column_values, margins_of
from swmd_spark.columns import LONG, Batch, as_array, as_mask, positions, spelled
from swmd_spark.documents.bags import KEY_SALT, count_classes
from swmd_spark.documents.features import (
    FEATURES,
    FeatureColumn,
    as_categories,
    feature_hashes,
    has_features,
    label_as_feature,
    values_of,
)
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts, check_input, count_rows
from swmd_spark.documents.sampling import at_random, has_id
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.options import option_name
from swmd_spark.training.additive import AdditiveFit, Examples, as_margins, refit, select_effects
from swmd_spark.training.folds import NO_FOLD
from swmd_spark.training.logistic_loss import logistic_loss
from swmd_spark.training.voting import HeldOut

_MOST_ROWS = 100_000  # that the effects are fitted to, in this process
_MOST_MARGINS = 2_000_000  # those rows × the classes
_BACKGROUND_ROWS = 128
_PULL = 0.5  # of each weight towards 1, which decides when few rows are held out or none is wrong
_HIGHEST_WEIGHT = 5.0
_NO_TEXT = ("empty", "no_known_words")  # the reasons for which features make up


@dataclass(frozen=True, eq=False)
class SelectedFeatures:
    """The effects that an input's feature columns have. They are found first, before any long work on the text."""

    source: Input  # whose rows are cached
    sample: pa.Table
    classes: pa.Array
    fitted: AdditiveFit

    @classmethod
    def of(cls, engine: Engine, source: Input) -> Self:
        with engine.stage("Fitting the features"), one_blas_thread():
            source = check_input(source, source.rows.cache())
            usable = source.rows.where("reason", None).select("id", "label", FEATURES)
            classes, _ = count_classes(usable)
            sample = at_random(usable, min(_MOST_ROWS, _MOST_MARGINS // len(classes)), seed=0)
            _refuse_labels(source, sample)
            selected = cls(source, sample, classes, select_effects(_examples(source, sample, classes)))
        if useless := [column.name for column in source.feature_columns if column not in selected.useful_columns]:
            engine.progress.warn(
                f"Training found nothing about the label in the feature columns {', '.join(map(repr, useless))}, so "
                "they change no answer."
            )
        return selected

    @property
    def useful_columns(self) -> list[FeatureColumn]:
        numbers = {column for effect in self.fitted.effects for column in effect.columns}
        return [self.source.feature_columns[number] for number in sorted(numbers)]

    @property
    def texts(self) -> Input:
        """The input for the classifiers of text. Rows that differ in a useful feature are not copies to them."""
        rows = self.source.rows
        if useful := self.useful_columns:
            rows = rows.add(lambda batch: {KEY_SALT: feature_hashes(batch, useful)}, **{KEY_SALT: LONG})
        return self.source.subset(rows.drop(FEATURES))

    def finish(self, engine: Engine, classes: pa.Array, held_out: HeldOut | None) -> "TrainedFeatures":
        """Take the classes that the texts had, and the rows that were held out from their classifiers."""
        if lacking := self.classes.filter(positions(self.classes, classes) < 0).to_pylist():
            engine.progress.warn(
                f"No row with the label {lacking[0]!r} has a text, so the model cannot give that label. To learn it, "
                f"add a column that those rows fill with {option_name('text_column')}."
            )
        columns = self.source.feature_columns
        sample = self.sample.filter(_has_class(self.sample, classes))
        examples = _examples(self.source, sample, classes)
        with engine.stage("Fitting the features"), one_blas_thread():
            effects = self.fitted.effects if classes.equals(self.classes) else refit(self.fitted, examples)
            background = margins_of(effects, column_values(sample[:_BACKGROUND_ROWS], columns), len(classes))
            weights = {FULL: FeatureWeights(1.0, [1.0] * len(effects))}
            model = FeatureModel(columns, effects, background, examples.prior, examples.form, weights)
            if held_out is None or not effects:
                return TrainedFeatures(model, None)
            return TrainedFeatures(model, self._held_out_margins(examples, sample["id"], held_out))

    def _held_out_margins(self, examples: Examples, ids: pa.ChunkedArray, held_out: HeldOut) -> F64:
        rows = self._rows_of(held_out.ids)
        folds = np.append(held_out.folds, NO_FOLD)[positions(ids, held_out.ids)]
        margins = np.zeros((len(self.fitted.effects), *held_out.probabilities.shape))
        for fold in np.unique(held_out.folds):
            effects = refit(self.fitted, examples.subset(np.flatnonzero(folds != fold)))
            values = column_values(rows.filter(held_out.folds == fold), self.source.feature_columns)
            margins[:, held_out.folds == fold] = margins_of(effects, values, examples.class_count)
        return margins

    def _rows_of(self, ids: pa.Array) -> pa.Table:
        rows = self.source.rows.where("reason", None).select("id", FEATURES)
        table = rows.filter(lambda batch: has_id(batch, ids)).collect()
        return table.take(positions(ids, as_array(table["id"], ids.type)))

    def row_counts(self, of_texts: RowCounts, classes: pa.Array) -> RowCounts:
        """Count as used the rows that had no text to learn from, but had features."""
        source = self.source.subset(self.source.rows.filter(lambda batch: _has_class(batch, classes)))
        return with_features_used(of_texts, source)


@dataclass(frozen=True, eq=False)
class TrainedFeatures:
    model: FeatureModel
    held_out_margins: F64 | None  # (effects, rows, classes), each from a fit without the row's fold

    def weighed(self, stage: str, held_out: HeldOut | None) -> tuple[Self, HeldOut | None]:
        """Choose a stage's weights on its answers for the held-out texts. Return those with the features added."""
        if held_out is None or self.held_out_margins is None:
            return self, held_out
        form = self.model.form
        prior = as_margins(self.model.prior, form)
        has_text = np.asarray(held_out.probabilities.any(axis=1))
        evidence = np.concatenate([[as_margins(held_out.probabilities, form) - prior], self.held_out_margins])
        fitted = _fit_weights(evidence[:, has_text], prior, held_out.truth[has_text])
        probabilities = form.probabilities(prior + np.tensordot(fitted, evidence, 1)) * has_text[:, None]
        weights = FeatureWeights(text=fitted[0], effects=fitted[1:])
        model = replace(self.model, weights={**self.model.weights, stage: weights})
        return replace(self, model=model), held_out._replace(probabilities=probabilities)


def with_features_used(of_texts: RowCounts, source: Input) -> RowCounts:
    """Correct an account that was made by the texts alone: a row that has only features is used."""
    columns = source.feature_columns
    if not columns or not of_texts.rejected:
        return of_texts
    featured = source.rows.filter(lambda batch: has_features(batch, columns)).select("id", featured_id="id")

    def is_still_rejected(batch: Batch) -> Any:
        return ~as_mask(pc.and_(batch["featured_id"].is_valid(), pc.is_in(batch["reason"], pa.array(_NO_TEXT))))

    rejected = of_texts.rejected_rows.lookup(featured, "id").filter(is_still_rejected).cache()
    counts, _ = count_rows(of_texts.source, rejected)
    return replace(counts, used=of_texts.read - counts.rejected, findings=of_texts.findings)


def _examples(source: Input, sample: pa.Table, classes: pa.Array) -> Examples:
    columns = source.feature_columns
    targets = LabelForm.of_column(sample["label"].type).encode(sample["label"], classes)
    return Examples([column.name for column in columns], column_values(sample, columns), targets, len(classes))


def _has_class(rows: Batch | pa.Table, classes: pa.Array) -> np.ndarray:
    """A list of labels counts even if it is empty."""
    if LabelForm.of_column(rows["label"].type).multilabel:
        return np.ones(len(rows), bool)
    return positions(rows["label"], classes) >= 0


def _refuse_labels(source: Input, sample: pa.Table) -> None:
    if LabelForm.of_column(sample["label"].type).multilabel:
        return
    labels = as_categories(spelled(sample["label"]))
    for column, values in zip(source.feature_columns, values_of(sample, source.feature_columns), strict=True):
        if values.equals(labels):
            raise label_as_feature(column.name)


def _fit_weights(evidence: F64, prior: F64, truth: np.ndarray) -> list[float]:
    """Minimise the log loss of prior + Σ weight × evidence, which has the shape (weights, rows, classes)."""
    from scipy.optimize import minimize  # slow to import, and scoring has no use for it

    def objective(weights: F64) -> tuple[float, F64]:
        loss = logistic_loss(prior + np.tensordot(weights, evidence, 1), truth)
        gaps = weights - 1
        return loss.total + _PULL * float(gaps @ gaps), np.tensordot(evidence, loss.slopes, 2) + 2 * _PULL * gaps

    found = minimize(objective, np.ones(len(evidence)), jac=True, bounds=[(0, _HIGHEST_WEIGHT)] * len(evidence))
    return found.x.round(4).tolist()
