"""The records of a JSON file: one on each line, or all in one document."""

import ast
import io
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from swmd_spark.errors import InputError
from swmd_spark.io import headers
from swmd_spark.io.decoding import TextFile

Record = dict[str, Any]
_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s,\ufeff\x1e]*")  # a byte-order mark is left where files were joined


def records(file: TextFile, expected: headers.Expected, problem_key: str) -> Iterator[Record]:
    """Yield each row, or a record that says under `problem_key` why there is none."""
    for number, entry in _entries(file, expected):
        if isinstance(entry, dict):
            yield entry
        else:
            place = file.line(number) if number else file.name
            yield {problem_key: f"{place}: not a JSON object: {str(entry).strip()[:200]}"}


def as_columns(rows: list[Record]) -> dict[str, list[Any]]:
    """Return the values of each key. Keys that differ only in letter case are one column, under the first spelling.

    If a row has two such keys, the later is a column of its own, with `_2` after its name.
    """
    keys = dict.fromkeys(itertools.chain.from_iterable(rows))
    if len({str(key).lower() for key in keys}) == len(keys):
        return {str(key): [row.get(key) for row in rows] for key in keys}
    spellings: dict[str, str] = {}
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for at, row in enumerate(rows):
        used = set()
        for key, value in row.items():
            name = str(key)
            while name.lower() in used:
                name += "_2"
            used.add(name.lower())
            columns[spellings.setdefault(name.lower(), name)][at] = value
    return columns


def has_lines(head: str) -> bool:
    """Tell from a file's start whether it is JSON Lines, even if its first line is broken."""
    lines = list(itertools.islice(filter(str.strip, io.StringIO(head, newline="")), 2))
    return len(lines) == 2 and not _opens_a_document(*lines)


def _opens_a_document(first: str, second: str = "") -> bool:
    first = first.strip()
    if not first.startswith("{"):
        return first.startswith("[") or second.strip() in ("[", "{")
    goes_on = first.endswith(("{", "[")) or second[:1].isspace() or second.startswith('"')
    return goes_on and not _objects(first)


def _entries(file: TextFile, expected: headers.Expected) -> Iterator[tuple[int, Any]]:
    """Yield what should be a row, with the number of its line, or 0."""
    lines = ((number, line) for number, line in enumerate(file.stream, 1) if line.strip())
    first = list(itertools.islice(lines, 2 if file.whole else 0))
    if first and _opens_a_document(*(line for _, line in first)):
        file.stream.seek(0)
        try:
            values = _values(file.stream.read())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file.name} is not valid JSON: {error}. Mend it there.") from None
        for row in _rows(values[0] if len(values) == 1 else values, expected, file.name):
            yield from ((0, each) for each in (row if _are_objects(row) else [row]))
    elif len(first) == 1 and len(found := _objects(first[0][1])) == 1:
        yield from ((0, row) for row in _rows(found[0], expected, file.name))
    else:
        for number, line in itertools.chain(first, lines):
            entries: list[Any] = _objects(line) or [line]
            yield from ((number, entry) for entry in entries)


def _values(text: str) -> list[Any]:
    """Return the JSON values that follow one another in a text."""
    values = []
    at = 0
    while (gap := _GAP.match(text, at)) and gap.end() < len(text):
        value, at = _DECODER.raw_decode(text, gap.end())
        values.append(value)
    return values


def _objects(line: str) -> list[Record]:
    """Return all the objects on a line, or none if anything else is there. Spark's reader takes single quotes too."""
    try:
        value, end = _DECODER.raw_decode(line)
        if isinstance(value, dict) and not line[end:].strip():  # as nearly every line is
            return [value]
    except (ValueError, RecursionError):
        pass
    for read in (_values, lambda text: [ast.literal_eval(text.strip())]):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            values = read(line)
            return values if _are_objects(values) else []
    return []


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _rows(document: Any, expected: headers.Expected, name: str) -> list[Any]:
    """Return the rows of a file's only value, which may be just one row."""
    if isinstance(document, list):
        return document
    tables = dict(_tables(document, expected, name, depth=3))
    full = {path: rows for path, rows in tables.items() if any(_has_column(row, expected) for row in rows)}
    if len(full) > 1:
        raise InputError(f"Both {' and '.join(list(full)[:2])} hold rows. Save each as a file of its own.")
    if full or (len(tables) == 1 and not headers.score(map(str, document), expected)):
        return next(iter((full or tables).values()))
    return [document]


def _has_column(row: Any, expected: headers.Expected) -> bool:
    return isinstance(row, dict) and bool(headers.match(expected[0], map(str, row)))


def _tables(value: Any, expected: headers.Expected, path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """Yield each table in a value, in any of the layouts of pandas' `to_json`, with its path."""
    if isinstance(value, list) and (not value or any(isinstance(each, dict) for each in value)):
        yield path, value
    if not isinstance(value, dict) or not value:
        return
    columns = value.get("columns")
    rows = value.get("data")
    if _has_column(value, expected):
        yield path, _by_columns(value, expected)
    elif isinstance(columns, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        names = list(map(str, columns))
        yield path, [dict(zip(names, row, strict=True)) if len(row) == len(names) else row for row in rows]
    elif _are_objects(list(value.values())) and _is_one_row(next(iter(value.values())), expected):
        yield path, [{"index": key} | row for key, row in value.items()]
    elif depth:
        for key, inner in value.items():
            yield from _tables(inner, expected, f"{path}[{key!r}]", depth - 1)


def _is_one_row(value: Record, expected: headers.Expected) -> bool:
    return _has_column(value, expected) and _by_columns(value, expected) == [value]


def _by_columns(value: Record, expected: headers.Expected) -> list[Record]:
    """Return the rows of an object of columns, or else the object. One list alone may be a row's tokens."""
    columns = value
    if all(isinstance(each, list) for each in value.values()) and headers.score(map(str, value), expected) > 1:
        if len(set(map(len, value.values()))) > 1:
            return [value]
        columns = {name: dict(enumerate(each)) for name, each in value.items()}
    if not _are_objects(list(columns.values())):
        return [value]
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    return [{name: column.get(key) for name, column in columns.items()} for key in keys]
