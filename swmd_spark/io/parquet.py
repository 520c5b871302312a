"""Parquet files in one process, read in the types that Spark gives them."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types as kinds

from swmd_spark.columns import TEXT, Types
from swmd_spark.io.places import Place

FILE_BYTES = 128 << 20  # before compression
GROUP_ROWS = 1 << 17  # in a row group, so that a look-up skips most of a file

_INSTANT = pa.timestamp("us", "UTC")
_SPARK_TYPES = {
    pa.large_string(): TEXT,
    pa.string_view(): TEXT,
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.date64(): pa.date32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
}


def spark_type(kind: pa.DataType) -> pa.DataType:
    """Return the type of a column as Spark reads it. Arrow keeps finer ones, which results must not have."""
    if kinds.is_dictionary(kind):
        return spark_type(kind.value_type)
    if kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind):
        return pa.list_(spark_type(kind.value_type))
    if kinds.is_struct(kind):
        return pa.struct([field.with_type(spark_type(field.type)) for field in kind])
    if kinds.is_map(kind):
        return pa.map_(spark_type(kind.key_type), spark_type(kind.item_type))
    if kinds.is_timestamp(kind):
        return _INSTANT if kind.tz else pa.timestamp("us")
    if isinstance(kind, pa.BaseExtensionType):
        return spark_type(kind.storage_type)
    return pa.binary() if kinds.is_fixed_size_binary(kind) else _SPARK_TYPES.get(kind, kind)


def open_file(source: Any) -> pq.ParquetFile:
    return pq.ParquetFile(source, page_checksum_verification=True, coerce_int96_timestamp_unit="us")


def int96_columns(file: pq.ParquetFile) -> set[str]:
    """Return the paths of the timestamps that are stored as Spark does by default. They are instants."""
    return {column.path for column in file.schema if column.physical_type == "INT96"}


def column_types(file: pq.ParquetFile) -> Types:
    instants = int96_columns(file)
    return {field.name: _INSTANT if field.name in instants else spark_type(field.type) for field in file.schema_arrow}


def read_table(parts: Sequence[Place], columns: Sequence[str] | None = None) -> pa.Table:
    """Read files that this program wrote, or only some of their columns."""
    return pa.concat_tables(_read_file(open_file(pa.BufferReader(part.read())), columns) for part in parts)


def _read_file(file: pq.ParquetFile, columns: Sequence[str] | None) -> pa.Table:
    table = file.read(columns)
    types = column_types(file)
    return table.cast(pa.schema({name: types[name] for name in table.column_names}))


def new_writer(sink: Any, schema: pa.Schema) -> pq.ParquetWriter:
    repeating = [
        field.name for field in schema if not kinds.is_nested(field.type) and not kinds.is_floating(field.type)
    ]
    return pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=repeating, write_page_checksum=True)


def file_content(table: pa.Table) -> bytes:
    """Return a table as one Parquet file."""
    sink = pa.BufferOutputStream()
    with new_writer(sink, table.schema) as writer:
        writer.write_table(table, row_group_size=1 << 15)
    return sink.getvalue().to_pybytes()


def write_table(table: pa.Table, folder: Place) -> None:
    (folder / "part-00000.parquet").write(file_content(table))


def with_stored_types(table: pa.Table, stored_types: Types) -> pa.Table:
    """Give columns that were read from a user's files the types that they had there."""
    fields = [field.with_type(stored_types.get(field.name, field.type)) for field in table.schema]
    return table.cast(pa.schema(fields))
