"""Find the words, known or not, that far more of a batch's texts have than of training's.

A new subject often brings no new word, and the model may be sure of its answers. But its own words become common.

Shares are compared twice, and a word must pass both times. One count takes every row: it is the fair one if both sides
are drawn from one source. The other takes near copies once, so that a much repeated text proves nothing. It would not
do alone, since the more rows are drawn, the smaller is the share that a repeated text is left with.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.columns import BYTES, as_array, lengths_of

LEAST_RATIO = 2  # of a word's share to that in training
LEAST_GAIN = 0.04  # in share, which keeps a day's news in a few of the rows from counting
_GAIN_ERRORS = 1.28  # standard errors by which a gain must be above that, for 90% confidence
_NEAR = 0.5  # the Jaccard similarity of near copies' words
_BANDS = 16  # of two MinHashes each


def word_hashes(words: pa.Array) -> I64:
    return np.fromiter(map(zlib.crc32, words.cast(BYTES).to_numpy(zero_copy_only=False)), np.int64)


class Frequencies(NamedTuple):
    """How many of some texts are in each of several sets, such as those that have a word."""

    counts: I64
    total: int

    @property
    def shares(self) -> F64:
        return self.counts / self.total


class SampleWords:
    """The sets of words of a table of distinct texts, which have `words` and a number of `copies`."""

    def __init__(self, texts: pa.Table) -> None:
        lists = as_array(texts["words"], texts["words"].type)
        encoded = lists.flatten().dictionary_encode()
        self.words = encoded.dictionary
        self.hashes = word_hashes(self.words)
        self._copies = np.asarray(texts["copies"])
        cells = np.repeat(np.arange(len(texts)), lengths_of(lists)), np.asarray(encoded.indices)
        self.has_word = csr_array((np.ones(len(encoded), bool), cells), shape=(len(texts), len(self.words)))

    @cached_property
    def is_original(self) -> Mask:
        return ~_repeats_an_earlier_text(self.has_word, self.hashes)

    def in_rows(self) -> Frequencies:
        return self._frequencies(self._copies)

    def in_originals(self) -> Frequencies:
        return self._frequencies(self.is_original.astype(np.int64))

    def _frequencies(self, weights: I64) -> Frequencies:
        return Frequencies(weights @ self.has_word, int(weights.sum()))


def _repeats_an_earlier_text(has_word: csr_array, hashes: I64) -> Mask:
    """Compare the MinHashes (Broder, 1997) of each text with those of the first text in each of its buckets."""
    rows = np.flatnonzero(np.diff(has_word.indptr))
    multipliers = np.random.PCG64(0).random_raw(2 * _BANDS) | np.uint64(1)
    permuted = multipliers[:, None] * hashes.astype(np.uint64) >> np.uint64(32)
    minima = np.column_stack([np.minimum.reduceat(each[has_word.indices], has_word.indptr[rows]) for each in permuted])

    repeats = np.zeros(has_word.shape[0], bool)
    for band in (minima[:, :_BANDS] << np.uint64(32) | minima[:, _BANDS:]).T:
        _, firsts, buckets = np.unique(band, return_index=True, return_inverse=True)
        first = firsts[buckets]
        repeats[rows] |= (first < np.arange(len(rows))) & ((minima == minima[first]).mean(axis=1) >= _NEAR)
    return repeats


@dataclass(frozen=True, eq=False)
class TrainingFrequencies:
    """The document frequencies of a sample of the training texts."""

    hashes: I64  # sorted
    in_rows: Frequencies
    in_originals: Frequencies

    @classmethod
    def of(cls, texts: pa.Table) -> Self:
        sample = SampleWords(texts)
        order = np.argsort(sample.hashes, kind="stable")
        in_order = (Frequencies(counts[order], total) for counts, total in (sample.in_rows(), sample.in_originals()))
        return cls(sample.hashes[order], *in_order)

    def of_words(self, hashes: I64) -> tuple[Frequencies, Frequencies]:
        """Return the frequencies of some words, in rows and in originals."""
        starts = np.searchsorted(self.hashes, hashes, "left")
        ends = np.searchsorted(self.hashes, hashes, "right")

        def looked_up(frequencies: Frequencies) -> Frequencies:
            sums = np.append(0, np.cumsum(frequencies.counts))  # words with equal hashes count together
            return Frequencies(sums[ends] - sums[starts], frequencies.total)

        return looked_up(self.in_rows), looked_up(self.in_originals)

    def as_tables(self) -> tuple[pa.Table, pa.Table]:
        """Return the counts of each word, and one row of totals."""
        counts = {"word_hash": self.hashes, "rows": self.in_rows.counts, "originals": self.in_originals.counts}
        return pa.table(counts), pa.table({"rows": [self.in_rows.total], "originals": [self.in_originals.total]})

    @classmethod
    def from_tables(cls, counts: pa.Table, totals: pa.Table) -> Self:
        both = (Frequencies(np.array(counts[name]), totals[name][0].as_py()) for name in ("rows", "originals"))
        return cls(np.array(counts["word_hash"]), *both)


class Surge(NamedTuple):
    words: list[str]  # the one that has gained most is first
    share: float  # of the texts that have that one, with near copies counted once
    training_share: float
    words_in_text: I64  # how many of the words each text has; 0 for a near copy


def find_surge(texts: pa.Table, training: TrainingFrequencies, false_alarms: float) -> Surge | None:
    """Return the words that are surely more common than in training, if one of them has also gained enough."""
    sample = SampleWords(texts)
    expected_in_rows, expected = training.of_words(sample.hashes)
    found_in_rows = sample.in_rows()
    has_gained = _has_gained(found_in_rows, expected_in_rows)
    if not has_gained.any():  # as on most days, which need no search for near copies
        return None
    found = sample.in_originals()
    has_gained &= _has_gained(found, expected)
    is_sure = _is_sure(found_in_rows, expected_in_rows, false_alarms) & _is_sure(found, expected, false_alarms)
    if not (has_gained & is_sure).any():
        return None

    surged = np.flatnonzero(is_sure & (found.shares >= LEAST_RATIO * expected.shares))
    surged = surged[np.argsort((expected.shares - found.shares)[surged], kind="stable")]
    return Surge(
        sample.words.take(surged).to_pylist(),
        float(found.shares[surged[0]]),
        float(expected.shares[surged[0]]),
        sample.has_word[:, surged].sum(axis=1) * sample.is_original,
    )


def _has_gained(found: Frequencies, expected: Frequencies) -> Mask:
    least = np.minimum(expected.shares + LEAST_GAIN, 1)
    margin = _GAIN_ERRORS * np.sqrt(least * (1 - least) / found.total)
    return (found.shares >= least + margin) & (found.shares >= LEAST_RATIO * expected.shares)


def _is_sure(found: Frequencies, expected: Frequencies, false_alarms: float) -> Mask:
    """Test whether more of the texts that have a word are in the batch than its size explains.

    The level is shared among the words that are common enough, on both sides together, to have gained (Tarone, 1990).
    """
    from scipy.special import bdtrc  # slow to import, and few batches come so far

    together = found.counts + expected.counts
    tests = max(1, int(np.count_nonzero(together >= LEAST_GAIN * found.total)))
    chances = bdtrc(found.counts - 1, together, found.total / (found.total + expected.total))
    return chances < false_alarms / tests
