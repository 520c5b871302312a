"""`swmd train` and `swmd train-sparse`"""

import pyarrow as pa

from swmd_spark.app.job import Job
from swmd_spark.classify.described_training import read_partly_labelled, with_label_lists
from swmd_spark.classify.fitting import BlendTrainer, Fitted, fit_model
from swmd_spark.classify.model_folder import write_model
from swmd_spark.classify.trainer import Trainer
from swmd_spark.columns import TEXT
from swmd_spark.documents.class_table import ClassTable
from swmd_spark.documents.features import named_features
from swmd_spark.documents.inputs import Input, of_contents
from swmd_spark.documents.row_counts import account
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.settings.commands import TrainOptions
from swmd_spark.settings.sparse import TrainSparseOptions
from swmd_spark.storage.output import Target
from swmd_spark.training.checkpoint_folder import SavedCheckpoint, remove_checkpoints
from swmd_spark.training.run import Run
from swmd_spark.training.tuning import load_optuna


def _fit_and_write(
    job: Job, options: TrainOptions | TrainSparseOptions, target: Target, source: Input, trainer: Trainer | BlendTrainer
) -> Fitted:
    run = Run(lambda key: SavedCheckpoint(job.engine, target.place, options, key), options.budget)
    fitted = fit_model(job.engine, source, trainer, run)
    job.facts |= fitted.summary()
    job.settings |= fitted.report.settings
    with job.writing(target, [fitted.row_counts]) as draft, job.engine.stage("Writing the model"):
        write_model(fitted.model, draft)
    remove_checkpoints(target.place)
    return fitted


def _describe_held_out(fitted: Fitted) -> str:
    scores = fitted.held_out_scores
    if not fitted.model.calibrated:
        return "Its confidence is uncalibrated, until it is trained with a hundred or more labelled rows."
    if scores is None:
        return "No rows were held out."
    error = f"Held-out error: {scores.error:.2%}."
    return f"{error} Micro F1: {scores.micro_f1:.4f}." if fitted.model.form.multilabel else error


def train(job: Job, options: TrainOptions) -> str:
    if not options.pairs and options.method != "idf":
        return _train_classifier(job, options)
    from swmd_spark.app.train_matching import train_idf, train_on_pairs

    return train_on_pairs(job, options) if options.pairs else train_idf(job, options)


def _read_training_rows(job: Job, options: TrainOptions) -> Input:
    def read(needs_labels: bool) -> Input:
        return job.read_input(options, needs_labels=needs_labels, features=named_features(options.feature_columns))

    if not options.classes:
        return read(needs_labels=True)
    if options.input:
        return read_partly_labelled(read, options)
    if options.where or options.feature_columns:
        raise InputError("--where and --feature-columns apply to --input. Give that too, or leave them out.")
    nothing = of_contents(job.engine, pa.array([], TEXT), text_columns=options.text_names)
    return with_label_lists(nothing) if options.label_separator else nothing


def _train_classifier(job: Job, options: TrainOptions) -> str:
    from swmd_spark.classify.blend_trainer import trainer_for
    from swmd_spark.classify.knn_training import KNNReport
    from swmd_spark.training.distance.trials import open_settings
    from swmd_spark.training.encoder import network

    target = job.target()
    if options.tune:  # refuse now what would fail after the documents were read
        load_optuna()
        open_settings(options)
    if options.fine_tune:
        network.load_library()
    table = ClassTable.read(job.engine, options.classes, options.label_column) if options.classes else None
    source = _read_training_rows(job, options)

    fitted = _fit_and_write(job, options, target, source, trainer_for(job.engine, options, table=table))

    report = fitted.report
    assert isinstance(report, KNNReport)
    kind = f"{options.method}, {len(fitted.model.classes)} classes, k = {report.vote.k}"
    lines = [f"Wrote a model ({kind}) to {target.place}. {_describe_held_out(fitted)}"]
    if cascade := fitted.cascade_report:
        lines.append(
            f"Its quick stage answers {cascade.held_out_quick_share:.0%} of those rows, and the error is then "
            f"{cascade.held_out_error:.2%}."
        )
    if fitted.fine_tuning_report:
        lines.append(fitted.fine_tuning_report.describe())
    if report.tuning:
        chosen = " ".join(f"{option_name(name)} {value}" for name, value in report.settings.items())
        lines.append(f"The best of {len(report.tuning['trials'])} trials had {chosen}.")
    if options.input:
        lines.append(account([fitted.row_counts]))
    if fitted.description_report and (count := fitted.description_report.unlabelled_rows):
        lines.append(f"{count:,} of the rows that were used have no label.")
    return "\n".join(lines)


def train_sparse(job: Job, options: TrainSparseOptions) -> str:
    from swmd_spark.classify.linear_training import LinearReport, LinearTrainer

    target = job.target()
    if options.tune:
        load_optuna()
    trainer = LinearTrainer.of(job.engine, options, options.seed)
    source = job.read_input(options, needs_labels=True, tree_column=options.trees)

    fitted = _fit_and_write(job, options, target, source, trainer)

    assert isinstance(fitted.report, LinearReport)
    training = fitted.report.training
    kept = training.model.words_kept
    total = len(training.model.words)
    lines = [
        f"Wrote a sparse model ({len(fitted.model.classes)} classes) to {target.place}.",
        f"{training.strengths} keeps {kept:,} of {total:,} words ({kept / total:.1%}). {_describe_held_out(fitted)}",
        account([fitted.row_counts]),
    ]
    return "\n".join(lines)
