"""`swmd explain`"""

from swmd_spark.app.job import Job
from swmd_spark.app.listed_pairs import distance_for_pairs, prepare_listed
from swmd_spark.app.predict import find_model, open_model, write_predictions
from swmd_spark.app.search import explain_hits
from swmd_spark.classify.model import Model
from swmd_spark.documents.row_counts import account
from swmd_spark.kernels import warming
from swmd_spark.settings.commands import ExplainOptions
from swmd_spark.storage.output import Target


def _explain_pairs(job: Job, options: ExplainOptions, target: Target) -> str:
    warming.prepare("flows")
    engine = job.engine
    distance = distance_for_pairs(job, find_model(job, options), options.moved_vectors)
    distance, pairs, _, input_counts = prepare_listed(job, options, distance)
    job.facts["exact"] = True
    with job.writing(target, input_counts) as draft, engine.stage("Writing flows"):
        distance.flows(engine, pairs).write(draft.place / "flows")
    return f"Wrote the flows of {pairs.count:,} pairs to {target.place / 'flows'}.\n{account(input_counts)}"


def _explain_labels(job: Job, options: ExplainOptions, model: Model, target: Target) -> str:
    source = job.read_input(options, features=model.feature_columns)
    result = model.classify(job.engine, source, explained=True)
    job.facts |= result.summary()
    with job.writing(target, [result.row_counts]) as draft:
        write_predictions(job, draft, result, source.labelled)
        for name, table in result.explanations(job.engine):
            with job.engine.stage(f"Writing {name}"):
                table.write(draft.place / name)
    counts = result.row_counts
    return f"Wrote {counts.used:,} predictions, and their reasons, to {target.place}.\n{account([counts])}"


def explain(job: Job, options: ExplainOptions) -> str:
    target = job.target()
    if options.index:
        return explain_hits(job, options, target)
    if options.pairs:
        return _explain_pairs(job, options, target)
    _, model = open_model(job, options)
    if model.vote:
        warming.prepare("flows")
    return _explain_labels(job, options, model, target)
