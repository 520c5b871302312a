"""Describe pairs of rows by how far each column agrees.

A word is *covered* if the other row has it in any column, and partly covered by the share of its character trigrams
that the other row has. So a misspelt word, or one that is split or in the wrong column, still counts.

Every comparison is higher for better agreement, and 0 if there is nothing to compare.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from rapidfuzz import process
from rapidfuzz.distance import OSA, Indel, JaroWinkler
from scipy import sparse

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.documents.cell_values import DATE
from swmd_spark.link.candidates import KeyIndex, ranges
from swmd_spark.link.records import Feature, LinkColumns, Records
from swmd_spark.link.tokens import Cells, Tokens

_GRAM_SIZE = 3
_EDITED_CHARACTERS = 64  # of a cell, for the edit distances
_OPPOSITE_EMPTY = 0.25  # the weight of a word that the other row lacks, along with its whole cell
_LONGEST_VALUE = 30  # characters, past which a cell is prose

ROW_COMPARISONS = (
    "cosine",
    "least_covered",
    "most_covered",
    "shared_code",
    "shared_number",
    "code_conflict",
    "number_conflict",
)
_OF_A_SIDE = ("covered", "rarest_uncovered", "best_code", "whole_code", "worst_code", "numbers")
_OF_VALUES = ("similarity", "equal", "rare_and_equal", "one_edit", "differs")
TEXT_COMPARISONS = (
    *_OF_VALUES,
    "prefix",
    "words",
    "code_conflict",
    "number_conflict",
    *(f"{side}_{name}" for side in ("left", "right") for name in _OF_A_SIDE),
)
VALUE_COMPARISONS = (*_OF_VALUES, "near", "same_size", "other_date")


class ColumnComparison(NamedTuple):
    column: int | None  # None for the whole row
    name: str


class Compared(NamedTuple):
    values: F32  # pairs × comparisons
    similarities: F32  # pairs × columns: one figure from 0 to 1 for people to read, or NaN where a cell is empty


def comparisons_of(columns: LinkColumns) -> list[ColumnComparison]:
    """List the comparisons, in the order in which `compare` returns them."""
    return _comparisons(len(columns.texts), len(columns.names))


def _comparisons(text_count: int, column_count: int) -> list[ColumnComparison]:
    listed = [ColumnComparison(None, name) for name in ROW_COMPARISONS]
    for column in range(column_count):
        names = TEXT_COMPARISONS if column < text_count else VALUE_COMPARISONS
        listed += [ColumnComparison(column, name) for name in names]
    return listed


class _PairedRows:
    """The rows that some pairs have on one side. Each is tokenized once."""

    def __init__(self, records: Records, rows: I64, bits: int) -> None:
        distinct, self.of_pair = np.unique(rows, return_inverse=True)
        self.texts = [texts.take(distinct) for texts in records.words]
        self.columns = [Cells(texts, bits) for texts in self.texts]
        self.grams = [cells.grams(_GRAM_SIZE) for cells in self.columns[: records.text_count]]
        tokens = [*self.grams]
        for cells in self.columns[: records.text_count]:
            tokens += [cells.words, cells.numbers]
        places = np.sort(np.concatenate([each.rows << bits | each.buckets for each in tokens]))
        places = places[np.diff(places, prepend=-1) > 0]
        starts = np.searchsorted(places, np.arange(len(distinct) + 1) << bits)
        content = (np.ones(len(places), bool), places & (1 << bits) - 1, starts)
        self._tokens = sparse.csr_array(content, shape=(len(distinct), 1 << bits))

    def has(self, pairs: I64, buckets: np.ndarray) -> np.ndarray:
        """Tell whether this side's row of each pair has a token, in any text column."""
        return self._tokens[self.of_pair[pairs], buckets] if len(pairs) else np.zeros(0, bool)

    def for_pairs(self, token_rows: I64) -> tuple[I64, I64]:
        """List the tokens of each pair's row, as the pair and the token's place."""
        counts = np.bincount(token_rows, minlength=self.columns[0].count)
        starts = np.cumsum(counts) - counts
        lengths = counts[self.of_pair]
        return np.repeat(np.arange(len(lengths)), lengths), ranges(starts[self.of_pair], lengths)

    def squeezed(self, column: int) -> np.ndarray:
        """Return the start of each pair's cell, without its spaces."""
        texts = pc.utf8_slice_codeunits(pc.replace_substring(self.texts[column], " ", ""), 0, _EDITED_CHARACTERS)
        return texts.to_numpy(zero_copy_only=False)[self.of_pair]

    def whole(self, column: int) -> I64:
        """Return the hash of each pair's cell, or −1 if it is empty."""
        cells = self.columns[column]
        buckets = np.full(cells.count, -1)
        buckets[cells.whole.rows] = cells.whole.buckets
        return buckets[self.of_pair]


