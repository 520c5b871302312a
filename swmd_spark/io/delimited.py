"""CSV and TSV, parsed strictly so that a broken row is reported and never swallows the rows after it."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import IO, NamedTuple

from swmd_spark.errors import InputError
from swmd_spark.io import headers

LONGEST_FIELD = 1 << 28  # characters that are held while a closing quote is sought
TOO_LONG = "a field too long to be read to its end"
_SEPARATORS = ",\t;|"
_LONGEST_HEADER = 1 << 16


class Dialect(NamedTuple):
    separator: str
    skipped: int  # lines up to and including the header
    columns: tuple[str, ...]  # "" is one that is not read
    backslashes: bool = False  # whether a quote in a quoted field is \" as Spark writes it, and not ""
    optional: int = 0  # how many of the last columns a row may lack, because the header does not name them

    @property
    def least_fields(self) -> int:
        return len(self.columns) - self.optional

    def fits(self, fields: list[str]) -> bool:
        """Tell whether some fields are a row. It may end in any number of separators.

        A row that fills an optional column and still has a field too many has a separator in its text.
        """
        if len(fields) <= len(self.columns):
            return len(fields) >= self.least_fields
        return not "".join(fields[self.least_fields :]).strip()


class Row(NamedTuple):
    fields: list[str]
    problem: str | None = None
    warning: str | None = None


class Survey(NamedTuple):
    dialect: Dialect
    warnings: list[str]


def survey(stream: IO[str], name: str, expected: headers.Expected) -> Survey | None:
    """Find out how a file is written, reading it through if need be. An empty file gives None."""
    lines = [line[:_LONGEST_HEADER] for line in itertools.islice(stream, headers.TITLE_LINES + 1)]
    if lines and "\0" in lines[0]:
        raise InputError(f"{name} is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8.")
    separator = max(_SEPARATORS, key=lambda separator: _merit(lines, separator, name, expected))
    header = headers.find(_split(lines, separator), name, expected)
    if header is None:
        return None
    last_named = max(at for at, column in enumerate(header.columns) if column)
    dialect = Dialect(separator, header.line, header.columns, optional=len(header.columns) - last_named - 1)
    warnings = [header.warning]

    quotes = _quote_marks(stream)
    if quotes or "" in header.columns:
        trial = _trial(stream, name, dialect)
        if trial.faults and '\\"' in quotes:
            trial = min(trial, _trial(stream, name, dialect._replace(backslashes=True)), key=lambda each: each.faults)
        dialect = trial.dialect
        warnings.append(trial.warning)
    return Survey(dialect, [warning for warning in warnings if warning])


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]


def _merit(lines: list[str], separator: str, name: str, expected: headers.Expected) -> tuple[int, int, int, bool]:
    """Rank a separator by the header that it gives: the most expected columns, the earliest, and the most columns."""
    candidates = [
        (headers.score(fields, expected), -at, len(fields))
        for at, fields in enumerate(_split(lines, separator))
        if "".join(fields).strip()
    ]
    fits_name = separator == "\t" and bool(re.search(r"(?i)\.(tsv|tab)(\.gz)?$", name))
    return *max(candidates, default=(0, 0, 0)), fits_name


def _quote_marks(stream: IO[str]) -> set[str]:
    stream.seek(0)
    pieces = iter(lambda: stream.read(1 << 20) + stream.readline(), "")
    return {mark for piece in pieces for mark in ('"', '\\"') if mark in piece}


class _DialectTrial(NamedTuple):
    dialect: Dialect  # with names for the unnamed columns that have values
    faults: int
    warning: str | None  # the first


def _trial(stream: IO[str], name: str, dialect: Dialect) -> _DialectTrial:
    """Read a file through in one dialect."""
    stream.seek(0)
    unnamed = [at for at, column in enumerate(dialect.columns) if not column]
    filled: set[int] = set()
    faults = 0
    first_warning = None
    short_rows = 0
    long_rows = 0
    for fields, problem, warning in rows(stream, name, dialect):
        faults += bool(problem or warning)
        first_warning = first_warning or warning
        if unnamed and not problem:
            filled.update(at for at in unnamed if at < len(fields) and fields[at].strip())
            short_rows += len(fields) == dialect.least_fields
            long_rows += len(fields) > dialect.least_fields
    columns = headers.with_unnamed(dialect.columns, filled)
    if short_rows > long_rows:  # the header's last separators are strays, so a longer row has one in its text
        dialect = dialect._replace(columns=columns[: dialect.least_fields], optional=0)
    else:
        dialect = dialect._replace(columns=columns)
    return _DialectTrial(dialect, faults, first_warning)


class _Lines:
    """Feeds the parser, and can take back all but the first line of a record that it refused."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._returned: deque[str] = deque()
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
        self._lines = lines
        self._quoted_field = re.compile(rf'(?s)(?:^|(?<=[{separator}])) *"(?:[^"\\]++|\\.)*+')

    def __iter__(self) -> "_Unescaping":
        return self

    def __next__(self) -> str:
        line = next(self._lines)
        opened = '"' if len(self._lines.record) > 1 else ""  # only a quoted field goes on over a line's end
        return self._quoted_field.sub(self._doubled, opened + line)[len(opened) :]

    @staticmethod
    def _doubled(field: re.Match[str]) -> str:
        return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", field[0])


