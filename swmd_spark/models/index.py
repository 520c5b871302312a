"""An index: a folder with a distance and prepared documents, and a numbered folder in `appends/` for each addition.

An addition is written aside, and counts from the moment that it stands whole under the next number. Only one writer can
take a number, so another that lost the race reads the index again and tries the next.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import TEXT, Batch, Columns, as_mask, converted
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.files.output import Draft, recover, standing
from swmd_spark.files.places import Place
from swmd_spark.files.saved import Saved, write_manifest
from swmd_spark.models.distance import Distance
from swmd_spark.steps.corpus import DOCUMENT_COLUMNS, Corpus
from swmd_spark.steps.inputs import Input
from swmd_spark.steps.tally import Tally, with_ids

_INDEX, _ADDITION = "index", "index_addition"


class Addition(NamedTuple):
    """An input, compared with an index."""

    distance: Distance  # with the input's new words
    fresh: Corpus  # the documents that the index lacks
    tally: Tally


@dataclass(frozen=True)
class Index:
    segments: list[Saved]  # the index's own folder, then its additions
    distance: Distance

    @classmethod
    def open(cls, place: Place) -> "Index":
        """The distance has no source until it is `reopened`."""
        segments = [Saved(place, "index")]
        place = segments[0].place
        if segments[0].kind != _INDEX:
            raise InputError(f"{place} is not an index; its kind is {segments[0].kind}. Build one with `swmd index`.")
        appends = (place / "appends").children() if (place / "appends").exists() else []
        for name in sorted(entry.place.name for entry in appends if entry.place.name.isdigit()):
            if not (addition := standing(place / f"appends/{name}")).exists():  # it has only begun to arrive
                continue
            segments.append(Saved(addition, "index"))
            if segments[-1].details.get("follows") != segments[-2].fingerprint:
                raise segments[0].damaged(f"the addition before appends/{name} is missing")
        return cls(segments, Distance.read(segments[0], segments[1:]))

    @staticmethod
    def write(draft: Draft, distance: Distance, corpus: Corpus, batch: str | None) -> None:
        """Write a new index of documents that the distance has prepared."""
        corpus.write(draft)
        draft.reserve("appends")
        write_manifest(draft, _INDEX, distance.write(draft) | _sizes(corpus) | {"batch": batch})

    def before(self, batch: str) -> "Index":
        """Return, for searching, the segments of earlier batches and those of none."""
        return replace(self, segments=[each for each in self.segments if (each.details.get("batch") or "") < batch])

    def total(self, name: str) -> int:
        """Sum `documents`, `words` or `labelled` over the segments."""
        return sum(segment.details[name] for segment in self.segments)

    def corpus(self, engine: Engine) -> Corpus:
        parts = [part for segment in self.segments for part in segment.parts("documents")]
        return Corpus.read(engine, parts, bool(self.total("labelled")), (self.total("documents"), self.total("words")))

    @property
    def next_place(self) -> Place:
        return self.segments[0].place / f"appends/{len(self.segments):06d}"

    def compare(self, engine: Engine, source: Input) -> Addition:
        """Find what an input adds. Refuse an id that the index has with another text or label."""
        if self.distance.source is None:
            raise InputError("Without the index's vectors, new words would be lost for good. Give --moved-vectors.")
        stored = self.corpus(engine).rows(engine)
        distance, (prepared,) = self.distance.prepare(engine, [_in_types_of(stored, source)])
        with engine.stage("Comparing with the index"):
            old = stored.select("id", old_hash="text_hash", old_label="label")
            rows = with_ids(prepared.source.rows).lookup(old, "id").add(_clashes, clash=TEXT).keep()
            if clashes := rows.where("clash", None, equal=False).select("id", "clash").first(3, ["id"]).to_pylist():
                raise InputError(
                    f"The index already has the id {', '.join(repr(row['id']) for row in clashes)}, with another "
                    f"{clashes[0]['clash']}. Nothing was added. Give changed documents new ids, or build the index "
                    "again with --overwrite."
                )
            fresh = rows.where("reason", None).where("old_hash", None).select(*DOCUMENT_COLUMNS)
            return Addition(distance, Corpus.measure(fresh, source.labelled), prepared.tally)

    def is_news(self, engine: Engine, addition: Addition) -> bool:
        """Tell whether an addition has documents, or rejected rows that no segment has recorded."""
        parts = [part for segment in self.segments for part in segment.rejects()]
        if addition.fresh.count or not addition.tally.rejected or not parts:
            return bool(addition.fresh.count or addition.tally.rejected)

        def in_one_column(rows: Rows) -> Rows:
            return rows.map(lambda batch: [{"row": list(map(repr, batch.to_pylist()))}], {"row": TEXT})

        known = in_one_column(engine.read_saved(parts)).select("row", known="row")
        return bool(
            len(in_one_column(addition.tally.rejects).lookup(known, "row").where("known", None).first(1, ["row"]))
        )

    def write_addition(self, draft: Draft, addition: Addition, batch: str | None) -> None:
        """Write the folder that is to stand at `next_place`."""
        addition.fresh.write(draft)
        addition.distance.write_added(draft)
        write_manifest(
            draft, _ADDITION, {"follows": self.segments[-1].fingerprint, **_sizes(addition.fresh), "batch": batch}
        )

    def commit(self, draft: Draft) -> bool:
        """Make a finished draft the next addition. Return False, with nothing changed, if another run was first."""
        recover(self.segments[-1].place)  # its run may have died before it had tidied up
        return draft.claim(self.next_place)


def _sizes(corpus: Corpus) -> dict[str, Any]:
    return {"documents": corpus.count, "words": corpus.words, "labelled": corpus.labelled}


def _clashes(batch: Batch) -> Columns:
    known, labelled = (as_mask(batch[name].is_valid()) for name in ("old_hash", "label"))
    other_label = known & labelled & ~as_mask(pc.equal(batch["label"], batch["old_label"]))
    other_text = as_mask(pc.not_equal(batch["text_hash"], batch["old_hash"]))
    return {"clash": pc.if_else(other_text, "text", pc.if_else(other_label, "label", pa.scalar(None, TEXT)))}


def _in_types_of(stored: Rows, source: Input) -> Input:
    """Give an input's ids and labels the index's types. Refuse one whose values that would change."""
    kinds = {name: stored.types[name] for name in ("id", "label") if stored.types[name] != source.rows.types[name]}

    def work(batch: Batch) -> Columns:
        columns = {name: converted(batch[name], kind) for name, kind in kinds.items()}
        for name, values in columns.items():
            lost = as_mask(batch[name].is_valid()) & as_mask(values.is_null()) & as_mask(batch["reason"].is_null())
            if lost.any():
                value = batch[name][lost.argmax()].as_py()
                raise InputError(f"The {name} {value!r} does not fit the index, whose {name}s are {kinds[name]}.")
        return columns

    return replace(source, rows=source.rows.add(work, **kinds))
