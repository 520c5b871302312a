"""Write a model as a folder, and read it again."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.cascade.routing import Cascade
from swmd_spark.classify.classifier import Classifier
from swmd_spark.classify.dense import EmbeddingClassifier
from swmd_spark.classify.drift.baseline import DriftBaseline
from swmd_spark.classify.embedding_novelty import EmbeddingNovelty
from swmd_spark.classify.features import FeatureModel
from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.classify.model import CalibratedEnsemble, Model
from swmd_spark.classify.names import NamesClassifier
from swmd_spark.classify.new_classes import NewClassClassifier
from swmd_spark.classify.tuned import TunedClassifier
from swmd_spark.columns import as_array
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.search.matching import require_classes
from swmd_spark.storage.manifest import SavedFolder, write_manifest
from swmd_spark.storage.output import Draft
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.ensemble import Ensemble

_LINEAR_FOLDER = "sparse"  # of an ensemble; it is a whole model by itself
# The classifiers that an ensemble may have after its first two. Each is in the manifest under its name.
_OPTIONAL_KINDS = (EmbeddingClassifier, NamesClassifier, TunedClassifier, NewClassClassifier)


def read_model(engine: Engine, saved: SavedFolder, moved_vectors: str | None = None) -> Model:
    """Open a saved model. `moved_vectors` says where its word vectors are now, if they have moved."""
    require_classes(saved)
    if saved.kind not in ("sparse_model", "distance_model", "blend_model"):
        raise InputError(
            f"{saved.place} is not a model; its kind is {saved.kind}. Give {option_name('model')} a trained model."
        )
    labels = saved.table("classes")["label"]
    classes = as_array(labels, labels.type)
    if saved.kind == "sparse_model":
        model = Model((LinearClassifier.read(saved, classes),))
    elif saved.kind == "distance_model":
        model = Model((KNNClassifier.read(engine, saved, classes),))
    else:
        model = _read_blend(engine, saved, classes)
    model = replace(
        model,
        held_out=saved.table("held_out") if saved.parts("held_out") else None,
        training_hashes=saved.table("training_rows")["text_hash"].to_numpy() if saved.parts("training_rows") else None,
        text_columns=saved.text_columns,
        drift_baseline=DriftBaseline.read(saved),
        calibrated=saved.details.get("calibrated", True),
    )
    return model.reopened(engine, moved_vectors)


def _read_blend(engine: Engine, saved: SavedFolder, classes: pa.Array) -> Model:
    vote = KNNClassifier.read(engine, saved, classes)
    linear = LinearClassifier.read(SavedFolder(saved.place / _LINEAR_FOLDER, "model"), classes)
    form = vote.calibrator.form
    others = [kind.read(saved, classes, form) for kind in _OPTIONAL_KINDS if kind.name in saved.details]
    calibration = saved.details["pooled_trust"] or {}
    ensemble = CalibratedEnsemble(
        Ensemble.read(saved.details["blend"]),
        Calibrator.read(calibration),
        AcceptancePolicy.read(calibration),
        EmbeddingNovelty.read(saved, saved.details["novelty"]) if "novelty" in saved.details else None,
    )
    features = FeatureModel.read(saved, form)
    return Model((vote, linear, *others), ensemble, cascade=Cascade.read(saved), features=features)


def write_model(model: Model, draft: Draft) -> None:
    """Write the tables and the manifest."""
    draft.write_table("classes", pa.table({"label": model.classes}))
    details: dict[str, Any] = {"text_columns": list(model.text_columns)}
    if not model.calibrated:
        details["calibrated"] = False
    for classifier in model.classifiers:
        if model.ensemble and classifier is model.linear:
            write_model(_alone(classifier, model), draft.within(_LINEAR_FOLDER))
        else:
            details |= classifier.write(draft)
    if ensemble := model.ensemble:
        details["blend"] = ensemble.weights.stored()
        details["pooled_trust"] = ensemble.calibrator.stored() | ensemble.acceptance.stored()
        details["cascade"] = model.cascade.write(draft) if model.cascade else None
        if ensemble.novelty:
            details["novelty"] = ensemble.novelty.write(draft)
    if model.features:
        details |= model.features.write(draft)
    if model.held_out is not None:
        draft.write_table("held_out", model.held_out)
    if model.training_hashes is not None:
        draft.write_table("training_rows", pa.table({"text_hash": model.training_hashes}))
    if model.drift_baseline:
        model.drift_baseline.write(draft)
    write_manifest(draft, model.kind, details)


def _alone(classifier: Classifier, blend: Model) -> Model:
    return Model(
        (classifier,),
        training_hashes=blend.training_hashes,
        text_columns=blend.text_columns,
        calibrated=blend.calibrated,
    )
