"""`swmd train --method idf` and `swmd train --pairs`"""

from dataclasses import replace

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
    engine, target, source = job.engine, job.target(), job.read_input(options)
    plain = Distance.plain(engine, options, learning=True)
    words, (prepared,) = replace(plain, context=None).prepare(engine, [source])  # no text needs to be encoded
    if not prepared.corpus.count:
        raise InputError(
            f"No document is left to learn from. {account([prepared.row_counts])} Check --input and --where."
        )
    plain = replace(words.whole(), context=plain.context)
    distance = learn_idf(engine, plain, prepared.corpus, context_weight=options.context_weight)
    engine.progress.in_force["context"] = plain.context.embedder.provenance.spec if plain.context else "none"
    with job.writing(target, [prepared.row_counts]) as draft, engine.stage("Writing the model"):
        write_matching_model(draft, distance)
    return f"Wrote a model (idf, {len(distance.words):,} words) to {target.place}.\n{account([prepared.row_counts])}"


def train_on_pairs(job: Job, options: TrainOptions) -> str:
    from swmd_spark.training.pairs.fitting import fit_to_pairs

    engine, target = job.engine, job.target()
    table, documents = (
        read_pair_table(engine, options, targets=True),
        job.read_input(options) if options.input else None,
    )
    run = Run(lambda key: SavedCheckpoint(engine, target.place, options, key))
    distance, threshold, input_counts = fit_to_pairs(engine, table, documents, options, run)
    with job.writing(target, input_counts) as draft, engine.stage("Writing the model"):
        write_matching_model(draft, distance, threshold)
    remove_checkpoints(target.place)

    lines = [f"Wrote a model to {target.place}. Two texts match up to a distance of {threshold:.4g}."]
    if drawn := job.facts["drawn_pairs"]:
        lines.append(f"All the pairs are matches, so {drawn:,} others were drawn from the texts.")
    if metrics := job.facts.get("metrics"):
        lines.append(f"On {metrics['rows']:,} held-out pairs: {describe_metrics(metrics)}")
    return "\n".join([*lines, account(input_counts)])
