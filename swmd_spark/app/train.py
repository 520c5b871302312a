"""`swmd train` and `swmd train-sparse`"""

from swmd_spark.app.job import Job
from swmd_spark.classify.classifier import Trainer
from swmd_spark.classify.model import Model
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import account
from swmd_spark.settings.commands import TrainOptions
from swmd_spark.settings.sparse import TrainSparseOptions
from swmd_spark.storage.output import Target
from swmd_spark.training.checkpoint_folder import SavedCheckpoint, remove_checkpoints
from swmd_spark.training.run import Run
from swmd_spark.training.tuning import load_optuna


def _fit_and_write(
    job: Job, options: TrainOptions | TrainSparseOptions, target: Target, source: Input, recipe: Trainer
) -> tuple[Model, str]:
    """Return the model, and the account of the rows."""
    run = Run(lambda key: SavedCheckpoint(job.engine, target.place, options, key), options.budget)
    model, row_counts = Model.fit(job.engine, source, recipe, run)
    with job.writing(target, [row_counts]) as draft, job.engine.stage("Writing the model"):
        model.write(draft)
    remove_checkpoints(target.place)
    return model, account([row_counts])


def _micro_f1(job: Job) -> str:
    """Say how several labels a row did on held-out rows, if there are several."""
    found = job.facts.get("held_out_micro_f1")
    return "" if found is None else f" Micro F1: {found:.4f}."


def train(job: Job, options: TrainOptions) -> str:
    if not options.pairs and options.method != "idf":
        return _train_classifier(job, options)
    from swmd_spark.app.train_matching import train_idf, train_on_pairs

    return train_on_pairs(job, options) if options.pairs else train_idf(job, options)


def _train_classifier(job: Job, options: TrainOptions) -> str:
    from swmd_spark.classify.knn_training import KNNTrainer
    from swmd_spark.training.distance.trials import open_settings

    target = job.target()
    if options.tune:  # refuse now what would fail after the documents were read
        load_optuna()
        open_settings(options)
    source = job.read_input(options, needs_labels=True)

    model, rows = _fit_and_write(job, options, target, source, KNNTrainer.of(job.engine, options))

    facts = job.facts
    error = (
        facts["blend"].get("held_out_errors", {}).get("blend")
        if model.blend
        else facts["convergence"].get("held_out_error")
    )
    score = "No rows were held out." if error is None else f"Held-out error: {error:.2%}."
    kind = f"{options.method}, {len(model.classes)} classes, k = {facts['vote']['k']}"
    lines = [f"Wrote a model ({kind}) to {target.place}. {score}{_micro_f1(job)}"]
    if study := facts.get("tuning"):
        chosen = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in study["chosen"].items())
        lines.append(f"The best of {len(study['trials'])} trials had {chosen}.")
    return "\n".join([*lines, rows])


def train_sparse(job: Job, options: TrainSparseOptions) -> str:
    from swmd_spark.classify.linear_training import LinearTrainer
    from swmd_spark.training.sparse.penalties import Strengths

    target = job.target()
    if options.tune:
        load_optuna()
    recipe = LinearTrainer.of(job.engine, options, options.seed)
    source = job.read_input(options, needs_labels=True, tree_column=options.trees)

    model, rows = _fit_and_write(job, options, target, source, recipe)

    words, error = job.facts["words"], job.facts["tuning"]["held_out_error"]
    kept = f"keeps {words['kept']:,} of {words['total']:,} words ({words['share_kept']:.1%})."
    score = "" if error is None else f" Held-out error: {error:.2%}."
    wrote = f"Wrote a sparse model ({len(model.classes)} classes) to {target.place}."
    return "\n".join([wrote, f"{Strengths(**job.facts['strengths'])} {kept}{score}{_micro_f1(job)}", rows])
