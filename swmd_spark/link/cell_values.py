"""Read a column of text as the numbers or the dates that people type. What cannot be read is NULL."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE

_WITH_POINT = r"^[-+]?(\d+|\d{1,3}(,\d{3})+|\d*\.\d+|\d{1,3}(,\d{3})+\.\d+)([eE][-+]?\d{1,2})?$"
_WITH_COMMA = r"^[-+]?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?$"
_CLOCK = r"[T ](\d\d?):(\d\d)(:\d\d)?(\.\d+)?(Z|\+00:?00)?$"
_UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y")  # %b also reads a month's whole name
_DATE = r"^(\d{4} \d\d? \d\d?|\d\d? (\d\d?|\pL+) \d{4}|\pL+ \d\d? \d{4}) \d\d? \d\d \d\d$"


def as_numbers(cells: pa.Array) -> pa.Array:
    """Read `1,200.5`, `$5` and `7%`, or `1.200,5` if more of the column is written that way."""
    cells = pc.replace_substring_regex(cells, r"[\p{Sc}\pZ%]", "")
    with_point = pc.if_else(pc.match_substring_regex(cells, _WITH_POINT), cells, None)
    with_comma = pc.if_else(pc.match_substring_regex(cells, _WITH_COMMA), cells, None)
    if with_comma.null_count < with_point.null_count:
        return pc.replace_substring(pc.replace_substring(with_comma, ".", ""), ",", ".").cast(DOUBLE)
    return pc.replace_substring(with_point, ",", "").cast(DOUBLE)


class Times(NamedTuple):
    values: pa.Array  # timestamps, in seconds
    is_ambiguous: bool  # whether the month may as well come first, where the day was taken to


def as_times(cells: pa.Array) -> Times:
    """Read `1980-12-31`, `31 Dec 1980` or `31/12/1980`, with or without a time. The column says if months are first."""
    cells = pc.utf8_trim_whitespace(cells)
    with_clock = pc.replace_substring_regex(cells, _CLOCK, r" \1 \2\3")
    with_clock = pc.replace_substring_regex(with_clock, r"( \d\d? \d\d)$", r"\1:00")
    at_midnight = pc.binary_join_element_wise(cells, "0 00 00", " ")
    fields = pc.if_else(pc.match_substring_regex(cells, _CLOCK), with_clock, at_midnight)
    fields = pc.replace_substring_regex(fields, r"[-/.,: ]+", " ")
    fields = pc.if_else(pc.match_substring_regex(fields, _DATE), fields, None)

    def read(date_format: str) -> pa.Array:
        return pc.strptime(fields, f"{date_format} %H %M %S", "s", error_is_null=True)

    day_first = read("%d %m %Y")
    month_first = read("%m %d %Y")
    likelier = month_first if month_first.null_count < day_first.null_count else day_first
    is_ambiguous = month_first.null_count == day_first.null_count and not month_first.equals(day_first)
    return Times(pc.coalesce(likelier, *map(read, _UNAMBIGUOUS_FORMATS)), is_ambiguous)
