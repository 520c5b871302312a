"""Documents as counts of numbered words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64, I8, I32, I64
from swmd_spark.columns import bytes_to_matrix, matrix_to_bytes
from swmd_spark.kernels.pair import Bags


@dataclass(frozen=True)
class Documents:
    """Compressed rows: document d has words[starts[d] : starts[d + 1]]. No document is empty."""

    starts: I64
    words: I32
    counts: I32
    context: I8 = field(default_factory=lambda: np.empty((0, 0), np.int8))  # a code for each; without, no columns

    def __post_init__(self) -> None:
        if not self.context.shape[1]:
            object.__setattr__(self, "context", np.empty((len(self), 0), np.int8))

    @classmethod
    def from_lists(cls, words: Sequence[Sequence[int]], counts: Sequence[Sequence[int]]) -> "Documents":
        return cls.from_arrow(pa.array(words, pa.list_(pa.int32())), pa.array(counts, pa.list_(pa.int32())))

    @classmethod
    def from_arrow(cls, words: pa.Array | pa.ChunkedArray, counts: pa.Array | pa.ChunkedArray) -> "Documents":
        """Copy two list columns. Arrow's buffers are read-only, for which numba would compile every kernel again."""
        words, counts = (c.combine_chunks() if isinstance(c, pa.ChunkedArray) else c for c in (words, counts))
        starts = np.array(words.offsets, np.int64)
        return cls(starts - starts[0], np.array(words.flatten(), np.int32), np.array(counts.flatten(), np.int32))

    @classmethod
    def from_table(cls, table: pa.Table | pa.RecordBatch, prefix: str = "") -> "Documents":
        """Copy the columns `word_ids`, `counts` and, if it is there, `context`."""
        bags = cls.from_arrow(table[f"{prefix}word_ids"], table[f"{prefix}counts"])
        if f"{prefix}context" not in table.schema.names:
            return bags
        return replace(bags, context=bytes_to_matrix(table[f"{prefix}context"], np.int8))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> I64:
        """The number of distinct words in each document."""
        return np.diff(self.starts)

    def take(self, rows: I64) -> "Documents":
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        places = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(starts[-1])
        return Documents(starts, self.words[places], self.counts[places], self.context[rows])

    def distinct(self) -> tuple["Documents", I64]:
        """Return one of each set of equal documents, and for every document its number among those."""
        content = np.stack([self.words, self.counts], axis=1)
        keys = pa.LargeBinaryArray.from_buffers(
            pa.large_binary(), len(self), [None, pa.py_buffer(self.starts * 8), pa.py_buffer(content)]
        )
        numbers = np.array(keys.dictionary_encode().indices, np.int64)
        if self.context.size:
            both = matrix_to_bytes(np.hstack([numbers[:, None].view(np.int8), self.context]))
            numbers = np.array(both.dictionary_encode().indices, np.int64)
        return self.take(np.unique(numbers, return_index=True)[1]), numbers

    def bags(self, weights: F32 | F64 | None = None) -> Bags:
        """Give each word the mass (w∘d) / (wᵀd), where d are its document's counts and w the word weights."""
        mass = self.counts.astype(np.float64)
        if weights is not None:
            mass *= weights[self.words]
        if len(self):
            mass /= np.repeat(np.add.reduceat(mass, self.starts[:-1]), self.lengths)
        return Bags(self.starts, self.words, mass)
