"""A block of documents and their passages. It has its own vocabulary, and nothing in it depends on another block."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import Mask
from swmd_spark.columns import Batch, as_lists, bytes_to_matrix, in_order, lengths_of, positions
from swmd_spark.engine.base import Shared
from swmd_spark.search.within import Grouping
from swmd_spark.storage import mapped
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.passages import PassageArrays
from swmd_spark.transport.searchable import flattened, rebuilt


@dataclass(frozen=True, eq=False)
class PassageBlock:
    """Documents in the order of their ids."""

    table: Batch  # their ids, labels and metadata
    spans: Batch  # the `start` and `end` of each passage
    terms: pa.Array
    passages: PassageArrays
    allowed: Mask  # the passages that count
    _groups: dict[Grouping, pa.DictionaryArray] = field(default_factory=dict)

    @classmethod
    def of(cls, word_codes: Batch, batch: Batch) -> "PassageBlock":
        batch = in_order(batch, ["id"])
        passages = batch["passages"].flatten()
        words = passages.field("words").flatten().dictionary_encode()
        terms = words.dictionary.sort()
        numbers = positions(words.dictionary, terms).astype(np.int32)[np.asarray(words.indices)]
        counts = passages.field("counts")
        bags = Documents.from_arrow(as_lists(numbers, lengths_of(counts)), counts)
        places = positions(terms, word_codes["word"])
        arrays = PassageArrays.of(
            documents=np.repeat(np.arange(len(batch), dtype=np.int32), lengths_of(batch["passages"])),
            passages=replace(bags, context=bytes_to_matrix(passages.field("context"), np.int8)),
            coded_terms=np.flatnonzero(places >= 0).astype(np.int32),
            term_codes=bytes_to_matrix(word_codes["code"].take(places[places >= 0]), np.int8),
        )
        spans = pa.record_batch({name: passages.field(name) for name in ("start", "end")})
        return cls(batch.drop_columns(["key", "passages"]), spans, terms, arrays, np.ones(len(spans), bool))

    @classmethod
    def from_arrays(cls, arrays: mapped.Arrays) -> "PassageBlock":
        spans = mapped.array_to_batch(arrays["spans"])
        return cls(
            table=mapped.array_to_batch(arrays["table"]),
            spans=spans,
            terms=mapped.array_to_batch(arrays["vocabulary"])["term"],
            passages=rebuilt(PassageArrays, "passages", arrays),
            allowed=np.ones(len(spans), bool),
        )

    def arrays(self) -> mapped.Arrays:
        return {
            "table": mapped.batch_to_array(self.table),
            "spans": mapped.batch_to_array(self.spans),
            "vocabulary": mapped.batch_to_array(pa.record_batch({"term": self.terms})),
            **dict(flattened(self.passages, "passages")),
        }

    def only(self, documents: Mask) -> "PassageBlock":
        return self if documents.all() else replace(self, allowed=documents[self.passages.bags.documents])

    def groups(self, grouping: Grouping) -> pa.DictionaryArray:
        """Return the name of each passage's group."""
        if grouping not in self._groups:
            self._groups[grouping] = pc.dictionary_encode(grouping.names(self.table)).take(self.passages.bags.documents)
        return self._groups[grouping]


def block_file(word_codes: Shared[Batch], batch: Batch) -> Iterator[bytes]:
    return mapped.pieces(PassageBlock.of(word_codes.get(), batch).arrays())