class _Coverage(NamedTuple):
    """How much of one side's cell the other side's row has. Each is an array over the pairs."""

    mass: F64  # the rarities of the words
    covered_mass: F64
    rarest_uncovered: F64
    best_code: F64  # its coverage, times its rarity
    whole_code: F64  # the rarity of the rarest that is wholly covered
    worst_code: F64  # what is not covered of it, times its rarity
    numbers: F64
    missing_numbers: F64
    best_number: F64  # the rarity of the rarest that the other row has

    @property
    def share(self) -> F64:
        return self.covered_mass / np.maximum(self.mass, 1e-9)


def _total(pairs: I64, values: np.ndarray, count: int) -> F64:
    return np.asarray(np.bincount(pairs, values, count), np.float64)


def _most(pairs: I64, values: F64, count: int) -> F64:
    most = np.zeros(count)
    np.maximum.at(most, pairs, values)
    return most


def _covered_trigrams(own: _PairedRows, other: _PairedRows, column: int, pairs: I64, words: I64) -> F64:
    """Return the share of the trigrams of some words that the other row of their pairs has."""
    cells = own.columns[column]
    grams: Tokens = own.grams[column]
    counts = np.maximum(cells.word_lengths[words] - _GRAM_SIZE + 1, 0)
    firsts = np.searchsorted(grams.starts, cells.words.starts)[words]
    owners = np.repeat(np.arange(len(words)), counts)
    found = other.has(pairs[owners], grams.buckets[ranges(firsts, counts)])
    return np.bincount(owners, found, len(words)) / np.maximum(counts, 1)


def _coverage(own: _PairedRows, other: _PairedRows, column: int, rarity: F32) -> _Coverage:
    cells = own.columns[column]
    count = len(own.of_pair)
    pairs, words = own.for_pairs(cells.words.rows)
    covered = other.has(pairs, cells.words.buckets[words]).astype(np.float64)
    absent = np.flatnonzero(covered == 0)
    covered[absent] = _covered_trigrams(own, other, column, pairs[absent], words[absent])
    rarities = rarity[cells.words.buckets][words].astype(np.float64)
    codes = np.flatnonzero(cells.is_code[words])
    number_pairs, numbers = own.for_pairs(cells.numbers.rows)
    has_number = other.has(number_pairs, cells.numbers.buckets[numbers])
    return _Coverage(
        mass=_total(pairs, rarities, count),
        covered_mass=_total(pairs, rarities * covered**2, count),
        rarest_uncovered=_most(pairs, rarities * (1 - covered), count),
        best_code=_most(pairs[codes], (rarities * covered**2)[codes], count),
        whole_code=_most(pairs[codes], (rarities * (covered == 1))[codes], count),
        worst_code=_most(pairs[codes], (rarities * np.sqrt(1 - covered))[codes], count),
        numbers=_total(number_pairs, np.ones(len(numbers)), count),
        missing_numbers=_total(number_pairs, ~has_number, count),
        best_number=_most(number_pairs, rarity[cells.numbers.buckets][numbers].astype(np.float64) * has_number, count),
    )


def _compare_values(
    left: _PairedRows, right: _PairedRows, column: int, rarity: F32, *, is_text: bool
) -> dict[str, np.ndarray]:
    """Compare two cells as wholes."""
    left_hashes = left.whole(column)
    right_hashes = right.whole(column)
    present = (left_hashes >= 0) & (right_hashes >= 0)
    texts = (left.squeezed(column), right.squeezed(column))
    edits = process.cpdist(*texts, scorer=OSA.distance, score_cutoff=1)
    equal = present & (left_hashes == right_hashes) & (edits == 0)  # in large tables, some hashes collide
    longest = np.maximum(left.columns[column].lengths[left.of_pair], right.columns[column].lengths[right.of_pair])
    is_short = present & (longest <= _LONGEST_VALUE)
    one_edit = equal | (is_short & (longest > 2) & (edits <= 1))
    similarity = process.cpdist(*texts, scorer=Indel.normalized_similarity)
    found = {
        "present": present,
        "similarity": present * (2 * similarity - 1),
        "equal": equal,
        "rare_and_equal": equal * rarity[left_hashes],
        "one_edit": one_edit,
        "differs": -1.0 * (is_short & ~one_edit),
    }
    if is_text:
        found["prefix"] = present * (2 * process.cpdist(*texts, scorer=JaroWinkler.similarity) - 1)
    return found


