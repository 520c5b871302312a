"""`swmd promote`"""

from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.app.predict import open_model, score
from swmd_spark.files.journal import SUCCESS
from swmd_spark.files.output import SUMMARY, Draft, read_summary
from swmd_spark.files.saved import Saved
from swmd_spark.models.model import Model
from swmd_spark.settings.commands import PromoteOptions
from swmd_spark.steps.tally import account


def copy_model(model: Saved, draft: Draft, promotion: dict[str, Any]) -> None:
    for name, entry in model.place.files():
        if name not in (SUMMARY, SUCCESS):
            (draft.place / name).write_pieces(entry.place.pieces())
    Saved(draft.place, "copy of the model")
    draft.finish(read_summary(model.place) | {"promotion": promotion})


def promote(job: Job, options: PromoteOptions) -> str:
    """Score both models on the same rows in one run, so that neither figure can be out of date."""
    target, (candidate, model) = job.target(), open_model(job, options)
    models = {"candidate": model}
    if not target.place.is_empty():
        previous = Saved(target.place, "model in service")
        if previous.fingerprint == candidate.fingerprint:
            return f"{candidate.place} is already in service at {target.place}."
        models["previous"] = Model.read(job.engine, previous, options.moved_vectors).with_search(exact=options.exact)
    source = job.read_input(options, needs_labels=True)

    results = {role: model.classify(job.engine, source) for role, model in models.items()}
    metrics = {role: score(job, result) for role, result in results.items()}

    errors = {role: each["error"] for role, each in metrics.items()}
    figures = f"Its error is {errors['candidate']:.2%} on {metrics['candidate']['rows']:,} rows"
    figures += f", against {errors['previous']:.2%} for the model in service." if "previous" in errors else "."
    figures += "\n" + account([results["candidate"].tally])
    if errors["candidate"] > errors.get("previous", 1.0) + options.margin + 1e-12:
        return f"Kept the model at {target.place}, because the candidate is worse. {figures}"
    with job.draft(target.place) as draft:
        record = {f"{role}_error": error for role, error in errors.items()}
        copy_model(candidate, draft, {"candidate": str(candidate.place), **record})
        target.publish(draft)
    return f"Promoted {candidate.place} to {target.place}. {figures}"
