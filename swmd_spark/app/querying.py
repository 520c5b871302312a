"""What `swmd neighbors` and `swmd search` share: reading the queries, and the corpus or the index."""

from collections.abc import Sequence
from functools import partial

from swmd_spark.app.choosing_distance import open_index
from swmd_spark.app.job import Job
from swmd_spark.columns import Types
from swmd_spark.documents.inputs import Input, read_documents
from swmd_spark.documents.metadata import field_for, metadata_field_types
from swmd_spark.documents.row_counts import RowCounts, account
from swmd_spark.errors import InputError, Skipped
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import Place
from swmd_spark.settings.commands import DistanceOptions, QueryOptions, SkipOption


def open_searched(job: Job, options: QueryOptions, place: Place, distance_options: DistanceOptions) -> StoredIndex:
    """Open an index, without the batches that the options leave out."""
    index = open_index(job.engine, place, distance_options)
    batch = options.before_batch
    if not batch:
        return index
    if not any(name < batch for name in index.batches):
        reason = f"the index has no batch before {batch}"
        if job.options.only(SkipOption).skip_if_empty:
            raise Skipped(reason)
        raise InputError(f"There is nothing to search: {reason}. Check --before-batch.")
    return index.before(batch)


def read_sides(job: Job, options: QueryOptions, index: StoredIndex | None, *, same_rows: bool = False) -> list[Input]:
    """Return the queries and then the corpus, unless that is an index or is to be the `same_rows`."""
    engine = job.engine
    remembered = index.text_columns if index else job.model_text_columns()
    read = partial(read_documents, engine, within=options.within_names, keep={}, remembered=remembered)
    text_option = "text_column" if same_rows else "query_text_column"
    for_queries = options.for_queries(options)
    sources = [read("queries", options.queries, options.queries_where, for_queries, text_option=text_option)]
    if not options.query_text_column:
        job.record_text_columns(sources[0])
    if not index and not same_rows:
        sources.append(read("corpus", str(options.corpus), options.corpus_where, options))
        job.record_text_columns(sources[1])
    _check_metadata(options, [*(source.rows.types for source in sources), *([index.types(engine)] if index else [])])
    return sources


def _check_metadata(options: QueryOptions, sides: Sequence[Types]) -> None:
    """A column need be on only one side."""
    fields = [field for types in sides for field in metadata_field_types(types)]
    if lacking := [name for name in options.metadata_names if not field_for(name, dict.fromkeys(fields))]:
        other = "the index's kept columns" if options.index else "--corpus"
        raise InputError(f"Neither --queries nor {other} has the column {lacking[0]!r}. Check --keep-columns.")


def corpus_columns(options: QueryOptions) -> Sequence[str] | None:
    """Return the columns of the corpus to write. None is all that an index has kept."""
    return None if options.index and not options.metadata_names else options.metadata_names


def require_documents(row_counts: RowCounts) -> None:
    if not row_counts.used:
        raise InputError(f"There is nothing to search. {account([row_counts])} Check --corpus and --corpus-where.")
