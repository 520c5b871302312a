"""Build an index, add to it, replace and delete its documents, and compact it: for commands and Python alike.

Each returns None if another run changed the index first. The caller then opens it, and calls again.
"""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import TEXT, Batch, as_array, converted
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import metadata_column
from swmd_spark.documents.row_counts import RowCounts, count_rows, with_ids
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.index.classifier import voting_of
from swmd_spark.index.compaction import is_compact, live_contents, remove_replaced
from swmd_spark.index.comparison import differences, in_types_of
from swmd_spark.index.index import StoredIndex
from swmd_spark.index.layout import steadily
from swmd_spark.index.texts import texts_of
from swmd_spark.index.writing import Contents, Identity, write_addition, write_index
from swmd_spark.io.places import Place
from swmd_spark.options import option_name
from swmd_spark.search.choosing import chosen_distance
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.passages.reader import PassageReader
from swmd_spark.settings.commands import DistanceOptions
from swmd_spark.storage import scratch
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target, recover

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class DocumentCounts:
    """What a change did. A count is None if that kind of change has no such thing."""

    added: int | None = None
    already_there: int | None = None
    replaced: int | None = None
    deleted: int | None = None
    not_there: int | None = None
    total: int  # afterwards

    def as_dict(self) -> dict[str, int]:
        return {name: count for name, count in asdict(self).items() if count is not None}


class Change(NamedTuple):
    documents: DocumentCounts
    input_counts: Sequence[RowCounts]
    folder: Place | None = None  # if one was written


class Writer(Protocol):
    """A command's job, or a call from Python."""

    @property
    def engine(self) -> Engine: ...

    def draft(self, beside: Place) -> AbstractContextManager[Draft]: ...

    def complete(self, draft: Draft, change: Change) -> None:
        """Add the rejects and the summary."""


def until_done(place: Place, attempt: Callable[[], T | None]) -> T:
    while True:
        recover(place)
        outcome = steadily(place, attempt)
        if outcome is not None:
            return outcome


def build(
    writer: Writer,
    target: Target,
    options: DistanceOptions,
    source: Input,
    batch: str | None,
    *,
    passages: bool = False,
    racing: bool = False,
) -> Change | None:
    """Write a new index. If it is `racing`, another run may start the index first."""
    engine = writer.engine
    distance, (prepared,) = chosen_distance(engine, options).prepare(engine, [source], keep=["content"])
    voting = voting_of(SavedFolder(engine.locate(options.model), "model")) if options.model else {}
    rows = prepared.source.rows.where("reason", None)
    reader = PassageReader.chosen(distance, options) if passages else None
    contents = _contents(engine, distance, prepared.corpus, rows, batch, reader)
    identity = Identity(
        uuid.uuid4().hex, distance.identity(), voting, source.text_columns, reader.stored() if reader else None
    )
    count = prepared.corpus.count
    change = Change(DocumentCounts(added=count, already_there=0, total=count), [prepared.row_counts], target.place)
    with writer.draft(target.place) as draft:
        with engine.stage("Writing the index"):
            write_index(engine, draft, contents, identity)
        writer.complete(draft, change)
        if not racing:
            target.publish(draft)
        elif not draft.claim(target.place):
            return None
    return change


def add(writer: Writer, index: StoredIndex, source: Input, batch: str | None, *, replacing: bool) -> Change | None:
    """Add the documents that the index lacks. An id that it has with other content is replaced, or else refused."""
    engine = writer.engine
    types = index.types(engine)
    distance, (prepared,) = index.distance.prepare(engine, [in_types_of(types, source)], keep=["content"])
    with engine.stage("Comparing with the index"):
        rows = with_ids(prepared.source.rows)
        old = _old_documents(engine, index, rows, are_few=prepared.corpus.portable)
        rows = differences(rows, old, labels=replacing and source.labelled).cache()
        changed = rows.where("change", None, equal=False).select("id", "change", "reason")
        if not replacing:
            _refuse_changed(changed)
        removed = changed.collect()
        new_rows = rows.where("reason", None).filter(_is_new_or_changed)
        corpus = Corpus.measure(new_rows.select(*types), source.labelled)
    replaced = removed["reason"].null_count
    counts = DocumentCounts(
        added=corpus.count - replaced,
        already_there=prepared.row_counts.used - corpus.count,
        replaced=replaced if replacing else None,
        deleted=len(removed) - replaced if replacing else None,
        total=index.count + corpus.count - len(removed),
    )
    reader = index.passage_reader() if index.passage_settings else None
    contents = _contents(engine, distance, corpus, new_rows, batch, reader)
    return _append(writer, index, contents, removed["id"], Change(counts, [prepared.row_counts]))


