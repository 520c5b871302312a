"""Train a model. Every interface does so here."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.cascade.training import CascadeReport, TrainedCascade, fit_cascade
from swmd_spark.classify.classifier import FULL
from swmd_spark.classify.dense import EmbeddingTrainer
from swmd_spark.classify.drift.training import fit_drift_baseline
from swmd_spark.classify.embedding_novelty import EmbeddingNovelty
from swmd_spark.classify.ensemble_training import EnsembleReport, TrainedEnsemble, fit_ensemble
from swmd_spark.classify.feature_training import SelectedFeatures, TrainedFeatures
from swmd_spark.classify.fine_tuning import Blend, FineTuner, FineTuningReport
from swmd_spark.classify.knn_training import KNNTrainer
from swmd_spark.classify.leakage import hashes_of
from swmd_spark.classify.members import MemberTrainer
from swmd_spark.classify.model import CalibratedEnsemble, Model
from swmd_spark.classify.names import NamesTrainer
from swmd_spark.classify.trainer import Trained, Trainer, TrainingReport, calibrate
from swmd_spark.documents.decision_rules import ScoredRule
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.run import Run
from swmd_spark.training.voting import HeldOut

_PLAIN_RUN = Run()


@dataclass(frozen=True)
class DescriptionReport:
    unlabelled_rows: int
    classes_without_rows: list[Any]


@dataclass(frozen=True)
class Fitted:
    """A trained model, whose documents last only as long as the engine, and how it was reached."""

    model: Model
    row_counts: RowCounts
    report: TrainingReport  # of its first classifier
    held_out: HeldOut | None  # with the calibrated probabilities of the whole model
    ensemble_report: EnsembleReport | None = None
    cascade: TrainedCascade | None = None
    fine_tuning_report: FineTuningReport | None = None
    description_report: DescriptionReport | None = None

    @property
    def held_out_scores(self) -> ScoredRule | None:
        return self.held_out.scores if self.held_out else None

    @property
    def cascade_report(self) -> CascadeReport | None:
        return self.cascade.report if self.cascade else None

    def summary(self) -> dict[str, Any]:
        """Return the entries for summary.json."""
        summary = self.report.summary()
        if self.ensemble_report:
            summary["blend"] = self.ensemble_report.summary()
            summary["cascade"] = self.cascade_report and self.cascade_report.summary()
        if self.fine_tuning_report:
            summary["fine_tuning"] = self.fine_tuning_report.summary()
        if self.model.features:
            summary["features"] = self.model.features.summary()
        if self.description_report:
            summary["descriptions"] = asdict(self.description_report)
        if not self.model.calibrated:
            summary["calibrated"] = False
        summary["classes"] = self.model.classes.to_pylist()
        if self.model.form.multilabel:
            summary["cutoff"] = self.model.calibrator.rule.cutoff
            summary["held_out_micro_f1"] = self.held_out_scores.micro_f1 if self.held_out_scores else None
        return summary


@dataclass(frozen=True)
class BlendTrainer:
    """A vote, the classifier on words that always joins it, and the others that may, in the order of their trial."""

    vote: KNNTrainer
    members: Sequence[MemberTrainer] = (EmbeddingTrainer(), NamesTrainer())
    cascades: bool = False  # whether a quick stage is to go before them
    fine_tuner: FineTuner | None = None
    classes: pa.Array | None = None  # all of them, if some may have no row

    def fit(self, engine: Engine, source: Input, run: Run) -> Fitted:
        features = SelectedFeatures.of(engine, source) if source.feature_columns else None
        texts = features.texts if features else source
        return self.blend(engine, texts, self.vote.fit(engine, texts, run), run, features)

    def blend(
        self,
        engine: Engine,
        source: Input,
        vote: Trained,
        run: Run = _PLAIN_RUN,
        features: SelectedFeatures | None = None,
    ) -> Fitted:
        """Add the other classifiers to a vote that was trained on the same input."""
        novelty, held_out = _fit_novelty(vote)
        vote = replace(vote, held_out=held_out)
        parts = Blend(vote, fit_ensemble(engine, source, vote, self.members, run, self.classes), novelty)
        report = None
        if self.fine_tuner:
            parts, report = self.fine_tuner.fit(engine, parts)
        finish = _finish_blend if features is None else partial(_finish_with_features, features)
        return replace(finish(engine, *parts, cascades=self.cascades), fine_tuning_report=report)


def fit_model(engine: Engine, source: Input, trainer: Trainer | BlendTrainer, run: Run = _PLAIN_RUN) -> Fitted:
    if isinstance(trainer, BlendTrainer):
        fitted = trainer.fit(engine, source, run)
    else:
        trained = trainer.fit(engine, source, run)
        model = _with_held_out(Model((trained.classifier,)), trained.held_out)
        fitted = Fitted(model, trained.row_counts, trained.report, trained.held_out)
    with engine.stage("Recording the training rows"):
        training_hashes = hashes_of(source.rows, source.feature_columns)
        labelled = source.subset(source.rows.where("label", None, equal=False))
        count = fitted.row_counts.used - (fitted.description_report.unlabelled_rows if fitted.description_report else 0)
        baseline = fit_drift_baseline(labelled, count, fitted.model, fitted.held_out, fitted.cascade)
    model = replace(fitted.model, training_hashes=training_hashes, text_columns=source.text_columns)
    return replace(fitted, model=replace(model, drift_baseline=baseline))


def _finish_with_features(
    features: SelectedFeatures,
    engine: Engine,
    vote: Trained,
    trained: TrainedEnsemble,
    novelty: EmbeddingNovelty | None,
    *,
    cascades: bool,
) -> Fitted:
    """Add the features to an ensemble's held-out answers, before anything is calibrated on them."""
    classes = trained.targets.classes
    weighed, held_out = features.finish(engine, classes, trained.held_out).weighed(FULL, trained.held_out)
    fitted = _finish_blend(engine, vote, trained._replace(held_out=held_out), novelty, weighed, cascades=cascades)
    return replace(fitted, row_counts=features.row_counts(fitted.row_counts, classes))


