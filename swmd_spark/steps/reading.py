"""Open a user's table in any supported form. Rows that cannot be parsed say why in the PROBLEM column."""

import itertools
import pickle
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from swmd_spark.columns import TEXT, Columns, Types
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM, Rows, Source
from swmd_spark.errors import InputError
from swmd_spark.files import delimited, discovery, json_lines
from swmd_spark.files.decoding import TextFile, decode
from swmd_spark.files.discovery import DataFile
from swmd_spark.files.partitions import partition_types, partition_value

_BATCH_ROWS = 2000


def open_table(engine: Engine, name: str, location: str, expected: Collection[str]) -> Source:
    """Open the input of option `name`. `expected` are column names, in lower case, that mark a header."""
    if location.startswith("table:"):
        return engine.read_catalog(location.removeprefix("table:"), f"--{name}")
    _, kind, files = found = discovery.discover(engine.locate(location), f"--{name}", engine.progress)
    if kind == discovery.PARQUET:
        return engine.read_parquet(found)
    if kind == discovery.DELIMITED:
        rows = _read_delimited(engine, files, expected)
    elif kind == discovery.JSON_LINES:
        rows = _read_json(engine, files)
    else:
        types = dict.fromkeys(("id", "text", "label", PROBLEM), TEXT)
        rows = engine.parse({file: file.relative for file in files}, _text_file, types)
    return engine.as_source(rows, sum(file.size for file in files))


def _in_batches(records: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    return iter(lambda: list(itertools.islice(records, _BATCH_ROWS)), [])


def _text_file(file: TextFile) -> Iterator[Columns]:
    text = file.stream.read()
    problem = f"{file.name} is not a text file" if "\0" in text[:1024] else None
    yield {"id": [file.detail], "text": [text], "label": [file.detail.partition("/")[0]], PROBLEM: [problem]}


def _read_delimited(engine: Engine, files: Sequence[DataFile], expected: Collection[str]) -> Rows:
    """Give each file its own dialect, and match columns across files by name."""
    details: dict[DataFile, Any] = {}
    names: dict[str, str] = {}
    for file in files:
        if dialect := delimited.detect(decode(file.head()), str(file.place), expected):
            details[file] = dialect, file.partitions
            for name in filter(None, (*dialect.columns, *file.partitions)):
                names.setdefault(name.lower(), name)
    for file, (dialect, partitions) in details.items():
        own = {name.lower() for name in (*dialect.columns, *partitions)}
        if lacking := sorted((names.keys() & set(expected)) - own):
            raise InputError(
                f"{file.place} has no column {lacking[0]!r}, which other files have. Add it to the header."
            )
    types = dict.fromkeys((*names.values(), PROBLEM), TEXT)
    return engine.parse(details, partial(_delimited_columns, list(types)), types)


def _delimited_columns(names: Iterable[str], file: TextFile) -> Iterator[Columns]:
    dialect, partitions = delimited.Dialect(*file.detail[0]), {key.lower(): v for key, v in file.detail[1].items()}
    own = [name.lower() for name in dialect.columns]
    records = (
        partitions
        | {name: field.strip() or None for name, field in zip(own, fields, strict=False)}
        | {PROBLEM: problem}
        for fields, problem in delimited.rows(file.stream, file.name, dialect)
    )
    for some in _in_batches(records):
        yield {name: [record.get(name.lower()) for record in some] for name in names}


def _read_json(engine: Engine, files: Sequence[DataFile]) -> Rows:
    """Read the files twice: for the types of their columns, and then for the values."""
    details, folders = {file: file.partitions for file in files}, partition_types(files)
    found: Types = {}
    for seen in engine.parse(details, _json_types, {"types": pa.binary()}, by_lines=True).collect()["types"]:
        for name, kind in pickle.loads(seen.as_py()).items():
            found[name] = json_lines.common_type(found.get(name, pa.null()), kind)
    taken = {name.lower() for name in folders}
    types = {name: json_lines.settled(kind) for name, kind in sorted(found.items()) if name not in taken}
    types[PROBLEM] = TEXT
    return engine.parse(details, partial(_json_columns, types, folders), types | folders, by_lines=True)


def _json_types(file: TextFile) -> Iterator[Columns]:
    for some in _in_batches(json_lines.records(file, PROBLEM)):
        yield {"types": [pickle.dumps(json_lines.field_types(some))]}


def _json_columns(types: Types, folders: Types, file: TextFile) -> Iterator[Columns]:
    for some in _in_batches(json_lines.records(file, PROBLEM)):
        columns = {name: json_lines.in_type([each.get(name) for each in some], kind) for name, kind in types.items()}
        for name, kind in folders.items():
            columns[name] = pa.repeat(partition_value(file.detail.get(name), kind), len(some))
        yield columns
