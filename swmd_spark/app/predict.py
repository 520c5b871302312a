"""`swmd predict` and `swmd evaluate`"""

from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.errors import InputError
from swmd_spark.files.output import Draft
from swmd_spark.files.saved import Saved
from swmd_spark.models.model import Classified, Model
from swmd_spark.settings.commands import PredictOptions
from swmd_spark.steps.tally import account


def open_model(job: Job, options: PredictOptions) -> tuple[Saved, Model]:
    saved = Saved(job.engine.locate(options.model), "model")
    job.facts["model"] = {"kind": saved.kind, "fingerprint": saved.fingerprint}
    return saved, Model.read(job.engine, saved, options.moved_vectors)


def write_predictions(job: Job, draft: Draft, result: Classified, labelled: bool) -> None:
    with job.engine.stage("Writing predictions"):
        result.predictions(labelled).write(draft.place / "predictions")


def score(job: Job, result: Classified) -> dict[str, Any]:
    if (metrics := result.metrics(job.engine)) is None:
        raise InputError(
            "--input has no row with a label to score. Check --label-column and --where, or use `swmd predict`."
        )
    return metrics


def describe_scores(metrics: dict[str, Any]) -> str:
    errors = f"{metrics['errors']:,} of {metrics['rows']:,}"
    return f"Error: {metrics['error']:.2%} ({errors}). Macro F1: {metrics['macro_f1']:.4f}."


def predict(job: Job, options: PredictOptions, *, scored: bool = False) -> str:
    target, (_, model) = job.target(), open_model(job, options)
    source = job.read_input(options, needs_labels=scored)

    result = model.classify(job.engine, source)

    lines = [f"Wrote {result.tally.used:,} predictions to {target.place / 'predictions'}.", account([result.tally])]
    if scored:
        job.facts["metrics"] = score(job, result)
        lines.insert(0, describe_scores(job.facts["metrics"]))
    with job.writing(target, [result.tally]) as draft:
        write_predictions(job, draft, result, source.labelled)
    return "\n".join(lines)


def evaluate(job: Job, options: PredictOptions) -> str:
    return predict(job, options, scored=True)
