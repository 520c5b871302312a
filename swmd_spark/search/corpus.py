"""Documents whose words have numbers, wherever they are held."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from swmd_spark.columns import BYTES, Batch, Columns, Types, as_batch, in_order, lengths_of, types_of
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import Place
from swmd_spark.search.blocks import BAG_COLUMNS, HeldBlocks
from swmd_spark.search.stored import Stored
from swmd_spark.storage.output import Draft
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.lists import FEWEST_DOCUMENTS, LONGEST_MEAN

__all__ = ["BAG_COLUMNS", "DOCUMENT_COLUMNS", "Block", "Corpus", "Prepared"]

DOCUMENT_COLUMNS = ("id", "label", "word_ids", "counts", "key", "text_hash", "context")
DOCUMENT_OVERHEAD = 8  # what a document costs beyond its words, in words
BLOCK_WORDS = 3_000_000  # of a block that passes through Spark
_LARGE_BLOCKS = 6  # times that, of one that is mapped or built where it is searched: its lists gain with size
PORTABLE_WORDS = 8_000_000  # a corpus up to this weight, about 60 MB, is sent whole to every task
_BYTES_A_WORD = 2  # at least, in a saved corpus


def block_count_of(count: int, words: int, block_words: int | None = None) -> int:
    """Return the blocks that some documents or passages need, given the sum of their distinct words."""
    return max(1, math.ceil((words + DOCUMENT_OVERHEAD * count) / (block_words or BLOCK_WORDS)))


def large_block_count_of(count: int, words: int) -> int:
    return block_count_of(count, words, _LARGE_BLOCKS * BLOCK_WORDS)


class Block(NamedTuple):
    """Documents in the order of their ids."""

    table: Batch
    documents: Documents

    @classmethod
    def of(cls, batch: Batch) -> "Block":
        table = in_order(batch, ["id"])
        return cls(table, Documents.from_table(table))


@dataclass(frozen=True, eq=False)
class Corpus:
    """Documents with DOCUMENT_COLUMNS. `key` is equal for equal bags of words, and `text_hash` for equal texts.

    They may also have metadata.
    """

    documents: Rows | pa.Table | Stored  # a table belongs to no engine, and is in the order of the ids
    count: int
    words: int  # the sum of the documents' distinct words
    labelled: bool
    groups: tuple[str, ...] = ()  # fields of the metadata, in which a neighbour must be equal to its query

    @classmethod
    def of(cls, table: pa.Table, labelled: bool) -> "Corpus":
        return cls(in_order(table, ["id"]), len(table), int(lengths_of(table["word_ids"]).sum()), labelled)

    @classmethod
    def measure(cls, documents: Rows, labelled: bool) -> "Corpus":
        def sizes(batch: Batch) -> list[Columns]:
            return [{"count": [len(batch)], "words": [lengths_of(batch["word_ids"]).sum()]}]

        parts = documents.select("word_ids").map(sizes, dict.fromkeys(("count", "words"), pa.int64())).collect()
        count, words = (sum(column.to_pylist()) for column in parts.columns)
        return cls(documents, count, words, labelled)

    @classmethod
    def read(cls, engine: Engine, parts: Sequence[Place], labelled: bool) -> "Corpus":
        """Open saved documents. A few are read here, which spares the engine its jobs."""
        if sum(entry.size for part in parts if (entry := part.entry())) <= _BYTES_A_WORD * PORTABLE_WORDS:
            table = read_table(parts)
            return cls.of(pa.table(as_batch(table, types_of(table) | {"context": BYTES})), labelled)
        return cls.measure(with_context_column(engine.read_saved(parts)), labelled)

    @property
    def weight(self) -> int:
        return self.words + DOCUMENT_OVERHEAD * self.count

    @property
    def portable(self) -> bool:
        return self.weight <= PORTABLE_WORDS

    def block_count(self, words: int | None = None) -> int:
        return block_count_of(self.count, self.words, words)

    @property
    def large_block_count(self) -> int:
        return large_block_count_of(self.count, self.words)

    @property
    def has_lists(self) -> bool:
        """Whether its blocks are likely to have inverted lists."""
        return self.count >= FEWEST_DOCUMENTS and self.words <= LONGEST_MEAN * self.count

    @property
    def types(self) -> Types:
        return types_of(self.documents) if isinstance(self.documents, pa.Table) else self.documents.types

    def within(self, columns: Sequence[str]) -> "Corpus":
        """Return the same documents, of which a query meets only those that have its values in some metadata."""
        return replace(self, groups=tuple(columns))

    def rows(self, engine: Engine) -> Rows:
        if isinstance(self.documents, Stored):
            return self.documents.rows(engine)
        return self.documents if isinstance(self.documents, Rows) else engine.table(self.documents)

    def gathered(self) -> "Corpus":
        """Return the same documents, held in this process."""
        if isinstance(self.documents, pa.Table):
            return self
        table = self.documents.table() if isinstance(self.documents, Stored) else self.documents.collect()
        return Corpus.of(table, self.labelled).within(self.groups)

    def outlasting(self) -> "Corpus":
        """Return the same documents, in a form that is still there once the engine is closed."""
        if not isinstance(self.documents, Rows):
            return self
        if self.portable:
            return self.gathered()
        lasting = self.documents.outlasting()
        return replace(self, documents=lasting if isinstance(lasting, Rows) else in_order(lasting, ["id"]))

    @property
    def table(self) -> pa.Table:
        return self.gathered().documents

    @cached_property
    def held(self) -> HeldBlocks:
        return HeldBlocks(self.table, self.large_block_count)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "held"}

    def write(self, draft: Draft) -> None:
        if isinstance(self.documents, Rows):
            rows = self.documents.in_files(self.count, ["id"], 40 + 8 * self.words // max(1, self.count))
            rows.write(draft.place / "documents")
        else:
            draft.write_table("documents", self.table)


def with_context_column(rows: Rows) -> Rows:
    """Give the column to documents that have no context."""
    return rows if "context" in rows.types else rows.add(lambda _: {}, context=BYTES)


class Prepared(NamedTuple):
    """An input, every row of which is in the corpus or rejected."""

    source: Input  # its rows also have DOCUMENT_COLUMNS
    corpus: Corpus
    row_counts: RowCounts
