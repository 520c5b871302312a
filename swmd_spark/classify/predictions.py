"""What a model made of an input: its predictions, and their reasons."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.classify.classifier import SearchReport, slices
from swmd_spark.classify.linear_explanations import explain_features, explain_linear
from swmd_spark.classify.scoring import Scorer
from swmd_spark.columns import Batch, Columns, as_batch, as_mask, columns_of, matrix_to_lists, positions
from swmd_spark.documents.metadata import metadata_column, unpack_metadata
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.training.scores import among

if TYPE_CHECKING:
    from swmd_spark.classify.model import Model

_ROW_BYTES = 48
_CLASS_BYTES = 12


class Classified(NamedTuple):
    model: "Model"  # which knows this input's words too
    rows: Rows  # all of the input's, with the columns of `Scorer.predict`; a rejected one has no prediction
    row_counts: RowCounts
    scorer: Scorer
    search: SearchReport | None
    quick_rows: int | None = None  # that the quick stage answered, if there is a cascade

    @property
    def used(self) -> Rows:
        return self.rows.where("reason", None)

    def summary(self) -> dict[str, Any]:
        """Return the entries for summary.json."""
        summary = self.search.summary() if self.search else {}
        if not self.model.calibrated:
            summary["calibrated"] = False
        if self.quick_rows is not None:
            summary["cascade"] = {
                "quick_rows": self.quick_rows,
                "share": self.quick_rows / max(1, self.row_counts.used),
            }
        if "accepted" in self.rows.types:
            groups = self.rows.select("accepted").totals(["accepted"]).to_pylist()
            accepted = sum(group["rows"] for group in groups if group["accepted"])
            read = self.row_counts.used + self.row_counts.rejected
            summary["accepted"] = {"rows": accepted, "share": accepted / max(1, read)}
        return summary

    def predictions(self, labelled: bool) -> Rows:
        """Return the table `predictions/`."""
        before = ["id", "prediction", "confidence"]
        after = ["label", "novelty"] if labelled else ["novelty"]
        if "accepted" in self.rows.types:
            after.append("accepted")
        after += ["stage", *metadata_column(self.rows.types)]
        rows = self.used.select(*dict.fromkeys([*before, *self.scorer.probability_columns(self.rows), *after]))
        rows = rows.in_files(self.row_counts.used, ["id"], _ROW_BYTES + _CLASS_BYTES * len(self.model.classes))
        rows = self.scorer.with_probabilities(rows)
        if not self.model.calibrated:
            rows = rows.add(lambda batch: {"calibrated": np.zeros(len(batch), bool)}, calibrated=pa.bool_())
            before.append("calibrated")
        return unpack_metadata(rows.select(*before, "probabilities", *after))

    def explanations(self, engine: Engine) -> Iterator[tuple[str, Rows]]:
        """Yield named tables, in the order to write them in. The rows must have been classified as `explained`."""
        if self.model.vote:
            yield from self.model.vote.explain(engine, self.used, self.row_counts.used)
        if self.model.explainers:
            yield from explain_linear(engine, self.model.explainers, self.used, self.row_counts.used)
        if features := self.model.features:
            yield (
                "feature_contributions",
                explain_features(engine, features, self.model.classes, self.used, self.row_counts.used),
            )

    def answers(self, engine: Engine, *, probabilities: bool = True) -> Rows:
        """Return each `id` with the model's `answer_types`. Unless they are wanted, the `probabilities` are NULL."""
        answer = self.answer_function(engine, probabilities=probabilities)
        types = self.model.answer_types
        class_count = len(self.model.classes)

        def work(whole: Batch) -> Iterator[Columns]:
            for batch in slices(whole, class_count):
                yield {"id": batch["id"]} | columns_of(answer(batch))

        wanted = ["id", *types, *self.scorer.probability_columns(self.rows)]
        rows = self.rows.select(*(name for name in self.rows.types if name in wanted))
        return rows.map(work, {"id": rows.types["id"]} | types)

    def answer_function(self, engine: Engine, *, probabilities: bool = True) -> Callable[[Batch], Batch]:
        """Return a function from a few rows to the answers that an estimator gives: a rejected text has the prior."""
        scorer = self.scorer
        types = self.model.answer_types
        classes = self.model.classes
        form = self.model.form
        prior = np.zeros((1, len(classes)))
        if self.row_counts.rejected:
            first = self.model.first
            prior = among(first.prior(engine)[None], positions(first.classes, classes), len(classes))
        by_prior = scorer.calibrator.decide(prior, np.full(1, np.inf))

        def work(batch: Batch) -> Batch:
            rejected = as_mask(batch["reason"].is_valid())
            chosen = form.encode(batch["prediction"], classes)
            chosen[rejected] = by_prior.targets
            answers = columns_of(batch) | {
                "prediction": form.decode(chosen, classes),
                "confidence": np.where(rejected, by_prior.confidence, batch["confidence"]),
            }
            answers.pop("probabilities", None)
            if probabilities:
                answers["probabilities"] = matrix_to_lists(
                    np.where(rejected[:, None], prior, scorer.probabilities(batch))
                )
            return as_batch(answers, types)

        return work
