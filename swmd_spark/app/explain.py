"""`swmd explain`"""

from swmd_spark.app.job import Job
from swmd_spark.app.predict import find_model, open_model, write_predictions
from swmd_spark.errors import InputError
from swmd_spark.files.output import Target
from swmd_spark.kernels import warming
from swmd_spark.models.chosen import has_distance
from swmd_spark.models.distance import Distance
from swmd_spark.models.model import Model
from swmd_spark.settings.explaining import ExplainOptions
from swmd_spark.steps.inputs import read_pairs
from swmd_spark.steps.pairs import resolve_pairs
from swmd_spark.steps.tally import account


def _explain_pairs(job: Job, options: ExplainOptions, distance: Distance, target: Target) -> str:
    engine, source, listed = job.engine, job.read_input(options), read_pairs(job.engine, str(options.pairs))
    distance, (prepared,) = distance.prepare(engine, [source])
    pairs, tally = resolve_pairs(engine, listed, prepared.source)
    job.facts["exact"], tallies = True, [prepared.tally, tally]
    with job.writing(target, tallies) as draft, engine.stage("Writing flows"):
        distance.flows(engine, pairs).write(draft.place / "flows")
    return f"Wrote the flows of {tally.used:,} pairs to {target.place / 'flows'}.\n{account(tallies)}"


def _explain_labels(job: Job, options: ExplainOptions, model: Model, target: Target) -> str:
    result = model.classify(job.engine, source := job.read_input(options))
    with job.writing(target, [result.tally]) as draft:
        write_predictions(job, draft, result, source.labelled)
        for name, table in result.explanations(job.engine):
            with job.engine.stage(f"Writing {name}"):
                table.write(draft.place / name)
    return f"Wrote {result.tally.used:,} predictions, and their reasons, to {target.place}.\n{account([result.tally])}"


def explain(job: Job, options: ExplainOptions) -> str:
    target = job.target()
    if not options.pairs:
        _, model = open_model(job, options)
        warming.prepare(*["flows"] * bool(model.vote))
        return _explain_labels(job, options, model, target)
    if not has_distance(saved := find_model(job, options)):
        raise InputError(
            f"--pairs asks why documents are close, and the {saved.kind.replace('_', ' ')} {saved.place} has no "
            "distance. Leave out --pairs, or give --model the output of `swmd train`."
        )
    warming.prepare("flows")
    distance = Distance.read(saved).reopened(job.engine, "model", options.moved_vectors)
    return _explain_pairs(job, options, distance, target)
