"""`swmd index`"""

from swmd_spark.app.choosing_distance import open_index
from swmd_spark.app.job import Job
from swmd_spark.documents.inputs import read_ids
from swmd_spark.documents.metadata import kept_types
from swmd_spark.documents.row_counts import account
from swmd_spark.index import changes as index_changes
from swmd_spark.index.changes import Changed
from swmd_spark.index.index import Index
from swmd_spark.io.places import Place
from swmd_spark.settings.commands import IndexOptions


def _build(job: Job, options: IndexOptions, _: Place) -> str | None:
    target, source = job.target(), job.read_input(options)
    racing = options.append or options.upsert
    if not (done := index_changes.build(job, target, options, source, options.batch, racing=racing)):
        return None
    return f"Wrote an index of {done.documents['total']:,} documents to {target.place}.\n{account(done.input_counts)}"


def _add(job: Job, options: IndexOptions, place: Place) -> str | None:
    existing = open_index(job.engine, place, options)
    keep = dict.fromkeys(options.kept_names, "Check --keep-columns.")
    keep |= dict.fromkeys(kept_types(existing.types(job.engine)), "The index keeps it, so new documents need it too.")
    source = job.read_input(options, keep=keep)
    if not (done := index_changes.add(job, existing, source, options.batch, replacing=options.upsert)):
        return None
    counts = done.documents
    said = f"Added {counts['added']:,} documents to {place}, which now has {counts['total']:,}; "
    said += f"{counts['replaced']:,} were replaced, and " if options.upsert else ""
    said += f"{counts['already_there']:,} were there already."
    said += f" {counts['deleted']:,} were deleted, since their new rows are rejected." if counts.get("deleted") else ""
    return _with_account(said, done)


def _delete(job: Job, options: IndexOptions, place: Place) -> str | None:
    existing, ids = Index.open(place), read_ids(job.engine, options.input, options.where, options)
    if not (done := index_changes.delete(job, existing, ids)):
        return None
    deleted, missing, total = (done.documents[name] for name in ("deleted", "not_there", "total"))
    said = f"Deleted {deleted:,} documents from {place}, which now has {total:,}; {missing:,} were not there."
    return _with_account(said + " They stay on disk until --compact." * bool(deleted), done)


def _compact(job: Job, _: IndexOptions, place: Place) -> str | None:
    done = index_changes.compact(job, Index.open(place))
    return done and f"{place} now has its {done.documents['total']:,} documents in one part."


def _with_account(said: str, done: Changed) -> str:
    said += f" This run's summary and rejects are in {done.folder}." if done.folder else ""
    return f"{said}\n{account(done.input_counts)}"


def index(job: Job, options: IndexOptions) -> str:
    place = job.engine.locate(options.output)

    def attempt() -> str | None:
        if options.delete or options.compact:
            return (_delete if options.delete else _compact)(job, options, place)
        return (_add if (options.append or options.upsert) and not place.is_empty() else _build)(job, options, place)

    return index_changes.until_done(place, attempt)
