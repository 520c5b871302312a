"""Compare a candidate with the model in service, on rows that neither was trained on."""

from dataclasses import dataclass
from typing import Any

from swmd_spark.classify.evaluation import Evaluation
from swmd_spark.classify.leakage import TrainingRowTest, possible_training_row_test, training_row_test
from swmd_spark.classify.model import Model
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts, check_rejected
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.settings.scoring import ScoringSettings

FEWEST_ROWS = 50  # that must remain, if training rows were most of the input


@dataclass(frozen=True)
class ModelComparison:
    """The metrics of both models, on the same rows."""

    candidate: dict[str, Any]
    previous: dict[str, Any] | None  # if a model is in service
    training_rows: int  # left out
    row_counts: RowCounts

    @property
    def measure(self) -> str:
        """The metric that decides."""
        multilabel = "micro_f1" in self.candidate and (self.previous is None or "micro_f1" in self.previous)
        return "micro_f1" if multilabel else "error"

    def candidate_is_worse(self, margin: float) -> bool:
        if self.previous is None:
            return False
        rise = self.candidate[self.measure] - self.previous[self.measure]
        loss = rise if self.measure == "error" else -rise
        return loss > margin + 1e-12

    def summary(self) -> dict[str, Any]:
        summary = {"rows": self.candidate["rows"], "training_rows": self.training_rows}
        for role, metrics in (("candidate", self.candidate), ("previous", self.previous)):
            if metrics:
                summary |= {f"{role}_{name}": metrics[name] for name in ("error", self.measure)}
        return summary


def compare_models(
    engine: Engine, source: Input, candidate: Model, previous: Model | None, settings: ScoringSettings
) -> ModelComparison:
    tests = [_training_row_test(engine, model) for model in (candidate, previous) if model]
    result = candidate.classify(engine, source, settings)
    check_rejected([result.row_counts], source.max_rejected)
    evaluation = Evaluation.of(engine, result, tests)
    _require_enough_rows(evaluation)
    candidate_metrics = evaluation.metrics(engine)
    assert candidate_metrics is not None
    previous_metrics = None
    if previous:
        previous_metrics = Evaluation.of(engine, previous.classify(engine, source, settings), tests).metrics(engine)
    return ModelComparison(candidate_metrics, previous_metrics, evaluation.training_rows.rows, result.row_counts)


def _training_row_test(engine: Engine, model: Model) -> TrainingRowTest:
    if test := training_row_test(engine, model):
        return test
    assert model.linear is not None
    engine.progress.warn(
        "A sparse model has no record of its training rows, so every row whose words it all knows is taken for one."
    )
    return possible_training_row_test(engine, model.linear)


def _require_enough_rows(evaluation: Evaluation) -> None:
    remaining = evaluation.counts.rows
    left_out = evaluation.training_rows.rows
    if remaining < min(FEWEST_ROWS, left_out):
        raise InputError(
            f"{left_out:,} of the {left_out + remaining:,} labelled rows of {option_name('input')} were in a model's "
            f"training, and {remaining:,} are too few to judge by. Keep at least {FEWEST_ROWS} rows out of the "
            f"training of both models, and choose them with {option_name('where')}."
        )
    if not remaining:
        raise InputError(
            f"{option_name('input')} has no row with a label to score. "
            f"Check {option_name('label_column')} and {option_name('where')}."
        )
