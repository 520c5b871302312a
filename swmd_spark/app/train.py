"""`swmd train`"""

from dataclasses import asdict

from swmd_spark.app import vocabulary
from swmd_spark.app.job import Job, account
from swmd_spark.distributed import training
from swmd_spark.distributed.classes import find_classes
from swmd_spark.settings.commands import TrainOptions
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.storage.models import write_model


def train(job: Job, options: TrainOptions) -> str:
    target = job.target()
    source = job.read_documents("input", options.input, options.where, options, needs_labels=True)
    basis = vocabulary.plain(job, options)
    find_classes(source.rows.where("reason IS NULL"))  # refuses a single class before any word is encoded
    plain, (prepared,) = vocabulary.prepare(job, basis, [source])
    corpus = prepared.corpus
    classes = find_classes(corpus.documents, job.progress)

    trained = training.train(
        job.cluster, corpus, plain.lexicon, classes, options.only(TrainingSettings), options.gradients
    )

    job.facts |= {"classes": classes.to_pylist(), "vote": asdict(trained.vote), "convergence": trained.report}
    with job.writing(target, [prepared.tally]) as draft, job.cluster.stage("Writing the model"):
        write_model(draft, trained.distance, trained.vote, classes, corpus.documents)
    error = trained.report.get("held_out_error")
    score = "No rows were held out." if error is None else f"Held-out error: {error:.2%}."
    return (
        f"Wrote a model ({options.method}, {len(classes)} classes, k = {trained.vote.k}) to {target.place}. {score}\n"
        + account([prepared.tally])
    )
