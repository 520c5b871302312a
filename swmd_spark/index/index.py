"""An index: a folder with a distance and prepared documents, and a numbered folder in `appends/` for each change.

A change is written aside, and counts from the moment that it stands whole under the next number. Only one writer can
take a number, so another that lost the race reads the index again and tries the next. A compaction is such a change
too: its folder is a whole index, and those before it no longer count. It then marks the first manifest, and only after
that removes them. So a job that finds that manifest as it was has lost no file, and any other can start again.
"""

import base64
import functools
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from swmd_spark.columns import BYTES, Batch, Types
from swmd_spark.documents import metadata
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError, SwmdError
from swmd_spark.index.texts import text_types
from swmd_spark.index.words import read_distance, with_metric, write_words
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.kernels import warming
from swmd_spark.search.blocks import SearchBlock
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.stored import BATCH, LAYOUT, Segment, Stored
from swmd_spark.storage import mapped, scratch
from swmd_spark.storage.journal import SUCCESS
from swmd_spark.storage.manifest import MANIFEST, SavedFolder, manifest_of, write_manifest
from swmd_spark.storage.output import SUMMARY, Draft, read_summary, recover, standing, to_json
from swmd_spark.transport.metric import Metric

T = TypeVar("T")
_INDEX, _ADDITION = "index", "index_addition"
_MOST_STARTS = 10


def _stamp(place: Place) -> bytes:
    """Return what changes before any file of an index goes."""
    manifest = standing(place) / MANIFEST
    return manifest.read() if manifest.exists() else b""


def _origin(stamp: bytes) -> str | None:
    """Return the fingerprint that an index was built with, unless its manifest is just being marked."""
    with suppress(ValueError, KeyError, TypeError):
        content = json.loads(stamp)
        return content["details"].get("origin", content["sha256"])
    return None


def steadily(place: Place, work: Callable[[], T]) -> T:
    """Do work that opens an index, and again if it fails while another run compacts or replaces the index."""
    for _ in range(_MOST_STARTS - 1):
        before = _stamp(place)
        try:
            return work()
        except Exception:
            with suppress(Exception):  # the store may be down, and the first failure says more
                if _stamp(place) != before:
                    continue
            raise
    return work()


def _numbers(place: Place) -> list[int]:
    appends = (place / "appends").children() if (place / "appends").exists() else []
    return sorted(int(entry.place.name) for entry in appends if entry.place.name.isdecimal())


def _slot(place: Place, number: int) -> Place:
    return place / f"appends/{number:06d}"


def _segments(place: Place, known: Sequence[Segment]) -> list[Segment]:
    """Open the folders from the last whole index on."""
    opened, segments = {segment.number: segment for segment in known}, list[Segment]()
    for number in [*reversed(_numbers(place)), 0]:
        if number not in opened:
            if number and not standing(_slot(place, number)).exists():  # it has only begun to arrive
                continue
            opened[number] = Segment(
                SavedFolder(_slot(place, number) if number else place, "index", quickly=True), number
            )
        segments.insert(0, opened[number])
        if segments[0].saved.kind == _INDEX:
            break
    first = segments[0].saved
    if first.kind != _INDEX:
        raise InputError(f"{place} is not an index; its kind is {first.kind}. Build one with `swmd index`.")
    if "compacted" in first.details:
        raise first.damaged(f"appends/{first.details['compacted']:06d} is missing")
    for before, segment in itertools.pairwise(segments):
        if segment.details.get("follows") != before.saved.fingerprint:
            raise first.damaged(f"the addition before appends/{segment.saved.place.name} is missing")
    return segments


