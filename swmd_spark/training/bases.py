"""Basis functions on a column of categories, numbers or dates.

A basis spreads each row over a few of its cells, with weights that sum to 1. Its last two cells are for values that it
has no other place for, and for missing ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.columns import DOUBLE, LONG, TEXT, positions
from swmd_spark.documents.cell_values import DATE, NUMBER

VALUE = "value"
CYCLES = {"weekday": pc.day_of_week, "month": pc.month, "hour": pc.hour}  # the other parts of a date
_NUMBER = r"^-?\d+(\.\d+)?(e[-+]\d+)?$"
_DATE_FORMS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S")
_KNOTS = 129


@dataclass(frozen=True, eq=False)
class ColumnValues:
    """The values of a feature column in some rows, as `documents.features` spells them."""

    kind: str
    texts: pa.Array

    @cached_property
    def sizes(self) -> F64:
        """Numbers, or dates as seconds. Any other value is NaN."""
        if self.kind == DATE:
            times = pc.coalesce(*(pc.strptime(self.texts, form, "s", error_is_null=True) for form in _DATE_FORMS))
            return times.cast(LONG).cast(DOUBLE).to_numpy(zero_copy_only=False)
        is_number = pc.match_substring_regex(self.texts, _NUMBER) if self.kind == NUMBER else False
        return pc.if_else(is_number, self.texts, None).cast(DOUBLE).to_numpy(zero_copy_only=False)

    @cached_property
    def is_missing(self) -> Mask:
        return np.asarray(self.texts.is_null())

    def part(self, name: str) -> pa.Array:
        if name == VALUE:
            return self.texts
        times = pa.array(self.sizes, from_pandas=True).cast(LONG, safe=False).cast(pa.timestamp("s"))
        return CYCLES[name](times).cast(TEXT)


class Spread(NamedTuple):
    cells: I64  # (rows, a few)
    weights: F64
    width: int


@dataclass(frozen=True)
class Levels:
    """A cell for each of the commonest values of a column, or of a part of its dates."""

    column: int
    part: str
    levels: tuple[str, ...]

    @classmethod
    def of(cls, column: int, values: ColumnValues, part: str, most: int) -> "Levels":
        """A value that occurs once, as an id does, has no cell."""
        found, counts = pc.value_counts(values.part(part).drop_null()).flatten()
        table = pa.table({"level": found, "rows": counts}).filter(pc.greater(counts, 1))
        commonest = table.sort_by([("rows", "descending"), ("level", "ascending")])[:most]
        return cls(column, part, tuple(commonest["level"].to_pylist()))

    @property
    def width(self) -> int:
        return len(self.levels) + 2

    @cached_property
    def _array(self) -> pa.Array:
        return pa.array(self.levels, TEXT)

    def spread(self, values: ColumnValues) -> Spread:
        cells = positions(values.part(self.part), self._array)
        cells = np.where(cells < 0, len(self.levels) + values.is_missing, cells)
        return Spread(cells[:, None], np.ones((len(cells), 1)), self.width)


@dataclass(frozen=True)
class Curve:
    """A piecewise linear function of a value's rank, so that no outlier stretches it. It is flat beyond the knots."""

    column: int
    knots: tuple[float, ...]  # quantiles of the training values
    segments: int

    @classmethod
    def of(cls, column: int, values: ColumnValues, segments: int) -> "Curve":
        known = values.sizes[~np.isnan(values.sizes)]
        knots = np.unique(np.quantile(known if len(known) else [0.0], np.linspace(0, 1, _KNOTS), method="lower"))
        return cls(column, tuple(knots.tolist()), max(1, min(segments, len(knots) - 1)))

    @property
    def width(self) -> int:
        return self.segments + 3

    def spread(self, values: ColumnValues) -> Spread:
        is_known = ~np.isnan(values.sizes)
        places = np.interp(np.nan_to_num(values.sizes), self.knots, np.linspace(0, self.segments, len(self.knots)))
        lower = np.minimum(places.astype(np.int64), self.segments - 1)
        rise = np.where(is_known, places - lower, 0)
        elsewhere = self.segments + 1 + values.is_missing
        cells = np.where(is_known[:, None], lower[:, None] + [0, 1], elsewhere[:, None])
        return Spread(cells, np.column_stack([1 - rise, rise]), self.width)


Basis = Levels | Curve
Term = tuple[Basis, ...]  # the product of the bases of one column, or of two


def design(term: Term, columns: Sequence[ColumnValues]) -> csr_array:
    """Return the matrix of rows and cells."""
    spread = reduce(_product, (basis.spread(columns[basis.column]) for basis in term))
    rows, entries = spread.cells.shape
    content = (spread.weights.ravel(), spread.cells.ravel(), np.arange(rows + 1) * entries)
    return csr_array(content, shape=(rows, spread.width))


def _product(one: Spread, other: Spread) -> Spread:
    shape = (len(one.cells), one.cells.shape[1] * other.cells.shape[1])
    cells = one.cells[:, :, None] * other.width + other.cells[:, None, :]
    weights = one.weights[:, :, None] * other.weights[:, None, :]
    return Spread(cells.reshape(shape), weights.reshape(shape), one.width * other.width)


def spare_cells(term: Term) -> Mask:
    """Tell which cells are for a missing value, or one that has no other place."""
    of_bases = (np.arange(basis.width) >= basis.width - 2 for basis in term)
    return reduce(np.logical_or.outer, of_bases).ravel()
