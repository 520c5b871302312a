"""What training a classifier takes, and what it gives."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.classifier import StandaloneClassifier
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.checkpoint import NO_CHECKPOINT, Checkpoint
from swmd_spark.training.run import Run
from swmd_spark.training.voting import HeldOut

if TYPE_CHECKING:
    from swmd_spark.search.context import Embedder
    from swmd_spark.training.distance.training_set import TrainingSet


class TrainingReport(Protocol):
    """How a trainer reached its classifier."""

    def summary(self) -> dict[str, Any]:
        """Return the entries for summary.json."""

    @property
    def settings(self) -> dict[str, Any]:
        """The options whose values training settled."""


@dataclass(frozen=True)
class Trained:
    classifier: StandaloneClassifier
    row_counts: RowCounts
    report: TrainingReport
    held_out: HeldOut | None = None  # with calibrated probabilities
    training_set: "TrainingSet | None" = None  # these two are for the other classifiers of an ensemble
    embedder: "Embedder | None" = None
    checkpoint: Checkpoint = NO_CHECKPOINT  # for what is trained after it, since a run can have only one


class Trainer(Protocol):
    """All that training a classifier needs, besides the documents."""

    def fit(self, engine: Engine, source: Input, run: Run) -> Trained: ...


class Calibration(NamedTuple):
    calibrator: Calibrator
    acceptance: AcceptancePolicy
    held_out: HeldOut  # with calibrated probabilities


def calibrate(held_out: HeldOut) -> Calibration:
    """Fit the confidence and the acceptance policy of any classifier or ensemble to its held-out probabilities."""
    assert held_out.novelty is not None
    calibrator = Calibrator.fit(held_out.probabilities, held_out.truth, held_out.remoteness)
    calibrated = calibrator.calibrated(held_out.probabilities, held_out.remoteness)
    chosen, confidence = calibrator.decide(calibrated, held_out.remoteness)
    wrong = calibrator.form.differ(chosen, held_out.truth)
    acceptance = AcceptancePolicy.fit(confidence, held_out.novelty, wrong, held_out.groups)
    return Calibration(calibrator, acceptance, held_out._replace(probabilities=calibrated))