def rows(stream: IO[str], name: str, dialect: Dialect) -> Iterator[Row]:
    """Yield the rows under the header, but for empty ones. A row with a problem has whatever fields it had.

    Most TSV files do not quote at all, so there a line that is a row as it stands is never part of another.
    """
    csv.field_size_limit(LONGEST_FIELD)
    header = [stream.readline() for _ in range(dialect.skipped)][-1].strip()
    is_tsv = dialect.separator == "\t"
    width = dialect.least_fields
    lines = _Lines(stream)
    feed = _Unescaping(lines, dialect.separator) if dialect.backslashes else lines
    parser = csv.reader(feed, delimiter=dialect.separator, skipinitialspace=True, strict=True)
    number = dialect.skipped + 1
    while True:
        number += len(lines.record)
        lines.record.clear()
        warning = None
        try:
            fields = next(parser)
            problem = None if len(fields) == width else _misfit(fields, lines.record[-1], header, dialect)
        except StopIteration:
            return
        except csv.Error as error:
            problem = TOO_LONG if "field limit" in str(error) else "a quote that is not closed, or not doubled"
        if not problem and len(lines.record) > 1 and (share := _share_like_rows(lines.record, dialect)):
            if is_tsv and width > 1 and share >= 0.5 and '"' not in header:
                problem = "a quote that is not closed"
            else:
                warning = (
                    f"{name}, line {number}: a quoted field runs to line {number + len(lines.record) - 1}, over lines "
                    "that look like rows. They were read as one text. If they are rows, double or remove the quote."
                )
        if problem:
            lines.take_back()
            fields = _unquoted(lines.record[0], dialect)
            if is_tsv and dialect.fits(fields):
                problem = None
        elif width > 1 and lines.record[0].strip().removeprefix("\ufeff") == header:
            problem = "the header again"
        if "".join(fields).strip():
            detail = problem and f"{name}, line {number}: {problem}: {lines.record[0].strip()[:200]}"
            yield Row(fields[: len(dialect.columns)], detail, warning)


def _misfit(fields: list[str], line: str, header: str, dialect: Dialect) -> str | None:
    """Say why some fields are not a row, if they are not."""
    if not dialect.fits(fields) or (dialect.optional and _runs_on(fields, line, header, dialect)):
        return f"{len(fields)} fields where the header has {dialect.least_fields}"
    return None


def _runs_on(fields: list[str], line: str, header: str, dialect: Dialect) -> bool:
    """Tell whether a text with no quotes runs on into an unnamed column, as `1,yes, we can` does under `id,text,`."""
    spaced = f"{dialect.separator} "
    extra = fields[dialect.least_fields :]
    return (
        bool(extra and extra[0].strip()) and spaced not in header and line.rstrip().endswith(spaced + extra[0].strip())
    )


def _unquoted(line: str, dialect: Dialect) -> list[str]:
    return line.rstrip("\r\n").split(dialect.separator)


def _share_like_rows(record: list[str], dialect: Dialect) -> float:
    """Return the share of a record's later lines that would be rows if quotes meant nothing, if its first would be."""
    first, *later = (_unquoted(line, dialect) for line in record if line.strip())
    if not later or len(first) < dialect.least_fields or (dialect.least_fields == 1 and dialect.separator != "\t"):
        return 0
    return sum(map(dialect.fits, later)) / len(later)
