"""Bring the input and the other set into one table of numbered texts, and set aside those that repeat exactly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import LONG, TEXT, Batch, Columns, as_mask, columns_of, in_order
from swmd_spark.dedup.pairs import DROP_TYPES, computed
from swmd_spark.dedup.preference import Numbered, number_rows
from swmd_spark.dedup.rule import EQUAL
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import METADATA, metadata_column
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.within import Grouping
from swmd_spark.settings.dedup import Preference
from swmd_spark.text.contents import as_text, contents_of, text_hash

OWN = "input"
AGAINST = "against"
_OTHER_SET = -(1 << 62)  # the first number of its rows
_EMPTY = "empty"
_TEXT_TYPES = {"number": LONG, "group": TEXT, "text": TEXT, "text_hash": LONG, "is_bag": pa.bool_()}


class Indexed(NamedTuple):
    """The documents of an index. The distance needs its sources only for matching by meaning."""

    distance: Distance
    corpus: Corpus
    texts: Rows


class Sides(NamedTuple):
    """All the rows of the input and of any other set, each with its `number` and `text`."""

    own: Numbered
    other: Numbered | None
    indexed: Indexed | None  # if that is the other set

    def by_name(self) -> dict[str, Rows]:
        if self.other is None:
            return {OWN: self.own.rows}
        return {OWN: self.own.rows, "index" if self.indexed else AGAINST: self.other.rows}


class Texts(NamedTuple):
    """Texts that are not blank, with `number`, `group` and `text_hash`.

    A text `is_bag` if it only lists the words of a document, which an older index did not keep whole.
    """

    rows: Rows
    repeats: Rows  # drops of the rows that are left out, as each has the very text of an `other` that is in
    parts: int


def spell_bag(words: Sequence[str], counts: Sequence[int]) -> str:
    return " ".join(sorted(word for word, count in zip(words, counts, strict=True) for _ in range(count)))


def number_sides(
    engine: Engine, source: Input, other: Input | Indexed | None, preferences: Sequence[Preference]
) -> Sides:
    own = _number_input(source, preferences)
    if isinstance(other, Indexed):
        return Sides(own, _number_index(engine, other), other)
    return Sides(own, _number_input(other, first=_OTHER_SET) if other else None, None)


def _number_input(source: Input, preferences: Sequence[Preference] = (), first: int = 0) -> Numbered:
    """Add each row's `number` and `text`. A row with no text is rejected."""

    def work(batch: Batch) -> Columns:
        content = batch["content"]
        texts = content if content.type == TEXT else pa.array(map(as_text, contents_of(content)), TEXT)
        is_empty = pc.and_(batch["reason"].is_null(), ~as_mask(pc.match_substring_regex(texts, r"[^\s\pZ]")))
        return {
            "text": texts,
            "reason": pc.if_else(is_empty, _EMPTY, batch["reason"]),
            "detail": pc.if_else(is_empty, "no text", batch["detail"]),
        }

    rows = source.rows.select("id", "content", "reason", "detail", *metadata_column(source.rows.types))
    if rows.types["content"] == TEXT:
        return number_rows(rows.add(work, text=TEXT).drop("content").cache(), preferences, first)
    return number_rows(rows.add(work, text=TEXT).cache(), preferences, first)


def content_column(rows: Rows) -> str:
    """Name the column of numbered rows that has each text or its tokens."""
    return "content" if "content" in rows.types else "text"


def _number_index(engine: Engine, index: Indexed) -> Numbered:
    """Return an index's documents as `_number_input` does, with `text_hash` and `is_bag`."""
    rows = index.texts.drop("label").add(_mark_bags, is_bag=pa.bool_(), reason=TEXT, detail=TEXT).cache()
    if len(rows.where("text", None).select("id").first(1, ["id"])):
        rows = _with_bags_as_texts(engine, rows, index).cache()
    return number_rows(rows, (), _OTHER_SET)


def _mark_bags(batch: Batch) -> Columns:
    return {"is_bag": batch["text"].is_null()}