def _conflicts(left: Sequence[_Coverage], right: Sequence[_Coverage]) -> dict[str, np.ndarray]:
    """A code or number that only one side has may just be left out. If each side has its own, they conflict."""
    codes = [np.max([each.worst_code for each in side], axis=0) for side in (left, right)]
    numbers = [
        sum(each.missing_numbers for each in side) / (1 + sum(each.numbers for each in side)) for side in (left, right)
    ]
    return {"code_conflict": -np.minimum(*codes), "number_conflict": -np.sqrt(numbers[0] * numbers[1])}


def _compare_words(left: _Coverage, right: _Coverage, present: np.ndarray) -> dict[str, np.ndarray]:
    found = _conflicts([left], [right])
    found["words"] = present * (2 * np.maximum(left.share, right.share) - 1)
    for side, own in (("left", left), ("right", right)):
        # Words that the other row lacks say nothing if it has no such cell.
        found[f"{side}_covered"] = np.where(present, 2 * own.share - 1, own.share**2)
        found[f"{side}_rarest_uncovered"] = -own.rarest_uncovered * present
        found[f"{side}_best_code"] = own.best_code
        found[f"{side}_whole_code"] = own.whole_code
        found[f"{side}_worst_code"] = -own.worst_code * present
        found[f"{side}_numbers"] = -own.missing_numbers / (1 + own.numbers) * present
    return found


def _covered_share(own: Sequence[_Coverage], other: Sequence[_Coverage]) -> F64:
    """Words that are not covered count for less where the other row's cell is empty."""
    covered = np.sum([each.covered_mass for each in own], axis=0)
    uncovered = [
        (cell.mass - cell.covered_mass) * np.where(other_cell.mass > 0, 1, _OPPOSITE_EMPTY)
        for cell, other_cell in zip(own, other, strict=True)
    ]
    return covered / np.maximum(covered + np.sum(uncovered, axis=0), 1e-9)


def _compare_rows(left: Sequence[_Coverage], right: Sequence[_Coverage]) -> dict[str, np.ndarray]:
    shares = (_covered_share(left, right), _covered_share(right, left))
    return _conflicts(left, right) | {
        "least_covered": np.minimum(*shares),
        "most_covered": np.maximum(*shares),
        "shared_code": np.max([each.whole_code for each in (*left, *right)], axis=0),
        "shared_number": np.max([each.best_number for each in left], axis=0),
    }


def _compare_features(left: Feature, right: Feature, rows: tuple[I64, I64], spread: float) -> dict[str, np.ndarray]:
    """Compare numbers and dates by their gap: against the column's spread, and against their own size."""
    left_sizes = left.sizes[rows[0]]
    right_sizes = right.sizes[rows[1]]
    gap = np.abs(left_sizes - right_sizes)
    relative = gap / np.maximum(np.maximum(np.abs(left_sizes), np.abs(right_sizes)), 1e-300)
    return {
        "near": np.nan_to_num(2 / (1 + 10 * gap / spread) - 1),
        "same_size": np.nan_to_num(1 - 2 * np.sqrt(np.minimum(relative, 1))),
    }


def compare(left: Records, right: Records, index: KeyIndex, left_rows: I64, right_rows: I64) -> Compared:
    """Compare some pairs of rows."""
    left_side = _PairedRows(left, left_rows, index.bits)
    right_side = _PairedRows(right, right_rows, index.bits)
    left_coverage = [_coverage(left_side, right_side, column, index.rarity) for column in range(left.text_count)]
    right_coverage = [_coverage(right_side, left_side, column, index.rarity) for column in range(left.text_count)]
    of_columns = []
    similarities = []
    for column, (left_cell, right_cell) in enumerate(zip(left_coverage, right_coverage, strict=True)):
        own = _compare_values(left_side, right_side, column, index.rarity, is_text=True)
        own |= _compare_words(left_cell, right_cell, own["present"])
        own["differs"] *= 1 - np.maximum(left_cell.share, right_cell.share)  # names may be swapped, or cut short
        of_columns.append(own)
        similarities.append(np.maximum(own["similarity"] + 1, left_cell.share + right_cell.share) / 2)
    for at, (left_feature, right_feature) in enumerate(zip(left.features, right.features, strict=True)):
        own = _compare_values(left_side, right_side, left.text_count + at, index.rarity, is_text=False)
        own |= _compare_features(left_feature, right_feature, (left_rows, right_rows), right.spreads[at])
        own["other_date"] = own["differs"] * (left_feature.kind == right_feature.kind == DATE)
        of_columns.append(own)
        similarities.append((own["similarity"] + 1) / 2)
    of_rows = _compare_rows(left_coverage, right_coverage) | {"cosine": index.cosines(left_rows, right_rows)}
    values = [
        of_rows[name] if column is None else of_columns[column][name]
        for column, name in _comparisons(left.text_count, len(of_columns))
    ]
    present = [own["present"] for own in of_columns]
    return Compared(np.array(values, np.float32).T, np.where(present, similarities, np.nan).astype(np.float32).T)