def _finish_blend(
    engine: Engine,
    vote: Trained,
    trained: TrainedEnsemble,
    novelty: EmbeddingNovelty | None,
    features: TrainedFeatures | None = None,
    *,
    cascades: bool,
) -> Fitted:
    """Calibrate an ensemble, and make it a model."""
    held_out = trained.held_out
    if held_out:
        calibrator, acceptance, held_out = calibrate(held_out)
    else:
        calibrator = Calibrator.identity(vote.classifier.calibrator.form)
        acceptance = AcceptancePolicy()
    ensemble = CalibratedEnsemble(trained.report.weights, calibrator, acceptance, novelty)
    classifiers = (vote.classifier, *(member.classifier for member in trained.members))
    model = _with_held_out(Model(classifiers, ensemble, features=features.model if features else None), held_out)
    row_counts = trained.row_counts.with_findings(vote.row_counts.findings)
    fitted = Fitted(model, row_counts, vote.report, held_out, trained.report)
    assert model.vote is not None
    if cascades and (found := fit_cascade(engine, trained, model.vote.distance.whole().lexicon, calibrator, features)):
        return replace(fitted, model=replace(model, cascade=found.cascade, features=found.features), cascade=found)
    return fitted


def _fit_novelty(vote: Trained) -> tuple[EmbeddingNovelty | None, HeldOut | None]:
    """Return what refines the vote's novelty, if there is an encoder, and the held-out rows with their final one."""
    held_out = vote.held_out
    if held_out is None or vote.embedder is None:
        return None, held_out
    rows = vote.training_set
    assert rows is not None
    assert held_out.novelty is not None
    fitted, novelty = EmbeddingNovelty.fit(rows.documents, rows.held_out_rows, rows.copies.groups_of, held_out.novelty)
    return fitted, held_out._replace(novelty=novelty)


def _with_held_out(model: Model, held_out: HeldOut | None) -> Model:
    """Give a model with a vote its table `held_out/`, from which a report finds doubtful labels."""
    if held_out is None or model.vote is None:
        return model
    form = model.form
    chosen, confidence = model.calibrator.decide(held_out.probabilities, held_out.remoteness)
    calibration = confidence / form.likelihood(chosen, held_out.probabilities).clip(1e-300)
    table = {
        "id": held_out.ids,
        "label": form.decode(held_out.truth, model.classes),
        "prediction": form.decode(chosen, model.classes),
        "confidence": confidence,
        "label_probability": (form.likelihood(held_out.truth, held_out.probabilities) * calibration).clip(0, 1),
    }
    return replace(model, held_out=pa.table(table))