def _with_bags_as_texts(engine: Engine, rows: Rows, index: Indexed) -> Rows:
    vocabulary = engine.share(index.distance.words)

    def work(batch: Batch) -> Columns:
        words = vocabulary.get()
        bags = zip(batch["word_ids"].to_pylist(), batch["counts"].to_pylist(), strict=True)
        spelled = pa.array([spell_bag([words[number] for number in numbers], counts) for numbers, counts in bags], TEXT)
        return {"text": pc.coalesce(batch["text"], spelled)}

    bags = index.corpus.rows(engine).select("id", "word_ids", "counts")
    return rows.lookup(bags, "id").add(work).select(*rows.types)


def distinct_texts(engine: Engine, sides: Sides, within: Sequence[str], *, only_against: bool) -> Texts:
    own = sides.own
    other = sides.other
    groupings = Grouping.of_sides(within, own.rows.types, (other or own).rows.types)
    rows = _as_texts(own.rows.where("reason", None), groupings[0])
    if not only_against:
        rows = rows.union(_blank_texts(own.rows.where("reason", _EMPTY)))
    if other:
        rows = rows.union(_as_texts(other.rows.where("reason", None), groupings[1]))

    def work(_: int, batch: Batch) -> Iterator[Columns]:
        yield from _with_firsts(batch, only_against)

    parts = own.parts + (other.parts if other else 0)
    rows = rows.add(_part_of, part=LONG).group("part", parts, work, _TEXT_TYPES | {"other": LONG}).cache()
    repeats = rows.where("other", None, equal=False).select("number", "other").map(_as_drops, DROP_TYPES)
    distinct = rows.where("other", None).where("text", "", equal=False).drop("other")
    return Texts(distinct.cache(), computed(engine, repeats), parts)


def _as_texts(rows: Rows, grouping: Grouping) -> Rows:
    content = content_column(rows)

    def work(batch: Batch) -> Iterator[Columns]:
        columns = columns_of(batch)
        columns["group"] = grouping.names(batch) if grouping.fields else pa.repeat("", len(batch))
        if "text_hash" not in columns:
            columns["text_hash"] = list(map(text_hash, contents_of(batch[content])))
            columns["is_bag"] = pa.repeat(False, len(batch))
        yield columns

    return rows.map(work, _TEXT_TYPES)


def _blank_texts(rows: Rows) -> Rows:
    """A row with no text repeats only a row that has the same id and the same values."""

    def work(batch: Batch) -> Iterator[Columns]:
        names = [name for name in ("id", METADATA) if name in batch.schema.names]
        groups = list(map(repr, batch.select(names).to_pylist()))
        yield {
            "number": batch["number"],
            "group": groups,
            "text": pa.repeat("", len(batch)),
            "text_hash": list(map(text_hash, groups)),
            "is_bag": pa.repeat(False, len(batch)),
        }

    return rows.map(work, _TEXT_TYPES)


def _part_of(batch: Batch) -> Columns:
    return {"part": np.asarray(batch["text_hash"]) & 0x7FFFFFFF}


def _with_firsts(batch: Batch, only_against: bool) -> Iterator[Columns]:
    """Give each row that repeats a text of its group the number of the first row that has it, as `other`."""
    batch = in_order(batch, ["text_hash", "group", "number"])
    hashes = np.asarray(batch["text_hash"])
    group_changes = as_mask(pc.not_equal(batch["group"][1:], batch["group"][:-1]))
    starts_run = np.append(True, (hashes[1:] != hashes[:-1]) | group_changes)
    firsts = np.flatnonzero(starts_run)[np.cumsum(starts_run) - 1]
    others = np.asarray(batch["number"])[firsts]
    same_text = as_mask(pc.equal(batch["text"], batch["text"].take(firsts))) | as_mask(batch["is_bag"])[firsts]
    is_repeat = ~starts_run & same_text & (others < 0 if only_against else True)
    yield columns_of(batch) | {"other": pa.array(others, mask=~is_repeat)}


def _as_drops(batch: Batch) -> Iterator[Columns]:
    batch = batch.filter(np.asarray(batch["number"]) >= 0)
    yield columns_of(batch) | {"distance": np.zeros(len(batch)), "match": pa.repeat(EQUAL, len(batch))}
