"""The vocabulary of a linear classifier: how many documents have each word, and matrices of word counts."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from swmd_spark.arrays import I64, Mask
from swmd_spark.columns import INTS, LONG, TEXT, TEXTS, Batch, Columns, as_array, lengths_of
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.settings.limits import MOST_WEIGHTS
from swmd_spark.text.words import tie_breaker


def count_matrix(
    words: Sequence[Sequence[str]] | pa.Array, counts: Sequence[Sequence[int]] | pa.Array
) -> tuple[pa.Array, csr_array]:
    """Return the distinct words of some bags as they first appear, and the counts, of shape (bags, those words)."""
    bags = as_array(words, TEXTS)
    encoded = bags.flatten().dictionary_encode()
    values = np.array(as_array(counts, INTS).flatten(), np.float32)
    starts = np.append(0, np.cumsum(lengths_of(bags))).astype(np.int32)
    shape = (len(bags), len(encoded.dictionary))
    return encoded.dictionary, csr_array((values, np.array(encoded.indices), starts), shape=shape)


def in_vocabulary(counts: csr_array, numbers: I64, size: int) -> csr_array:
    """Move each column to its word's number in a vocabulary. Words with the number −1 are dropped."""
    columns = numbers[counts.indices].astype(np.int32)
    known = columns >= 0
    starts = np.append(0, np.cumsum(known))[counts.indptr].astype(np.int32)
    return csr_array((counts.data[known], columns[known], starts), shape=(counts.shape[0], size))


def document_frequencies(bags: Rows, tasks: int, wanted: Callable[[pa.Array, I64], Mask]) -> pa.Table:
    """Return each `word` of the column `words` with its `documents`, in any order.

    Only the words that are `wanted`, given those numbers, come to this process.
    """

    def count(batch: Batch) -> Iterator[Columns]:
        counted = pc.value_counts(batch["words"].flatten())
        words = counted.field("values")
        parts = np.zeros(len(words), np.int64) if tasks == 1 else list(map(tie_breaker, words.to_pylist()))
        yield {"word": words, "documents": counted.field("counts"), "part": parts}

    def add_up(_: int, batch: Batch) -> Iterator[Columns]:
        encoded = batch["word"].dictionary_encode()
        documents = np.bincount(encoded.indices, batch["documents"]).astype(np.int64)
        kept = wanted(encoded.dictionary, documents)
        yield {"word": encoded.dictionary.filter(kept), "documents": documents[kept]}

    types = {"word": TEXT, "documents": LONG}
    return bags.select("words").map(count, types | {"part": LONG}).group("part", tasks, add_up, types).collect()


def check_weight_count(words: int, outputs: int, remedy: str) -> None:
    if words * outputs > MOST_WEIGHTS:
        raise InputError(
            f"{words:,} words need {words * outputs:,} weights for these classes, which is past the limit of "
            f"{MOST_WEIGHTS:,}. {remedy}"
        )
