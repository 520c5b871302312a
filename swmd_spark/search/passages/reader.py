"""Read documents as passages, and queries as words. Only their vocabulary comes to this process.

Words stay as they are spelled, and are not numbered by a lexicon. So one that has no vector still matches itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, Mask
from swmd_spark.columns import (
    BYTES,
    INT,
    INTS,
    LONG,
    TEXT,
    TEXTS,
    Batch,
    Columns,
    Types,
    as_batch,
    as_lists,
    in_order,
    lengths_of,
    matrix_to_bytes,
    positions,
)
from swmd_spark.documents.bags import count_words, note_contents, sample_openings
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import metadata_column
from swmd_spark.documents.row_counts import RowCounts, check_input, count_rows
from swmd_spark.encoders.encoder import EncoderVectors
from swmd_spark.encoders.pipeline import Role
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.options import option_name
from swmd_spark.search.context import Context, Embedder, Provenance
from swmd_spark.search.corpus import block_count_of, with_context_column
from swmd_spark.search.distance import Distance
from swmd_spark.search.preparing import Preparer
from swmd_spark.settings.distance import TextSettings
from swmd_spark.text import stop_words
from swmd_spark.text.contents import as_texts, text_hash
from swmd_spark.text.language import check_language
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.passages import passage_spans
from swmd_spark.text.spelling import is_unspaced
from swmd_spark.transport.context import as_codes

PASSAGE_CHARACTERS = 2000
WORD_CODE_TYPES = {"word": TEXT, "code": BYTES}

_PASSAGE_TYPES = {"start": INT, "end": INT, "words": TEXTS, "counts": INTS, "context": BYTES}
_MEANINGFUL_LETTERS = {"d", "m", "t"}  # as in vitamin D and T cell
_CODED_AT_ONCE = 1 << 14  # words


def passage_types(document_types: Types) -> Types:
    """Return the columns of a table that has a row for each document, with a list of its passages."""
    names = ("id", "label", *metadata_column(document_types))
    return {name: document_types[name] for name in names} | {
        "key": LONG,
        "passages": pa.list_(pa.struct(_PASSAGE_TYPES)),
    }


@dataclass(frozen=True, eq=False)
class Passages:
    """Some documents, in the form that a search of their passages needs."""

    rows: Rows  # of `passage_types`
    word_codes: Batch  # of their words that may be near others, in alphabetical order
    count: int  # of passages
    words: int  # the sum of the passages' distinct words

    @classmethod
    def measure(cls, rows: Rows, word_codes: Batch) -> "Passages":
        """Take cached rows."""

        def sizes(batch: Batch) -> list[Columns]:
            passages = batch["passages"].flatten()
            return [{"count": [len(passages)], "words": [lengths_of(passages.field("counts")).sum()]}]

        parts = rows.select("passages").map(sizes, {"count": LONG, "words": LONG}).collect()
        return cls(rows, word_codes, sum(parts["count"].to_pylist()), sum(parts["words"].to_pylist()))


def words_of(rows: Rows) -> pa.Array:
    """Return the distinct words of rows that have `passages`."""

    def work(batch: Batch) -> list[Columns]:
        words = batch["passages"].flatten().field("words").flatten().unique()
        return [{"words": as_lists(words, np.array([len(words)]))}]

    return rows.select("passages").map(work, {"words": TEXTS}).entries("words")


class WordCodes(NamedTuple):
    """What the vectors say about some words."""

    codes: pa.Array  # NULL for a word that matches only itself
    has_meaning: Mask  # or else it is unknown, or a code such as E1234, and the context cannot be trusted with it


@dataclass(frozen=True, eq=False)
class PassageReader:
    """It takes its spelling, vectors and encoder from a distance, and leaves out whatever that has learned."""

    distance: Distance
    has_context: bool
    longest: int = PASSAGE_CHARACTERS

    @classmethod
    def chosen(cls, distance: Distance, settings: TextSettings) -> "PassageReader":
        """Unless the settings say otherwise, the encoder of the vectors gives a context where the distance has none."""
        is_wanted = settings.context == "auto" and settings.context_weight != 0
        return cls(distance, bool(distance.context) or (is_wanted and isinstance(distance.source, EncoderVectors)))

    def stored(self) -> dict[str, Any]:
        return {"has_context": self.has_context, "longest": self.longest}

    @cached_property
    def rules(self) -> TextRules:
        """The English stop words also have the question words here, which say nothing of an answer's words."""
        rules = replace(self.distance.lexicon.rules, joined="parts")
        if rules.stop_words == stop_words.of_language("english", rules.version):
            return replace(rules, stop_words=stop_words.function_words() - _MEANINGFUL_LETTERS)
        return rules

    def read_queries(self, engine: Engine, source: Input) -> tuple[Rows, RowCounts]:
        """Return the usable queries with their `words`, `counts` and `context`, and the account of all."""
        with engine.stage("Reading queries"):
            rows = check_input(source, self._counted(source).cache()).rows
            row_counts, _ = count_rows(source.name, rows)
        rows = self._with_context(engine, rows.where("reason", None), "query")
        return rows.select("id", "key", "words", "counts", "context", *metadata_column(rows.types)), row_counts

    def read_corpus(self, engine: Engine, source: Input) -> tuple[Passages, RowCounts]:
        """Read an input that no distance has prepared."""
        with engine.stage("Reading documents"):
            rows = note_contents(self._counted(source), sampled=True)
            rows = check_input(source, rows.drop("words", "counts").cache()).rows
            row_counts, _ = count_rows(source.name, rows)
            if isinstance(vectors := self.distance.source, EncoderVectors):
                texts = sample_openings(rows)
                check_language(texts, vectors.spec, vectors.files, option_name("vectors"), engine.progress)
        return self.passages_of(engine, rows.where("reason", None)), row_counts

    def passages_of(self, engine: Engine, documents: Rows) -> Passages:
        """Take usable rows that have their `content` and `key`."""
        types = passage_types(documents.types)
        with engine.stage("Cutting passages"):
            cut = _cut(documents, self.rules, self.longest).cache()
            sizes = cut.totals(["reason"], ["length"]).to_pylist()
            parts = block_count_of(sum(each["rows"] for each in sizes), sum(each["length"] for each in sizes))
            words = cut.entries("words").sort()
        codes = self.word_codes(engine, words.to_pylist()).codes
        cut = self._with_context(engine, cut, "passage").select("id", "key", *_PASSAGE_TYPES)
        with engine.stage("Gathering passages"):
            lists = cut.group("key", parts, _by_document, {"id": types["id"], "passages": types["passages"]})
            rows = documents.select(*(name for name in types if name != "passages")).lookup(lists, "id")
            rows = rows.filter(lambda batch: batch["passages"].is_valid()).select(*types).cache()
            return Passages.measure(rows, as_batch({"word": words, "code": codes}, WORD_CODE_TYPES).drop_null())

    def word_codes(self, engine: Engine, words: Sequence[str]) -> WordCodes:
        """A word with a digit is near no other. Nor is a letter, or a pair, of a script that has no spaces."""
        found, vectors = self._vectors_of(engine, [word for word in words if not any(map(str.isdigit, word))])
        places = positions(pa.array(words, TEXT), pa.array(found, TEXT))
        is_near = (places >= 0) & ~np.array(list(map(is_unspaced, words)), bool)
        batches = (vectors[first : first + _CODED_AT_ONCE] for first in range(0, len(found), _CODED_AT_ONCE))
        codes = pa.concat_arrays([pa.nulls(0, BYTES), *(matrix_to_bytes(as_codes(some)) for some in batches)])
        return WordCodes(codes.take(pa.array(places, mask=~is_near)), places >= 0)

    def _counted(self, source: Input) -> Rows:
        """Count the words of each row, which rejects one that has none. Tokens are joined by spaces."""
        rows = source.rows.add(lambda batch: {"content": as_texts(batch["content"])}, content=TEXT)
        return count_words(rows, self.rules, cap=False)

    def _vectors_of(self, engine: Engine, words: list[str]) -> tuple[list[str], F32]:
        """Return those of the words that have a vector with a direction, and the vectors."""
        lexicon = self.distance.lexicon
        known = [word for word in words if word in lexicon.numbers]
        preparer = Preparer(engine, lexicon, self.distance.source, context=None, encodes=False)
        new = preparer.vectors_of([word for word in words if word not in lexicon.numbers])
        parts = [lexicon.vectors[[lexicon.numbers[word] for word in known]], new.vectors]
        vectors = np.concatenate([part for part in parts if len(part)] or [new.vectors])
        has_direction = np.count_nonzero(vectors, axis=1) > 0
        return list(compress([*known, *new.words], has_direction)), vectors[has_direction]

    def _with_context(self, engine: Engine, rows: Rows, role: Role) -> Rows:
        if not self.has_context:
            return with_context_column(rows)
        embedder = self._embedder()
        return Context(embedder, weight=1.0).coded(engine, embedder.add_to(engine, rows, role))

    def _embedder(self) -> Embedder:
        distance = self.distance
        if distance.context:
            return replace(distance.context.embedder, max_tokens=None)
        provenance = Provenance(distance.lexicon.spec, distance.lexicon.origin, distance.lexicon.fingerprint)
        return Embedder(provenance, distance.source if isinstance(distance.source, EncoderVectors) else None)


