"""CSV and TSV, parsed strictly so that a broken row is reported and never swallows the rows after it."""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import IO, NamedTuple

from swmd_spark.io import headers

LONGEST_FIELD = 1 << 28  # characters that are held while a closing quote is sought
TOO_LONG = "a field too long to be read to its end"
_SEPARATORS = ",\t;|"


class Dialect(NamedTuple):
    separator: str
    skipped: int  # lines up to and including the header
    columns: tuple[str, ...]
    backslashes: bool = False  # whether a quote in a quoted field is \" as Spark writes it, and not ""


class Row(NamedTuple):
    fields: list[str]
    problem: str | None = None
    warning: str | None = None


def detect(head: str, name: str, expected: headers.Expected) -> tuple[Dialect, str | None] | None:
    """Return the dialect whose header names the most expected columns, and any warning; or None for an empty file."""
    lines = [line[:65536] for line in itertools.islice(io.StringIO(head, newline=""), headers.TITLE_LINES + 1)]

    def split(separator: str) -> list[list[str]]:
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]

    def merit(separator: str) -> tuple[int, int, int, bool]:
        filled = [(at, line) for at, line in enumerate(split(separator)) if "".join(line).strip()]
        best = max(((headers.score(line, expected), -at, len(line)) for at, line in filled), default=(0, 0, 0))
        return *best, separator == "\t" and bool(re.search(r"(?i)\.(tsv|tab)(\.gz)?$", name))

    separator = max(_SEPARATORS, key=merit)
    header = headers.find(split(separator), name, expected)
    return header and (Dialect(separator, header.line, header.columns), header.warning)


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


class _Unescaping:
    """Doubles the escaped quotes. The csv module's own `escapechar` would also act outside quoted fields."""

    def __init__(self, lines: _Lines, separator: str) -> None:
        self._lines, self._quoted = lines, re.compile(rf'(?s)(?:^|(?<=[{separator}])) *"(?:[^"\\]++|\\.)*+')

    def __iter__(self) -> "_Unescaping":
        return self

    def __next__(self) -> str:
        line = next(self._lines)
        opened = '"' if len(self._lines.record) > 1 else ""  # only a quoted field goes on over a line's end
        return self._quoted.sub(self._doubled, opened + line)[len(opened) :]

    @staticmethod
    def _doubled(field: re.Match[str]) -> str:
        return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", field[0])


def _fits(fields: list[str], width: int) -> bool:
    return len(fields) == width or (len(fields) > width and not "".join(fields[width:]).strip())


def _unquoted(line: str, dialect: Dialect) -> list[str]:
    return line.rstrip("\r\n").split(dialect.separator)


def _share_like_rows(record: list[str], dialect: Dialect, width: int) -> float:
    """Return the share of a record's later lines that would be rows if quotes meant nothing, if its first would be."""
    first, *later = (_unquoted(line, dialect) for line in record if line.strip())
    if not later or len(first) < width or (width == 1 and dialect.separator != "\t"):
        return 0
    return sum(_fits(fields, width) for fields in later) / len(later)


def rows(stream: IO[str], name: str, dialect: Dialect) -> Iterator[Row]:
    """Yield the rows under the header, but for empty ones. A row with a problem has whatever fields it had.

    Most TSV files do not quote at all, so there a line that is a row as it stands is never part of another.
    """
    csv.field_size_limit(LONGEST_FIELD)
    header = [stream.readline() for _ in range(dialect.skipped)][-1].strip()
    lines, number, tabs = _Lines(stream), dialect.skipped + 1, dialect.separator == "\t"
    width = max(at + 1 for at, column in enumerate(dialect.columns) if column or not at)
    feed = _Unescaping(lines, dialect.separator) if dialect.backslashes else lines
    parser = csv.reader(feed, delimiter=dialect.separator, skipinitialspace=True, strict=True)
    while True:
        number, warning = number + len(lines.record), None
        lines.record.clear()
        try:
            fields = next(parser)
            problem = None if _fits(fields, width) else f"{len(fields)} fields where the header has {width}"
        except StopIteration:
            return
        except csv.Error as error:
            problem = TOO_LONG if "field limit" in str(error) else "a quote that is not closed, or not doubled"
        if not problem and len(lines.record) > 1 and (share := _share_like_rows(lines.record, dialect, width)):
            if tabs and width > 1 and share >= 0.5 and '"' not in header:
                problem = "a quote that is not closed"
            else:
                warning = (
                    f"{name}, line {number}: a quoted field runs to line {number + len(lines.record) - 1}, over lines "
                    "that look like rows. They were read as one text. If they are rows, double or remove the quote."
                )
        if problem:
            lines.take_back()
            fields = _unquoted(lines.record[0], dialect)
            problem = None if tabs and _fits(fields, width) else problem
        elif width > 1 and lines.record[0].strip().removeprefix("\ufeff") == header:
            problem = "the header again"
        if "".join(fields).strip():
            detail = problem and f"{name}, line {number}: {problem}: {lines.record[0].strip()[:200]}"
            yield Row(fields[:width], detail, warning)


def survey(stream: IO[str], name: str, dialect: Dialect) -> tuple[bool, str | None]:
    """Read a file through. Return whether it has fewer faults with `backslashes`, and its first warning."""

    def trial(backslashes: bool) -> tuple[int, bool, str | None]:
        stream.seek(0)
        faults, first = 0, None
        for _, problem, warning in rows(stream, name, dialect._replace(backslashes=backslashes)):
            faults, first = faults + bool(problem or warning), first or warning
        return faults, backslashes, first

    if '"' not in (marks := _quote_marks(stream)):
        return False, None
    usual = trial(False)
    return (min(usual, trial(True)) if usual[0] and '\\"' in marks else usual)[1:]


def _quote_marks(stream: IO[str]) -> set[str]:
    pieces = iter(lambda: stream.read(1 << 20) + stream.readline(), "")
    return {mark for piece in pieces for mark in ('"', '\\"') if mark in piece}
