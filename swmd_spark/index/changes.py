"""Add to an index, replace and delete its documents, and compact it. Commands and Python both do so through these.

Each returns None if another run changed the index first. The caller then opens it, and calls again.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import INTS, TEXT, Batch, Columns, as_array, as_lists, converted, lengths_of
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import kept_column
from swmd_spark.documents.row_counts import RowCounts, count_rows, with_ids
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.index.classifier import voting_of
from swmd_spark.index.comparison import differences, in_types_of
from swmd_spark.index.index import Index, steadily
from swmd_spark.index.texts import text_types, texts_of, write_texts
from swmd_spark.io.places import Place
from swmd_spark.search.choosing import chosen_distance
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.stored import BATCH
from swmd_spark.settings.commands import DistanceOptions
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target, recover

T = TypeVar("T")


class Writer(Protocol):
    """A command's job, or a call from Python."""

    engine: Engine

    def draft(self, beside: Place) -> AbstractContextManager[Draft]: ...

    def complete(self, draft: Draft, input_counts: Sequence[RowCounts]) -> None:
        """Add the rejects and the summary."""


class Changed(NamedTuple):
    documents: dict[str, int]  # as in the summary
    input_counts: list[RowCounts]
    folder: Place | None  # that was written


def until_done(place: Place, attempt: Callable[[], T | None]) -> T:
    while True:
        recover(place)
        if (outcome := steadily(place, attempt)) is not None:
            return outcome


def build(
    writer: Writer, target: Target, options: DistanceOptions, source: Input, batch: str | None, *, racing: bool = False
) -> Changed | None:
    """Write a new index. If it is `racing`, another run may start the index first."""
    engine = writer.engine
    distance, (prepared,) = chosen_distance(engine, options).prepare(engine, [source], keep=["content"])
    voting = voting_of(SavedFolder(engine.locate(options.model), "model")) if options.model else {}
    counts = {"added": prepared.corpus.count, "already_there": 0, "total": prepared.corpus.count}
    engine.progress.facts["documents"] = counts
    with writer.draft(target.place) as draft:
        with engine.stage("Writing the index"):
            write_texts(draft, texts_of(prepared.source.rows.where("reason", None)), prepared.corpus)
            Index.write(engine, draft, distance, prepared.corpus, batch, voting=voting)
        writer.complete(draft, [prepared.row_counts])
        if not racing:
            target.publish(draft)
        elif not draft.claim(target.place):
            return None
    return Changed(counts, [prepared.row_counts], target.place)


def add(writer: Writer, index: Index, source: Input, batch: str | None, *, replacing: bool) -> Changed | None:
    """Add the documents that the index lacks. An id that it has with other content is replaced, or else refused."""
    engine = writer.engine
    if index.distance.source is None:
        raise InputError("Without the index's vectors, new words would be lost for good. Give --moved-vectors.")
    types = index.types(engine)
    distance, (prepared,) = index.distance.prepare(engine, [in_types_of(types, source)], keep=["content"])
    with engine.stage("Comparing with the index"):
        rows = with_ids(prepared.source.rows)
        old = _known(engine, index, rows, at_once=prepared.corpus.portable)
        rows = differences(rows, old, labels=replacing and source.labelled).keep()
        changed = rows.where("change", None, equal=False).select("id", "change", "reason")
        if not replacing and (clashes := changed.first(3, ["id"]).to_pylist()):
            raise InputError(
                f"The index already has the id {', '.join(repr(row['id']) for row in clashes)}, with another "
                f"{clashes[0]['change']}. Nothing was added. Use --upsert to replace changed documents."
            )
        gone = changed.collect()
        usable = rows.where("reason", None).filter(_is_fresh)
        fresh = Corpus.measure(usable.select(*types), source.labelled)
    replaced = gone["reason"].null_count
    counts = {"added": fresh.count - replaced, "already_there": prepared.row_counts.used - fresh.count}
    counts |= {"replaced": replaced, "deleted": len(gone) - replaced} if replacing else {}
    return _write(writer, index, distance, fresh, gone["id"], prepared.row_counts, counts, batch, texts_of(usable))


def delete(writer: Writer, index: Index, ids: Rows) -> Changed | None:
    """Take rows that have `id`, `reason` and `detail`. An id that the index lacks is no fault, so a retry is safe."""
    engine, types = writer.engine, index.types(writer.engine)
    with engine.stage("Comparing with the index"):
        row_counts, _ = count_rows("input", ids := ids.keep())
        given = ids.where("reason", None).select("id").collect()["id"]
        wanted = converted(as_array(given, given.type), types["id"]).drop_null().unique()
        gone = index.stored(engine).among(engine, wanted, {"id": types["id"]})["id"]
    counts = {"deleted": len(gone), "not_there": row_counts.used - len(gone)}
    nothing = Corpus.of(pa.schema(types).empty_table(), labelled=False)
    return _write(writer, index, index.distance, nothing, gone, row_counts, counts, None)


