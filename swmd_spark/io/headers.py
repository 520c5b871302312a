"""Find the header of a CSV file or a sheet, and match the names of columns as people write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from swmd_spark.errors import InputError

TITLE_LINES = 20  # searched for the header
Expected = Sequence[str]  # the columns that a job looks for, in lower case; it cannot do without the first


def name_key(name: str) -> str:
    """Return what `Left Id`, `left-id`, `leftId` and `left_id` have in common. `_id` is not `id`."""
    return re.sub(r"(?<=[^\W_])[\s_.-]+(?=[^\W_])", "", unicodedata.normalize("NFKC", name).strip().lower())


def match(name: str, names: Iterable[str]) -> str | None:
    """Return the column that has a name in any letter case, or else the only one that is written much like it."""
    alike = [column for column in names if name_key(column) == name_key(name)]
    for column in alike:
        if column.lower() == name.lower():
            return column
    return alike[0] if len(alike) == 1 else None


def score(names: Iterable[str], expected: Expected) -> int:
    """Return how many of the expected columns are among some names."""
    return len({*map(name_key, names)} & {*map(name_key, expected)})


class Header(NamedTuple):
    line: int  # from 1
    columns: tuple[str, ...]  # an expected one is spelt as expected, so that files agree; an unnamed one is ""
    warning: str | None


def find(lines: Sequence[Sequence[str]], name: str, expected: Expected) -> Header | None:
    """Take the early line that names the most expected columns, unless it may be a row. An empty table has none."""
    cells = [[cell.strip() for cell in line] for line in lines[: TITLE_LINES + 1]]
    filled = [at for at, line in enumerate(cells[:TITLE_LINES]) if any(line)]
    if not filled:
        return None
    at = max(filled, key=lambda each: score(cells[each], expected))
    columns = cells[at]
    matches = score(columns, expected)

    first_row = at
    while first_row and _looks_like_a_row(cells[first_row - 1], columns):
        first_row -= 1
    has_rows_above = first_row < at
    is_numbered = all(line and line[0].isdecimal() for line in cells[at : at + 2]) and columns[0] not in expected
    if matches < 2 and (has_rows_above or is_numbered):
        raise InputError(
            f"{name} seems to have no header: line {first_row + 1} looks like a row of data. Add a first line that "
            f"names the columns, such as {expected[0]}. Put an empty line after any title."
        )
    names = [column.lower() for column in columns if column]
    repeated = [column for column in names if names.count(column) > 1]
    if matches and repeated:
        raise InputError(f"{name} has two columns named {repeated[0]!r}. Rename one.")

    spellings = {own: wanted for wanted in expected if (own := match(wanted, columns)) and own.lower() != wanted}
    warning = f"{name} has its header on line {at + 1}. What is above it looks like rows, and was not read."
    return Header(at + 1, tuple(spellings.get(own, own) for own in columns), warning if has_rows_above else None)


def _looks_like_a_row(line: Sequence[str], columns: Sequence[str]) -> bool:
    """A title fills one cell. A row fills most of those that have a name, and no others."""
    filled = {at for at, cell in enumerate(line) if cell}
    named = {at for at, column in enumerate(columns) if column}
    return len(line) > max(named) and not any(line[len(columns) :]) and 2 * len(filled & named) > len(named)


def with_unnamed(columns: Sequence[str], filled: Collection[int]) -> tuple[str, ...]:
    """Name the unnamed columns that have values as Spark does: `_c0` is the first column."""
    taken = {column.lower() for column in columns}
    names = list(columns)
    for at in filled:
        if not names[at]:
            names[at] = f"_c{at}"
            while names[at] in taken:
                names[at] += "_"
    return tuple(names)
