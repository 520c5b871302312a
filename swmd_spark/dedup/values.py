"""Read the amounts or dates in a column of text, as every column of a CSV file is, so as to put it in order."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name

Parser = Callable[[str], float | None]

_UNIT = r"[A-Z]{0,2}[$€£¥₹₩₽%]|[A-Z]{3}|kr|zł"
_AMOUNT = re.compile(
    rf"(?P<sign>[-−+(]?)(?P<before>{_UNIT})?\s?(?P<late_sign>-?)(?P<digits>[\d.,'’\s]*\d\.?)"
    rf"(?P<exponent>[eE][-+]?\d{{1,3}})?\s?(?P<after>{_UNIT})?\)?"
)
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}([,'’\s]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([.'’\s]\d{3})+)(,\d+)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?([T\s,].*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)([\s,].*)?")
_MONTH_NAME = re.compile(r"(?i)(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_YEAR = re.compile(r"\d{4}|-\d\d$")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?(\s?[AaPp][Mm])?")
_CODE = re.compile(r"[\w-]+")


def _amount(text: str, pattern: re.Pattern[str], decimal_mark: str) -> float | None:
    found = _AMOUNT.fullmatch(text)
    if not found or not pattern.fullmatch(found["digits"]):
        return None
    digits = re.sub(rf"[^\d{decimal_mark}]", "", found["digits"]).replace(",", ".")
    value = float(digits + (found["exponent"] or ""))
    return -value if found["sign"] in ("-", "−", "(") or found["late_sign"] else value


def _seconds(text: str) -> float | None:
    """A time with no zone is taken to be in UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    import pandas as pd  # slow to import, and only for other forms than ISO 8601

    with suppress(ValueError, OverflowError):
        return pd.Timestamp(text).timestamp()
    return None


def _date(text: str, *, day_first: bool) -> float | None:
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, time = found.groups(default="")
    elif found := _YEAR_LAST.fullmatch(text):
        month, separator, day, year, time = found.groups(default="")
        if day_first or separator == ".":
            day, month = month, day
        if len(year) == 2:
            year = ("19" if year >= "69" else "20") + year
    elif _CLOCK.fullmatch(text):
        return _seconds(f"1970-01-01 {text}")
    else:
        return _seconds(text) if _MONTH_NAME.search(text) and _YEAR.search(text) else None
    if int(month) > 12:
        return None
    return _seconds(f"{year}-{int(month):02d}-{int(day or 1):02d}{time.replace(',', ' ')}")


_PARSERS: dict[str, Parser] = {
    "point": partial(_amount, pattern=_WITH_POINT, decimal_mark="."),
    "comma": partial(_amount, pattern=_WITH_COMMA, decimal_mark=","),
    "day first": partial(_date, day_first=True),
    "month first": partial(_date, day_first=False),
}


def parse_values(texts: pa.Array, parser: Parser) -> pa.Array:
    coded = pc.dictionary_encode(texts)
    return pa.array([parser(text.strip()) for text in coded.dictionary.to_pylist()], DOUBLE).take(coded.indices)


def _traits(text: str) -> Iterator[str]:
    """Yield the parsers that take a value, and what else bears on the choice among them."""
    values = {name: parser(text) for name, parser in _PARSERS.items()}
    yield "has digits"
    yield from (name for name, value in values.items() if value is not None)
    if values["day first"] != values["month first"]:
        yield "two dates"
    if values["point"] != values["comma"] and "." in text:
        yield "two amounts"
    if _CODE.fullmatch(text):
        yield "code"
    if (found := _AMOUNT.fullmatch(text)) and (unit := found["before"] or found["after"]):
        yield f"unit {unit}"


def _survey(batch: Batch) -> Iterator[Columns]:
    texts, counts = pc.value_counts(batch["value"].filter(pc.match_substring_regex(batch["value"], r"\d"))).flatten()
    traits = Counter[str]()
    for text, count in zip(texts.to_pylist(), counts.to_pylist(), strict=True):
        for trait in _traits(text.strip()):
            traits[trait] += count
    yield {"trait": list(traits), "count": list(traits.values())}


def choose_parser(values: Rows, column: str) -> Parser | None:
    """Return the one parser that fits a column's `value`s, or None if they are plain text. Refuse if none is clear.

    A value with no digit, such as "n/a", counts as missing.
    """
    totals = values.map(_survey, {"trait": TEXT, "count": LONG}).totals(["trait"], ["count"])
    traits = Counter(dict(zip(totals["trait"].to_pylist(), totals["count"].to_pylist(), strict=True)))
    total = traits["has digits"]
    fitting = [name for name in _PARSERS if traits[name] == total]
    are_codes = traits["code"] == total and all(2 * traits[name] <= total for name in _PARSERS)
    if are_codes:
        return None
    if not fitting:
        fault = "has values that are not all numbers, or all dates, of one form"
    elif {"day first", "month first"} <= {*fitting} and traits["two dates"]:
        fault = "has dates that could have either the day or the month first"
    elif {"point", "comma"} <= {*fitting} and 0 < traits["two amounts"] < total:
        fault = "has numbers such as 1.200, whose point may or may not mark thousands"
    elif sum(trait.startswith("unit ") for trait in traits) > 1:
        fault = "has amounts in more than one currency or unit"
    else:
        return _PARSERS[fitting[0]]
    raise InputError(
        f"{option_name('prefer')} cannot order the column {column!r}: it {fault}. Write dates as 2026-03-02 and "
        "numbers as 1200.5, or name another column."
    )
