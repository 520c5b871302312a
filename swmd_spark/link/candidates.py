"""Find each left row's most similar right rows by TF-IDF, in time that grows with the number of rows.

A row's keys are its cells, words, numbers and character 4-grams, and pairs of cells and of words. A left row reads the
inverted lists of its rarest keys, up to a fixed number of entries. The right rows that score best on those are then
ranked by the cosine over all the keys.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from swmd_spark.arrays import F32, I32, I64
from swmd_spark.link.records import Records
from swmd_spark.link.tokens import Cells, Tokens

_GRAM_SIZE = 4
_HALF_WEIGHT_AT = 60  # characters into a cell; so a long description does not drown a name
_PAIR_WEIGHT = 0.3  # of two words together, which are there to be rare where each word is common
_VALUE_WEIGHT = 2.5  # of a category, number or date: about that of a word with its n-grams
_PAIRED_COLUMNS = 8
_ENTRIES_A_ROW = 1500
SHORTLIST = 6  # times the number of candidates; in a large table, namesakes crowd a shorter one
_CHARACTERS_A_BATCH = 500_000
_UNSEEN_ROWS = 20  # are added to a table's, so that the words of a tiny one are all fairly rare


@dataclass(frozen=True, eq=False)
class KeyIndex:
    """The TF-IDF vectors of both tables, which have unit length, and the inverted lists of the right one."""

    bits: int  # of a key's hash
    rarity: F32  # of each key: its IDF, on a scale from 0 to 1
    left: sparse.csr_array  # rows × keys
    right: sparse.csr_array
    lists: sparse.csr_array  # keys × right rows

    @classmethod
    def of(cls, left: Records, right: Records) -> "KeyIndex":
        bits = int(np.clip((left.characters + right.characters).bit_length() + 2, 18, 25))
        sides = [list(_term_weights(records, bits)) for records in (left, right)]
        counts = np.zeros(1 << bits, np.int32)
        for batch in (*sides[0], *sides[1]):
            np.add.at(counts, batch.indices, np.int32(1))
        rows = len(left) + len(right) + _UNSEEN_ROWS
        rarity = np.log(np.maximum(counts, 1), dtype=np.float32)
        rarity = np.subtract(1, rarity / np.float32(np.log(rows)), dtype=np.float32)
        left_vectors = _unit_vectors(sides.pop(0), rarity)
        right_vectors = _unit_vectors(sides.pop(0), rarity)
        return cls(bits, rarity, left_vectors, right_vectors, right_vectors.T.tocsr())

    def cosines(self, left_rows: I64, right_rows: I64) -> F32:
        return self.left[left_rows].multiply(self.right[right_rows]).sum(axis=1)

    def candidates(self, left_rows: I64, count: int) -> tuple[I64, I64, F32]:
        """Return up to `count` pairs for each left row, as left rows, right rows and cosines."""
        scores = self._partial_scores(self.left[left_rows])
        shortlist = _best_of_each(scores.indptr, scores.data, SHORTLIST * count)
        owners = np.searchsorted(scores.indptr, shortlist, side="right") - 1
        right_rows = scores.indices[shortlist].astype(np.int64)
        cosines = self.cosines(left_rows[owners], right_rows)
        best = _best_of_each(np.searchsorted(owners, np.arange(len(left_rows) + 1)), cosines, count)
        return left_rows[owners[best]], right_rows[best], cosines[best]

    def _partial_scores(self, queries: sparse.csr_array) -> sparse.csr_array:
        """Score the right rows on each query's rarest keys. If even the rarest has too long a list, it is cut."""
        owners = np.repeat(np.arange(queries.shape[0]), np.diff(queries.indptr))
        starts = self.lists.indptr[queries.indices]
        lengths = (self.lists.indptr[queries.indices + 1] - starts).astype(np.int64)
        order = np.argsort(owners << 32 | lengths, kind="stable")
        before = np.append(0, np.cumsum(lengths[order]))
        spent = before[:-1] - before[queries.indptr[owners]]
        is_read = (lengths[order] > 0) & ((spent == 0) | (spent + lengths[order] <= _ENTRIES_A_ROW))
        keys = order[is_read]
        lengths = np.minimum(lengths[keys], _ENTRIES_A_ROW)
        entries = ranges(starts[keys], lengths)
        products = self.lists.data[entries] * np.repeat(queries.data[keys], lengths)
        ends = np.cumsum(np.bincount(owners[keys], lengths, queries.shape[0])).astype(np.int64)
        return _summed(products, self.lists.indices[entries], ends)


