"""Delta tables: which partitions a path names, and their rows as the `deltalake` package reads them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import types as kinds

from swmd_spark.columns import TEXT, Batch, Types
from swmd_spark.errors import InputError
from swmd_spark.io.parquet import spark_type
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.options import option_name

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_EVERY_FILE = re.compile(r"(part-?)?\*+((\.\w+)?\.parquet)?")
_GLOB_PIECE = re.compile(r"\[!?[\w-]+\]|\{[^{}]*\}|.", re.DOTALL)
_ONE_SCAN_BYTES = 32 << 20


class NoConnector(Exception):
    """The engine cannot read a Delta table itself."""


class DeltaSelection(NamedTuple):
    """A table, or the partitions of it that a path names. They need not have folders."""

    table: Place
    patterns: tuple[tuple[str, str], ...]  # a column, and a regular expression that Python and Java read alike

    @classmethod
    def of(cls, table: Place, place: Place) -> "DeltaSelection | None":
        """Return None for a path into the table that names anything else, such as some of its files."""
        parts = [part.partition("=") for part in place.uri.removeprefix(table.uri).split("/") if part]
        if not all(equals or _EVERY_FILE.fullmatch(name) for name, equals, _ in parts):
            return None
        return cls(table, tuple((unquote(name), _as_regex(value)) for name, equals, value in parts if equals))

    def columns(self, types: Types) -> list[tuple[str, str]]:
        """Return the patterns under the table's own names for the columns, given those that may be selected by."""
        known = {name.lower(): name for name, kind in types.items() if _has_one_spelling(kind)}
        if unknown := [name for name, _ in self.patterns if name.lower() not in known]:
            raise InputError(
                f"The Delta table {self.table} has no partition column {unknown[0]!r} of texts, whole numbers, dates "
                f"or booleans. Name the table's own folder, and choose its rows with {option_name('where')}."
            )
        return [(known[name.lower()], pattern) for name, pattern in self.patterns]


def _has_one_spelling(kind: pa.DataType) -> bool:
    return kind in (TEXT, pa.date32(), pa.bool_()) or kinds.is_integer(kind)


def _as_regex(glob: str) -> str:
    """Translate a glob of a partition's folder, in which %2A is a plain asterisk."""
    pieces = re.split("((?:%[0-9A-Fa-f]{2})+)", glob)
    return "".join(
        re.escape(unquote(piece)) if at % 2 else "".join(map(_piece_as_regex, _GLOB_PIECE.findall(piece)))
        for at, piece in enumerate(pieces)
    )


def _piece_as_regex(piece: str) -> str:
    if len(piece) == 1:
        return {"*": ".*", "?": "."}.get(piece) or re.escape(piece)
    if piece.startswith("["):
        return piece.replace("!", "^")
    choices = map(_as_regex, piece[1:-1].split(","))
    return f"(?:{'|'.join(choices)})"


@contextmanager
def _opened(path: str, version: int | None = None) -> Iterator[Any]:
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise InputError(
            f"{path} is a Delta table. Run `pip install '.[delta]'`, or use a Spark that has Delta's connector."
        ) from None
    try:
        yield DeltaTable(path, version=version)
    except InputError:
        raise
    except Exception as error:  # the package raises the base class too
        raise InputError(f"The Delta table {path} cannot be read: {' '.join(str(error).split())[:400]}") from None


class Snapshot(NamedTuple):
    """One version of a selection, which any process that sees the table's disk can read."""

    path: str
    version: int
    types: Types
    size: int
    scans: list[str | None]  # conditions that between them cover the rows, each once

    @classmethod
    def of(cls, selection: DeltaSelection) -> "Snapshot":
        if not isinstance(selection.table, LocalPlace):  # the package would not use Hadoop's settings and credentials
            raise InputError(
                f"{selection.table} is a Delta table that is not on a local disk, and this Spark lacks Delta's "
                "connector. Add it, with --packages io.delta:delta-spark_… and its spark.sql.extensions."
            )
        with _opened(str(selection.table)) as table:
            types = {field.name: spark_type(field.type) for field in pa.schema(table.schema().to_arrow())}
            partitioned = {name: types[name] for name in table.metadata().partition_columns}
            patterns = selection.columns(partitioned)
            files = [
                file
                for file in _live_files(table)
                if all(re.fullmatch(pattern, _spelt(file.partition[name]), re.DOTALL) for name, pattern in patterns)
            ]
            size = sum(file.size for file in files)
            if size > _ONE_SCAN_BYTES:
                scan_by = [name for name, kind in partitioned.items() if _has_one_spelling(kind)]
            else:
                scan_by = [name for name, _ in patterns]
            scans = {
                " AND ".join(_condition(name, file.partition[name], types[name]) for name in scan_by) for file in files
            }
            return cls(str(selection.table), table.version(), types, size, [scan or None for scan in sorted(scans)])

    def read(self, scans: Sequence[str | None], names: Sequence[str]) -> Iterator[Batch]:
        with _opened(self.path, self.version) as table:
            for condition in scans:
                yield from pa.RecordBatchReader.from_stream(table.scan(list(names), condition))


class _LiveFile(NamedTuple):
    partition: dict[str, Any]
    size: int


def _live_files(table: Any) -> list[_LiveFile]:
    actions = pa.table(table.get_add_actions())
    wanted = [name for name in ("partition", "size_bytes") if name in actions.schema.names]
    return [_LiveFile(row.get("partition", {}), row["size_bytes"]) for row in actions.select(wanted).to_pylist()]


def _spelt(value: Any) -> str:
    """Return a partition's value as its folder has it."""
    if value in (None, ""):
        return NULL_PARTITION
    return str(value).lower() if isinstance(value, bool) else str(value)


def _condition(name: str, value: Any, kind: pa.DataType) -> str:
    column = '"' + name.replace('"', '""') + '"'
    if value in (None, ""):
        return f"({column} IS NULL OR {column} = '')" if kind == TEXT else f"{column} IS NULL"
    if isinstance(value, int):
        return f"{column} = {_spelt(value)}"
    escaped = str(value).replace("'", "''")
    return f"{column} = '{escaped}'"
