"""Open a user's table in any supported form. Rows that cannot be parsed say why in the PROBLEM column."""

import itertools
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import BYTES, TEXT, TEXTS, Batch, Columns, Types, as_batch
from swmd_spark.documents.delta_tables import has_rows, open_delta
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM, Rows, Source
from swmd_spark.errors import InputError
from swmd_spark.io import delimited, discovery, fasttext, json_records, json_types, workbooks
from swmd_spark.io.decoding import TextFile, decode, parse_file
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.headers import Expected
from swmd_spark.io.parquet_input import ParquetInput, in_nanoseconds
from swmd_spark.io.partitions import partition_types, partition_value
from swmd_spark.io.places import Place
from swmd_spark.options import option_name

T = TypeVar("T")
_BATCH_ROWS = 2000
_SURVEYED_HERE = 1 << 20  # bytes, which take less time to read than a task takes to start
_LABEL_NAMES = ("label", "target")  # under which jobs read the labels of documents and of pairs
_SPLIT = re.compile(
    r"(?i)(.*[-_. ])?(train(ing)?|test(ing)?|dev|val|valid|validation|eval|holdout)([-_. ]?(set|data))?"
)


class UserTable(Source):
    """A source, with what only its files can tell.

    `no_label` has the values that stand for no label, by column. They are NULL only where it is read as the labels.
    """

    def __init__(
        self,
        source: Source,
        no_label: Mapping[str, Sequence[Any]] | None = None,
        parquet: ParquetInput | None = None,
    ) -> None:
        self.types = source.types
        self.size = source.size
        self._source = source
        self._no_label = no_label or {}
        self._parquet = parquet

    @property
    def stored_types(self) -> Types:
        """The columns whose type in the files says more than the one in `types`, such as a unit or a time zone."""
        return self._parquet.stored_types if self._parquet else {}

    def with_nanoseconds(self, engine: Engine) -> "UserTable":
        """Add a `nanoseconds_column` for each timestamp that is finer than the engines' microseconds."""
        if self._parquet is None or not in_nanoseconds(self.stored_types):
            return self
        source = engine.read_parquet(self._parquet.with_nanoseconds())
        return UserTable(source, self._no_label, self._parquet)

    def rows(self, columns: Mapping[str, str], where: str | None = None, *, spread: bool = True) -> Rows:
        rows = self._source.rows(columns, where, spread=spread)
        for name in _LABEL_NAMES:
            if name in columns and columns[name] in self._no_label:
                rows = rows.add(partial(_as_null, name, self._no_label[columns[name]]))
        return rows


def _as_null(name: str, values: Sequence[Any], batch: Batch) -> Columns:
    column = batch[name]
    return {name: pc.if_else(pc.is_in(column, pa.array(values).cast(column.type)), None, column)}


def open_table(engine: Engine, name: str, location: str, expected: Expected) -> UserTable:
    """Open the input of option `name`. The `expected` columns mark a header."""
    flag = option_name(name)
    if location.startswith("table:"):
        return UserTable(engine.read_catalog(location.removeprefix("table:"), flag))
    found = discovery.discover(engine.locate(location), flag, expected, engine.progress)
    if found.delta:
        source = open_delta(engine, found.delta)
        if found.delta.patterns and not has_rows(source, found.delta):
            raise InputError(f"{flag} {found.root} names no rows of its Delta table. Check the path.")
        return UserTable(source)
    if found.format == discovery.PARQUET:
        table = ParquetInput(found.files)
        return UserTable(engine.read_parquet(table), dict.fromkeys(table.class_labels, (-1,)), table)
    rows = _READERS[found.format](engine, found.files, expected)
    source = engine.as_source(rows, sum(file.size for file in found.files))
    if found.format in (discovery.WORKBOOK, discovery.DELIMITED):
        return UserTable(source, dict.fromkeys(source.types, workbooks.ERRORS))
    return UserTable(source)


def is_vacant(engine: Engine, flag: str, place: Place) -> bool:
    """Tell whether an input has no data, or is not there yet."""
    if selection := discovery.delta_selection(place):
        return not has_rows(open_delta(engine, selection), selection)
    return discovery.has_no_files(place, flag)


def _in_batches(records: Iterator[T]) -> Iterator[list[T]]:
    return iter(lambda: list(itertools.islice(records, _BATCH_ROWS)), [])


