"""Cut cells into words, numbers and character n-grams, and hash them, a whole column at a time."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import I32, I64, Mask

LONGEST_CELL = 2000  # characters that are compared
_SHORTEST_CODE = 4
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(64, _MULTIPLIER))
_DECIMAL_POINT = "·"
_REPLACEMENTS = (
    (r"[\x{300}-\x{36f}]", ""),  # accents
    ("ß", "ss"),
    (r"(^|[^\d.])(\d+)\.(\d\d?)($|[^\d.])", rf"\1\2{_DECIMAL_POINT}\3\4"),  # 2.5 is not 25
    (r"[-.'’/_‐‑]", ""),  # kx-tg9343 is kxtg9343
    (r"(^|\s)\++", " "),  # but s10+ is not s10
    (r"(\p{Han})", r" \1 "),
    (rf"[^\pL\pN\pM+{_DECIMAL_POINT}]+", " "),
)


def normalize(cells: pa.Array) -> pa.Array:
    """Return each cell as words between single spaces, without case, accents and punctuation. NULL has no words."""
    texts = pc.utf8_slice_codeunits(cells.fill_null(""), 0, LONGEST_CELL)
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    for pattern, replacement in _REPLACEMENTS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return pc.ascii_trim(texts, " ")


class Tokens(NamedTuple):
    """Tokens of one kind, in the order of the text."""

    rows: I64
    buckets: I32  # their hashes
    starts: I64  # in the characters of the column


class Cells:
    """A column of normalized cells, as one run of characters without the spaces. Hashes have `bits` bits."""

    def __init__(self, texts: pa.Array, bits: int) -> None:
        self.count = len(texts)
        self._bits = bits
        joined = " ".join(["", *texts.to_pylist()])
        spaced = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
        places = np.flatnonzero(spaced != ord(" "))
        self._characters = spaced[places].astype(np.uint64)
        self._starts_word = spaced[places - 1] == ord(" ")
        self._rows = np.repeat(np.arange(len(texts)), np.asarray(pc.utf8_length(texts)) + 1)[places]
        self.lengths = np.bincount(self._rows, minlength=len(texts))
        self._cell_starts = np.cumsum(self.lengths) - self.lengths

    @cached_property
    def words(self) -> Tokens:
        return self._runs(np.flatnonzero(self._starts_word), salt=0)

    @cached_property
    def word_lengths(self) -> I64:
        return np.diff(self.words.starts, append=len(self._characters))

    @cached_property
    def word_of_character(self) -> I64:
        return np.cumsum(self._starts_word) - 1

    @cached_property
    def is_code(self) -> Mask:
        """Which words have a digit, and are long enough to identify something."""
        has_digit = np.logical_or.reduceat(self._is_digit, self.words.starts)
        return has_digit & (self.word_lengths >= _SHORTEST_CODE)

    @cached_property
    def numbers(self) -> Tokens:
        """The runs of digits, also within words."""
        starts = np.flatnonzero(self._starts_word | np.diff(self._is_digit, prepend=False))
        runs = self._runs(starts, salt=1)
        return Tokens._make(values[self._is_digit[starts]] for values in runs)

    @cached_property
    def whole(self) -> Tokens:
        """One token for each cell that is not empty."""
        return self._runs(self._cell_starts[self.lengths > 0], salt=2)

    def grams(self, size: int) -> Tokens:
        """Return the character n-grams, which run across the spaces: `320 gb` has those of `320gb`."""
        count = max(0, len(self._characters) - size + 1)
        hashes = np.zeros(count, np.uint64)
        for step in range(size):
            hashes += self._characters[step : step + count] * _POWERS[step]
        starts = np.flatnonzero(self._rows[:count] == self._rows[size - 1 :])
        return Tokens(self._rows[starts], self._buckets(hashes[starts], salt=size), starts)

    def offsets(self, tokens: Tokens) -> I64:
        """Return how many characters of its cell come before each token."""
        return tokens.starts - self._cell_starts[tokens.rows]

    @cached_property
    def _is_digit(self) -> Mask:
        characters = self._characters
        return (characters >= ord("0")) & (characters <= ord("9")) | (characters == ord(_DECIMAL_POINT))

    def _runs(self, starts: I64, salt: int) -> Tokens:
        """Hash the characters from each start to the next."""
        lengths = np.diff(starts, append=len(self._characters))
        places = np.arange(len(self._characters)) - np.repeat(starts, lengths)
        hashes = np.add.reduceat(self._characters * _POWERS[places % len(_POWERS)], starts)
        return Tokens(self._rows[starts], self._buckets(hashes, salt), starts)

    def _buckets(self, hashes: np.ndarray, salt: int) -> I32:
        mixed = (hashes ^ hashes >> 32) + salt
        return (mixed * _MULTIPLIER >> 64 - self._bits).astype(np.int32)

    def combined(self, first: I32, second: I32) -> I32:
        """Hash pairs of tokens, in either order."""
        return self._buckets((first.astype(np.uint64) + 1) * (second.astype(np.uint64) + 1), salt=0)
