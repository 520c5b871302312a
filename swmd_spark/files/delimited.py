"""CSV and TSV, parsed strictly so that a broken row is reported and never swallows the rows after it."""

import csv
import io
from collections import deque
from collections.abc import Collection, Iterator
from typing import IO, NamedTuple

from swmd_spark.errors import InputError

LONGEST_FIELD = 64 << 20  # characters
_SEPARATORS = ",\t;|"
_TITLE_LINES = 20  # searched for the header


class Dialect(NamedTuple):
    separator: str
    skipped: int  # lines up to and including the header
    columns: tuple[str, ...]


class Row(NamedTuple):
    fields: list[str]
    problem: str | None = None


def detect(head: str, name: str, expected: Collection[str]) -> Dialect | None:
    """Find the header: the early line that names the most `expected` columns. Return None for an empty file."""
    best, best_score = None, (-1, False)
    for number, line in zip(range(1, _TITLE_LINES + 1), io.StringIO(head, newline=""), strict=False):
        splits = [
            (separator, next(csv.reader([line[:65536]], delimiter=separator, skipinitialspace=True)))
            for separator in _SEPARATORS
        ]
        for separator, fields in sorted(splits, key=lambda split: -len(split[1])) if line.strip() else ():
            columns = tuple(field.strip() for field in fields)
            score = (len({column.lower() for column in columns}.intersection(expected)), best is None)
            if score > best_score:
                best, best_score = Dialect(separator, number, columns), score
    names = [column.lower() for column in best.columns if column] if best else []
    if best_score[0] > 0 and (repeated := next((column for column in names if names.count(column) > 1), None)):
        raise InputError(f"{name} has two columns named {repeated!r}. Rename one.")
    return best


class _Lines:
    """Feeds the parser, and can take back all but the first line of a record that it refused."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream, self._returned = stream, deque[str]()
        self.record: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.record.append(self._returned.popleft() if self._returned else next(self._stream))
        return self.record[-1]

    def take_back(self) -> None:
        self._returned.extendleft(reversed(self.record[1:]))
        del self.record[1:]


def _fitted(fields: list[str], width: int) -> list[str] | None:
    return fields[:width] if len(fields) >= width and not "".join(fields[width:]).strip() else None


def rows(stream: IO[str], name: str, dialect: Dialect) -> Iterator[Row]:
    """Yield the rows under the header, but for empty ones. A row with a problem has whatever fields it had."""
    csv.field_size_limit(LONGEST_FIELD)
    for _ in range(dialect.skipped):
        stream.readline()
    lines, number = _Lines(stream), dialect.skipped + 1
    width = max(at + 1 for at, column in enumerate(dialect.columns) if column or not at)
    parser = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True, strict=True)
    while True:
        number += len(lines.record)
        lines.record.clear()
        try:
            fields = next(parser)
            problem = None if _fitted(fields, width) else f"{len(fields)} fields where the header has {width}"
        except StopIteration:
            return
        except csv.Error:
            problem = "a quote that is not closed, or not doubled"
        if problem:
            lines.take_back()
            fields = lines.record[0].rstrip("\r\n").split(dialect.separator)
            if dialect.separator == "\t" and _fitted(fields, width):  # most TSV files do not quote at all
                problem = None
        if "".join(fields).strip():
            yield Row(fields[:width], problem and f"{name}, line {number}: {problem}: {lines.record[0].strip()[:200]}")
