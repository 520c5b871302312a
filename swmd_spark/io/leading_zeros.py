"""Codes that an .xlsx sheet keeps as numbers and shows with leading zeros, such as the postcode 02134.

calamine gives no cell's format. openpyxl does, but is many times slower, so it reads only the workbooks that need it.
"""

import io
import re
import warnings
import zipfile
from collections import defaultdict

_STYLES = "xl/styles.xml"
_CODE_FORMAT = re.compile(r"00+([- ]0+)*")  # such as 000, or 00000-0000

Codes = dict[tuple[int, int], str]  # by row and column, counted from 0


def padded_codes(workbook: bytes) -> dict[str, Codes]:
    """Return, for each sheet, what its padded whole numbers are shown as."""
    if not _has_padded_format(workbook):
        return {}
    import openpyxl

    codes: dict[str, Codes] = defaultdict(dict)
    with warnings.catch_warnings(action="ignore"):  # of the features that openpyxl would drop on saving
        for sheet in openpyxl.load_workbook(io.BytesIO(workbook), read_only=True, data_only=True):
            sheet.reset_dimensions()  # some programs state them wrongly
            for row in sheet.iter_rows():
                for cell in row:
                    if shown := _as_code(cell.value, cell.number_format):
                        codes[sheet.title][cell.row - 1, cell.column - 1] = shown
    return codes


def _has_padded_format(workbook: bytes) -> bool:
    if not workbook.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return _STYLES in archive.namelist() and b'formatCode="00' in archive.read(_STYLES)


def _as_code(value: object, number_format: str | None) -> str | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or value < 0 or value % 1:
        return None
    pattern = re.sub(r'[\\"]', "", number_format or "")  # either may escape a separator
    if not _CODE_FORMAT.fullmatch(pattern):
        return None
    places = pattern.count("0")
    digits = str(int(value)).zfill(places)
    return digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])
