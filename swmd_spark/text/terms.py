"""Split many texts into words and word pairs, and count them, with array operations alone.

The rules are cruder than those of `words.py`, and far quicker. A word is a run of letters, marks and digits. An emoji,
or a letter of a script without spaces, is a word by itself. A pair is two words with no punctuation between them.
A *term* is a word, or a pair with a space in it.
"""

import functools
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy.sparse import csr_array

from swmd_spark.arrays import I64, Mask
from swmd_spark.columns import as_lists, as_mask, positions
from swmd_spark.text.contents import as_texts

# The kinds of character. The last two are those of words.
_SPACE, _PUNCTUATION, _LETTER, _WHOLE_WORD = range(4)
_PATTERNS = {
    _WHOLE_WORD: regex.compile(r"[\p{Ideographic}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Extended_Pictographic}]"),
    _LETTER: regex.compile(r"[\p{L}\p{M}\p{N}]"),
    _SPACE: regex.compile(r"[\p{Zs}\p{Cf}\t'’`_-]"),
}
_FIRST_NOT_ASCII = 0x80  # these two are bytes of UTF-8
_FIRST_LEADING = 0xC0
_NEVER_FOUND = np.iinfo(np.int64).max  # as the key of a pair


@functools.cache
def _kind_of(code_point: int) -> int:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(chr(code_point))), _PUNCTUATION)


_ASCII_KINDS = bytes(map(_kind_of, range(256)))


def _kinds_of_bytes(data: np.ndarray) -> np.ndarray:
    """Return the kind of the character that each byte of UTF-8 is in."""
    kinds = np.frombuffer(bytearray(data).translate(_ASCII_KINDS), np.uint8)
    places = np.flatnonzero(data >= _FIRST_NOT_ASCII)
    if len(places):
        own_bytes = data[places]
        code_points = np.frombuffer(own_bytes.tobytes().decode().encode("utf-32-le"), np.uint32)
        distinct, numbers = np.unique(code_points, return_inverse=True)
        own_kinds = np.fromiter(map(_kind_of, distinct.tolist()), np.uint8)[numbers]
        kinds[places] = own_kinds[np.cumsum(own_bytes >= _FIRST_LEADING) - 1]
    return kinds


class SplitTexts(NamedTuple):
    """The words of some texts, one after another."""

    distinct: pa.Array
    numbers: I64  # of each word, among the distinct ones
    rows: I64  # of each word
    pair_starts: I64  # the places of the words that make a pair with the next
    row_count: int

    @classmethod
    def of(cls, contents: pa.Array, keep_case: bool) -> Self:
        texts = as_texts(contents)
        if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
            texts = pc.utf8_normalize(texts, "NFKC")
        texts = pa.concat_arrays([texts]) if keep_case else pc.utf8_lower(texts)  # each copies, so offsets start at 0
        _, offset_buffer, data_buffer = texts.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1)
        data = np.frombuffer(data_buffer, np.uint8, offsets[-1])

        kinds = _kinds_of_bytes(data)
        is_bound = np.zeros(len(data) + 1, bool)
        is_bound[1:-1] = kinds[1:] != kinds[:-1]
        is_bound[:-1] |= (kinds == _WHOLE_WORD) & (data >= _FIRST_LEADING)
        is_bound[offsets] = True
        bounds = np.flatnonzero(is_bound).astype(np.int32)
        runs = pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), data_buffer)
        run_kinds = kinds[bounds[:-1]]

        word_runs = np.flatnonzero(run_kinds >= _LETTER)
        words = runs.take(word_runs).dictionary_encode()
        rows = np.repeat(np.arange(len(texts)), np.diff(np.searchsorted(bounds[word_runs], offsets)))
        phrases = np.cumsum(run_kinds == _PUNCTUATION)[word_runs] + rows
        pair_starts = np.flatnonzero(phrases[1:] == phrases[:-1])
        return cls(words.dictionary, words.indices.to_numpy().astype(np.int64), rows, pair_starts, len(texts))

    def bags(self) -> tuple[pa.ListArray, pa.ListArray]:
        """Return each text's distinct terms, and their counts."""
        size = len(self.distinct)
        keys = self.numbers[self.pair_starts] * size + self.numbers[self.pair_starts + 1]
        keys, pair_numbers = np.unique(keys, return_inverse=True)
        firsts, seconds = (self.distinct.take(numbers) for numbers in np.divmod(keys, max(size, 1)))
        terms = pa.concat_arrays([self.distinct, pc.binary_join_element_wise(firsts, seconds, " ")])
        counts = self.count_matrix(self.numbers, size + pair_numbers, len(terms))
        lengths = np.diff(counts.indptr)
        return as_lists(terms.take(counts.indices), lengths), as_lists(counts.data, lengths)

    def count_matrix(self, word_columns: I64, pair_columns: I64, width: int) -> csr_array:
        """Return a matrix of counts, given the column of each word and of each pair. Those at −1 are left out."""
        columns = np.concatenate([word_columns, pair_columns])
        cells = np.concatenate([self.rows, self.rows[self.pair_starts]]) * width + columns
        cells, counts = np.unique(cells[columns >= 0], return_counts=True)
        starts = np.searchsorted(cells, np.arange(self.row_count + 1) * width)
        return csr_array((counts, cells % max(width, 1), starts), shape=(self.row_count, width))


def are_pairs(terms: pa.Array | pa.ChunkedArray) -> Mask:
    return as_mask(pc.match_substring(terms, " "))


class TermCounts(NamedTuple):
    known: csr_array  # (texts, terms)
    unknown_words: I64  # in each text
    unknown_pairs: I64


class TermVocabulary:
    """Finds the known terms of texts, in a time that does not grow with their number."""

    def __init__(self, terms: pa.Array) -> None:
        self._size = len(terms)
        is_pair = are_pairs(terms)
        self._word_columns = dict(
            zip(terms.filter(~is_pair).to_pylist(), np.flatnonzero(~is_pair).tolist(), strict=True)
        )
        halves = positions(pc.split_pattern(terms.filter(is_pair), " ").flatten(), terms).reshape(-1, 2)
        keys = np.where((halves >= 0).all(axis=1), halves[:, 0] * self._size + halves[:, 1], _NEVER_FOUND)
        order = np.argsort(keys)
        self._pair_keys = np.append(keys[order], _NEVER_FOUND)  # so that every search ends at a key
        self._pair_columns = np.append(np.flatnonzero(is_pair)[order], -1)

    def count(self, texts: SplitTexts) -> TermCounts:
        distinct_columns = map(self._word_columns.get, texts.distinct.to_pylist(), repeat(-1))
        words = np.fromiter(distinct_columns, np.int64, len(texts.distinct))[texts.numbers]
        firsts = words[texts.pair_starts]
        seconds = words[texts.pair_starts + 1]
        keys = np.where(seconds >= 0, firsts * self._size + seconds, -1)  # an unknown first word makes it negative too
        places = np.searchsorted(self._pair_keys, keys)
        pairs = np.where(self._pair_keys[places] == keys, self._pair_columns[places], -1)
        unknown_words = np.bincount(texts.rows[words < 0], minlength=texts.row_count)
        unknown_pairs = np.bincount(texts.rows[texts.pair_starts[pairs < 0]], minlength=texts.row_count)
        return TermCounts(texts.count_matrix(words, pairs, self._size), unknown_words, unknown_pairs)
