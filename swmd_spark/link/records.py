"""The usable rows of a table, in the order of their ids, with their cells in the form that is compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import LONG, TEXT
from swmd_spark.documents.cell_values import CATEGORY, NUMBER, ValueSurvey, has_no_value, read_values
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
    kind: str
    ambiguity: str | None = None  # as `ValueSurvey` words it
    notation: str | None = None

    @classmethod
    def of(cls, cells: pa.Array) -> "Feature":
        survey = ValueSurvey.of(cells)
        kind = survey.kind(least_readable=_LEAST_READ * survey.filled)
        if kind == CATEGORY:
            return cls(normalize(cells), np.full(len(cells), np.nan), kind)
        notation = survey.best_notations(kind)[0]
        sizes = read_values(cells, notation)
        readable = pa.array(sizes, from_pandas=True)
        if kind == NUMBER:
            # A long identifier has more digits than a float holds.
            digits = pc.replace_substring_regex(cells, r"^\s*\+?0*(\d+)\s*$", r"\1")
            words = pc.if_else(pc.ascii_is_decimal(digits), digits, readable.cast(TEXT))
        else:
            times = pc.floor(readable).cast(LONG).cast(pa.timestamp("s"))
            words = pc.replace_substring_regex(times.cast(TEXT), r" 00:00:00$|[- :]", "")
        others = pc.if_else(words.is_null(), cells, None)
        others = pc.if_else(has_no_value(others), None, others)
        return cls(pc.coalesce(words, normalize(others)), sizes, kind, survey.ambiguity(kind), notation)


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
