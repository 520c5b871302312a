"""Find the header of a CSV file or a sheet, and match the names of columns as people write them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from swmd_spark.errors import InputError

TITLE_LINES = 20  # searched for the header
Expected = Sequence[str]  # the columns that a job looks for, in lower case; it cannot do without the first


def name_key(name: str) -> str:
    """Return what `Left Id`, `left-id`, `leftId` and `left_id` have in common. `_id` is not `id`."""
    return re.sub(r"(?<=[^\W_])[\s_.-]+(?=[^\W_])", "", unicodedata.normalize("NFKC", name).strip().lower())


def match(name: str, names: Iterable[str]) -> str | None:
    """Return the column that has a name in any letter case, or else the only one that is written much like it."""
    alike = [own for own in names if name_key(own) == name_key(name)]
    return next((own for own in alike if own.lower() == name.lower()), alike[0] if len(alike) == 1 else None)


def score(names: Iterable[str], expected: Expected) -> int:
    return len({*map(name_key, names)} & {*map(name_key, expected)})


class Header(NamedTuple):
    line: int  # from 1
    columns: tuple[str, ...]  # an expected one is spelt as expected, so that files agree
    warning: str | None


def find(lines: Sequence[Sequence[str]], name: str, expected: Expected) -> Header | None:
    """Take the early line that names the most expected columns, unless it may be a row. An empty table has none."""
    cells = [[cell.strip() for cell in line] for line in lines]
    if not (filled := [at for at, line in enumerate(cells[:TITLE_LINES]) if any(line)]):
        return None
    at = max(filled, key=lambda each: score(cells[each], expected))
    columns, named, above = cells[at], score(cells[at], expected), at
    while above and _looks_like_a_row(cells[above - 1], columns):
        above -= 1
    numbered = all(line and line[0].isdecimal() for line in cells[at : at + 2]) and columns[0] not in expected
    if named < 2 and (above < at or numbered):
        raise InputError(
            f"{name} seems to have no header: line {above + 1} looks like a row of data. Add a first line that names "
            f"the columns, such as {expected[0]}. Put an empty line after any title."
        )
    names = [column.lower() for column in columns if column]
    if named and (repeated := next((column for column in names if names.count(column) > 1), None)):
        raise InputError(f"{name} has two columns named {repeated!r}. Rename one.")
    spellings = {own: each for each in expected if (own := match(each, columns)) and own.lower() != each}
    warning = f"{name} has its header on line {at + 1}. What is above it looks like rows, and was not read."
    return Header(at + 1, tuple(spellings.get(own, own) for own in columns), warning if above < at else None)


def _looks_like_a_row(line: Sequence[str], columns: Sequence[str]) -> bool:
    """A title fills one cell. A row fills most of those that have a name, and no others."""
    used, named = ({at for at, cell in enumerate(each) if cell} for each in (line, columns))
    return len(line) > max(named) and not any(line[len(columns) :]) and 2 * len(used & named) > len(named)