def _survey(
    engine: Engine, files: Sequence[DataFile], inspect: Callable[[TextFile], T], *, by_lines: bool = False
) -> list[tuple[DataFile, T]]:
    """Read files through once before they are parsed. Return what `inspect` finds in each file, or piece, in order."""
    parse = partial(_pickled_finding, inspect)
    numbers = {file: number for number, file in enumerate(files)}
    if sum(file.size for file in files) < _SURVEYED_HERE:
        parsed = (parse_file(parse, file.place.read(), str(file.place), numbers[file]) for file in files)
        pickles = [columns["finding"][0] for columns in itertools.chain.from_iterable(parsed)]
    else:
        pickles = engine.parse(numbers, parse, {"finding": BYTES}, by_lines=by_lines).collect()["finding"].to_pylist()
    findings = sorted(map(pickle.loads, pickles), key=lambda pair: pair[0])
    return [(files[number], finding) for number, finding in findings]


def _pickled_finding(inspect: Callable[[TextFile], Any], file: TextFile) -> Iterator[Columns]:
    yield {"finding": [pickle.dumps((file.detail, inspect(file)))]}


def _warn(engine: Engine, warnings: Iterable[str | None]) -> None:
    if given := sorted(filter(None, warnings)):
        more = f" There are {len(given) - 1:,} more such warnings." if len(given) > 1 else ""
        engine.progress.warn(given[0] + more)


# A folder of text files


def _read_texts(engine: Engine, files: Sequence[DataFile], _: Expected) -> Rows:
    """A file's label is its first folder, or its second if the first are all such as `train` and `test`."""
    folders = {file: file.relative.split("/")[:-1] for file in files}
    names = ["label"]
    if all(_SPLIT.fullmatch(path[0]) for path in folders.values()) and any(path[1:] for path in folders.values()):
        names = ["split", "label"]
    if loose := sorted(file.relative for file, path in folders.items() if len(path) < len(names)):
        engine.progress.warn(f"{len(loose):,} files that are in no label's folder were not read, such as {loose[0]}.")
    if deep := next((file for file, path in folders.items() if len(path) > len(names)), None):
        engine.progress.warn(
            f"{deep.relative} has the label {folders[deep][len(names) - 1]!r}, and not that of its nearest folder. If "
            "the nearest are the labels, name the folder above them."
        )
    details = {
        file: {"id": file.relative} | dict(zip(names, path, strict=False))
        for file, path in folders.items()
        if len(path) >= len(names)
    }
    return engine.parse(details, _text_file, dict.fromkeys(("id", "text", *names, PROBLEM), TEXT))


def _text_file(file: TextFile) -> Iterator[Columns]:
    text = file.stream.read()
    is_binary = "\0" in text.rstrip("\0\r\n")[:1024]
    problem = f"{file.name} is not a text file, or is UTF-16 with no byte-order mark" if is_binary else None
    yield {name: [value] for name, value in file.detail.items()} | {"text": [text], PROBLEM: [problem]}


# fastText


def _read_fasttext(engine: Engine, files: Sequence[DataFile], _: Expected) -> Rows:
    """The labels are lists if any line has several."""
    multilabel = any(found for _, found in _survey(engine, files, _is_multilabel, by_lines=True))
    types = _text_types(dict.fromkeys(files, ("text", "label")), ())
    types["label"] = TEXTS if multilabel else TEXT
    partitions = {file: file.partitions for file in files}
    return engine.parse(partitions, partial(_fasttext_columns, multilabel), types, by_lines=True)


def _is_multilabel(file: TextFile) -> bool:
    return fasttext.is_multilabel(file.stream)


def _fasttext_columns(multilabel: bool, file: TextFile) -> Iterator[Columns]:
    for examples in _in_batches(fasttext.examples(file.stream)):
        columns = {name: [value] * len(examples) for name, value in file.detail.items()}
        columns["text"] = [example.text for example in examples]
        if multilabel:
            columns["label"] = [example.labels or None for example in examples]
        else:
            columns["label"] = [example.labels[0] if example.labels else None for example in examples]
        yield columns


# CSV files and workbooks


def _text_types(headers: Mapping[DataFile, Sequence[str]], expected: Expected) -> Types:
    """Match columns across files by name. Each file must have those that the job uses."""
    spellings: dict[str, str] = {}
    for file, header in headers.items():
        for name in filter(None, (*file.partitions, *header)):
            spellings.setdefault(name.lower(), name)
    for file, header in headers.items():
        present = {name.lower() for name in (*header, *file.partitions)}
        if lacking := [name for name in expected if name in spellings and name not in present]:
            raise InputError(
                f"{file.place} has no column {lacking[0]!r}, which other files have. Add it to the header."
            )
    return dict.fromkeys((*spellings.values(), PROBLEM), TEXT)


