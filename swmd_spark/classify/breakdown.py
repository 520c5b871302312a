"""Group rows by one of the user's columns, for `evaluate --by`: by its values, by periods of time, or by ranges."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, as_array, as_mask, positions, spelled
from swmd_spark.documents.cell_values import CATEGORY, DATE, NUMBER, PLAIN_FORMS, ValueSurvey, read_values
from swmd_spark.documents.column_finder import blanks_to_null
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import METADATA, field_for, fields_of, metadata_field_types
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.progress import Progress

MOST_VALUES = 200
MOST_PERIODS = 60
OTHERS = "(others)"  # the group of the values that fit no other
_RANGES = 10
_SAMPLE_ROWS = 20_000  # from which periods, ranges or the commonest values are chosen
_LEAST_READABLE = 0.95  # of the cells of a text column, for it to hold numbers or dates
_OTHERS_KEY = np.iinfo(np.int64).max
_DAY = 86_400
_NUMPY_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M", "year": "Y"}
CALENDAR_NAMES = (
    "january february march april may june july august september october november december",
    "monday tuesday wednesday thursday friday saturday sunday",
)


@dataclass(frozen=True)
class Breakdown(ABC):
    """Gives each row the key of its group. Keys rise in the order of the groups. It can go into a task."""

    column: str  # a field of the rows' metadata
    unit: str  # `value`, `range` or a period
    ordered: bool  # whether the groups form a series, as weeks do and channels do not

    def keys(self, batch: Batch) -> pa.Array:
        """A row that has no value has NULL."""
        cells = _cells(batch, self.column)
        return pa.array(self._keys(cells), LONG, mask=as_mask(cells.is_null()))

    def value(self, key: int | None) -> Any:
        """Return what a group is called in summary.json."""
        if key is None:
            return None
        return OTHERS if key == _OTHERS_KEY else self._value(key)

    def summary(self) -> dict[str, Any]:
        return {"column": self.column, "unit": self.unit, "ordered": self.ordered}

    @abstractmethod
    def _keys(self, cells: pa.Array) -> I64: ...

    @abstractmethod
    def _value(self, key: int) -> Any: ...


@dataclass(frozen=True)
class _Values(Breakdown):
    values: pa.Array  # in order

    def _keys(self, cells: pa.Array) -> I64:
        places = positions(cells, self.values)
        return np.where(places < 0, _OTHERS_KEY, places)

    def _value(self, key: int) -> Any:
        value = self.values[key].as_py()
        return value if isinstance(value, int | float) else str(value)


@dataclass(frozen=True)
class _Periods(Breakdown):
    """A key is a period's start, in its NumPy unit since 1970 in UTC."""

    notation: str | None

    def _keys(self, cells: pa.Array) -> I64:
        seconds = _as_numbers(cells, self.notation)
        return np.where(np.isnan(seconds), _OTHERS_KEY, _period_starts(np.nan_to_num(seconds), self.unit))

    def _value(self, key: int) -> str:
        start = str(np.array(key).astype(f"datetime64[{_NUMPY_UNITS[self.unit]}]"))
        return f"{start.replace('T', ' ')}:00" if self.unit == "hour" else start


@dataclass(frozen=True)
class _Ranges(Breakdown):
    notation: str | None
    edges: tuple[float, ...]

    def _keys(self, cells: pa.Array) -> I64:
        numbers = _as_numbers(cells, self.notation)
        return np.where(np.isnan(numbers), _OTHERS_KEY, np.searchsorted(self.edges, numbers, "right"))

    def _value(self, key: int) -> str:
        if key == len(self.edges):
            return f"{self.edges[-1]:.10g} and over"
        under = f"under {self.edges[key]:.10g}"
        return f"{self.edges[key - 1]:.10g} to {under}" if key else under


def choose_breakdown(source: Input, name: str, progress: Progress) -> Breakdown:
    """Choose the groups of the labelled rows. The input must have kept the column."""
    fields = metadata_field_types(source.rows.types)
    column = field_for(name, fields)
    assert column is not None
    rows = _labelled_cells(source.rows, column, fields[column])
    distinct = rows.totals(["cell"], most=MOST_VALUES + 1)["cell"]
    are_few = len(distinct) <= MOST_VALUES
    cells = as_array(distinct if are_few else at_random(rows, _SAMPLE_ROWS, 0)["cell"], rows.types["cell"])

    kind, notation, ambiguity = _kind_of(cells)
    if kind == CATEGORY:
        return _by_names(column, cells)
    numbers = _as_numbers(cells, notation)
    known = numbers[~np.isnan(numbers)]
    are_days = kind == DATE and not (known % _DAY).any()
    keeps_values = are_few and (kind == NUMBER or (are_days and cells.type == TEXT))
    if ambiguity:
        problem = f"The column {name!r} of {option_name('by')} has {ambiguity}"
        if not keeps_values:
            raise InputError(f"{problem}. {PLAIN_FORMS}.")
        progress.warn(f"{problem}, so its values may be out of order. {PLAIN_FORMS}.")
    if keeps_values:
        return _Values(column, "value", True, cells.take(np.argsort(numbers, kind="stable")))
    if kind == DATE:
        return _Periods(column, "day" if are_few and are_days else _choose_period(known), True, notation)
    edges = np.unique(np.quantile(known, np.arange(1, _RANGES) / _RANGES, method="higher"))
    return _Ranges(column, "range", True, notation, tuple(edges.tolist()))


