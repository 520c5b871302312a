"""`swmd promote`"""

from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.app.predict import open_model, score
from swmd_spark.classify.model import Model
from swmd_spark.documents.row_counts import account
from swmd_spark.settings.promote import PromoteOptions
from swmd_spark.storage.journal import SUCCESS
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import SUMMARY, Draft, read_summary


def copy_model(model: SavedFolder, draft: Draft, promotion: dict[str, Any]) -> None:
    for name, entry in model.place.files():
        if name not in (SUMMARY, SUCCESS):
            (draft.place / name).write_pieces(entry.place.pieces())
    SavedFolder(draft.place, "copy of the model")
    draft.finish(read_summary(model.place) | {"promotion": promotion})


def promote(job: Job, options: PromoteOptions) -> str:
    """Score both models on the same rows in one run, so that neither figure can be out of date.

    The error decides, or with several labels a row the micro-F1.
    """
    target, (candidate, model) = job.target(), open_model(job, options)
    models = {"candidate": model}
    if not target.place.is_empty():
        previous = SavedFolder(target.place, "model in service")
        if previous.fingerprint == candidate.fingerprint:
            return f"{candidate.place} is already in service at {target.place}."
        models["previous"] = Model.read(job.engine, previous, options.moved_vectors).with_search(exact=options.exact)
    source = job.read_input(options, needs_labels=True)

    results = {role: model.classify(job.engine, source) for role, model in models.items()}
    metrics = {role: score(job, result) for role, result in results.items()}

    name = "micro_f1" if all("micro_f1" in each for each in metrics.values()) else "error"
    scores = {role: each[name] for role, each in metrics.items()}
    figures = f"Its {name.replace('_f', '-F')} is {scores['candidate']:.2%} on {metrics['candidate']['rows']:,} rows"
    figures += f", against {scores['previous']:.2%} for the model in service." if "previous" in scores else "."
    figures += "\n" + account([results["candidate"].row_counts])
    rise = scores["candidate"] - scores.get("previous", scores["candidate"])
    if (rise if name == "error" else -rise) > options.margin + 1e-12:
        return f"Kept the model at {target.place}, because the candidate is worse. {figures}"
    with job.draft(target.place) as draft:
        record = {f"{role}_{key}": each[key] for role, each in metrics.items() for key in ("error", name)}
        copy_model(candidate, draft, {"candidate": str(candidate.place), **record})
        target.publish(draft)
    return f"Promoted {candidate.place} to {target.place}. {figures}"
