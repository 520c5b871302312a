"""`swmd predict` and `swmd evaluate`"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.app.job import Job
from swmd_spark.classify.breakdown import Breakdown, choose_breakdown
from swmd_spark.classify.drift.baseline import FEWEST_TEXTS
from swmd_spark.classify.drift.detection import NO_BASELINE, Drift, check_drift
from swmd_spark.classify.evaluation import Evaluation
from swmd_spark.classify.model import Model
from swmd_spark.classify.model_folder import read_model
from swmd_spark.classify.predictions import Classified
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import account
from swmd_spark.errors import Drifted, InputError
from swmd_spark.settings.commands import EvaluateOptions, ExplainOptions, LabellingOptions, ModelOptions, PredictOptions
from swmd_spark.settings.explaining import ReportOptions
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target

_MOST_GROUPS = 12  # these two are of a message
_MOST_CHANGES = 8


def find_model(job: Job, options: ModelOptions | LabellingOptions | ExplainOptions) -> SavedFolder:
    saved = SavedFolder(job.engine.locate(str(options.model)), "model")
    job.facts["model"] = {"kind": saved.kind, "fingerprint": saved.fingerprint}
    return saved


def open_model(job: Job, options: ModelOptions | LabellingOptions | ExplainOptions) -> tuple[SavedFolder, Model]:
    saved = find_model(job, options)
    model = read_model(job.engine, saved, options.moved_vectors)
    return saved, model.configured(options.only(ScoringSettings)).measured(job.engine)


def read_grouped(job: Job, options: EvaluateOptions | ReportOptions, **how: Any) -> tuple[Input, Breakdown | None]:
    """Read --input, and choose the groups of --by, which is kept as --keep-columns would keep it."""
    if options.by is None:
        return job.read_input(options, **how), None
    keep = dict.fromkeys(options.metadata_names, "Check --keep-columns.") | {options.by: "Check --by."}
    source = job.read_input(options, keep=keep, **how)
    return source, choose_breakdown(source, options.by, job.engine.progress)


def write_predictions(job: Job, draft: Draft, result: Classified, labelled: bool) -> None:
    with job.engine.stage("Writing predictions"):
        result.predictions(labelled).write(draft.place / "predictions")


def require_metrics(job: Job, evaluation: Evaluation, breakdown: Breakdown | None) -> dict[str, Any]:
    if metrics := evaluation.metrics(job.engine, breakdown):
        return metrics
    if count := evaluation.training_rows.rows:
        raise InputError(
            f"All {count:,} labelled rows of --input were in the model's training, so they cannot show its error. "
            "Give other rows, or choose them with --where. The model's summary.json has its held-out error."
        )
    raise InputError(
        "--input has no row with a label to score. Check --label-column and --where, or use `swmd predict`."
    )


def describe_scores(metrics: dict[str, Any]) -> str:
    sentences = [
        f"Error: {metrics['error']:.2%} ({metrics['errors']:,} of {metrics['rows']:,}).",
        f"Macro F1: {metrics['macro_f1']:.4f}.",
    ]
    if "micro_f1" in metrics:
        sentences.append(f"Micro F1: {metrics['micro_f1']:.4f}.")
    if accepted := metrics.get("accepted"):
        wrong = f", with {accepted['error']:.2%} wrong" if accepted["rows"] else ""
        sentences.append(f"Accepted: {accepted['share']:.1%}{wrong}.")
    if set_apart := metrics.get("training_rows"):
        sentences.append(f"Left out: {set_apart['rows']:,} rows that were in training.")
    return " ".join(sentences)


def describe_groups(metrics: dict[str, Any]) -> str:
    """Return a short table of `metrics.by`. Of many groups, it has the last ones of a series, or else the largest."""
    from swmd_spark.report.markup import abridge, group_name

    groups = metrics["by"]
    breakdown = metrics["breakdown"]
    ranking = (
        range(len(groups)) if breakdown["ordered"] else np.argsort([each["rows"] for each in groups], kind="stable")
    )
    shown = [groups[place] for place in sorted(ranking[-_MOST_GROUPS:])]
    heading = breakdown["column"] + ("" if breakdown["unit"] == "value" else f", by {breakdown['unit']}")
    names = [abridge(name, 40) for name in (heading, *map(group_name, shown))]
    width = max(map(len, names))
    lines = [f"{names[0]:{width}} {'rows':>9} {'error':>7}  95% interval"]
    for name, group in zip(names[1:], shown, strict=True):
        low, high = group["error_interval"]
        lines.append(f"{name:{width}} {group['rows']:9,} {group['error']:7.1%}  {low:.1%} to {high:.1%}")
    if len(shown) < len(groups):
        which = "last" if breakdown["ordered"] else "largest"
        lines.append(f"These are the {which} {len(shown)} of {len(groups)} groups. summary.json has them all.")
    return "\n".join(lines)


def describe_drift(drift: Drift) -> list[str]:
    if not drift.drifted:
        return [] if drift.not_judged else ["No drift was found."]
    lines = ["This batch has drifted from the rows that the model was trained on:"]
    lines += [f"- {change.describe()}" for change in drift.moved[:_MOST_CHANGES]]
    if more := len(drift.moved[_MOST_CHANGES:]):
        lines.append(f"- summary.json has {more:,} more.")
    return [*lines, "Label some of its rows, score them with `swmd evaluate`, and train again if the error has risen."]


def predict(job: Job, options: PredictOptions) -> str:
    if options.fail_on_drift and options.index:
        raise InputError("--fail-on-drift needs a --model: an index has no held-out rows to compare a batch with.")
    return _with_model(job, options, partial(_predict, job, options))


def evaluate(job: Job, options: EvaluateOptions) -> str:
    if options.pairs:
        from swmd_spark.app.listed_pairs import evaluate_pairs

        return evaluate_pairs(job, options, find_model(job, options))
    return _with_model(job, options, partial(_evaluate, job, options))


class _Labelling(NamedTuple):
    model: Model
    target: Target
    before_publishing: Callable[[], object] = lambda: None


def _with_model(job: Job, options: LabellingOptions, work: Callable[[_Labelling], str]) -> str:
    """Do some work with --model, or with --index. The work starts again if the index is replaced meanwhile."""
    target = job.target()
    if not options.index:
        _, model = open_model(job, options)
        return work(_Labelling(model, target))
    from swmd_spark.index.classifier import vote_among
    from swmd_spark.index.index import StoredIndex
    from swmd_spark.index.layout import steadily

    place = job.engine.locate(options.index)

    def attempt() -> str:
        index = StoredIndex.open(place).reopened(job.engine, options.moved_vectors)
        job.facts["model"] = {"kind": "index", "fingerprint": index.segments[-1].saved.fingerprint}
        return work(_Labelling(vote_among(job.engine, index), target, index.require_standing))

    return steadily(place, attempt)


def _predict(job: Job, options: PredictOptions, labelling: _Labelling) -> str:
    model = labelling.model
    if options.fail_on_drift and model.drift_baseline is None:
        raise InputError(
            f"--fail-on-drift could never fire, since {NO_BASELINE}. Train the model again, with at least "
            f"{FEWEST_TEXTS} distinct texts held out, or leave the flag out."
        )
    source = job.read_input(options, remembered=model.text_columns, features=model.feature_columns)

    result = model.classify(job.engine, source, options.only(ScoringSettings))
    drift = check_drift(job.engine, result)

    if options.fail_on_drift and drift.not_judged:
        job.engine.progress.warn(f"--fail-on-drift cannot judge this batch: {drift.not_judged}.")
    job.facts |= result.summary() | {"drift": drift.summary()}
    wrote = _publish(job, labelling, result, source.labelled)
    if "accepted" in job.facts:
        wrote += f" {job.facts['accepted']['rows']:,} are accepted."
    message = "\n".join([wrote, *describe_drift(drift), account([result.row_counts])])
    if options.fail_on_drift and drift.drifted:
        raise Drifted(message)
    return message


def _evaluate(job: Job, options: EvaluateOptions, labelling: _Labelling) -> str:
    model = labelling.model
    source, breakdown = read_grouped(
        job, options, needs_labels=True, remembered=model.text_columns, features=model.feature_columns
    )

    result = model.classify(job.engine, source, options.only(ScoringSettings))
    metrics = require_metrics(job, Evaluation.of(job.engine, result), breakdown)

    job.facts |= result.summary() | {"metrics": metrics}
    wrote = _publish(job, labelling, result, source.labelled)
    groups = [describe_groups(metrics)] if breakdown else []
    return "\n".join([describe_scores(metrics), *groups, wrote, account([result.row_counts])])


def _publish(job: Job, labelling: _Labelling, result: Classified, labelled: bool) -> str:
    with job.writing(labelling.target, [result.row_counts]) as draft:
        write_predictions(job, draft, result, labelled)
        labelling.before_publishing()
    return f"Wrote {result.row_counts.used:,} predictions to {labelling.target.place / 'predictions'}."
