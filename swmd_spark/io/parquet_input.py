"""A user's Parquet files as one table. Both engines take its columns' types from here, and so read it alike."""

import copy
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types as kinds

from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Types, as_batch
from swmd_spark.errors import InputError
from swmd_spark.io import parquet
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.partitions import partition_types, partition_value
from swmd_spark.io.places import LocalPlace

_BATCH_ROWS = 10_000
_TAIL_BYTES = 1 << 16  # most footers are shorter
_FOOTER_THREADS = 16
_SIMPLE = (kinds.is_null, kinds.is_boolean, kinds.is_integer, kinds.is_float32, kinds.is_float64, kinds.is_date32)


def _content(file: DataFile) -> Any:
    return str(file.place) if isinstance(file.place, LocalPlace) else pa.BufferReader(file.place.read())


def _footer(file: DataFile) -> Any:
    """Return what pyarrow can read a file's metadata from. Its last 8 bytes are the footer's length and a mark."""
    if isinstance(file.place, LocalPlace):
        return str(file.place)
    tail = file.place.tail(_TAIL_BYTES)
    length = 12 + int.from_bytes(tail[-8:-4], "little") if tail.endswith(b"PAR1") else 0
    return pa.BufferReader(file.place.tail(length) if length > len(tail) else tail[-length:])


def _footers(files: Sequence[DataFile]) -> list[Any]:
    if all(isinstance(file.place, LocalPlace) for file in files):
        return list(map(_footer, files))
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        return list(pool.map(_footer, files))


@contextmanager
def _opened(file: DataFile, source: Any) -> Iterator[pq.ParquetFile]:
    try:
        with parquet.open_file(source) as opened:
            yield opened
    except MemoryError:  # Arrow's is an ArrowException too
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file.place} cannot be read: {str(error).strip().rstrip('.')}. "
            "The file is damaged, or not in the format that its name says."
        ) from None


def _class_label_columns(schema: pa.Schema) -> list[str]:
    """Return the columns that Hugging Face's metadata calls ClassLabel. There, −1 is no label."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        names = [name for name in features if "_type" in features[name] and features[name]["_type"] == "ClassLabel"]
    except (KeyError, TypeError, ValueError):
        return []
    return [field.name for field in schema if field.name in names and kinds.is_signed_integer(field.type)]


def in_nanoseconds(types: Types) -> list[str]:
    return [name for name, kind in types.items() if kinds.is_timestamp(kind) and kind.unit == "ns"]


def nanoseconds_column(name: str) -> str:
    return f"_swmd_nanoseconds_{name}"


class ParquetInput:
    """Columns are matched across files by name, in any letter case. A file that lacks one has NULL there.

    A column that cannot be read is in `types` as text, and is refused only when it is used. A key is a column's name
    in lower case.

    Timestamps are read in microseconds, as Spark has them. The files' footers are read once, when this is made.
    """

    def __init__(self, files: Sequence[DataFile]) -> None:
        self.files = [file for file in files if file.size]
        self.partitions = partition_types(files)
        self.file_types: dict[DataFile, Types] = {}  # by key; a column of NULLs alone is left out
        self.nanoseconds: dict[DataFile, frozenset[str]] = {}  # the keys of the timestamps in that unit
        self.class_labels: list[str] = []  # by the first file
        self.counted: dict[str, str] = {}  # the timestamp of each `nanoseconds_column`
        self._names: dict[str, str] = {}
        self._common_types: Types = {}
        self._blank_types: Types = {}
        self._arrow_types: dict[str, set[pa.DataType]] = defaultdict(set)
        self._faults: dict[str, str] = {}
        for file, footer in zip(self.files, _footers(self.files), strict=True):
            with _opened(file, footer) as opened:
                self._add(file, opened)
                if file is self.files[0]:
                    self.class_labels = _class_label_columns(opened.schema_arrow)

        columns = {key: (name, self._type_of(key)) for key, name in self._names.items()}
        for name, kind in self.partitions.items():  # a folder's value hides the file's
            columns[name.lower()] = (name, kind)
            self._faults.pop(name.lower(), None)
            self._arrow_types.pop(name.lower(), None)
        self.types: Types = dict(columns.values())
        self.faults = {self._names[key]: why for key, why in self._faults.items()}

    def with_nanoseconds(self) -> "ParquetInput":
        """Return a table that also has each timestamp of that unit whole, as the integers of a `nanoseconds_column`."""
        table = copy.copy(self)
        table.counted = {nanoseconds_column(name): name for name in in_nanoseconds(self.stored_types)}
        table.types = self.types | dict.fromkeys(table.counted, LONG)
        return table

    @property
    def stored_types(self) -> Types:
        """The types that all the files agree on, and that say more than Spark's: a unit, a time zone or no sign."""
        agreed = {self._names[key]: next(iter(found)) for key, found in self._arrow_types.items() if len(found) == 1}
        return {
            name: kind
            for name, kind in agreed.items()
            if name not in self.faults and kind != self.types[name] and _says_more_than_spark(kind)
        }

    def _type_of(self, key: str) -> pa.DataType:
        if key in self._faults:
            return TEXT
        return self._common_types.get(key, self._blank_types.get(key, TEXT))

    def _add(self, file: DataFile, opened: pq.ParquetFile) -> None:
        """Take in a file's columns."""
        schema = opened.schema_arrow
        keys = [name.lower() for name in schema.names]
        spark_types = parquet.column_types(opened)
        blank = _without_values(opened.metadata)
        with_int96 = {path.partition(".")[0] for path in parquet.int96_columns(opened)}
        self.file_types[file] = {}
        for key, field in zip(keys, schema, strict=True):
            kind = LONG if kinds.is_duration(field.type) else spark_types[field.name]
            self._names.setdefault(key, field.name)
            if keys.count(key) > 1:
                self._faults[key] = f"{file.place} has two columns named {key!r}. Rename one."
            elif field.name in blank or kinds.is_null(kind):
                if _spark_reads(kind) and not kinds.is_null(kind):
                    self._blank_types[key] = kind
            else:
                self._add_column(file, field.with_type(kind) if field.name in with_int96 else field, kind)
        self.nanoseconds[file] = frozenset(
            column.path.lower() for column in opened.schema if "timeUnit=nanoseconds" in str(column.logical_type)
        )

    def _add_column(self, file: DataFile, field: pa.Field, kind: pa.DataType) -> None:
        """Take in a column that has values, and which Spark reads as `kind`."""
        key = field.name.lower()
        if not _spark_reads(kind) or (kinds.is_nested(kind) and "timestamp[ns" in str(field.type)):
            self._faults[key] = f"The column {field.name!r} of {file.place} is {field.type}. Cast it to another type."
            return
        common = _common_type(self._common_types.get(key, kind), kind)
        earlier = self._arrow_types[key] - {field.type}
        if earlier and (common is None or any(map(kinds.is_duration, (field.type, *earlier)))):
            self._faults[key] = (
                f"The column {field.name!r} is {field.type} in {file.place}, and "
                f"{min(map(str, earlier))} in a file before it. Give the files the same column names and types."
            )
            return
        self.file_types[file][key] = kind
        self._common_types[key] = common
        self._arrow_types[key].add(field.type)

    def wanted(self, names: Collection[str]) -> Types:
        """Return the types of some columns, unless one cannot be read."""
        if faulty := sorted(self.faults.keys() & names):
            raise InputError(self.faults[faulty[0]])
        return {name: self.types[name] for name in names}

    def read(self, file: DataFile, types: Types) -> Iterator[Batch]:
        """Read `wanted` columns in this process."""
        file_types = self.file_types[file]
        folders = {name: partition_value(file.partitions.get(name), kind) for name, kind in self.partitions.items()}
        names = {name.lower(): name for name in types if name not in folders and name.lower() in file_types}
        counts = {of.lower(): name for name, of in self.counted.items() if name in types and of.lower() in file_types}
        with _opened(file, _content(file)) as opened:
            spellings = [spelling for spelling in opened.schema_arrow.names if spelling.lower() in names | counts]
            for batch in opened.iter_batches(_BATCH_ROWS, columns=spellings):
                columns = {name: pa.repeat(value, len(batch)) for name, value in folders.items()}
                for spelling in spellings:
                    key = spelling.lower()
                    if key in counts:
                        columns[counts[key]] = batch[spelling].cast(LONG)
                    if key in names:  # only nanoseconds, and digits that no float has, can be lost
                        values = batch[spelling].cast(file_types[key], safe=False)
                        columns[names[key]] = values.cast(types[names[key]], safe=False)
                yield as_batch(columns or {"_swmd_length": pa.nulls(len(batch))}, types)


