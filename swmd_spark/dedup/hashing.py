"""Hashes of the words of many texts, in arrays."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from swmd_spark.arrays import I32, I64
from swmd_spark.columns import lengths_of

U64 = npt.NDArray[np.uint64]


def mixed(values: U64) -> U64:
    """Scramble numbers, with the last step of SplitMix64."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.bitwise_xor(values, values >> 31)


def hashes_of(texts: pa.Array) -> U64:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts.cast(pa.binary()).to_pylist()), np.uint64, len(texts))


class HashedWords(NamedTuple):
    """Text t has the words vocabulary[codes[starts[t] : starts[t + 1]]]. No text is empty."""

    starts: I64
    codes: I32
    vocabulary: pa.Array
    hashes: U64  # of the vocabulary

    @classmethod
    def of(cls, texts: pa.Array) -> "HashedWords":
        """Take texts whose words are joined by spaces."""
        lists = pc.split_pattern(texts, " ")
        coded = pc.dictionary_encode(lists.flatten())
        starts = np.append(0, np.cumsum(lengths_of(lists)))
        return cls(starts, np.asarray(coded.indices), coded.dictionary, hashes_of(coded.dictionary))

    def sums(self, values: U64) -> U64:
        """Add up a value for each word, over each text."""
        return np.add.reduceat(values, self.starts[:-1])

    def runs(self, firsts: I64, length: int) -> I64:
        """Hash the runs of words that start at some places."""
        hashes = np.zeros(len(firsts), np.uint64)
        for step in range(length):
            hashes = mixed(hashes + self.hashes[self.codes[firsts + step]])
        return hashes.view(np.int64)