def ranges(starts: I32 | I64, lengths: I64) -> I64:
    """Return ranges of whole numbers, end to end."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - (ends - lengths), lengths)


def _summed(values: F32, columns: I32, row_ends: I64) -> sparse.csr_array:
    """Return a matrix in which the values of one row and column are added up."""
    rows = np.repeat(np.arange(len(row_ends)), np.diff(row_ends, prepend=0))
    # Sorting numbers is several times as fast as finding their order, so the values travel in the low bits.
    scaled = (values * 0xFFFF).astype(np.int64)
    packed = np.sort(rows << 47 | columns.astype(np.int64) << 16 | scaled)
    firsts = np.flatnonzero(np.diff(packed >> 16, prepend=-1))
    sums = np.add.reduceat(packed & 0xFFFF, firsts).astype(np.float32)
    cells = packed[firsts] >> 16
    starts = np.searchsorted(cells, np.arange(len(row_ends) + 1) << 31)
    return sparse.csr_array((sums, cells & 0x7FFFFFFF, starts), shape=(len(row_ends), 1 << 31))


def _best_of_each(starts: I64, scores: F32, count: int) -> I64:
    """Return the places of the `count` highest scores from each start to the next, in the order that they have."""
    lengths = np.diff(starts)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    falling = 0x7FFFFFFF - scores.view(np.int32).astype(np.int64)  # positive floats sort as their bits do
    places = np.arange(len(scores)) - starts[owners]
    packed = np.sort(owners << 47 | falling << 16 | places)
    best = packed[places < count]
    return np.sort(starts[best >> 47] + (best & 0xFFFF))


def _term_weights(records: Records, bits: int) -> Iterator[sparse.csr_array]:
    size = max(1, _CHARACTERS_A_BATCH * len(records) // max(1, records.characters))
    for first in range(0, max(1, len(records)), size):
        columns = [Cells(texts[first : first + size], bits) for texts in records.words]
        rows, buckets, weights = map(np.concatenate, zip(*_keys(columns, records.text_count), strict=True))
        places = (rows.astype(np.int32), buckets)
        yield sparse.csr_array((weights.astype(np.float32), places), shape=(columns[0].count, 1 << bits))


def _keys(columns: Sequence[Cells], text_count: int) -> Iterator[tuple[I64, I32, np.ndarray]]:
    """Yield rows, keys and weights. The columns after the texts are single values, which have no parts."""
    for cells in columns[:text_count]:
        for tokens in (cells.whole, cells.words, cells.numbers, cells.grams(_GRAM_SIZE)):
            yield tokens.rows, tokens.buckets, _by_offset(cells, tokens)
        words = cells.words
        firsts = np.flatnonzero(np.diff(words.rows) == 0)
        pairs = cells.combined(words.buckets[firsts], words.buckets[firsts + 1])
        yield words.rows[firsts], pairs, _PAIR_WEIGHT * _by_offset(cells, words)[firsts]
    for cells in columns[text_count:]:
        yield cells.whole.rows, cells.whole.buckets, np.full(len(cells.whole.rows), _VALUE_WEIGHT)
    for one, other in combinations(columns[:_PAIRED_COLUMNS], 2):
        rows, own, others = np.intersect1d(one.whole.rows, other.whole.rows, assume_unique=True, return_indices=True)
        pairs = one.combined(one.whole.buckets[own], other.whole.buckets[others])
        yield rows, pairs, np.full(len(rows), _PAIR_WEIGHT)


def _by_offset(cells: Cells, tokens: Tokens) -> np.ndarray:
    return 1 / (1 + (cells.offsets(tokens) / _HALF_WEIGHT_AT) ** 2)


def _unit_vectors(batches: list[sparse.csr_array], rarity: F32) -> sparse.csr_array:
    for batch in batches:
        batch.data *= rarity[batch.indices]
        norms = np.sqrt(batch.power(2).sum(axis=1))
        batch.data /= np.repeat(norms, np.diff(batch.indptr))
    return sparse.vstack(batches, format="csr")