def _says_more_than_spark(kind: pa.DataType) -> bool:
    if kinds.is_duration(kind) or kinds.is_timestamp(kind) or kinds.is_unsigned_integer(kind):
        return True
    return any(_says_more_than_spark(kind.field(at).type) for at in range(kind.num_fields))


def _without_values(metadata: pq.FileMetaData) -> set[str]:
    """Return the flat columns that are NULL throughout. pandas gives those any type."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]

    def is_blank(group: Any, at: int) -> bool:
        statistics = group.column(at).statistics
        return not group.num_rows or (statistics is not None and statistics.null_count == group.num_rows)

    columns = range(metadata.num_columns)
    return {metadata.schema.column(at).path for at in columns if all(is_blank(group, at) for group in groups)}


def _spark_reads(kind: pa.DataType) -> bool:
    if kinds.is_list(kind) or kinds.is_struct(kind) or kinds.is_map(kind):
        return bool(kind.num_fields) and all(_spark_reads(kind.field(at).type) for at in range(kind.num_fields))
    simple = any(test(kind) for test in _SIMPLE) or kinds.is_timestamp(kind)
    return simple or kind in (TEXT, pa.binary()) or (kinds.is_decimal128(kind) and kind.scale >= 0)


def _common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Return a type to which both engines cast the values of two in the same way, if there is one."""
    pair = {one, other} - {pa.null()}
    if len(pair) < 2:
        return pair.pop() if pair else one
    if kinds.is_list(one) and kinds.is_list(other):
        entry = _common_type(one.value_type, other.value_type)
        return None if entry is None else pa.list_(entry)
    if all(map(kinds.is_integer, pair)):
        return max(pair, key=lambda kind: kind.bit_width)
    if all(kinds.is_integer(kind) or kinds.is_floating(kind) for kind in pair):
        return DOUBLE
    if all(kinds.is_integer(kind) or kinds.is_decimal(kind) for kind in pair):
        scale = max(getattr(kind, "scale", 0) for kind in pair)
        digits = scale + max(getattr(kind, "precision", 19) - getattr(kind, "scale", 0) for kind in pair)
        return pa.decimal128(digits, scale) if digits <= 38 else None
    spelt_alike = all(kinds.is_integer(kind) or kind in (TEXT, pa.binary(), pa.bool_(), pa.date32()) for kind in pair)
    return TEXT if TEXT in pair and spelt_alike else None
