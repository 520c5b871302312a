"""`swmd index`"""

from swmd_spark.app.choosing_distance import chosen_distance, open_index
from swmd_spark.app.job import Job
from swmd_spark.files.output import Target, recover
from swmd_spark.files.places import Place
from swmd_spark.models.index import Index
from swmd_spark.settings.commands import IndexOptions
from swmd_spark.steps.tally import account


def _build(job: Job, options: IndexOptions, target: Target) -> str | None:
    """Write a new index. Under --append, return None if another run started it first."""
    engine, source = job.engine, job.read_input(options)
    distance, (prepared,) = chosen_distance(engine, options).prepare(engine, [source])
    job.facts["documents"] = {"added": prepared.corpus.count, "already_there": 0, "total": prepared.corpus.count}
    with job.draft(target.place) as draft:
        with engine.stage("Writing the index"):
            Index.write(draft, distance, prepared.corpus, options.batch)
        job.complete(draft, [prepared.tally])
        if not options.append:
            target.publish(draft)
        elif not draft.claim(target.place):
            return None
    return f"Wrote an index of {prepared.corpus.count:,} documents to {target.place}.\n{account([prepared.tally])}"


def _append(job: Job, options: IndexOptions, place: Place) -> str | None:
    """Add to an index. Return None if another run added to it first."""
    engine, existing = job.engine, open_index(job.engine, place, options)
    addition = existing.compare(engine, job.read_input(options))
    added, repeated = addition.fresh.count, addition.tally.used - addition.fresh.count
    total = existing.total("documents") + added
    job.facts["documents"] = {"added": added, "already_there": repeated, "total": total}
    outcome = f"Added {added:,} documents to {place}, which now has {total:,}; {repeated:,} were there already."
    if existing.is_news(engine, addition):
        with job.draft(existing.next_place) as draft:
            with engine.stage("Writing the addition"):
                existing.write_addition(draft, addition, options.batch)
            job.complete(draft, [addition.tally])
            if not existing.commit(draft):
                return None
        outcome += f" This run's summary and rejects are in {existing.next_place}."
    return f"{outcome}\n{account([addition.tally])}"


def index(job: Job, options: IndexOptions) -> str:
    place, outcome = job.engine.locate(options.output), None
    while outcome is None:
        recover(place)
        extend = options.append and not place.is_empty()
        outcome = _append(job, options, place) if extend else _build(job, options, job.target())
    return outcome