def _labelled_cells(rows: Rows, column: str, kind: pa.DataType) -> Rows:
    """Return the `id` and the `cell` of the labelled rows that have a value."""
    if pa.types.is_nested(kind):
        raise InputError(f"The column {column!r} is {kind}, not single values. Name another with {option_name('by')}.")
    rows = rows.select("id", "label", METADATA).where("label", None, equal=False)
    kind = TEXT if _is_spelled(kind) else kind
    rows = rows.add(lambda batch: {"cell": _cells(batch, column)}, cell=kind)
    return rows.select("id", "cell").where("cell", None, equal=False).cache()


def _is_spelled(kind: pa.DataType) -> bool:
    return not (_is_number(kind) or _is_date(kind) or pa.types.is_boolean(kind))


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def _cells(batch: Batch, column: str) -> pa.Array:
    cells = fields_of(batch[METADATA])[column]
    return blanks_to_null(spelled(cells) if _is_spelled(cells.type) else cells)


def _kind_of(cells: pa.Array) -> tuple[str, str | None, str | None]:
    """Return the kind of the values. If they are read from text, also return its notation and what is unclear in it."""
    if _is_date(cells.type):
        return DATE, None, None
    if _is_number(cells.type):
        return NUMBER, None, None
    survey = ValueSurvey.of(spelled(cells))
    kind = survey.kind(_LEAST_READABLE * survey.filled)
    if kind == CATEGORY or survey.has_long_codes:
        return CATEGORY, None, None
    return kind, survey.best_notations(kind)[0], survey.ambiguity(kind)


def _as_numbers(cells: pa.Array, notation: str | None) -> F64:
    """Return numbers, or times as seconds since 1970. What has no value is NaN."""
    if notation:
        return read_values(cells, notation)
    if _is_date(cells.type):
        microseconds = cells.cast(pa.timestamp("us"), safe=False).cast(LONG)
        return microseconds.to_numpy(zero_copy_only=False) // 1e6
    return cells.cast(DOUBLE, safe=False).to_numpy(zero_copy_only=False)


def _period_starts(seconds: F64, unit: str) -> I64:
    times = np.floor(seconds).astype(np.int64).astype("datetime64[s]")
    starts = times.astype(f"datetime64[{_NUMPY_UNITS[unit]}]").astype(np.int64)
    return starts - (starts + 3) % 7 if unit == "week" else starts  # a week starts on Monday, and 1970 on a Thursday


def _choose_period(seconds: F64) -> str:
    """Return the shortest period that makes few groups, from a day up. Only a single day is cut into hours."""
    counts = {unit: len(np.unique(_period_starts(seconds, unit))) for unit in ("day", "week", "month")}
    if counts["day"] == 1:
        return "hour"
    return next((unit for unit, count in counts.items() if count <= MOST_PERIODS), "year")


def _by_names(column: str, cells: pa.Array) -> _Values:
    """Give each of the commonest values a group. They form a series if they are numbered, or are months or weekdays."""
    values, counts = pc.value_counts(cells).flatten()
    values = values.take(np.argsort(-np.asarray(counts), kind="stable")[:MOST_VALUES])
    names = spelled(values).to_pylist()
    keys: list[Any] = _calendar_places(names) or [_natural_key(name) for name in names]
    is_numbered = len({re.sub(r"\d+", "0", name) for name in names}) == 1
    order = sorted(range(len(names)), key=lambda place: (keys[place], names[place]))
    ordered = len(counts) <= MOST_VALUES and (is_numbered or bool(_calendar_places(names)))
    return _Values(column, "value", ordered, values.take(pa.array(order, LONG)))


def _natural_key(name: str) -> list[Any]:
    """Put `week 2` before `Week 10`."""
    parts = re.split(r"(\d{1,30})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _calendar_places(names: list[str]) -> list[int] | None:
    """Return the places of names in the year or the week, if all are of months or of weekdays."""
    for calendar in CALENDAR_NAMES:
        places = {spelling: place for place, whole in enumerate(calendar.split()) for spelling in (whole, whole[:3])}
        if all(name.casefold() in places for name in names):
            return [places[name.casefold()] for name in names]
    return None
