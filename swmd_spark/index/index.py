"""An index as it stands at one moment: a distance, and segments of prepared documents."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from swmd_spark.columns import BYTES, Types
from swmd_spark.documents import metadata
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError, SwmdError
from swmd_spark.index.layout import (
    commit_marker,
    open_segments,
    origin_of,
    segment_place,
    steadily,
    top_manifest,
)
from swmd_spark.index.passages import passage_corpus
from swmd_spark.index.texts import TEXTS_TABLE, text_types
from swmd_spark.index.words import read_distance, with_metric
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.options import option_name
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.passages.reader import PassageReader
from swmd_spark.search.passages.sources import PassageCorpus
from swmd_spark.search.segment import Segment
from swmd_spark.search.stored import Stored
from swmd_spark.storage import scratch
from swmd_spark.storage.output import Draft, recover, standing


@dataclass(frozen=True)
class StoredIndex:
    place: Place
    segments: list[Segment]  # a whole index, then its changes
    distance: Distance
    manifest: bytes  # the top one, as it was at opening
    until: str | None = None  # the first batch that a search leaves out

    # Opening

    @classmethod
    def open(cls, place: Place, known: "StoredIndex | None" = None) -> "StoredIndex":
        """The distance has no source until it is `reopened`. What is `known` of an earlier state is not read again."""
        return steadily(place, lambda: cls._read(place, known))

    @classmethod
    def _read(cls, place: Place, known: "StoredIndex | None") -> "StoredIndex":
        manifest = top_manifest(place)
        folder = standing(place)
        segments = open_segments(folder, known.segments if known and known.manifest == manifest else ())
        if known and _word_fingerprints(segments) == _word_fingerprints(known.segments):
            distance = known.distance
        else:
            distance = read_distance(segments)
            if known and origin_of(manifest) == origin_of(known.manifest):
                distance = _with_sources_of(known.distance, distance)
        if isinstance(folder, LocalPlace):
            for segment in segments:
                segment.hold()
        if top_manifest(place) != manifest:
            raise SwmdError(f"The index {place} changed while it was being opened. Run the command again.")
        return cls(folder, segments, distance, manifest)

    def reopened(self, engine: Engine, moved: str | None = None) -> "StoredIndex":
        """Open the sources of the distance, for texts that the index has not seen."""
        distance = self.distance.reopened(engine, "index", moved)
        return replace(self, distance=with_metric(distance, self.distance.metric))

    def require_standing(self) -> None:
        """Fail if another index has taken this one's place, so that tasks may have read that one's files."""
        origins = {origin_of(self.manifest), origin_of(top_manifest(self.place))} - {None}
        if len(origins) > 1:
            raise SwmdError(f"The index {self.place} was replaced while it was being read. Run the command again.")

    # What it holds

    @property
    def build(self) -> str:
        """A name that no other index has, not even one of the same rows. Changes and compactions keep it."""
        return self.segments[0].details["build"]

    @property
    def model_identity(self) -> str:
        """The `identity` of the distance as it was built. A compaction may since have erased words from it."""
        return self.segments[0].details["model"] or self.distance.identity()

    @property
    def voting(self) -> dict[str, Any]:
        """The settings of the model's vote."""
        return self.segments[0].details["voting"]

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The columns that it was built from, if they had names."""
        return self.segments[0].saved.text_columns

    @property
    def passage_settings(self) -> dict[str, Any] | None:
        """How its passages were read, if it has any."""
        return self.segments[0].details.get("passages")

    @property
    def count(self) -> int:
        return self.total("documents") - self.total("removed")

    @property
    def batches(self) -> list[str]:
        """The names under which documents came, of which the empty one stands for none."""
        return sorted({name for segment in self.segments for name in segment.details["batches"]})

    def total(self, name: str) -> int:
        """Sum `documents`, `removed`, `words` or `labelled` over the segments."""
        return sum(segment.details[name] for segment in self.segments)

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
        return Stored(self.segments, self.types(engine), self.distance.metric, self.until)

    def corpus(self, engine: Engine, where: str | None = None) -> Corpus:
        """Return the documents, or those that meet a condition on their id, label and metadata."""
        stored = self.stored(engine)
        labelled = bool(self.total("labelled"))
        if where and not stored.can_filter(where):
            return Corpus.measure(metadata.filtered(engine, stored.rows(engine), where).cache(), labelled)
        stored = replace(stored, where=where)
        count = stored.count(engine) if where or self.until else self.count
        words = self.total("words") * count // max(1, self.total("documents"))
        return Corpus(stored, count, words, labelled)

    def texts(self, engine: Engine, where: str | None = None) -> Rows:
        """Return the `id`, `label`, `text`, `text_hash` and metadata of the documents that `corpus` gives.

        The text is NULL for a document that was indexed without it. No vectors or encoder are needed.
        """
        stored = self.stored(engine)
        types = text_types(stored.types)
        if where and not stored.can_filter(where):
            return metadata.filtered(engine, stored.rows(engine, types, TEXTS_TABLE), where)
        return replace(stored, where=where).rows(engine, types, TEXTS_TABLE)

    def require_passages(self) -> dict[str, Any]:
        if self.passage_settings is None:
            raise InputError(
                f"The index {self.place} has no passages. Build it again with {option_name('passages')} and "
                f"{option_name('overwrite')}."
            )
        return self.passage_settings

    def passage_reader(self) -> PassageReader:
        return PassageReader(self.distance, **self.require_passages())

    def passages(self, engine: Engine, where: str | None = None) -> PassageCorpus:
        """Return the passages of the documents that `corpus` gives."""
        stored = self.stored(engine)
        if where and not stored.can_filter(where):
            return passage_corpus(engine, stored, where)
        return passage_corpus(engine, replace(stored, where=where))

    # Committing a change

    @property
    def next_place(self) -> Place:
        return segment_place(self.place, self.segments[-1].number + 1)

    def commit(self, draft: Draft) -> bool:
        """Make a finished draft the next change. Return False if another run was first, and this one must go again."""
        number = self.segments[-1].number + 1
        recover(self.segments[-1].saved.place)  # its run may have died before it had tidied up
        if top_manifest(self.place) != self.manifest or not draft.claim(self.next_place):
            return False
        if top_manifest(self.place) != self.manifest:
            now = StoredIndex.open(self.place)
            if now.build != self.build:  # the change went with the index that was replaced
                return False
            if now.segments[0].number > number:  # a compaction had freed the number, or has taken this change in
                scratch.discard(self.next_place)
                return False
        commit_marker(self.place, self.build, number).write(b"")
        return True

    def mark_committed(self) -> None:
        """Write the marker of the newest change, if its own run did not get that far."""
        newest = self.segments[-1]
        marker = commit_marker(self.place, self.build, newest.number)
        if newest.number and newest.details["commit_marker"] and not marker.exists():
            marker.write(b"")


def _word_fingerprints(segments: Sequence[Segment]) -> list[str]:
    """Return the fingerprints of the folders that the distance is read from."""
    first, *later = segments
    with_words = [segment for segment in later if segment.saved.parts("words") or not segment.is_mapped]
    return [segment.saved.fingerprint for segment in (first, *with_words)]


def _with_sources_of(opened: Distance, distance: Distance) -> Distance:
    """Return a distance that was just read, with the sources that an earlier state of it has opened."""
    lexicon = replace(distance.lexicon, spec=opened.lexicon.spec, origin=opened.lexicon.origin)
    return with_metric(replace(opened, lexicon=lexicon, parameters=distance.parameters), distance.metric)
