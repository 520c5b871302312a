"""A user's Parquet files as one table. Both engines take its columns' types from here, and so read it alike."""

from collections.abc import Callable, Collection, Iterator, Sequence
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
_SIMPLE = (kinds.is_null, kinds.is_boolean, kinds.is_integer, kinds.is_float32, kinds.is_float64, kinds.is_date32)


def whole_file(file: DataFile) -> Any:
    return str(file.place) if isinstance(file.place, LocalPlace) else pa.BufferReader(file.place.read())


@contextmanager
def _opened(file: DataFile, source: Callable[[DataFile], Any]) -> Iterator[pq.ParquetFile]:
    try:
        with parquet.open_file(source(file)) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file.place} cannot be read: {str(error).strip().rstrip('.')}. "
            "The file is damaged, or not in the format that its name says."
        ) from None


class ParquetInput:
    """Columns are matched across files by name, in any letter case. A file that lacks one has NULL there.

    A column that cannot be read is in `types` as text, and is refused only when it is used.
    """

    def __init__(self, files: Sequence[DataFile], footer: Callable[[DataFile], Any] = whole_file) -> None:
        self.files, self.partitions = [file for file in files if file.size], partition_types(files)
        self.stored: dict[DataFile, Types] = {}  # by name in lower case; a column of NULLs alone is left out
        self.nanoseconds: dict[DataFile, frozenset[str]] = {}
        self._faults: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._kinds: Types = {}
        blank: Types = {}
        for file in self.files:
            with _opened(file, footer) as opened:
                blank |= self._add(file, opened)
        found = {key: (name, self._kinds.get(key) or blank.get(key) or TEXT) for key, name in self._names.items()}
        found |= {key: (self._names[key], TEXT) for key in self._faults}
        found |= {name.lower(): (name, kind) for name, kind in self.partitions.items()}
        self.types: Types = dict(found.values())
        self.faults = {self._names[key]: why for key, why in self._faults.items()}
        self.faults = {name: why for name, why in self.faults.items() if name.lower() not in self._folders}

    @property
    def _folders(self) -> set[str]:
        return {name.lower() for name in self.partitions}

    def _add(self, file: DataFile, opened: pq.ParquetFile) -> Types:
        """Take in a file's columns. Return the types of those that have no value."""
        own, blank, types = {}, Types(), parquet.column_types(opened)
        names, empty = [name.lower() for name in opened.schema_arrow.names], _without_values(opened.metadata)
        for field in opened.schema_arrow:
            key, kind = field.name.lower(), LONG if kinds.is_duration(field.type) else types[field.name]
            self._names.setdefault(key, field.name)
            if names.count(key) > 1:
                self._faults[key] = f"{file.place} has two columns named {key!r}. Rename one."
            elif field.name in empty or kinds.is_null(kind):
                blank |= {key: kind} if _spark_reads(kind) and not kinds.is_null(kind) else {}
            elif not _spark_reads(kind) or (kinds.is_nested(kind) and "timestamp[ns" in str(field.type)):
                self._faults[key] = (
                    f"The column {field.name!r} of {file.place} is {field.type}. Cast it to another type."
                )
            elif (common := _common_type(self._kinds.get(key, kind), kind)) is None:
                self._faults[key] = (
                    f"The column {field.name!r} is {kind} in {file.place}, and {self._kinds[key]} in the files before "
                    "it. Give the files the same column names and types."
                )
            else:
                own[key], self._kinds[key] = kind, common
        self.stored[file] = own
        fine = (field for field in opened.schema_arrow if kinds.is_timestamp(field.type))
        columns = {column.path: column for column in opened.schema}
        self.nanoseconds[file] = frozenset(
            field.name.lower() for field in fine if "nanoseconds" in str(columns[field.name].logical_type)
        )
        return blank

    def wanted(self, names: Collection[str]) -> Types:
        if faulty := sorted(self.faults.keys() & names):
            raise InputError(self.faults[faulty[0]])
        return {name: self.types[name] for name in names}

    def read(self, file: DataFile, types: Types) -> Iterator[Batch]:
        """Read `wanted` columns in this process."""
        folders = {name: partition_value(file.partitions.get(name), kind) for name, kind in self.partitions.items()}
        names = {name.lower(): name for name in types if name not in folders and name.lower() in self.stored[file]}
        with _opened(file, whole_file) as opened:
            stored = {own: names[own.lower()] for own in opened.schema_arrow.names if own.lower() in names}
            for batch in opened.iter_batches(_BATCH_ROWS, columns=list(stored)):
                columns = {name: pa.repeat(value, len(batch)) for name, value in folders.items()}
                for own, name in stored.items():  # only nanoseconds, and digits that no float has, can be lost
                    columns[name] = (
                        batch[own].cast(self.stored[file][own.lower()], safe=False).cast(types[name], safe=False)
                    )
                yield as_batch(columns or {"": pa.nulls(len(batch))}, types)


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
        return (entry := _common_type(one.value_type, other.value_type)) and pa.list_(entry)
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
