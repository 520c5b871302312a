"""A cascade: the quick stage scores every row, and only those that it doubts or finds strange go on to the blend."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, Mask
from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.cascade.quick import QuickClassifier
from swmd_spark.classify.classifier import FULL, QUICK
from swmd_spark.classify.scoring import Scorer
from swmd_spark.columns import TEXT, Batch, Columns, columns_of
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import check_input
from swmd_spark.engine.rows import Rows
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.training.calibration import Calibrator


@dataclass(frozen=True)
class ExitRule:
    """Which rows keep the quick stage's answer."""

    min_confidence: float  # above 0, which is the confidence of a row that has no answer
    max_novelty: float  # a stranger row goes on, since the encoder is the better judge of what is off topic

    def exits(self, confidence: F64, novelty: F64) -> Mask:
        return (confidence >= self.min_confidence) & (novelty <= self.max_novelty)

    def exits_of(self, predictions: Batch | Columns) -> Mask:
        return self.exits(np.asarray(predictions["confidence"]), np.asarray(predictions["novelty"]))


class Routing(NamedTuple):
    """The rows of an input, each with the `stage` whose answer it is to have."""

    to_featurize: Input
    quick_count: int | None = None  # if there is a quick stage
    quick_rows: Rows | None = None  # those that it has answered, unless they are to be featurized too

    @classmethod
    def past_quick_stage(cls, source: Input) -> Self:
        """Route all rows to the whole model."""
        rows = source.rows.add(lambda batch: {"stage": pa.repeat(FULL, len(batch))}, stage=TEXT)
        return cls(replace(source, rows=rows))

    def predict(self, featurized: Rows, scorer: Scorer) -> Rows:
        """Return all the input's rows, with their answers. The features that a quick row lacks are NULL."""
        if self.quick_count is None:
            return scorer.predict(featurized)
        full = scorer.predict(featurized.where("stage", FULL))
        quick = featurized.where("stage", QUICK) if self.quick_rows is None else self.quick_rows
        return quick.map(_as_answered, full.types).union(full)


def _as_answered(batch: Batch) -> list[Columns]:
    """The quick stage reads a text whole, and its answer stands even if no other classifier has one."""
    unset = pa.nulls(len(batch), TEXT)
    return [columns_of(batch) | {"reason": unset, "detail": unset, "truncated": np.zeros(len(batch), np.int32)}]


@dataclass(frozen=True, eq=False)
class Cascade:
    quick: QuickClassifier
    exit_rule: ExitRule
    full_calibrator: Calibrator  # of the blend, for the harder rows that reach it
    acceptance: AcceptancePolicy  # for the answers of both stages together, under the `accepting_rule`
    accepting_rule: ExitRule  # where rows are accepted unseen, more of the strange ones meet the encoder

    def for_accepting(self) -> Self:
        return replace(self, exit_rule=self.accepting_rule)

    def route(self, source: Input, quick_scorer: Scorer, *, featurize_all: bool) -> Routing:
        """Give every row the quick stage's answer, and the `stage` whose answer it is to have."""
        exit_rule = self.exit_rule

        def stages(batch: Batch) -> Columns:
            return {"stage": pc.if_else(exit_rule.exits_of(batch), QUICK, FULL)}

        routed = check_input(source, quick_scorer.predict(source.rows).add(stages, stage=TEXT).cache())
        counts = Counter({group["stage"]: group["rows"] for group in routed.rows.totals(["stage"]).to_pylist()})
        if featurize_all:
            return Routing(routed, counts[QUICK])
        sent_on = routed.subset(routed.rows.where("stage", FULL))
        sent_on = replace(sent_on, representative=counts[FULL] > counts[QUICK])
        return Routing(sent_on, counts[QUICK], routed.rows.where("stage", QUICK))

    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the tables, and return the rest for the manifest."""
        return {
            "quick": self.quick.write(draft),
            "exit": asdict(self.exit_rule),
            "accepting_exit": asdict(self.accepting_rule),
            "full": self.full_calibrator.stored(),
            "acceptance": self.acceptance.stored(),
        }

    @classmethod
    def read(cls, saved: SavedFolder) -> Self | None:
        details = saved.details["cascade"]
        if details is None:
            return None
        return cls(
            QuickClassifier.read(saved, details["quick"]),
            ExitRule(**details["exit"]),
            Calibrator.read(details["full"]),
            AcceptancePolicy.read(details["acceptance"]),
            ExitRule(**details["accepting_exit"]),
        )
