"""`swmd predict` and `swmd evaluate`"""

from collections.abc import Callable
from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.classify.model import Model
from swmd_spark.classify.predictions import Classified
from swmd_spark.documents.row_counts import account
from swmd_spark.errors import InputError
from swmd_spark.settings.commands import EvaluateOptions, ModelOptions, PredictOptions
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target


def find_model(job: Job, options: ModelOptions | PredictOptions) -> SavedFolder:
    saved = SavedFolder(job.engine.locate(str(options.model)), "model")
    job.facts["model"] = {"kind": saved.kind, "fingerprint": saved.fingerprint}
    return saved


def open_model(job: Job, options: ModelOptions | PredictOptions) -> tuple[SavedFolder, Model]:
    saved = find_model(job, options)
    model = Model.read(job.engine, saved, options.moved_vectors)
    return saved, model.with_search(exact=options.exact).measured(job.engine)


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
    said = f"Error: {metrics['error']:.2%} ({errors}). Macro F1: {metrics['macro_f1']:.4f}."
    said += f" Micro F1: {metrics['micro_f1']:.4f}." if "micro_f1" in metrics else ""
    if taken := metrics.get("accepted"):
        said += f" Accepted: {taken['share']:.1%}" + (f", with {taken['error']:.2%} wrong." if taken["rows"] else ".")
    return said


def predict(job: Job, options: PredictOptions, *, scored: bool = False) -> str:
    target = job.target()
    if not options.index:
        return _label(job, options, target, open_model(job, options)[1], scored)
    from swmd_spark.index.classifier import vote_among
    from swmd_spark.index.index import Index, steadily

    def attempt() -> str:
        index = Index.open(place).reopened(job.engine, options.moved_vectors)
        job.facts["model"] = {"kind": "index", "fingerprint": index.segments[-1].saved.fingerprint}
        return _label(job, options, target, vote_among(job.engine, index), scored, index.require_standing)

    return steadily(place := job.engine.locate(options.index), attempt)


def _label(
    job: Job,
    options: PredictOptions,
    target: Target,
    model: Model,
    scored: bool,
    check: Callable[[], object] = lambda: None,
) -> str:
    source = job.read_input(options, needs_labels=scored)

    result = model.classify(job.engine, source).accepting(job.engine, options.max_error)

    lines = [
        f"Wrote {result.row_counts.used:,} predictions to {target.place / 'predictions'}.",
        account([result.row_counts]),
    ]
    if options.max_error is not None:
        job.facts["accepted"] = taken = result.acceptance()
        lines[0] += "" if scored else f" {taken['rows']:,} are accepted."
    if scored:
        job.facts["metrics"] = score(job, result)
        lines.insert(0, describe_scores(job.facts["metrics"]))
    with job.writing(target, [result.row_counts]) as draft:
        write_predictions(job, draft, result, source.labelled)
        check()
    return "\n".join(lines)


def evaluate(job: Job, options: EvaluateOptions) -> str:
    if options.pairs:
        from swmd_spark.app.listed_pairs import evaluate_pairs

        return evaluate_pairs(job, options, find_model(job, options))
    return predict(job, options, scored=True)
