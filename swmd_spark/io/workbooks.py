"""The table in an Excel or OpenDocument workbook. As in CSV, every value is text."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from swmd_spark.errors import InputError
from swmd_spark.io import headers
from swmd_spark.io.leading_zeros import padded_codes
from swmd_spark.io.places import Place

# What a formula that has failed shows, in a sheet and in a CSV file that is saved from one.
ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")

Cells = list[list[str]]


class Sheet(NamedTuple):
    columns: tuple[str, ...]  # "" is one that has neither a name nor a value
    rows: Cells
    warning: str | None


def read_sheet(place: Place, expected: headers.Expected) -> Sheet | None:
    """Return the sheet that has the first expected column, or else the most others. None means that all are empty."""
    sheets = {name: cells for name, cells in _sheets(place) if any(map(any, cells))}
    if not sheets:
        return None
    holding = [name for name, cells in sheets.items() if _score(cells, expected[:1])]
    if len(holding) > 1:
        raise InputError(
            f"{place} has the column {expected[0]!r} on the sheets {holding[0]!r} and {holding[1]!r}. "
            "Save each as a file of its own."
        )
    name = max(holding or sheets, key=lambda name: _score(sheets[name], expected))
    header = headers.find(sheets[name], f"{place}, sheet {name!r},", expected)
    if header is None:
        return None
    rows = [row for row in sheets[name][header.line :] if any(row)]
    filled = [at for at in range(len(header.columns)) if any(row[at] for row in rows)]
    return Sheet(headers.with_unnamed(header.columns, filled), rows, header.warning)


def _score(cells: Cells, expected: headers.Expected) -> int:
    return max(headers.score(row, expected) for row in cells[: headers.TITLE_LINES])


def _sheets(place: Place) -> Iterator[tuple[str, Cells]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported
    except ImportError:
        raise InputError(f"{place} is a workbook. Run `pip install '.[excel]'`, or save it as CSV.") from None
    try:
        content = place.read()
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            codes = padded_codes(content)
            for name in book.sheet_names:
                try:
                    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                    merged = sheet.merged_cell_ranges
                except MergedCellsNotSupported:  # OpenDocument
                    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                    merged = []
                cells = [
                    [value.value if isinstance(value, CellError) else _as_text(value) for value in row]
                    for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
                ]
                for (row, column), shown in codes.get(name, {}).items():
                    cells[row][column] = shown
                for (top, left), (bottom, _) in merged:
                    _fill_down(cells, top, bottom, left)
                yield name, cells
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{place} cannot be read: {str(error).rstrip('.')}. It is damaged, has a password, or is no workbook."
        ) from None


def _fill_down(cells: Cells, top: int, bottom: int, column: int) -> None:
    """Give a merged cell's value, such as one label beside many texts, to each of its rows that is not empty."""
    for row in cells[top + 1 : bottom + 1]:
        if any(row) and column < len(row):
            row[column] = cells[top][column]


def _as_text(value: Any) -> str:
    """A workbook keeps every number as a float, and shows at most 15 digits of a fraction."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"
    return str(value).strip()
