"""`swmd predict` and `swmd evaluate`"""

from collections.abc import Callable
from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.classify.evaluation import Evaluation
from swmd_spark.classify.model import Model
from swmd_spark.classify.predictions import Classified
from swmd_spark.documents.row_counts import account
from swmd_spark.errors import InputError
from swmd_spark.settings.commands import EvaluateOptions, ModelOptions, PredictOptions
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target


def find_model(job: Job, options: ModelOptions | PredictOptions) -> SavedFolder:
    saved = SavedFolder(job.engine.locate(str(options.model)), "model")
    job.facts["model"] = {"kind": saved.kind, "fingerprint": saved.fingerprint}
    return saved


def open_model(job: Job, options: ModelOptions | PredictOptions) -> tuple[SavedFolder, Model]:
    saved = find_model(job, options)
    model = Model.read(job.engine, saved, options.moved_vectors)
    return saved, model.configured(options.only(ScoringSettings)).measured(job.engine)


def write_predictions(job: Job, draft: Draft, result: Classified, labelled: bool) -> None:
    with job.engine.stage("Writing predictions"):
        result.predictions(labelled).write(draft.place / "predictions")


def require_metrics(job: Job, evaluation: Evaluation) -> dict[str, Any]:
    if metrics := evaluation.metrics(job.engine):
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


def predict(job: Job, options: PredictOptions, *, scored: bool = False) -> str:
    target = job.target()
    if not options.index:
        _, model = open_model(job, options)
        return _label(job, options, target, model, scored)
    from swmd_spark.index.classifier import vote_among
    from swmd_spark.index.index import StoredIndex
    from swmd_spark.index.layout import steadily

    place = job.engine.locate(options.index)

    def attempt() -> str:
        index = StoredIndex.open(place).reopened(job.engine, options.moved_vectors)
        job.facts["model"] = {"kind": "index", "fingerprint": index.segments[-1].saved.fingerprint}
        return _label(job, options, target, vote_among(job.engine, index), scored, index.require_standing)

    return steadily(place, attempt)


def _label(
    job: Job,
    options: PredictOptions,
    target: Target,
    model: Model,
    scored: bool,
    before_publishing: Callable[[], object] = lambda: None,
) -> str:
    source = job.read_input(options, needs_labels=scored, remembered=model.text_columns, features=model.feature_columns)

    result = model.classify(job.engine, source, options.only(ScoringSettings))

    summary = result.summary()
    lines = [f"Wrote {result.row_counts.used:,} predictions to {target.place / 'predictions'}."]
    if scored:
        summary["metrics"] = require_metrics(job, Evaluation.of(job.engine, result))
        lines.insert(0, describe_scores(summary["metrics"]))
    elif "accepted" in summary:
        lines[0] += f" {summary['accepted']['rows']:,} are accepted."
    job.facts |= summary
    with job.writing(target, [result.row_counts]) as draft:
        write_predictions(job, draft, result, source.labelled)
        before_publishing()
    return "\n".join([*lines, account([result.row_counts])])


def evaluate(job: Job, options: EvaluateOptions) -> str:
    if options.pairs:
        from swmd_spark.app.listed_pairs import evaluate_pairs

        return evaluate_pairs(job, options, find_model(job, options))
    return predict(job, options, scored=True)
