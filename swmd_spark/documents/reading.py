"""Open a user's table in any supported form. Rows that cannot be parsed say why in the PROBLEM column."""

import itertools
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from swmd_spark.columns import TEXT, Columns, Types, as_batch
from swmd_spark.documents.delta_tables import has_rows, open_delta
from swmd_spark.engine.base import Engine, Parse
from swmd_spark.engine.rows import PROBLEM, Rows, Source
from swmd_spark.errors import InputError
from swmd_spark.io import delimited, discovery, fasttext, json_records, json_types, workbooks
from swmd_spark.io.decoding import TextFile, decode, parse_file
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.headers import Expected
from swmd_spark.io.partitions import partition_types, partition_value
from swmd_spark.io.places import Place

T = TypeVar("T")
_BATCH_ROWS = 2000
_SURVEYED_HERE = 1 << 20  # bytes, which take less time to read than a task takes to start
_SPLIT = re.compile(
    r"(?i)(.*[-_. ])?(train(ing)?|test(ing)?|dev|val|valid|validation|eval|holdout)([-_. ]?(set|data))?"
)


def open_table(engine: Engine, name: str, location: str, expected: Expected) -> Source:
    """Open the input of option `name`. The `expected` columns mark a header."""
    if location.startswith("table:"):
        return engine.read_catalog(location.removeprefix("table:"), f"--{name}")
    found = discovery.discover(engine.locate(location), f"--{name}", expected, engine.progress)
    if found.delta:
        source = open_delta(engine, found.delta)
        if found.delta.patterns and not has_rows(source, found.delta):
            raise InputError(f"--{name} {found.root} names no rows of its Delta table. Check the path.")
        return source
    if found.format == discovery.PARQUET:
        return engine.read_parquet(found)
    rows = _READERS[found.format](engine, found.files, expected)
    return engine.as_source(rows, sum(file.size for file in found.files))


def is_vacant(engine: Engine, flag: str, place: Place) -> bool:
    """Tell whether an input has no data, or is not there yet."""
    if selection := discovery.delta_selection(place):
        return not has_rows(open_delta(engine, selection), selection)
    return discovery.has_no_files(place, flag)


def _in_batches(records: Iterator[T]) -> Iterator[list[T]]:
    return iter(lambda: list(itertools.islice(records, _BATCH_ROWS)), [])


def _surveyed(engine: Engine, details: Mapping[DataFile, Any], survey: Parse, *, by_lines: bool = False) -> list[Any]:
    """Read files through once before they are parsed, and return what a `survey` has pickled as `found`."""
    if sum(file.size for file in details) < _SURVEYED_HERE:
        parsed = (parse_file(survey, file.place.read(), str(file.place), detail) for file, detail in details.items())
        found = [each for columns in itertools.chain.from_iterable(parsed) for each in columns["found"]]
    else:
        found = engine.parse(details, survey, {"found": pa.binary()}, by_lines=by_lines).collect()["found"].to_pylist()
    return list(map(pickle.loads, found))


def _warn(engine: Engine, warnings: Iterable[str | None]) -> None:
    if given := sorted(filter(None, warnings)):
        engine.progress.warn(given[0] + (f" There are {len(given) - 1:,} more such files." if given[1:] else ""))


def _read_texts(engine: Engine, files: Sequence[DataFile], _: Expected) -> Rows:
    """A file's label is its first folder, or its second if the first are all such as `train` and `test`."""
    paths = {file: file.relative.split("/")[:-1] for file in files}
    names = ["label"]
    if all(_SPLIT.fullmatch(path[0]) for path in paths.values()) and any(path[1:] for path in paths.values()):
        names = ["split", "label"]
    if loose := sorted(file.relative for file, path in paths.items() if len(path) < len(names)):
        engine.progress.warn(f"{len(loose):,} files that are in no label's folder were not read, such as {loose[0]}.")
    if deep := next((file for file, path in paths.items() if len(path) > len(names)), None):
        engine.progress.warn(
            f"{deep.relative} has the label {paths[deep][len(names) - 1]!r}, and not that of its nearest folder. If "
            "the nearest are the labels, name the folder above them."
        )
    details = {
        file: {"id": file.relative} | dict(zip(names, path, strict=False))
        for file, path in paths.items()
        if len(path) >= len(names)
    }
    return engine.parse(details, _text_file, dict.fromkeys(("id", "text", *names, PROBLEM), TEXT))


def _text_file(file: TextFile) -> Iterator[Columns]:
    text = file.stream.read()
    problem = f"{file.name} is not a text file" if "\0" in text.rstrip("\0\r\n")[:1024] else None
    yield {name: [value] for name, value in file.detail.items()} | {"text": [text], PROBLEM: [problem]}


def _read_fasttext(engine: Engine, files: Sequence[DataFile], _: Expected) -> Rows:
    types = _text_types(dict.fromkeys(files, ("text", "label")), ())
    return engine.parse({file: file.partitions for file in files}, _fasttext_columns, types, by_lines=True)


def _fasttext_columns(file: TextFile) -> Iterator[Columns]:
    for some in _in_batches(fasttext.rows(file)):
        folders = {name: [value] * len(some) for name, value in file.detail.items()}
        yield folders | dict(zip(("text", "label", PROBLEM), zip(*some, strict=True), strict=True))