def _text_columns(
    types: Types, header: Sequence[str], partitions: Mapping[str, Any], rows: Sequence[list[str]]
) -> Columns:
    """Return a file's rows of fields under the names of the whole table."""
    columns = {name.lower(): [value] * len(rows) for name, value in partitions.items()}
    for name, fields in zip(header, itertools.zip_longest(*rows, fillvalue=""), strict=False):
        columns[name.lower()] = [field.strip() or None for field in fields]
    return {name: columns.get(name.lower()) or [None] * len(rows) for name in types}


def _read_workbooks(engine: Engine, files: Sequence[DataFile], expected: Expected) -> Rows:
    """A sheet has at most a million rows, so they are read here."""
    sheets = {file: sheet for file in files if file.size and (sheet := workbooks.read_sheet(file.place, expected))}
    _warn(engine, (sheet.warning for sheet in sheets.values()))
    types = _text_types({file: sheet.columns for file, sheet in sheets.items()}, expected)
    batches = [
        as_batch(_text_columns(types, sheet.columns, file.partitions, sheet.rows), types)
        for file, sheet in sheets.items()
    ]
    return engine.table(pa.Table.from_batches(batches, pa.schema(types)))


def _read_delimited(engine: Engine, files: Sequence[DataFile], expected: Expected) -> Rows:
    """Give each file its own dialect."""
    surveys = {file: found for file, found in _survey(engine, files, partial(_delimited_survey, expected)) if found}
    _warn(engine, (warning for survey in surveys.values() for warning in survey.warnings))
    types = _text_types({file: survey.dialect.columns for file, survey in surveys.items()}, expected)
    details = {file: (survey.dialect, file.partitions) for file, survey in surveys.items()}
    return engine.parse(details, partial(_delimited_columns, types), types)


def _delimited_survey(expected: Expected, file: TextFile) -> delimited.Survey | None:
    return delimited.survey(file.stream, file.name, expected)


def _delimited_columns(types: Types, file: TextFile) -> Iterator[Columns]:
    dialect_fields, partitions = file.detail
    dialect = delimited.Dialect(*dialect_fields)  # it has travelled as JSON
    for rows in _in_batches(delimited.rows(file.stream, file.name, dialect)):
        columns = _text_columns(types, dialect.columns, partitions, [row.fields for row in rows])
        yield {**columns, PROBLEM: [row.problem for row in rows]}


# JSON


def _read_json(engine: Engine, files: Sequence[DataFile], expected: Expected) -> Rows:
    """Read the files twice: for the types of their columns, and then for the values."""
    by_lines = all(json_records.has_lines(decode(file.head())) for file in files if file.may_be_cut)
    spellings: dict[str, str] = {}
    inferred = defaultdict(list)
    for _, found in _survey(engine, files, partial(_json_survey, expected), by_lines=by_lines):
        for name, kind in found:
            spellings.setdefault(name.lower(), name)
            inferred[name.lower()].append(kind)
    partitions = partition_types(files)
    taken = {name.lower() for name in (*partitions, PROBLEM)}
    types = {name: json_types.unify(inferred[key]) for key, name in spellings.items() if key not in taken}
    types[PROBLEM] = TEXT
    details = {file: file.partitions for file in files}
    parse = partial(_json_columns, expected, types, partitions)
    return engine.parse(details, parse, types | partitions, by_lines=by_lines)


def _json_survey(expected: Expected, file: TextFile) -> list[tuple[str, pa.DataType]]:
    """Return each key, with each type that a batch of its values has."""
    found = []
    for records in _in_batches(json_records.records(file, expected, PROBLEM)):
        found += [(name, json_types.infer(values)) for name, values in json_records.as_columns(records).items()]
    return list(dict.fromkeys(found))


def _json_columns(expected: Expected, types: Types, partitions: Types, file: TextFile) -> Iterator[Columns]:
    spellings = {name.lower(): name for name in types}
    for records in _in_batches(json_records.records(file, expected, PROBLEM)):
        columns = {PROBLEM: pa.nulls(len(records), TEXT)}
        for key, values in json_records.as_columns(records).items():
            if (name := spellings.get(key.lower())) is None:
                continue
            try:
                columns[name] = json_types.as_column(values, types[name])
            except pa.ArrowInvalid as error:  # fractions beside whole numbers that no float holds
                raise InputError(f"The values of {key!r} in {file.name} have no one type: {error}.") from None
        for name, kind in partitions.items():
            columns[name] = pa.repeat(partition_value(file.detail.get(name), kind), len(records))
        yield columns


_READERS = {
    discovery.DELIMITED: _read_delimited,
    discovery.JSON: _read_json,
    discovery.WORKBOOK: _read_workbooks,
    discovery.FASTTEXT: _read_fasttext,
    discovery.TEXTS: _read_texts,
}
