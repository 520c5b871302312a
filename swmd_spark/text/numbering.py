"""Turn bags of words into bags of word numbers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I32, I64, Mask
from swmd_spark.columns import TEXT, TEXTS, as_lists, lengths_of, positions
from swmd_spark.text.words import most_frequent


class NumberedBags(NamedTuple):
    """Documents ready for the kernels. One with no words must be rejected."""

    words: pa.ListArray
    counts: pa.ListArray
    coverage: F64  # the share of each one's word occurrences that have a vector
    truncated: Mask


class _Entries(NamedTuple):
    """The entries of some bags, end to end."""

    rows: I64
    places: I64  # of each word among those that have a vector, or −1
    counts: I32


class Numbering(NamedTuple):
    """The words of some documents that have a vector, in alphabetical order, and their numbers."""

    words: pa.Array
    numbers: I32
    lacking: pa.Array  # joined forms that have no vector
    parts: pa.ListArray  # that stand for each of those

    @classmethod
    def make(cls, numbers: Mapping[str, int], fall_backs: Mapping[str, list[str]]) -> "Numbering":
        words = sorted(numbers)
        in_order = np.fromiter(map(numbers.__getitem__, words), np.int32, len(words))
        return cls(pa.array(words, TEXT), in_order, pa.array(fall_backs, TEXT), pa.array(fall_backs.values(), TEXTS))

    def of(self, words: pa.ListArray, counts: pa.ListArray, are_texts: Mask, most: int) -> NumberedBags:
        """Drop the words of each bag that have no number, and keep the `most` frequent of the rest.

        A joined form with no number gives way to its parts, except among tokens.
        """
        size = len(words)
        flat_words = words.flatten()
        entries = _Entries(
            rows=np.repeat(np.arange(size), lengths_of(words)),
            places=positions(flat_words, self.words),
            counts=np.asarray(counts.flatten()),
        )
        if len(self.lacking):
            entries = self._with_parts(entries, flat_words, are_texts[entries.rows])
        rows, places, uses = entries
        retained = places >= 0
        coverage = np.bincount(rows, uses * retained, size) / np.bincount(rows, uses, size).clip(1)
        known = np.bincount(rows[retained], minlength=size)
        for row in np.flatnonzero(known > most):
            span = np.arange(*np.searchsorted(rows, [row, row + 1]))
            span = span[retained[span]]
            frequent = most_frequent(self.words.take(places[span]).to_pylist(), uses[span].tolist(), most)
            retained[np.delete(span, frequent)] = False
        lengths = known.clip(max=most)
        numbers = as_lists(self.numbers[places[retained]], lengths)
        return NumberedBags(numbers, as_lists(uses[retained], lengths), coverage, truncated=known > most)

    def _with_parts(self, entries: _Entries, flat_words: pa.Array, in_text: Mask) -> _Entries:
        """Put parts in the place of their forms, and leave each bag's words distinct and in alphabetical order."""
        unknown = np.flatnonzero(in_text & (entries.places < 0))
        forms = positions(flat_words.take(unknown), self.lacking)
        replaced = unknown[forms >= 0]
        parts = self.parts.take(forms[forms >= 0])
        staying = np.delete(np.arange(len(flat_words)), replaced)
        origins = np.append(staying, np.repeat(replaced, lengths_of(parts)))
        places = np.append(entries.places[staying], positions(parts.flatten(), self.words))
        width = len(self.words) + 1
        cells, cell_of_entry = np.unique(entries.rows[origins] * width + places + 1, return_inverse=True)
        counts = np.bincount(cell_of_entry, entries.counts[origins], len(cells)).astype(np.int32)
        return _Entries(cells // width, cells % width - 1, counts)