def delete(writer: Writer, index: StoredIndex, ids: Rows) -> Change | None:
    """Take rows that have `id`, `reason` and `detail`. An id that the index lacks is no fault, so a retry is safe."""
    engine = writer.engine
    types = index.types(engine)
    with engine.stage("Comparing with the index"):
        ids = ids.cache()
        row_counts, _ = count_rows("input", ids)
        given = ids.where("reason", None).select("id").collect()["id"]
        wanted = converted(as_array(given, given.type), types["id"]).drop_null().unique()
        removed = index.stored(engine).among(engine, wanted, {"id": types["id"]})["id"]
    deleted = len(removed)
    counts = DocumentCounts(deleted=deleted, not_there=row_counts.used - deleted, total=index.count - deleted)
    nothing = Contents(index.distance, Corpus.of(pa.schema(types).empty_table(), labelled=False))
    return _append(writer, index, nothing, removed, Change(counts, [row_counts]))


def compact(writer: Writer, index: StoredIndex) -> Change | None:
    """Write the documents that count as one folder, with only their words, and remove all the earlier folders."""
    engine = writer.engine
    change = Change(DocumentCounts(total=index.count), [])
    other_drafts = []
    if not is_compact(index):
        change = change._replace(folder=index.next_place)
        identity = Identity(index.build, index.model_identity, index.voting, index.text_columns, index.passage_settings)
        with writer.draft(index.next_place) as draft:
            with engine.stage("Compacting"):
                write_index(engine, draft, live_contents(engine, index), identity, index.batches)
            writer.complete(draft, change)
            other_drafts = [each for each in scratch.drafts_beside(draft.place) if each.name != draft.place.name]
            if not index.commit(draft):
                return None
        index = StoredIndex.open(index.place)
    recover(index.segments[0].saved.place)
    index.mark_committed()
    remove_replaced(index, other_drafts)
    return change


def _contents(
    engine: Engine, distance: Distance, corpus: Corpus, rows: Rows, batch: str | None, reader: PassageReader | None
) -> Contents:
    """Take the corpus's `rows`, which still have their `content`."""
    passages = None
    if reader and corpus.count:
        passages = replace(reader, distance=distance.whole()).passages_of(engine, rows)
    return Contents(distance, corpus, texts_of(rows), batch, passages)


def _refuse_changed(changed: Rows) -> None:
    if examples := changed.first(3, ["id"]).to_pylist():
        ids = ", ".join(repr(row["id"]) for row in examples)
        raise InputError(
            f"The index already has the id {ids}, with another {examples[0]['change']}. Nothing was added. "
            f"Use {option_name('upsert')} to replace changed documents."
        )


def _is_new_or_changed(batch: Batch) -> pa.Array:
    return pc.or_(batch["old_text_hash"].is_null(), batch["change"].is_valid())


def _old_documents(engine: Engine, index: StoredIndex, rows: Rows, *, are_few: bool) -> Rows:
    """Return what there is to compare of the index's documents, or at least of those that have the ids of some rows."""
    stored = index.stored(engine)
    types = {name: stored.types[name] for name in ("id", "label", "text_hash", *metadata_column(stored.types))}
    if not are_few and not engine.is_local:
        return stored.rows(engine, types)
    ids = as_array(rows.select("id").collect()["id"], types["id"])
    return engine.table(stored.among(engine, ids, types))


def _append(
    writer: Writer, index: StoredIndex, contents: Contents, removed: pa.ChunkedArray, change: Change
) -> Change | None:
    """Commit the next segment, unless it would hold nothing new."""
    engine = writer.engine
    if not contents.corpus.count and not len(removed) and not _has_new_rejects(engine, index, change.input_counts[0]):
        index.mark_committed()
        return change
    change = change._replace(folder=index.next_place)
    with writer.draft(index.next_place) as draft:
        with engine.stage("Writing the change"):
            write_addition(engine, draft, index, contents, as_array(removed, removed.type).sort())
        writer.complete(draft, change)
        return change if index.commit(draft) else None


def _has_new_rejects(engine: Engine, index: StoredIndex, row_counts: RowCounts) -> bool:
    """Tell whether an input has rejected rows that no folder has recorded."""
    if not row_counts.rejected:
        return False
    recorded = {repr(row) for segment in index.segments for row in segment.saved.rejects_table().to_pylist()}
    shared = engine.share(pa.array(sorted(recorded), TEXT))
    rows = row_counts.rejects.map(lambda batch: [{"row": list(map(repr, batch.to_pylist()))}], {"row": TEXT})
    new = rows.filter(lambda batch: pc.invert(pc.is_in(batch["row"], shared.get())))
    return bool(len(new.first(1, ["row"])))
