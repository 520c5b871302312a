"""What a model made of an input: its predictions, their reasons, and their scores."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.columns import (
    DOUBLE,
    Batch,
    Columns,
    as_batch,
    as_mask,
    columns_of,
    matrix_to_lists,
    positions,
)
from swmd_spark.documents.metadata import kept_column, spread_kept
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.documents.targets import are_lists, class_type, labels_of, targets_of
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.training.calibration import Cut, cuts_of, threshold
from swmd_spark.training.scores import ErrorCounts, among, classification_scores, is_wrong, paired, several_label_scores

if TYPE_CHECKING:
    from swmd_spark.classify.model import Model

_ANSWER_COLUMNS = ("prediction", "confidence", "probabilities")


class Classified(NamedTuple):
    """What a model made of an input."""

    model: "Model"  # which knows this input's words too
    rows: Rows  # all of the input's, with the answers and whatever the parts added; a rejected one has NULL
    row_counts: RowCounts

    @property
    def used(self) -> Rows:
        return self.rows.where("reason", None)

    def accepting(self, engine: Engine, max_error: float | None) -> "Classified":
        """Add `accepted`."""
        if max_error is None:
            return self
        if not self.model.trust.cuts:
            engine.progress.warn(
                "The model has no record of held-out rows, so `accepted` rests on its own confidence, and the error "
                "may be well above --max-error. `swmd evaluate` measures it, and `swmd train` keeps such a record."
            )
        least = threshold(self.cuts(), max_error)

        def work(batch: Batch) -> Columns:
            return {"accepted": (np.asarray(batch["confidence"]) >= least) & as_mask(batch["reason"].is_null())}

        return self._replace(rows=self.rows.add(work, accepted=pa.bool_()))

    def acceptance(self) -> dict[str, Any]:
        """Count the rows that are `accepted`, among all that were read."""
        counts = self.rows.select("accepted").totals(["accepted"]).to_pylist()
        rows = sum(each["rows"] for each in counts if each["accepted"])
        return {"rows": rows, "share": rows / max(1, self.row_counts.used + self.row_counts.rejected)}

    def cuts(self) -> list[Cut]:
        """A model that has no record of held-out rows is taken at its word on these rows."""
        return self.model.trust.cuts or self._expected_cuts()

    def judged(self) -> "Classified":
        """Keep the rows that have a label, and add whether each is `wrong`. A rejected one is."""
        classes = self.model.classes.to_pylist()

        def work(batch: Batch) -> Columns:
            answers = zip(batch["label"].to_pylist(), batch["prediction"].to_pylist(), strict=True)
            return {"wrong": [is_wrong(label, prediction, classes) for label, prediction in answers]}

        return self._replace(rows=self.rows.where("label", None, equal=False).add(work, wrong=pa.bool_()))

    def _expected_cuts(self) -> list[Cut]:
        def levels(batch: Batch) -> list[Columns]:
            return [{"level": np.floor(np.asarray(batch["confidence"]) * 1000) / 1000}]

        table = self.used.select("confidence").map(levels, {"level": DOUBLE}).totals(["level"])
        confidences = np.asarray(table["level"])
        return cuts_of(confidences, 1 - confidences, np.asarray(table["rows"], float)) if len(table) else []

    def predictions(self, labelled: bool) -> Rows:
        """Return the table `predictions/`."""
        more = [*["label"] * labelled, "novelty", *["accepted"] * ("accepted" in self.rows.types)]
        rows = self.used.select("id", *_ANSWER_COLUMNS, *more, *kept_column(self.rows.types))
        return spread_kept(rows.in_files(self.row_counts.used, ["id"], 48 + 12 * len(self.model.classes)))

    def explanations(self, engine: Engine) -> Iterator[tuple[str, Rows]]:
        for part in self.model.parts:
            yield from part.explain(engine, self.used, self.row_counts.used)

    def answers(self, engine: Engine) -> Rows:
        """Return each `id` with the model's `answer_types`."""
        answer, rows = self.answer(engine), self.rows.select("id", *_ANSWER_COLUMNS, "reason", "novelty")
        return rows.add(lambda batch: columns_of(answer(batch)), **self.model.answer_types)

    def answer(self, engine: Engine) -> Callable[[Batch], Batch]:
        """Return a function from rows to the answers that an estimator gives: a rejected text has the prior."""
        classes, types, first, trust = self.model.classes, self.model.answer_types, self.model.first, self.model.trust
        prior = np.zeros((1, len(classes)))
        if self.row_counts.rejected:
            prior = among(first.prior(engine)[None], positions(first.classes, classes), len(classes))
        by_prior, its_confidence = trust.decide(prior, np.full(1, np.inf))

        def work(batch: Batch) -> Batch:
            maps, rejected = batch["probabilities"], as_mask(batch["reason"].is_valid())
            shares = np.array(maps.items[maps.offsets[0].as_py() : maps.offsets[-1].as_py()]).reshape(len(batch), -1)
            chosen, confidence = targets_of(batch["prediction"], classes), np.array(batch["confidence"])
            shares[rejected], chosen[rejected], confidence[rejected] = prior, by_prior, its_confidence
            answers = {"prediction": labels_of(chosen, classes), "probabilities": matrix_to_lists(shares)}
            answers |= {"confidence": confidence, "reason": batch["reason"], "novelty": batch["novelty"]}
            return as_batch(answers, types)

        return work

    def metrics(self, engine: Engine, rows: Rows | None = None) -> dict[str, Any] | None:
        """Score the rows that have a label, or those among some `rows`, if there are any."""
        rows, classes = (rows or self.rows).where("label", None, equal=False), self.model.classes.to_pylist()
        judged = self._replace(rows=rows).judged().rows
        if are_lists(rows.types["label"]) or self.model.trust.several:
            counted = _count(judged)
            metrics = several_label_scores(_counts(_paired(rows, classes)), classes, counted) if counted.rows else None
        else:
            metrics = classification_scores(counts, classes) if (counts := _counts(rows)) else None
        if metrics is None:
            return None
        if "accepted" in rows.types:
            taken, errors, _ = _count(judged.filter(lambda batch: batch["accepted"]))
            rates = {"share": taken / metrics["rows"], "error": errors / taken if taken else None}
            metrics["accepted"] = rates | {"rows": taken, "errors": errors}
        if unseen := metrics["unseen_labels"]:
            unsplit = self.model.trust.several and not are_lists(rows.types["label"])
            engine.progress.warn(
                f"Rows with a label that training never saw count as errors "
                f"({sum(each['rows'] for each in unseen):,} in all): "
                f"{', '.join(repr(each['label']) for each in unseen[:10])}."
                + " If they are lists, give --label-separator."
                * unsplit
            )
        return metrics


def _counts(rows: Rows) -> list[Any]:
    table = rows.select("label", "prediction").totals(["label", "prediction"])
    return list(zip(*table.to_pydict().values(), strict=True))


def _count(judged: Rows) -> ErrorCounts:
    groups = judged.select("wrong", "reason").totals(["wrong", "reason"]).to_pylist()
    return ErrorCounts(*(sum(each["rows"] for each in groups if each[name]) for name in ("rows", "wrong", "reason")))


def _paired(rows: Rows, classes: list[Any]) -> Rows:
    def work(batch: Batch) -> Iterator[Columns]:
        answers = zip(batch["label"].to_pylist(), batch["prediction"].to_pylist(), strict=True)
        pairs = [pair for answer in answers for pair in paired(*answer, classes)]
        yield {"label": [label for label, _ in pairs], "prediction": [prediction for _, prediction in pairs]}

    return rows.map(work, {name: class_type(rows.types[name]) for name in ("label", "prediction")})
