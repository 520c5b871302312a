"""Score predictions against their labels, on the rows that the model was not trained on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.classify.breakdown import Breakdown
from swmd_spark.classify.leakage import TrainingRowTest, hashed_columns, training_row_test
from swmd_spark.classify.model import Model
from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import LONG, Batch, Columns, as_mask
from swmd_spark.documents.metadata import METADATA
from swmd_spark.documents.targets import LabelForm, class_type
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.options import option_name
from swmd_spark.training.scores import ErrorCounts, classification_scores, is_wrong, multilabel_scores, paired

_JUDGED_COLUMNS = ("id", "label", "prediction", "confidence", "novelty", "reason", "accepted", METADATA)
_GROUP_SCORES = ("rows", "errors", "error", "macro_f1", "micro_f1", "accepted")

Outcome = Mapping[str, Any]  # the values of some columns, and the `rows` that have them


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
        outcomes = _outcomes(judged, "in_training")
        return cls(result.model, rows, _error_counts(outcomes[False]), _error_counts(outcomes[True]))

    def metrics(self, engine: Engine, breakdown: Breakdown | None = None) -> dict[str, Any] | None:
        """Return the `metrics` of summary.json, or None if no row counts."""
        if not self.counts.rows:
            return None
        metrics = self._scores(self.rows.add(lambda _: {}, group=LONG))[None]
        if self.training_rows.rows:
            metrics["training_rows"] = _as_rate(self.training_rows)
        if metrics["unseen_labels"]:
            engine.progress.warn(self._unseen_labels_warning(metrics["unseen_labels"]))
        if breakdown:
            metrics |= {"breakdown": breakdown.summary(), "by": self._scores_by(breakdown)}
        return metrics

    def _scores_by(self, breakdown: Breakdown) -> list[dict[str, Any]]:
        """Return the main scores of each group, in order. The rows that have no value come last."""
        scores = self._scores(self.rows.add(lambda batch: {"group": breakdown.keys(batch)}, group=LONG))
        groups = []
        for key in sorted(scores, key=lambda key: (key is None, key)):
            own = {name: scores[key][name] for name in _GROUP_SCORES if name in scores[key]}
            groups.append({"value": breakdown.value(key), **own, "error_interval": error_interval(own)})
        return groups

    def _scores(self, rows: Rows) -> dict[int | None, dict[str, Any]]:
        """Return the scores of the rows of each `group`."""
        classes = self.model.classes.to_pylist()
        multilabel = self._label_form.multilabel or self.model.form.multilabel
        confusions = _confusions(_paired(rows, classes) if multilabel else rows)
        accepting = ["accepted"] if "accepted" in rows.types else []
        scores = {}
        for key, outcomes in _outcomes(rows, "group", *accepting).items():
            counts = _error_counts(outcomes)
            if multilabel:
                scores[key] = multilabel_scores(confusions[key], classes, counts)
            else:
                scores[key] = classification_scores(confusions[key], classes)
            if accepting:
                accepted = _error_counts([each for each in outcomes if each["accepted"]])
                scores[key]["accepted"] = {"share": accepted.rows / counts.rows} | _as_rate(accepted)
        return scores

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


def error_interval(scores: Mapping[str, Any]) -> list[float]:
    """Return Wilson's 95% interval, for so many `errors` in so many `rows`."""
    from scipy.stats import binomtest  # slow to import

    return list(map(float, binomtest(scores["errors"], scores["rows"]).proportion_ci(method="wilson")))


def _outcomes(judged: Rows, by: str, *more: str) -> dict[Any, list[Outcome]]:
    """For each value of a column, count the rows by `wrong`, `reason` and any `more` columns."""
    columns = [by, "wrong", "reason", *more]
    outcomes = defaultdict(list)
    for outcome in judged.select(*columns).totals(columns).to_pylist():
        outcomes[outcome[by]].append(outcome)
    return outcomes


def _error_counts(outcomes: Sequence[Outcome]) -> ErrorCounts:
    return ErrorCounts(
        rows=sum(each["rows"] for each in outcomes),
        errors=sum(each["rows"] for each in outcomes if each["wrong"]),
        rejected_as_errors=sum(each["rows"] for each in outcomes if each["reason"]),
    )


def _confusions(rows: Rows) -> dict[int | None, list[Any]]:
    """For each `group`, return each label, prediction and number of rows."""
    columns = ["group", "label", "prediction"]
    confusions = defaultdict(list)
    for total in rows.select(*columns).totals(columns).to_pylist():
        confusions[total["group"]].append((total["label"], total["prediction"], total["rows"]))
    return confusions


def _paired(rows: Rows, classes: list[Any]) -> Rows:
    def work(batch: Batch) -> Iterator[Columns]:
        answers = zip(batch["label"].to_pylist(), batch["prediction"].to_pylist(), strict=True)
        pairs = [paired(label, prediction, classes) for label, prediction in answers]
        yield {
            "group": batch["group"].take(np.repeat(np.arange(len(batch)), [len(own) for own in pairs])),
            "label": [label for own in pairs for label, _ in own],
            "prediction": [prediction for own in pairs for _, prediction in own],
        }

    return rows.map(work, {"group": LONG} | {name: class_type(rows.types[name]) for name in ("label", "prediction")})