def compact(writer: Writer, index: Index) -> Changed | None:
    """Write the documents that count as one folder, with only their words, and remove all the earlier folders."""
    engine, counts, folder = writer.engine, {"total": index.count}, None
    if index.segments[1:] or not index.segments[0].number or not index.segments[0].is_mapped:
        engine.progress.facts["documents"], folder = counts, index.next_place
        with writer.draft(folder) as draft:
            with engine.stage("Compacting"):
                distance, corpus = _compacted(engine, index)
                stored = index.stored(engine)
                types = text_types(stored.types) | ({BATCH: TEXT} if any(index.batches) else {})
                write_texts(draft, stored.rows(engine, types), corpus)
                Index.write(engine, draft, distance, corpus, None, batches=index.batches, voting=index.voting)
            writer.complete(draft, [])
            if not index.commit(draft):
                return None
        index = Index.open(index.place)
    recover(index.segments[0].saved.place)
    index.tidy()
    return Changed(counts, [], folder)


def _compacted(engine: Engine, index: Index) -> tuple[Distance, Corpus]:
    """Read only Parquet, which has checksums, so that the mapped files are mended if they have changed."""
    stored, (first, *later) = index.stored(engine), (segment.saved for segment in index.segments)
    rows = stored.rows(engine, stored.types | ({BATCH: TEXT} if any(index.batches) else {})).keep()
    distance = Distance.read(first, later)
    lexicon, learned = distance.lexicon, len(distance.parameters.weights) if distance.parameters else 0
    staying = np.union1d(np.arange(learned), np.asarray(rows.entries("word_ids"))).astype(np.int32)
    shared = engine.share(staying)

    def renumbered(batch: Batch) -> Columns:
        numbers = np.searchsorted(shared.get(), np.asarray(batch["word_ids"].flatten())).astype(np.int32)
        return {"word_ids": as_lists(numbers, lengths_of(batch["word_ids"]))}

    lexicon = replace(lexicon, words=[lexicon.words[at] for at in staying.tolist()], vectors=lexicon.vectors[staying])
    corpus = Corpus.measure(rows, bool(index.total("labelled")))
    return replace(distance, lexicon=lexicon), replace(corpus, documents=rows.add(renumbered, word_ids=INTS))


def _is_fresh(batch: Batch) -> pa.Array:
    return pc.or_(batch["old_text_hash"].is_null(), batch["change"].is_valid())


def _known(engine: Engine, index: Index, rows: Rows, *, at_once: bool) -> Rows:
    """Return what there is to compare of the index's documents, or at least of those that have the ids of some rows."""
    stored = index.stored(engine)
    types = {name: stored.types[name] for name in ("id", "label", "text_hash", *kept_column(stored.types))}
    if not at_once and not engine.holds_all:
        return stored.rows(engine, types)
    return engine.table(stored.among(engine, as_array(rows.select("id").collect()["id"], types["id"]), types))


def _write(
    writer: Writer,
    index: Index,
    distance: Distance,
    fresh: Corpus,
    removed: pa.ChunkedArray,
    row_counts: RowCounts,
    counts: dict[str, int],
    batch: str | None,
    texts: Rows | None = None,
) -> Changed | None:
    engine = writer.engine
    engine.progress.facts["documents"] = counts = counts | {"total": index.count + fresh.count - len(removed)}
    if not fresh.count and not len(removed) and not _has_new_rejects(engine, index, row_counts):
        return Changed(counts, [row_counts], None)
    with writer.draft(index.next_place) as draft:
        with engine.stage("Writing the change"):
            if texts is not None:
                write_texts(draft, texts, fresh)
            index.write_addition(engine, draft, distance, fresh, as_array(removed, removed.type).sort(), batch)
        writer.complete(draft, [row_counts])
        return Changed(counts, [row_counts], index.next_place) if index.commit(draft) else None


def _has_new_rejects(engine: Engine, index: Index, row_counts: RowCounts) -> bool:
    """Tell whether an input has rejected rows that no folder has recorded."""
    if not row_counts.rejected:
        return False

    def in_one_column(rows: Rows) -> Rows:
        return rows.map(lambda batch: [{"row": list(map(repr, batch.to_pylist()))}], {"row": TEXT})

    known: set[str] = set()
    for segment in index.segments:
        known.update(map(repr, segment.saved.rejects_table().to_pylist()))
    shared = engine.share(pa.array(sorted(known), TEXT))
    new = in_one_column(row_counts.rejects).filter(lambda batch: pc.invert(pc.is_in(batch["row"], shared.get())))
    return bool(len(new.first(1, ["row"])))
