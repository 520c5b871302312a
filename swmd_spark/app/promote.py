"""`swmd promote`

The model that leaves service is kept inside the new one's folder, so one publish moves both.
"""

from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.app.predict import open_model
from swmd_spark.classify.model import Model
from swmd_spark.classify.model_folder import read_model
from swmd_spark.classify.promotion import ModelComparison, compare_models
from swmd_spark.documents.row_counts import account
from swmd_spark.errors import InputError
from swmd_spark.io.places import Place
from swmd_spark.settings.promote import PromoteOptions
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.storage.journal import SUCCESS
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import SUMMARY, Draft, Target, read_summary

_PREVIOUS = "previous"  # the model that a promotion replaced
_WITHDRAWN = "withdrawn"  # the model that a rollback replaced


def _copy_files(model: SavedFolder, folder: Place, skipped: tuple[str, ...] = ()) -> None:
    """Copy a model without the one that it replaced, and check the copy."""
    for name, entry in model.place.files():
        if name.partition("/")[0] not in (_PREVIOUS, _WITHDRAWN, *skipped):
            (folder / name).write_pieces(entry.place.pieces())
    SavedFolder(folder, "copy of the model")


def copy_model(model: SavedFolder, draft: Draft, promotion: dict[str, Any]) -> None:
    _copy_files(model, draft.place, skipped=(SUMMARY, SUCCESS))
    draft.finish(read_summary(model.place) | {"promotion": promotion})


def _describe(comparison: ModelComparison) -> str:
    measure = comparison.measure
    name = "micro-F1" if measure == "micro_f1" else "error"
    figures = f"Its {name} is {comparison.candidate[measure]:.2%} on {comparison.candidate['rows']:,} rows"
    if comparison.previous:
        figures += f", against {comparison.previous[measure]:.2%} for the model in service"
    if comparison.training_rows:
        figures += f". Left out: {comparison.training_rows:,} rows that were in training"
    return f"{figures}.\n{account([comparison.row_counts])}"


def _roll_back(job: Job, target: Target) -> str:
    in_service = SavedFolder(target.place, "model in service")
    if not (in_service.place / _PREVIOUS).exists():
        raise InputError(
            f"{target.place} keeps no earlier model to put back: its last promotion replaced none, or has been "
            "rolled back already. Promote the model that you want."
        )
    previous = SavedFolder(in_service.place / _PREVIOUS, "earlier model")
    with job.draft(target.place) as draft:
        _copy_files(in_service, draft.place / _WITHDRAWN)
        copy_model(previous, draft, read_summary(previous.place).get("promotion", {}) | {"rolled_back": True})
        target.publish(draft)
    return f"Put the earlier model back at {target.place}. The one that it replaces is in {_WITHDRAWN}/ there."


def _require_same_columns(candidate: Model, previous: Model) -> None:
    """Both are scored on one text, which would favour the candidate if only it was trained on those columns."""
    new, old = ([name.lower() for name in model.text_columns] for model in (candidate, previous))
    if new != old and max(len(new), len(old)) > 1:
        raise InputError(
            f"The candidate was trained on the columns {', '.join(new) or 'text'}, and the model in service on "
            f"{', '.join(old) or 'text'}. Name the columns that both are to be scored on with --text-column."
        )


def promote(job: Job, options: PromoteOptions) -> str:
    """Score both models on the same rows in one run, so that neither figure can be out of date."""
    target = job.target()
    if options.rollback:
        return _roll_back(job, target)
    candidate, candidate_model = open_model(job, options)
    in_service = None if target.place.is_empty() else SavedFolder(target.place, "model in service")
    if in_service and in_service.fingerprint == candidate.fingerprint:
        return f"{candidate.place} is already in service at {target.place}."
    previous_model = read_model(job.engine, in_service, options.moved_vectors) if in_service else None
    models = filter(None, (previous_model, candidate_model))
    features = {column.field: column for model in models for column in model.feature_columns}
    source = job.read_input(options, needs_labels=True, features=tuple(features.values()))
    if previous_model and not options.text_column:
        _require_same_columns(candidate_model, previous_model)

    comparison = compare_models(job.engine, source, candidate_model, previous_model, options.only(ScoringSettings))

    if comparison.candidate_is_worse(options.margin):
        return f"Kept the model at {target.place}, because the candidate is worse. {_describe(comparison)}"
    with job.draft(target.place) as draft:
        if in_service:
            _copy_files(in_service, draft.place / _PREVIOUS)
        copy_model(candidate, draft, {"candidate": str(candidate.place), **comparison.summary()})
        target.publish(draft)
    return f"Promoted {candidate.place} to {target.place}. {_describe(comparison)}"
