"""`swmd index`"""

from contextlib import AbstractContextManager

from swmd_spark.app.choosing_distance import open_index
from swmd_spark.app.job import Job
from swmd_spark.documents.inputs import read_ids
from swmd_spark.documents.metadata import metadata_field_types
from swmd_spark.documents.row_counts import account
from swmd_spark.index import changes
from swmd_spark.index.changes import Change
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import Place
from swmd_spark.settings.commands import IndexOptions
from swmd_spark.storage.output import Draft


class _JobWriter:
    def __init__(self, job: Job) -> None:
        self.engine = job.engine
        self._job = job

    def draft(self, beside: Place) -> AbstractContextManager[Draft]:
        return self._job.draft(beside)

    def complete(self, draft: Draft, change: Change) -> None:
        self._job.facts["documents"] = change.documents.as_dict()
        self._job.complete(draft, change.input_counts)


def index(job: Job, options: IndexOptions) -> str:
    place = job.engine.locate(options.output)

    def attempt() -> str | None:
        if options.delete:
            return _delete(job, options, place)
        if options.compact:
            return _compact(job, options, place)
        if (options.append or options.upsert) and not place.is_empty():
            return _add(job, options, place)
        return _build(job, options)

    return changes.until_done(place, attempt)


def _build(job: Job, options: IndexOptions) -> str | None:
    target = job.target()
    source = job.read_input(options)
    racing = options.append or options.upsert
    change = changes.build(
        _JobWriter(job), target, options, source, options.batch, passages=options.passages, racing=racing
    )
    if change is None:
        return None
    return f"Wrote an index of {change.documents.total:,} documents to {target.place}.\n{account(change.input_counts)}"


def _add(job: Job, options: IndexOptions, place: Place) -> str | None:
    existing = open_index(job.engine, place, options)
    if options.passages:
        existing.require_passages()
    keep = dict.fromkeys(options.metadata_names, "Check --keep-columns.")
    keep |= dict.fromkeys(
        metadata_field_types(existing.types(job.engine)), "The index keeps it, so new documents need it too."
    )
    source = job.read_input(options, keep=keep, remembered=existing.text_columns)
    change = changes.add(_JobWriter(job), existing, source, options.batch, replacing=options.upsert)
    if change is None:
        return None
    counts = change.documents
    message = f"Added {counts.added:,} documents to {place}, which now has {counts.total:,}; "
    if options.upsert:
        message += f"{counts.replaced:,} were replaced, and "
    message += f"{counts.already_there:,} were there already."
    if counts.deleted:
        message += f" {counts.deleted:,} were deleted, since their new rows are rejected."
    return _with_account(message, change)


def _delete(job: Job, options: IndexOptions, place: Place) -> str | None:
    existing = StoredIndex.open(place)
    ids = read_ids(job.engine, options.input, options.where, options)
    change = changes.delete(_JobWriter(job), existing, ids)
    if change is None:
        return None
    counts = change.documents
    message = f"Deleted {counts.deleted:,} documents from {place}, which now has {counts.total:,}; "
    message += f"{counts.not_there:,} were not there."
    if counts.deleted:
        message += " They stay on disk until --compact."
    return _with_account(message, change)


def _compact(job: Job, options: IndexOptions, place: Place) -> str | None:
    existing = StoredIndex.open(place)
    if options.passages:
        existing.require_passages()
    change = changes.compact(_JobWriter(job), existing)
    if change is None:
        return None
    return f"{place} now has its {change.documents.total:,} documents in one part."


def _with_account(message: str, change: Change) -> str:
    if change.folder:
        message += f" This run's summary and rejects are in {change.folder}."
    return f"{message}\n{account(change.input_counts)}"
