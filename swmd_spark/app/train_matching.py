"""`swmd train --method idf` and `swmd train --pairs`"""

from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.app.listed_pairs import describe_metrics
from swmd_spark.documents.row_counts import account
from swmd_spark.errors import InputError
from swmd_spark.search.distance import Distance
from swmd_spark.search.idf import learn_idf
from swmd_spark.search.matching import write_matching_model
from swmd_spark.search.pair_tables import read_pair_table
from swmd_spark.settings.commands import TrainOptions
from swmd_spark.training.checkpoint_folder import SavedCheckpoint, remove_checkpoints
from swmd_spark.training.run import Run


def train_idf(job: Job, options: TrainOptions) -> str:
    engine = job.engine
    target = job.target()
    source = job.read_input(options)
    plain = Distance.plain(engine, options, learning=True)
    plain, (prepared,) = plain.prepare(engine, [source], encode=False)
    if not prepared.corpus.count:
        raise InputError(
            f"No document is left to learn from. {account([prepared.row_counts])} Check --input and --where."
        )
    distance = learn_idf(engine, plain, prepared.corpus, context_weight=options.context_weight)
    job.facts["context_weight"] = distance.context.weight if distance.context else 0.0
    with job.writing(target, [prepared.row_counts]) as draft, engine.stage("Writing the model"):
        write_matching_model(draft, distance, source.text_columns)
    return f"Wrote a model (idf, {len(distance.words):,} words) to {target.place}.\n{account([prepared.row_counts])}"


def train_on_pairs(job: Job, options: TrainOptions) -> str:
    from swmd_spark.training.pairs.fitting import fit_to_pairs

    engine = job.engine
    target = job.target()
    table = read_pair_table(engine, options, targets=True)
    documents = job.read_input(options) if options.input else None
    run = Run(lambda key: SavedCheckpoint(engine, target.place, options, key))
    fit = fit_to_pairs(engine, table, documents, options, run)
    threshold = fit.threshold.value
    job.settings["method"] = "swmd"
    job.facts |= {
        "threshold": threshold,
        "drawn_pairs": fit.drawn_pairs,
        "context_weight": fit.distance.context.weight if fit.distance.context else 0.0,
        "convergence": fit.convergence,
        "resumed": fit.resumed,
    }
    if fit.metrics:
        job.facts["metrics"] = fit.metrics
    else:
        engine.progress.warn("No pairs were held out, so the threshold is from those that the distance was fitted to.")
    with job.writing(target, fit.input_counts) as draft, engine.stage("Writing the model"):
        write_matching_model(draft, fit.distance, documents.text_columns if documents else (), threshold)
    remove_checkpoints(target.place)

    lines = [f"Wrote a model to {target.place}. Two texts match up to a distance of {threshold:.4g}."]
    if fit.drawn_pairs:
        lines.append(f"All the pairs are matches, so {fit.drawn_pairs:,} others were drawn from the texts.")
    if fit.metrics:
        lines += _describe_held_out(fit.metrics)
    return "\n".join([*lines, account(fit.input_counts)])


def _describe_held_out(metrics: dict[str, Any]) -> list[str]:
    ranking = describe_metrics({name: metrics[name] for name in ("auc", "spearman") if name in metrics})
    decisions = describe_metrics({name: metrics[name] for name in ("precision", "recall", "f1")})
    on_pairs = f"On {metrics['rows']:,} held-out pairs: {ranking}"
    if metrics["searched_texts"]:
        return [on_pairs, f"In a search for the matches of {metrics['searched_texts']:,} held-out texts: {decisions}"]
    return [
        f"{on_pairs} {decisions}",
        "Most listed matches lie behind many unlisted texts, which may match too, so a search could not be scored.",
    ]
