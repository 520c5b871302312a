"""Score predictions against their labels, on the rows that the model was not trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.classify.leakage import TrainingRowTest, hashed_columns, training_row_test
from swmd_spark.classify.model import Model
from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import Batch, Columns, as_mask
from swmd_spark.documents.targets import LabelForm, class_type
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.options import option_name
from swmd_spark.training.scores import ErrorCounts, classification_scores, is_wrong, multilabel_scores, paired

_JUDGED_COLUMNS = ("id", "label", "prediction", "confidence", "novelty", "reason", "accepted")


@dataclass(frozen=True)
class Evaluation:
    """The labelled rows of an input. Each is `wrong` or not, and a rejected one is."""

    model: Model
    rows: Rows  # those that count
    counts: ErrorCounts
    training_rows: ErrorCounts  # set apart

    @classmethod
    def of(cls, engine: Engine, result: Classified, tests: Sequence[TrainingRowTest] | None = None) -> "Evaluation":
        """Set apart the rows that any of the `tests` finds. By default those are the model's own training rows."""
        if tests is None:
            tests = _own_tests(engine, result.model)
        classes = result.model.classes.to_pylist()

        def work(batch: Batch) -> Columns:
            answers = zip(batch["label"].to_pylist(), batch["prediction"].to_pylist(), strict=True)
            in_training = np.zeros(len(batch), bool)
            for test in tests:
                in_training |= test(batch)
            wrong = [is_wrong(label, prediction, classes) for label, prediction in answers]
            return {"wrong": wrong, "in_training": in_training}

        columns = [name for name in _JUDGED_COLUMNS if name in result.rows.types]
        hashed = hashed_columns(result.rows)
        labelled = result.rows.select(*columns, *hashed).where("label", None, equal=False)
        judged = labelled.add(work, wrong=pa.bool_(), in_training=pa.bool_()).drop(*hashed).cache()
        rows = judged.filter(lambda batch: ~as_mask(batch["in_training"]))
        counts = _error_counts(judged, by="in_training")
        return cls(result.model, rows, counts[False], counts[True])

    def metrics(self, engine: Engine) -> dict[str, Any] | None:
        """Return the `metrics` of summary.json, or None if no row counts."""
        if not self.counts.rows:
            return None
        classes = self.model.classes.to_pylist()
        if self._label_form.multilabel or self.model.form.multilabel:
            metrics = multilabel_scores(_confusion(_paired(self.rows, classes)), classes, self.counts)
        else:
            metrics = classification_scores(_confusion(self.rows), classes)
        if "accepted" in self.rows.types:
            accepted = _error_counts(self.rows, by="accepted")[True]
            metrics["accepted"] = {"share": accepted.rows / self.counts.rows} | _as_rate(accepted)
        if self.training_rows.rows:
            metrics["training_rows"] = _as_rate(self.training_rows)
        if metrics["unseen_labels"]:
            engine.progress.warn(self._unseen_labels_warning(metrics["unseen_labels"]))
        return metrics

    @property
    def _label_form(self) -> LabelForm:
        return LabelForm.of_column(self.rows.types["label"])

    def _unseen_labels_warning(self, unseen: list[dict[str, Any]]) -> str:
        rows = sum(each["rows"] for each in unseen)
        examples = ", ".join(repr(each["label"]) for each in unseen[:10])
        warning = f"Rows with a label that training never saw count as errors ({rows:,} in all): {examples}."
        if self.model.form.multilabel and not self._label_form.multilabel:
            warning += f" If they are lists, give {option_name('label_separator')}."
        return warning


def _own_tests(engine: Engine, model: Model) -> list[TrainingRowTest]:
    if test := training_row_test(engine, model):
        return [test]
    engine.progress.warn(
        "The model has no record of its training rows, so any that are in the input flatter its scores. "
        "A model that is trained again has one."
    )
    return []


def _as_rate(counts: ErrorCounts) -> dict[str, Any]:
    error = counts.errors / counts.rows if counts.rows else None
    return {"error": error, "rows": counts.rows, "errors": counts.errors}


def _error_counts(judged: Rows, *, by: str) -> dict[bool, ErrorCounts]:
    """Count the rows in which a boolean column is true, and those in which it is false."""
    groups = judged.select(by, "wrong", "reason").totals([by, "wrong", "reason"]).to_pylist()

    def count(value: bool) -> ErrorCounts:
        own = [group for group in groups if group[by] == value]
        return ErrorCounts(
            rows=sum(group["rows"] for group in own),
            errors=sum(group["rows"] for group in own if group["wrong"]),
            rejected_as_errors=sum(group["rows"] for group in own if group["reason"]),
        )

    return {False: count(False), True: count(True)}


def _confusion(rows: Rows) -> list[Any]:
    """Return each label, prediction and number of rows."""
    table = rows.select("label", "prediction").totals(["label", "prediction"])
    return list(zip(*table.to_pydict().values(), strict=True))


def _paired(rows: Rows, classes: list[Any]) -> Rows:
    def work(batch: Batch) -> Iterator[Columns]:
        answers = zip(batch["label"].to_pylist(), batch["prediction"].to_pylist(), strict=True)
        pairs = [pair for label, prediction in answers for pair in paired(label, prediction, classes)]
        yield {"label": [label for label, _ in pairs], "prediction": [prediction for _, prediction in pairs]}

    return rows.map(work, {name: class_type(rows.types[name]) for name in ("label", "prediction")})
