"""The table in an Excel or OpenDocument workbook. As in CSV, every value is text."""

import io
from collections.abc import Iterator
from typing import Any

from swmd_spark.errors import InputError
from swmd_spark.io import headers
from swmd_spark.io.places import Place

Cells = list[list[str]]


def read_sheet(place: Place, expected: headers.Expected) -> tuple[headers.Header, Cells] | None:
    """Return the header and rows of the sheet that has the most expected columns, or None if all are empty."""
    sheets = {name: cells for name, cells in _sheets(place) if any(map(any, cells))}
    scores = {
        name: max(headers.score(line, expected) for line in cells[: headers.TITLE_LINES])
        for name, cells in sheets.items()
    }
    if not (best := [name for name in sheets if scores[name] == max(scores.values())]):
        return None
    holding = [name for name, cells in sheets.items() if _has_column(cells, expected[0])]
    if len(holding) > 1:
        raise InputError(
            f"{place} has the column {expected[0]!r} on the sheets {holding[0]!r} and {holding[1]!r}. "
            "Save each as a file of its own."
        )
    name = (holding or best)[0]
    header = headers.find(sheets[name], f"{place}, sheet {name!r},", expected)
    return header and (header, [line for line in sheets[name][header.line :] if any(line)])


def _has_column(cells: Cells, name: str) -> bool:
    return any(headers.score(line, [name]) for line in cells[: headers.TITLE_LINES])


def _sheets(place: Place) -> Iterator[tuple[str, Cells]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError(f"{place} is a workbook. Run `pip install '.[excel]'`, or save it as CSV.") from None
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(place.read())) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name)
                cells = [list(map(_as_text, line)) for line in sheet.to_python(skip_empty_area=False)]
                for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # such as one label beside many texts
                    for line in cells[top + 1 : bottom + 1]:
                        line[left : left + 1] = cells[top][left : left + 1] if any(line) else line[left : left + 1]
                yield name, cells
    except (CalamineError, OSError) as error:
        raise InputError(
            f"{place} cannot be read: {str(error).rstrip('.')}. It is damaged, has a password, or is no workbook."
        ) from None


def _as_text(value: Any) -> str:
    """A workbook keeps every number as a float."""
    if isinstance(value, bool):
        return str(value).upper()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
