"""`swmd dedup`"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from swmd_spark.app.choosing_distance import open_index
from swmd_spark.app.job import Job
from swmd_spark.columns import Batch, Columns, Types, in_order
from swmd_spark.dedup.deduplicate import Duplicates, chosen_match, find_duplicates
from swmd_spark.dedup.texts import Indexed
from swmd_spark.documents.column_finder import ColumnFinder
from swmd_spark.documents.inputs import Input, as_documents, open_documents
from swmd_spark.documents.metadata import METADATA, fields_of, metadata_field_types, output_names
from swmd_spark.documents.row_counts import account
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM, Rows
from swmd_spark.errors import InputError
from swmd_spark.index.index import StoredIndex
from swmd_spark.index.layout import steadily
from swmd_spark.io import headers, parquet
from swmd_spark.io.parquet_input import in_nanoseconds, nanoseconds_column
from swmd_spark.io.places import Place
from swmd_spark.report.thresholds import PAGE, duplicates_page
from swmd_spark.settings.dedup import MEANING, DedupOptions
from swmd_spark.storage.output import Target

_NO_LABEL = "_swmd_no_label"  # a label is a column like any other here, whatever its type
_ROW_BYTES = 1000  # a guess, for the number of files


class _Columns(NamedTuple):
    """The input's own columns."""

    fields: dict[str, str]  # the field of the metadata that has each
    stored_fields: dict[str, str]  # the same, but for timestamps whose nanoseconds are in a field of their own
    stored_types: Types  # of those that the engines carry in another type


def dedup(job: Job, options: DedupOptions) -> str:
    target = job.target()
    options = replace(options, match=chosen_match(job.engine, options))
    if not options.index:
        return _dedup(job, options, target, None)
    place = job.engine.locate(options.index)

    def with_index() -> str:
        index = open_index(job.engine, place, options) if options.match == MEANING else StoredIndex.open(place)
        return _dedup(job, options, target, index)

    return steadily(place, with_index)


def _dedup(job: Job, options: DedupOptions, target: Target, index: StoredIndex | None) -> str:
    engine = job.engine
    remembered = index.text_columns if index else job.model_text_columns()
    source, columns = _read_whole(engine, options, remembered)
    job.record_text_columns(source)
    found = find_duplicates(engine, source, _other_set(engine, options, index, remembered), options, options.seed)
    job.facts["duplicates"] = found.summary()
    with job.writing(target, found.input_counts) as draft, engine.stage("Writing rows"):
        _write_kept(engine, draft.place / "kept", found, columns)
        _write_clusters(draft.place / "clusters", found, columns.fields, options)
        review = found.review if options.against or options.index else found.review.drop("other_in")
        review.in_files(found.review_count, ["id", "distance", "other_id", "differences"]).write(draft.place / "review")
        (draft.place / PAGE).write(duplicates_page(found, options.input).encode(errors="replace"))
        if index:
            index.require_standing()
    return f"{_outcome(found, options, target.place)}\n{account(found.input_counts)}"


def _outcome(found: Duplicates, options: DedupOptions, place: Place) -> str:
    line = f"Kept {found.kept:,} rows in {place / 'kept'}, and dropped {found.dropped:,}"
    if other := options.against or options.index:
        line += f" ({found.dropped_for_other_set:,} repeat {other})"
    if found.threshold:
        line += f", at a distance of up to {found.threshold.max_distance:.3g}"
    return f"{line}. Close pairs in review/, not merged: {found.review_count:,}. See {place / PAGE}."