@dataclass(frozen=True)
class StoredIndex:
    place: Place
    segments: list[Segment]  # a whole index, then its changes
    distance: Distance
    stamp: bytes
    until: str | None = None  # the first batch that a search leaves out

    # Reading

    @classmethod
    def open(cls, place: Place, known: "StoredIndex | None" = None) -> "StoredIndex":
        """The distance has no source until it is `reopened`. What is `known` of an earlier state is not read again."""

        def read() -> "StoredIndex":
            stamp, whole = _stamp(place), standing(place)
            segments = _segments(whole, known.segments if known and known.stamp == stamp else ())
            if known and _with_words(segments) == _with_words(known.segments):
                distance = known.distance
            else:
                distance = read_distance(segments)
                if known and _origin(stamp) == _origin(known.stamp):
                    distance = _with_sources_of(known.distance, distance)
            if isinstance(whole, LocalPlace):  # once it is mapped, a file may go
                _ = [(segment.blocks, segment.removed) for segment in segments if segment.is_mapped]
            if _stamp(place) != stamp:
                raise SwmdError(f"The index {place} changed while it was being opened. Run the command again.")
            return cls(whole, segments, distance, stamp)

        return steadily(place, read)

    def reopened(self, engine: Engine, moved: str | None = None) -> "StoredIndex":
        """Open the sources of the distance, for texts that the index has not seen."""
        distance = self.distance.reopened(engine, "index", moved)
        return replace(self, distance=with_metric(distance, self.distance.metric))

    def require_standing(self) -> None:
        """Fail if another index has taken this one's place, so that tasks may have read that one's files."""
        if len({_origin(self.stamp), _origin(_stamp(self.place))} - {None}) > 1:
            raise SwmdError(f"The index {self.place} was replaced while it was being read. Run the command again.")

    @property
    def voting(self) -> dict[str, Any]:
        """The settings of the model's vote."""
        return self.segments[0].details["voting"]

    @property
    def count(self) -> int:
        return self.total("documents") - self.total("removed")

    @property
    def batches(self) -> list[str]:
        """The names under which documents came, of which the empty one stands for none."""
        details = (segment.details for segment in self.segments)
        return sorted({name for own in details for name in own.get("batches", [own.get("batch") or ""])})

    def total(self, name: str) -> int:
        """Sum `documents`, `removed`, `words` or `labelled` over the segments."""
        return sum(segment.details.get(name, 0) for segment in self.segments)

    def before(self, batch: str) -> "StoredIndex":
        """Return, for searching, the documents of earlier batches and those of none."""
        return replace(self, until=batch)

    def types(self, engine: Engine) -> Types:
        """Return those of the documents' columns."""
        first = self.segments[0]
        if first.details["schema"] is None:
            return engine.read_saved(first.saved.parts("documents")[:1]).types | {"context": BYTES}
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(first.details["schema"])))
        return dict(zip(schema.names, schema.types, strict=True))

    def stored(self, engine: Engine) -> Stored:
        return Stored(self.segments, self.types(engine), self.until)

    def corpus(self, engine: Engine, where: str | None = None) -> Corpus:
        """Return the documents, or those that meet a condition on their id, label and kept columns."""
        stored, labelled = self.stored(engine), bool(self.total("labelled"))
        if where and not stored.can_filter(where):
            return Corpus.measure(metadata.filtered(engine, stored.rows(engine), where).keep(), labelled)
        stored, count = replace(stored, where=where), self.count
        if where or self.until:
            count = stored.count(engine)
        return Corpus(stored, count, self.total("words") * count // max(1, self.total("documents")), labelled)

    def texts(self, engine: Engine, where: str | None = None) -> Rows:
        """Return the `id`, `label`, `text`, `text_hash` and metadata of the documents that `corpus` gives.

        The text is NULL for a document that was indexed without it. No vectors or encoder are needed.
        """
        stored = self.stored(engine)
        types = text_types(stored.types)
        if where and not stored.can_filter(where):
            return metadata.filtered(engine, stored.rows(engine, types), where)
        return replace(stored, where=where).rows(engine, types)

    # Writing

    @staticmethod
    def write(
        engine: Engine, draft: Draft, distance: Distance, corpus: Corpus, batch: str | None, **details: Any
    ) -> None:
        """Write a whole index of documents that the distance has prepared."""
        details |= _write_documents(engine, draft, distance, corpus, batch)
        write_words(draft, distance)
        draft.reserve("appends")
        schema = pa.schema({name: kind for name, kind in corpus.types.items() if name != BATCH}).serialize()
        write_manifest(draft, _INDEX, distance.write(draft) | details | {"schema": base64.b64encode(schema).decode()})

    def write_addition(
        self, engine: Engine, draft: Draft, distance: Distance, fresh: Corpus, removed: pa.Array, batch: str | None
    ) -> None:
        """Write the folder that is to stand at `next_place`. The distance has the new words of the `fresh`."""
        details = _write_documents(engine, draft, distance, fresh, batch)
        distance.write_added(draft)
        write_words(draft, distance, len(distance.lexicon.words))
        if len(removed):
            draft.write_table("deleted", pa.table({"id": removed}))
            details |= {"removed": len(removed)} | ({} if fresh.count else {"batches": []})
        write_manifest(draft, _ADDITION, {"follows": self.segments[-1].saved.fingerprint, **details})

    @property
    def next_place(self) -> Place:
        return _slot(self.place, self.segments[-1].number + 1)

    def commit(self, draft: Draft) -> bool:
        """Make a finished draft the next change. Return False if another run was first, and this one must go again."""
        recover(self.segments[-1].saved.place)  # its run may have died before it had tidied up
        if _stamp(self.place) != self.stamp or not draft.claim(self.next_place):
            return False
        if (
            _stamp(self.place) == self.stamp
            or StoredIndex.open(self.place).segments[0].number <= self.segments[-1].number + 1
        ):
            return True
        scratch.discard(self.next_place)  # a compaction had freed the number, or has since taken this change in
        return False

    def tidy(self) -> None:
        """Remove all that a compaction has replaced. If that is cut short, it can be done again."""
        place, base = self.place, self.segments[0]
        summary = read_summary(base.saved.place)
        contents = sorted({*read_summary(place).get("contents", ()), *summary.get("contents", ())})
        doomed = [place / name for name in contents if name not in ("appends", MANIFEST, SUMMARY, SUCCESS)]
        doomed += [_slot(place, number) for number in _numbers(place) if number < base.number]
        if not base.number or not (doomed := [each for each in doomed if each.exists()]):
            return
        self.require_standing()
        origin = _origin(self.stamp) or base.saved.fingerprint
        (place / MANIFEST).write(to_json(manifest_of(_INDEX, {"compacted": base.number, "origin": origin}, {})))
        (place / SUMMARY).write(to_json(summary | {"contents": contents}))  # the first one named unknown words
        for folder in doomed:
            (folder / SUCCESS).delete()
            folder.delete()
            if folder.exists():
                raise SwmdError(f"{folder} cannot be removed. Mend that, and compact the index again.")


Index = StoredIndex


def _with_words(segments: Sequence[Segment]) -> list[str]:
    """Return the fingerprints of the folders that the distance is read from."""
    first, *later = segments
    return [
        each.saved.fingerprint for each in (first, *(s for s in later if s.saved.parts("words") or not s.is_mapped))
    ]


def _with_sources_of(opened: Distance, distance: Distance) -> Distance:
    lexicon = replace(distance.lexicon, spec=opened.lexicon.spec, origin=opened.lexicon.origin)
    return with_metric(replace(opened, lexicon=lexicon), distance.metric)


def _write_documents(
    engine: Engine, draft: Draft, distance: Distance, corpus: Corpus, batch: str | None
) -> dict[str, Any]:
    warming.prepare(*["lists"] * corpus.has_lists)
    corpus.write(draft)
    if corpus.count:
        metric, folder = distance.shared_metric(engine), draft.place / "blocks"
        count = corpus.large_block_count if engine.reaches(folder) else corpus.block_count()
        engine.write_files(corpus.rows(engine), count, functools.partial(_block_file, metric), folder)
    sizes = {"documents": corpus.count, "words": corpus.words, "labelled": corpus.labelled}
    return sizes | {"batch": batch, "layout": LAYOUT}


def _block_file(metric: Shared[Metric], batch: Batch) -> Iterator[bytes]:
    return mapped.pieces(SearchBlock.of(metric.get(), batch, lasting=True).arrays())
