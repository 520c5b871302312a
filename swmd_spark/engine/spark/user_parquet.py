"""A user's Parquet files and Delta tables on Spark, in the types that `ParquetInput` gives their columns."""

import functools
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import types as kinds
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import DataType, StructField, StructType

from swmd_spark.columns import INT, LONG, TEXT
from swmd_spark.engine.spark.rows import arrow_types, column
from swmd_spark.engine.spark.tables import as_frame
from swmd_spark.errors import InputError
from swmd_spark.io.delta import NULL_PARTITION, NoConnector, Selection
from swmd_spark.io.discovery import DataFile, Found
from swmd_spark.io.parquet_input import ParquetInput, whole_file
from swmd_spark.io.places import LocalPlace

_TAIL_BYTES = 1 << 16  # most footers are shorter
_FOOTER_THREADS = 16


class _Layout(NamedTuple):
    """What the files of one scan have in common. Spark finds, and prunes by, only the innermost run of partitions."""

    base: str
    found: tuple[str, ...]  # the partitions under `base`
    given: tuple[tuple[str, str | None], ...]  # those above it
    stored: tuple[tuple[str, pa.DataType], ...]
    nanoseconds: frozenset[str]


def read_parquet(spark: SparkSession, found: Found) -> DataFrame:
    if found.delta:
        return _read_delta(spark, found.delta)
    table = _with_footers(spark, found.files)
    types = table.wanted([name for name in table.types if name not in table.faults])
    scans, unseen = defaultdict(list), [file for file in table.files if not file.hadoop_reads]
    for file in table.files:
        if file.hadoop_reads:
            scans[_layout(table, file)].append(file)
    frames = [_scan(spark, table, layout, files) for layout, files in scans.items()]
    if unseen or not frames:
        batches = (batch for file in unseen for batch in table.read(file, types))
        frames.append(as_frame(spark, pa.Table.from_batches(batches, pa.schema(types))))
    while len(frames) > 1:  # in pairs, which keeps the plan shallow
        frames = [functools.reduce(DataFrame.union, frames[at : at + 2]) for at in range(0, len(frames), 2)]
    return frames[0].select("*", *(_refused(why).alias(name) for name, why in table.faults.items()))


def _refused(why: str) -> Column:
    """Return a column that fails if it is used."""

    def refuse() -> str:
        raise InputError(why)

    return sf.udf(refuse, useArrow=False)()


def _with_footers(spark: SparkSession, files: list[DataFile]) -> ParquetInput:
    if all(isinstance(file.place, LocalPlace) for file in files):
        return ParquetInput(files, whole_file)
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        footers = dict(zip(files, pool.map(functools.partial(_footer, spark.sparkContext), files), strict=True))
    return ParquetInput(files, lambda file: pa.BufferReader(footers[file]))


def _footer(context: Any, file: DataFile) -> bytes:
    """Return the end of a remote file. Its last 8 bytes are the footer's length and a mark."""
    path = context._jvm.org.apache.hadoop.fs.Path(file.place.uri)
    stream = path.getFileSystem(context._jsc.hadoopConfiguration()).open(path)

    def last(count: int) -> bytes:
        stream.seek(max(0, file.size - count))
        return bytes(context._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))

    try:
        tail = last(_TAIL_BYTES)
        length = 12 + int.from_bytes(tail[-8:-4], "little") if tail.endswith(b"PAR1") else 0
        return last(length) if length > len(tail) else tail[-length:]
    finally:
        stream.close()


def _layout(table: ParquetInput, file: DataFile) -> _Layout:
    folders = file.relative.split("/")[:-1]
    under = next(
        (count for count, name in enumerate(reversed(folders)) if not re.match(r"[^=]+=.", name)), len(folders)
    )
    found = tuple(unquote(name.partition("=")[0]) for name in folders[len(folders) - under :])
    base = file.place.uri.rsplit("/", 1 + under)[0] if under else ""
    given = tuple((name, value) for name, value in file.partitions.items() if name not in found)
    return _Layout(base, found, given, tuple(table.stored[file].items()), table.nanoseconds[file])


def _spark_type(kind: pa.DataType) -> DataType:
    return from_arrow_schema(pa.schema({"": _without_nulls(kind)}), prefer_timestamp_ntz=True)[0].dataType


def _without_nulls(kind: pa.DataType) -> pa.DataType:
    """Parquet stores what has no type as integers."""
    if kinds.is_list(kind):
        return pa.list_(_without_nulls(kind.value_type))
    if kinds.is_struct(kind):
        return pa.struct({field.name: _without_nulls(field.type) for field in kind})
    return INT if kinds.is_null(kind) else kind


def _scan(spark: SparkSession, table: ParquetInput, layout: _Layout, files: list[DataFile]) -> DataFrame:
    """Partitions are read as text, and then cast, so that Spark infers nothing."""
    stored, given, fields, columns = dict(layout.stored), dict(layout.given), {}, []
    for name, kind in table.types.items():
        if name in table.faults:
            continue
        key, value = name.lower(), column(name)
        if name in layout.found:
            fields[name] = TEXT
        elif name in table.partitions or key not in stored:
            value = sf.lit(given.get(name))
        elif key in layout.nanoseconds:
            fields[name], value = LONG, _from_nanoseconds(value, stored[key])
        else:
            fields[name] = stored[key]
        columns.append(value.cast(_spark_type(kind)).alias(name))
    reader = spark.read.schema(StructType([StructField(name, _spark_type(kind)) for name, kind in fields.items()]))
    reader = reader.option("basePath", layout.base) if layout.base else reader
    return reader.parquet(*(file.place.pattern for file in files)).select(*columns)


def _from_nanoseconds(count: Column, kind: pa.TimestampType) -> Column:
    micros = ((count - count % 1000).cast("decimal(20)") / 1000).cast("long")
    if kind.tz:
        return sf.timestamp_micros(micros)
    return sf.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'") + sf.expr("INTERVAL '0.000001' SECOND") * micros


def _read_delta(spark: SparkSession, selection: Selection) -> DataFrame:
    try:
        frame = spark.read.format("delta").load(selection.table.uri)
        types = arrow_types(frame)
    except Exception as error:
        if "DATA_SOURCE_NOT_FOUND" in str(error):
            raise NoConnector from None
        raise
    for name, pattern in selection.columns(types):
        frame = frame.where(
            sf.coalesce(column(name).cast("string"), sf.lit(NULL_PARTITION)).rlike(rf"(?s)\A{pattern}\z")
        )
    return frame