def _read_whole(engine: Engine, options: DedupOptions, remembered: tuple[str, ...]) -> tuple[Input, _Columns]:
    """Read --input with all its columns."""
    table, options = open_documents(engine, "input", options.input, options, remembered)
    table = table.with_nanoseconds(engine)
    finder = ColumnFinder(table, "input")
    finder.metadata(dict.fromkeys(options.metadata_names, "Check --keep-columns."), (), {})
    finder.metadata(dict.fromkeys(options.within_names, "Check --within."), (), {})
    names = [name for name in table.types if name != PROBLEM]
    # An empty file has no columns, and so lacks none.
    preferred = [preference.column for preference in options.preferences if preference.column]
    needed = names or [*options.content_names, *options.within_names, *preferred]
    settings = replace(options, label_column=_NO_LABEL)
    source = as_documents(engine, table, "input", settings, options.where, needed=dict.fromkeys(needed, ""))
    fields = list(metadata_field_types(source.rows.types))
    if len(fields) < len(names):
        raise InputError("Two columns of --input have names too alike to keep both, as id and input_id do. Rename one.")
    field_of = dict(zip(names or needed[:1], fields, strict=False))
    whole = {name: field_of.pop(nanoseconds_column(name)) for name in in_nanoseconds(table.stored_types)}
    return source, _Columns(field_of, field_of | whole, table.stored_types)


def _other_set(
    engine: Engine, options: DedupOptions, index: StoredIndex | None, remembered: tuple[str, ...]
) -> Input | Indexed | None:
    where = options.against_where
    if index:
        index = index.before(options.before_batch) if options.before_batch else index
        return Indexed(index.distance, index.corpus(engine, where), index.texts(engine, where))
    if not options.against:
        return None
    table, options = open_documents(engine, "against", options.against, options, remembered)
    needed = dict.fromkeys(options.within_names, "Check --within.")
    return as_documents(engine, table, "against", replace(options, label_column=_NO_LABEL), where, needed=needed)


def _write_kept(engine: Engine, folder: Place, found: Duplicates, columns: _Columns) -> None:
    rows = found.rows.where("match", None).select("id", "number", METADATA)
    if not columns.stored_types:
        _flat(rows.in_files(found.kept, ["id", "number"], _ROW_BYTES), [], columns.fields).write(folder)
        return

    def as_file(batch: Batch) -> Iterator[bytes]:
        """Spark cannot write durations, time zones and the like, so Arrow writes the files on either engine."""
        values = fields_of(in_order(batch, ["id", "key"])[METADATA])
        table = pa.table({name: values[field] for name, field in columns.stored_fields.items()})
        yield parquet.file_content(parquet.with_stored_types(table, columns.stored_types))

    rows = rows.select("id", METADATA, key="number")
    if not found.kept:
        (folder / "part-00000.parquet").write_pieces(as_file(pa.schema(rows.types).empty_table()))
        return
    engine.files.write(rows, 1 + found.kept * _ROW_BYTES // parquet.FILE_BYTES, as_file, folder, ".parquet")


def _write_clusters(folder: Place, found: Duplicates, fields: Mapping[str, str], options: DedupOptions) -> None:
    columns = ["id", "kept_id", "distance", "cluster_size"]
    if options.against or options.index:
        columns.append("kept_in")
    rows = found.rows.where("id", None, equal=False).select(*columns, "number", METADATA, reason="match")
    columns.append("reason")
    named = filter(None, (headers.match(name, fields) for name in options.metadata_names))
    carried = {name: fields[own] for name, own in output_names(named, columns).items()}
    rows = rows if carried else rows.drop(METADATA)
    rows = rows.in_files(found.kept + found.dropped, ["kept_id", "distance", "id", "number"])
    _flat(rows, columns, carried).write(folder)


def _flat(rows: Rows, columns: list[str], fields: Mapping[str, str]) -> Rows:
    """Return some columns, and then fields of the metadata under the names given."""
    kinds = metadata_field_types(rows.types)
    types = {name: rows.types[name] for name in columns} | {name: kinds[field] for name, field in fields.items()}

    def work(batch: Batch) -> list[Columns]:
        values = fields_of(batch[METADATA]) if fields else {}
        return [{name: batch[name] for name in columns} | {name: values[field] for name, field in fields.items()}]

    return rows.map(work, types)
