"""Read a column of text, as every column of a CSV file is, as the numbers or the dates that people type.

One cell may have two readings, as `1.200` and `03/04/2026` do. So a whole column is surveyed to find its notation.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64
from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns, as_mask
from swmd_spark.engine.rows import Rows

CATEGORY = "category"
NUMBER = "number"
DATE = "date"
POINT = "decimal point"
COMMA = "decimal comma"
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
NOTATIONS = {NUMBER: (POINT, COMMA), DATE: (DAY_FIRST, MONTH_FIRST)}  # the first is taken where both fit
PLAIN_FORMS = "Write dates as 2026-03-02 and numbers as 1200.5"

# What people and programs write where there is no number or date.
_NO_VALUE = r"(?i)^([-–—?.]*|n\.?/?a\.?|none|null|nil|nan|nat|unknown|missing|[-+]?inf(inity)?|<na>|\\N|#.*[a!?])$"
_CURRENCIES = "USD|EUR|GBP|JPY|CNY|INR|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RUB|TRY|BRL|MXN|ZAR|KRW|SGD|HKD|AED"
_UNIT = rf"[A-Z]{{0,2}}\p{{Sc}}|%|{_CURRENCIES}|kr|zł"
_AMOUNT = (
    rf"^(?P<sign>[-−+(]?)(?P<before>{_UNIT}|) ?(?P<late_sign>-?)(?P<digits>[\d.,'’ ]*\d\.?)"
    rf"(?P<exponent>[eE][-+]?\d{{1,3}}|) ?(?P<after>{_UNIT}|)\)?$"
)
_DIGITS = {
    POINT: r"^(\d*|[1-9]\d{0,2}([,'’ ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$",
    COMMA: r"^(\d*|[1-9]\d{0,2}([.'’ ]\d{3})+)(,\d+)?$",
}

_CLOCK = (
    r"(?:^|[t ,]+|, at | at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m|)"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d|))?"
)
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[-/., ]*"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_UNAMBIGUOUS_DATES = (
    r"^(?P<year>\d{4})[-/. ](?P<month>\d\d?)[-/. ](?P<day>\d\d?)$",
    r"^(?P<year>\d{4})[-/](?P<month>\d\d?)(?P<day>)$",
    rf"^(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}$",
    rf"^{_DAY}[-/. ]*{_MONTH_NAME}{_YEAR}$",
    rf"^{_MONTH_NAME}(?:{_DAY}[-/., ]+)?{_YEAR}$",
    rf"^(?P<year>\d{{4}})[-/. ]{_MONTH_NAME}{_DAY}$",
)
_AMBIGUOUS_DATES = {
    DAY_FIRST: rf"^(?P<day>\d\d?)[-/](?P<month>\d\d?)[-/]{_YEAR}$",
    MONTH_FIRST: rf"^(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/]{_YEAR}$",
}
_FIRST_SHORT_YEAR = 1969  # that two digits stand for, as in POSIX


def tidied(cells: pa.Array) -> pa.Array:
    """Return cells with single plain spaces, and none at either end."""
    return pc.ascii_trim(pc.replace_substring_regex(cells, r"[\s\pZ]+", " "), " ")


def has_no_value(cells: pa.Array) -> pa.Array:
    """Tell which tidied cells, such as `n/a`, stand for a missing number or date."""
    return pc.match_substring_regex(cells, _NO_VALUE)


def read_values(cells: pa.Array, notation: str) -> F64:
    """Return numbers, or dates as seconds since 1970. A cell that cannot be read is NaN."""
    coded = pc.dictionary_encode(cells.fill_null(""))
    return _read(tidied(coded.dictionary), notation)[np.asarray(coded.indices)]


def _read(cells: pa.Array, notation: str) -> F64:
    return _numbers(cells, notation) if notation in NOTATIONS[NUMBER] else _seconds(cells, notation)


def _groups(cells: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return a pattern's named groups, which are NULL where it does not match."""
    found = pc.extract_regex(cells, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def _floats(digits: pa.Array, blank: str = "0") -> F64:
    return pc.if_else(pc.equal(digits, ""), blank, digits).cast(DOUBLE).to_numpy(zero_copy_only=False)


def _numbers(cells: pa.Array, notation: str) -> F64:
    """Read `1,200.5`, `$5`, `(70)` and `7%`, which is 0.07 as it is in a spreadsheet."""
    parts = _groups(cells, _AMOUNT)
    digits = pc.if_else(pc.match_substring_regex(parts["digits"], _DIGITS[notation]), parts["digits"], None)
    digits = pc.replace_substring_regex(digits, r"[^\d.]" if notation == POINT else r"[^\d,]", "")
    values = _floats(pc.binary_join_element_wise(pc.replace_substring(digits, ",", "."), parts["exponent"], ""))
    is_negative = as_mask(pc.match_substring_regex(parts["sign"], "[-−(]")) | as_mask(pc.equal(parts["late_sign"], "-"))
    is_percent = as_mask(pc.equal(parts["before"], "%")) | as_mask(pc.equal(parts["after"], "%"))
    values = np.where(is_negative, -values, values) / np.where(is_percent, 100, 1)
    return np.where(np.isfinite(values), values, np.nan)


def _seconds(cells: pa.Array, notation: str) -> F64:
    """Read a date, a time of day, or both. A time with no zone is taken to be in UTC."""
    cells = pc.ascii_lower(cells)
    dates = pc.replace_substring_regex(cells, _CLOCK, " ", max_replacements=1)
    dates = tidied(pc.replace_substring_regex(dates, _WEEKDAY, ""))
    has_clock = as_mask(pc.match_substring_regex(cells, _CLOCK))
    days = np.where(has_clock & as_mask(pc.equal(dates, "")), 0, np.nan)
    for pattern in (*_UNAMBIGUOUS_DATES, _AMBIGUOUS_DATES[notation]):
        matches = as_mask(pc.match_substring_regex(dates, pattern))
        if matches.any():
            days[matches] = _days(**_groups(dates.filter(matches), pattern))
    seconds = days * 86_400
    if has_clock.any():
        seconds[has_clock] += _time_of_day(_groups(cells.filter(has_clock), _CLOCK))
    return seconds


def _days(year: pa.Array, month: pa.Array, day: pa.Array) -> F64:
    """Return the days since 1970, or NaN for a date that no calendar has."""
    years = _floats(year)
    is_short = np.asarray(pc.utf8_length(year)) == 2
    years = np.where(is_short, (years - _FIRST_SHORT_YEAR) % 100 + _FIRST_SHORT_YEAR, years)
    by_name = pc.add(pc.index_in(month, pa.array(_MONTHS)), 1).cast(TEXT)
    months = _floats(pc.coalesce(by_name, month))
    days = _floats(day, blank="1")
    starts = (12 * (years - 1970) + months - 1).astype(np.int64).astype("datetime64[M]")
    dates = starts.astype("datetime64[D]") + (days.astype(np.int64) - 1)
    is_real = (months >= 1) & (months <= 12) & (dates.astype("datetime64[M]") == starts)
    return np.where(is_real, dates.astype(np.int64), np.nan)


def _time_of_day(clock: dict[str, pa.Array]) -> F64:
    hours = _floats(clock["hour"])
    hours = np.where(as_mask(pc.equal(clock["half"], "")), hours, hours % 12)
    hours += 12 * as_mask(pc.equal(clock["half"], "pm"))
    zone = 60 * _floats(clock["zone_hours"]) + _floats(clock["zone_minutes"])
    zone = np.where(as_mask(pc.equal(clock["zone_sign"], "-")), -zone, zone)
    return 60 * (60 * hours + _floats(clock["minute"]) - zone) + _floats(clock["second"])


@dataclass(frozen=True)
class ValueSurvey:
    """How many cells of a column each notation can read, and what else bears on the choice among them."""

    counts: Counter[str]

    @classmethod
    def of(cls, cells: pa.Array) -> Self:
        distinct, repeats = pc.value_counts(cells.drop_null()).flatten()
        texts = tidied(distinct)
        has_digits = as_mask(pc.match_substring_regex(texts, r"\d"))
        counts = Counter({"filled": int(np.sum(repeats.filter(pc.invert(has_no_value(texts))).to_numpy()))})
        if has_digits.any():
            for trait, has_it in _traits(texts.filter(has_digits)):
                counts[trait] = int(np.asarray(repeats)[has_digits][has_it].sum())
        return cls(counts)

    @classmethod
    def of_columns(cls, rows: Rows) -> dict[str, Self]:
        """Survey each column of a table of text, in one pass."""

        def work(batch: Batch) -> Iterator[Columns]:
            for name in batch.schema.names:
                counts = cls.of(batch[name]).counts
                yield {"column": [name] * len(counts), "trait": list(counts), "count": list(counts.values())}

        totals = rows.map(work, {"column": TEXT, "trait": TEXT, "count": LONG}).totals(["column", "trait"], ["count"])
        surveys = {name: cls(Counter()) for name in rows.types}
        for total in totals.to_pylist():
            surveys[total["column"]].counts[total["trait"]] = total["count"]
        return surveys

    @property
    def filled(self) -> int:
        """The cells that have a value of any kind."""
        return self.counts["filled"]

    @property
    def with_digits(self) -> int:
        return self.counts["has digits"]

    @property
    def are_codes(self) -> bool:
        """Whether every cell with a digit is one word, such as `b2`."""
        return self.counts["code"] == self.with_digits

    @property
    def has_long_codes(self) -> bool:
        """Whether any cell has more digits than a float holds, as an account number may."""
        return self.counts["long code"] > 0

    def readable(self, notation: str) -> int:
        return self.counts[notation]

    def best_notations(self, kind: str) -> Sequence[str]:
        """Return the notation of a kind that reads the most cells, or both if they read as many."""
        most = max(map(self.readable, NOTATIONS[kind]))
        return [notation for notation in NOTATIONS[kind] if self.readable(notation) == most]

    def kind(self, least_readable: float) -> str:
        """Return NUMBER or DATE, if one notation reads at least so many cells, and else CATEGORY."""
        readable = {kind: self.readable(self.best_notations(kind)[0]) for kind in NOTATIONS}
        kind = max(readable, key=readable.__getitem__)
        return kind if readable[kind] >= max(1, least_readable) else CATEGORY

    def ambiguity(self, kind: str) -> str | None:
        """Say why the column's numbers or dates have no one clear reading, if so. It follows "it has"."""
        both_fit = len(self.best_notations(kind)) > 1
        if kind == DATE:
            is_ambiguous = both_fit and self.counts["two dates"]
            return "dates that could have either the day or the month first" if is_ambiguous else None
        if both_fit and 0 < self.counts["two numbers"] < self.readable(POINT):
            return "numbers such as 1.200, whose point may or may not mark thousands"
        if sum(trait.startswith("unit ") for trait in self.counts) > 1:
            return "amounts in more than one currency or unit"
        return None


def _traits(texts: pa.Array) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each trait that `ValueSurvey` counts, and which of some tidied cells with digits have it."""
    values = {notation: _read(texts, notation) for notations in NOTATIONS.values() for notation in notations}
    for notation, own in values.items():
        yield notation, ~np.isnan(own)
    yield "has digits", np.ones(len(texts), bool)
    yield "two dates", np.abs(values[DAY_FIRST] - values[MONTH_FIRST]) > 0
    yield "two numbers", (np.abs(values[POINT] - values[COMMA]) > 0) & as_mask(pc.match_substring(texts, "."))
    yield "code", as_mask(pc.match_substring_regex(texts, r"^[\pL\pN_-]+$"))
    yield "long code", as_mask(pc.match_substring_regex(texts, r"^\d{16,}$"))
    parts = _groups(texts, _AMOUNT)
    units = pc.binary_join_element_wise(parts["before"], parts["after"], "")
    for unit in filter(None, pc.unique(units).to_pylist()):
        yield f"unit {unit}", as_mask(pc.equal(units, unit))