def _text_types(columns: Mapping[DataFile, Sequence[str]], expected: Expected) -> Types:
    """Match columns across files by name. Each file must have those that the job uses."""
    names: dict[str, str] = {}
    for file, own in columns.items():
        names = {name.lower(): name for name in (*file.partitions, *own) if name} | names
    for file, own in columns.items():
        if lacking := sorted((names.keys() & set(expected)) - {name.lower() for name in (*own, *file.partitions)}):
            raise InputError(
                f"{file.place} has no column {lacking[0]!r}, which other files have. Add it to the header."
            )
    return dict.fromkeys((*names.values(), PROBLEM), TEXT)


def _text_columns(types: Types, own: Sequence[str], folders: Mapping[str, Any], rows: Sequence[list[str]]) -> Columns:
    """Return a file's rows of fields under the names of the whole table."""
    found = {name.lower(): [value] * len(rows) for name, value in folders.items()}
    for name, fields in zip(own, itertools.zip_longest(*rows, fillvalue=""), strict=False):
        found[name.lower()] = [field.strip() or None for field in fields]
    return {name: found.get(name.lower()) or [None] * len(rows) for name in types}


def _read_workbooks(engine: Engine, files: Sequence[DataFile], expected: Expected) -> Rows:
    """A sheet has at most a million rows, so they are read here."""
    sheets = {file: sheet for file in files if file.size and (sheet := workbooks.read_sheet(file.place, expected))}
    _warn(engine, (header.warning for header, _ in sheets.values()))
    types = _text_types({file: header.columns for file, (header, _) in sheets.items()}, expected)
    columns = (_text_columns(types, header.columns, file.partitions, rows) for file, (header, rows) in sheets.items())
    return engine.table(pa.Table.from_batches((as_batch(each, types) for each in columns), pa.schema(types)))


def _read_delimited(engine: Engine, files: Sequence[DataFile], expected: Expected) -> Rows:
    """Give each file its own dialect."""
    heads = {file: head for file in files if (head := delimited.detect(decode(file.head()), str(file.place), expected))}
    _warn(engine, (warning for _, warning in heads.values()))
    dialects = {file: dialect for file, (dialect, _) in heads.items()}
    types = _text_types({file: dialect.columns for file, dialect in dialects.items()}, expected)
    surveys = dict(_surveyed(engine, dialects, _delimited_survey))
    _warn(engine, (warning for _, warning in surveys.values()))
    details = {
        file: (dialect._replace(backslashes=surveys[str(file.place)][0]), file.partitions)
        for file, dialect in dialects.items()
    }
    return engine.parse(details, partial(_delimited_columns, types), types)


def _delimited_survey(file: TextFile) -> Iterator[Columns]:
    found = delimited.survey(file.stream, file.name, delimited.Dialect(*file.detail))
    yield {"found": [pickle.dumps((file.name, found))]}


def _delimited_columns(types: Types, file: TextFile) -> Iterator[Columns]:
    dialect, folders = delimited.Dialect(*file.detail[0]), file.detail[1]
    for some in _in_batches(delimited.rows(file.stream, file.name, dialect)):
        columns = _text_columns(types, dialect.columns, folders, [row.fields for row in some])
        yield {**columns, PROBLEM: [row.problem for row in some]}


def _read_json(engine: Engine, files: Sequence[DataFile], expected: Expected) -> Rows:
    """Read the files twice: for the types of their columns, and then for the values."""
    details, folders = {file: file.partitions for file in files}, partition_types(files)
    by_lines = all(json_records.has_lines(decode(file.head())) for file in files if file.may_be_cut)
    found: Types = {}
    for seen in _surveyed(engine, details, partial(_json_survey, expected), by_lines=by_lines):
        for name, kind in seen.items():
            found[name] = json_types.common_type(found.get(name, pa.null()), kind)
    taken = {name.lower() for name in folders}
    types = {name: json_types.settled(kind) for name, kind in sorted(found.items()) if name not in taken}
    types[PROBLEM] = TEXT
    return engine.parse(details, partial(_json_columns, expected, types, folders), types | folders, by_lines=by_lines)


def _json_survey(expected: Expected, file: TextFile) -> Iterator[Columns]:
    for some in _in_batches(json_records.records(file, expected, PROBLEM)):
        yield {"found": [pickle.dumps(json_types.field_types(some))]}


def _json_columns(expected: Expected, types: Types, folders: Types, file: TextFile) -> Iterator[Columns]:
    for some in _in_batches(json_records.records(file, expected, PROBLEM)):
        columns = {name: json_types.in_type([each.get(name) for each in some], kind) for name, kind in types.items()}
        for name, kind in folders.items():
            columns[name] = pa.repeat(partition_value(file.detail.get(name), kind), len(some))
        yield columns


_READERS = {
    discovery.DELIMITED: _read_delimited,
    discovery.JSON: _read_json,
    discovery.WORKBOOK: _read_workbooks,
    discovery.FASTTEXT: _read_fasttext,
    discovery.TEXTS: _read_texts,
}
