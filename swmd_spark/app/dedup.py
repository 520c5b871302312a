"""`swmd dedup`"""

from collections.abc import Mapping
from dataclasses import replace

from swmd_spark.app.choosing_distance import open_index
from swmd_spark.app.job import Job
from swmd_spark.columns import Batch, Columns
from swmd_spark.dedup.clusters import CLUSTER_COLUMNS
from swmd_spark.dedup.deduplicate import Duplicates, Indexed, find_duplicates
from swmd_spark.documents.inputs import ColumnFinder, Input, as_documents
from swmd_spark.documents.metadata import KEPT, fields_of, kept_types, output_names
from swmd_spark.documents.reading import open_table
from swmd_spark.documents.row_counts import account, with_ids
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM, Rows, Source
from swmd_spark.errors import InputError
from swmd_spark.index.index import Index, steadily
from swmd_spark.io import headers
from swmd_spark.report.thresholds import PAGE, threshold_page
from swmd_spark.settings.dedup import DedupOptions
from swmd_spark.storage.output import Draft, Target

_NO_LABEL = "_swmd_no_label"  # a label is a column like any other here, whatever its type
_ROW_BYTES = 1000  # a guess, for the number of files


def dedup(job: Job, options: DedupOptions) -> str:
    target = job.target()
    if not options.index:
        return _dedup(job, options, target, None)
    place = job.engine.locate(options.index)
    return steadily(place, lambda: _dedup(job, options, target, open_index(job.engine, place, options)))


def _dedup(job: Job, options: DedupOptions, target: Target, index: Index | None) -> str:
    engine = job.engine
    source, fields = _read_whole(engine, options)
    found = find_duplicates(engine, source, _other_set(engine, options, index), options, options.seed)
    job.facts["duplicates"] = facts = found.facts
    with job.writing(target, found.input_counts) as draft, engine.stage("Writing rows"):
        _write(draft, found, fields, options)
        if index:
            index.require_standing()
    repeats = (
        f" ({facts['dropped_for_other_set']:,} repeat {other})" if (other := options.against or options.index) else ""
    )
    return (
        f"Kept {facts['kept']:,} rows in {target.place / 'kept'}, and dropped {facts['dropped']:,}{repeats}, at a "
        f"distance of up to {facts['max_distance']:.3g}. To choose another, see {target.place / PAGE}.\n"
        f"{account(found.input_counts)}"
    )


def _open(engine: Engine, name: str, location: str, options: DedupOptions) -> Source:
    expected = options.tokens_column or options.text_column, options.id_column or "id", options.label_column or "label"
    return open_table(engine, name, location, [each.lower() for each in expected])


def _read_whole(engine: Engine, options: DedupOptions) -> tuple[Input, dict[str, str]]:
    """Read --input with all its columns, and return the field of `kept` that has each."""
    table = _open(engine, "input", options.input, options)
    names, finder = [name for name in table.types if name != PROBLEM], ColumnFinder(table, "input")
    finder.kept(dict.fromkeys(options.kept_names, "Check --keep-columns."), (), {})
    finder.kept(dict.fromkeys(options.within_names, "Check --within."), (), {})
    # An empty file has no columns, and so lacks none.
    needed = names or [
        options.text_column,
        *options.within_names,
        *filter(None, (p.column for p in options.preferences)),
    ]
    settings = replace(options, label_column=_NO_LABEL)
    source = as_documents(engine, table, "input", settings, options.where, needed=dict.fromkeys(needed, ""))
    fields = list(kept_types(source.rows.types))
    if len(fields) < len(names):
        raise InputError("Two columns of --input have names too alike to keep both, as id and input_id do. Rename one.")
    return source, dict(zip(names or needed[:1], fields, strict=False))


def _other_set(engine: Engine, options: DedupOptions, index: Index | None) -> Input | Indexed | None:
    if index:
        index = index.before(options.before_batch) if options.before_batch else index
        return Indexed(index.distance, index.corpus(engine, options.against_where))
    if not options.against:
        return None
    table, needed = _open(engine, "against", options.against, options), options.within_names
    settings, remedies = replace(options, label_column=_NO_LABEL), dict.fromkeys(needed, "Check --within.")
    return as_documents(engine, table, "against", settings, options.against_where, needed=remedies)


def _write(draft: Draft, found: Duplicates, fields: Mapping[str, str], options: DedupOptions) -> None:
    kept, dropped = found.facts["kept"], found.facts["dropped"]
    rows = found.rows.filter(lambda batch: batch["is_kept"]).select("id", KEPT).in_files(kept, ["id"], _ROW_BYTES)
    _flat(rows, [], fields).write(draft.place / "kept")

    columns = [*CLUSTER_COLUMNS, *["kept_in"] * bool(options.against or options.index)]
    named = filter(None, (headers.match(name, fields) for name in options.kept_names))
    carried = {name: fields[own] for name, own in output_names(named, columns).items()}
    rows = with_ids(found.rows).select(*columns, *[KEPT] * bool(carried))
    _flat(rows.in_files(kept + dropped, ["kept_id", "distance", "id"]), columns, carried).write(
        draft.place / "clusters"
    )
    (draft.place / PAGE).write(threshold_page(found, options.input).encode(errors="replace"))


def _flat(rows: Rows, columns: list[str], fields: Mapping[str, str]) -> Rows:
    """Return some columns, and then fields of `kept` under the names given."""
    kinds = kept_types(rows.types)

    def work(batch: Batch) -> list[Columns]:
        values = fields_of(batch[KEPT]) if fields else {}
        return [{name: batch[name] for name in columns} | {name: values[field] for name, field in fields.items()}]

    return rows.map(work, {name: rows.types[name] for name in columns} | {n: kinds[f] for n, f in fields.items()})