def _cut(documents: Rows, rules: TextRules, longest: int) -> Rows:
    """Return a row for each passage that has a word, as an encoder takes it. Tokens are joined by spaces."""
    types = {"id": documents.types["id"], "key": LONG, "start": INT, "end": INT, "words": TEXTS, "counts": INTS}
    types |= {"length": INT, "content": TEXT, "text_hash": LONG, "reason": TEXT}

    def work(batch: Batch) -> Iterator[Columns]:
        owners = []
        columns: dict[str, list[Any]] = {name: [] for name in ("start", "end", "words", "counts", "content")}
        for row, text in enumerate(as_texts(batch["content"]).to_pylist()):
            for start, end in passage_spans(text, longest):
                passage = text[start:end]
                words, counts = rules.bag(passage)
                if words:
                    owners.append(row)
                    columns["start"].append(start)
                    columns["end"].append(end)
                    columns["words"].append(words)
                    columns["counts"].append(counts)
                    columns["content"].append(passage)
        yield columns | {
            "id": batch["id"].take(pa.array(owners, LONG)),
            "key": batch["key"].take(pa.array(owners, LONG)),
            "length": list(map(len, columns["words"])),
            "text_hash": list(map(text_hash, columns["content"])),
        }

    return documents.select("id", "key", "content").map(work, types)


def _by_document(_: int, batch: Batch) -> Iterator[Columns]:
    batch = in_order(batch, ["id", "start"])
    ids = batch["id"].unique()
    passages = pa.StructArray.from_arrays([batch[name] for name in _PASSAGE_TYPES], list(_PASSAGE_TYPES))
    yield {"id": ids, "passages": as_lists(passages, np.bincount(positions(batch["id"], ids)))}
