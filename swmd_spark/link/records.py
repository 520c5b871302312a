"""The usable rows of a table, in the order of their ids, with their cells in the form that is compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import LONG, TEXT
from swmd_spark.link.cell_values import as_numbers, as_times
from swmd_spark.link.tokens import normalize

_LEAST_READ = 0.8  # of a column's cells, for it to be one of numbers or of dates


class LinkColumns(NamedTuple):
    """The columns that are compared, by their names in the left table."""

    texts: tuple[str, ...]
    features: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.texts, *self.features)


class Feature(NamedTuple):
    """A column of categories, numbers or dates."""

    words: pa.Array  # equal for equal values, however they were typed
    sizes: F64  # numbers, or dates as seconds; NaN for any other cell
    kind: Literal["category", "number", "date"]
    is_ambiguous: bool = False  # as for `as_times`

    @classmethod
    def of(cls, cells: pa.Array) -> "Feature":
        enough = max(1, _LEAST_READ * (len(cells) - cells.null_count))
        numbers = as_numbers(cells)
        if len(cells) - numbers.null_count >= enough:
            # A long identifier has more digits than a float holds.
            digits = pc.replace_substring_regex(cells, r"^\s*\+?0*(\d+)\s*$", r"\1")
            words = pc.if_else(pc.ascii_is_decimal(digits), digits, numbers.cast(TEXT))
            return cls(pc.coalesce(words, normalize(cells)), numbers.to_numpy(zero_copy_only=False), "number")
        times, is_ambiguous = as_times(cells)
        if len(cells) - times.null_count >= enough:
            words = pc.replace_substring_regex(times.cast(TEXT), r" 00:00:00$|[- :]", "")
            seconds = times.cast(LONG).to_numpy(zero_copy_only=False).astype(np.float64)
            return cls(pc.coalesce(words, normalize(cells)), seconds, "date", is_ambiguous)
        return cls(normalize(cells), np.full(len(cells), np.nan), "category")


@dataclass(frozen=True, eq=False)
class Records:
    """What is compared of a table. A row is known by its place."""

    texts: Sequence[pa.Array]  # normalized
    features: Sequence[Feature]

    def __len__(self) -> int:
        return len(self.words[0])

    @property
    def text_count(self) -> int:
        return len(self.texts)

    @property
    def words(self) -> list[pa.Array]:
        """All the columns, the texts first."""
        return [*self.texts, *(feature.words for feature in self.features)]

    @cached_property
    def characters(self) -> int:
        return sum(pc.sum(pc.utf8_length(words), min_count=0).as_py() for words in self.words)

    @cached_property
    def spreads(self) -> list[float]:
        """The interquartile range of each feature, or 1 if it has none."""
        known = (feature.sizes[~np.isnan(feature.sizes)] for feature in self.features)
        return [float(np.ptp(np.percentile(sizes, [25, 75]) if len(sizes) else 0)) or 1.0 for sizes in known]

    @cached_property
    def contents(self) -> I64:
        """A number for each row, from 0, which rows with equal cells share."""
        joined = pc.binary_join_element_wise(*self.words, "\n")
        return np.asarray(pc.dictionary_encode(joined).indices).astype(np.int64)

    @property
    def distinct_count(self) -> int:
        return int(self.contents.max(initial=-1)) + 1
