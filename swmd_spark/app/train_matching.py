"""`swmd train --method idf`"""

from dataclasses import replace

from swmd_spark.app.job import Job
from swmd_spark.errors import InputError
from swmd_spark.models.distance import Distance
from swmd_spark.models.idf import learn_idf
from swmd_spark.models.matching import write_matching_model
from swmd_spark.settings.commands import TrainOptions
from swmd_spark.steps.tally import account


def train_idf(job: Job, options: TrainOptions) -> str:
    engine, target, source = job.engine, job.target(), job.read_input(options)
    plain = Distance.plain(engine, options, learning=True)
    words, (prepared,) = replace(plain, context=None).prepare(engine, [source])  # no text needs to be encoded
    if not prepared.corpus.count:
        raise InputError(f"No document is left to learn from. {account([prepared.tally])} Check --input and --where.")
    plain = replace(words.whole(), context=plain.context)
    distance = learn_idf(engine, plain, prepared.corpus, context_weight=options.context_weight)
    engine.progress.in_force["context"] = plain.context.embedder.provenance.spec if plain.context else "none"
    with job.writing(target, [prepared.tally]) as draft, engine.stage("Writing the model"):
        write_matching_model(draft, distance)
    return f"Wrote a model (idf, {len(distance.words):,} words) to {target.place}.\n{account([prepared.tally])}"
