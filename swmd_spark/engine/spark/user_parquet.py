"""A user's Parquet files and Delta tables on Spark, in the types that `ParquetInput` gives their columns."""

import functools
import itertools
import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import types as kinds
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import DataType, StructField, StructType

from swmd_spark.columns import INT, LONG, TEXT
from swmd_spark.engine.spark.rows import arrow_types, column, timestamp_without_zone
from swmd_spark.engine.spark.tables import as_frame
from swmd_spark.errors import InputError
from swmd_spark.io.delta import NULL_PARTITION, DeltaSelection, NoConnector
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.parquet_input import ParquetInput


class _FileLayout(NamedTuple):
    """What the files of one scan have in common. Spark finds, and prunes by, only the innermost run of partitions."""

    base: str
    inner_partitions: tuple[str, ...]  # under `base`
    outer_partitions: tuple[tuple[str, str | None], ...]  # above it, with their values
    file_types: tuple[tuple[str, pa.DataType], ...]
    nanoseconds: frozenset[str]


def read_parquet(spark: SparkSession, table: ParquetInput) -> DataFrame:
    types = table.wanted([name for name in table.types if name not in table.faults])
    scans = defaultdict(list)
    read_here = []
    for file in table.files:
        if file.hadoop_reads:
            scans[_layout(table, file)].append(file)
        else:
            read_here.append(file)
    frames = [_scan(spark, table, layout, files) for layout, files in scans.items()]
    if read_here or not frames:
        batches = (batch for file in read_here for batch in table.read(file, types))
        frames.append(as_frame(spark, pa.Table.from_batches(batches, pa.schema(types))))
    while len(frames) > 1:  # in pairs, which keeps the plan shallow
        frames = [functools.reduce(DataFrame.union, frames[at : at + 2]) for at in range(0, len(frames), 2)]
    return frames[0].select("*", *(_refused(why).alias(name) for name, why in table.faults.items()))


def _refused(why: str) -> Column:
    """Return a column that fails if it is used."""

    def refuse() -> str:
        raise InputError(why)

    return sf.udf(refuse, useArrow=False)()


def _layout(table: ParquetInput, file: DataFile) -> _FileLayout:
    folders = file.relative.split("/")[:-1]
    innermost_first = list(itertools.takewhile(lambda name: re.match(r"[^=]+=.", name), reversed(folders)))
    inner = tuple(unquote(name.partition("=")[0]) for name in reversed(innermost_first))
    outer = tuple((name, value) for name, value in file.partitions.items() if name not in inner)
    base = file.place.uri.rsplit("/", 1 + len(inner))[0] if inner else ""
    return _FileLayout(base, inner, outer, tuple(table.file_types[file].items()), table.nanoseconds[file])


def _spark_type(kind: pa.DataType) -> DataType:
    return from_arrow_schema(pa.schema({"": _without_nulls(kind)}), prefer_timestamp_ntz=True)[0].dataType


def _without_nulls(kind: pa.DataType) -> pa.DataType:
    """Parquet stores what has no type as integers."""
    if kinds.is_list(kind):
        return pa.list_(_without_nulls(kind.value_type))
    if kinds.is_struct(kind):
        return pa.struct({field.name: _without_nulls(field.type) for field in kind})
    return INT if kinds.is_null(kind) else kind


def _scan(spark: SparkSession, table: ParquetInput, layout: _FileLayout, files: list[DataFile]) -> DataFrame:
    """Partitions are read as text, and then cast, so that Spark infers nothing."""
    file_types = dict(layout.file_types)
    outer_partitions = dict(layout.outer_partitions)
    fields = {}
    columns = []
    for name, kind in table.types.items():
        if name in table.faults:
            continue
        key = name.lower()
        value = column(name)
        if name in layout.inner_partitions:
            fields[name] = TEXT
        elif name in table.counted and table.counted[name].lower() in layout.nanoseconds:
            value = column(table.counted[name])
        elif name in table.partitions or key not in file_types:
            value = sf.lit(outer_partitions.get(name))
        elif key in layout.nanoseconds:
            fields[name] = LONG
            value = _from_nanoseconds(value, file_types[key])
        else:
            fields[name] = file_types[key]
        columns.append(value.cast(_spark_type(kind)).alias(name))
    reader = spark.read.schema(StructType([StructField(name, _spark_type(kind)) for name, kind in fields.items()]))
    if layout.base:
        reader = reader.option("basePath", layout.base)
    return reader.parquet(*(file.place.pattern for file in files)).select(*columns)


def _from_nanoseconds(count: Column, kind: pa.TimestampType) -> Column:
    micros = ((count - count % 1000).cast("decimal(20)") / 1000).cast("long")
    return sf.timestamp_micros(micros) if kind.tz else timestamp_without_zone(micros)


def read_delta(spark: SparkSession, selection: DeltaSelection) -> DataFrame:
    try:
        frame = spark.read.format("delta").load(selection.table.uri)
        types = arrow_types(frame)
    except Exception as error:
        if "DATA_SOURCE_NOT_FOUND" in str(error):
            raise NoConnector from None
        raise
    for name, pattern in selection.columns(types):
        folder_value = sf.coalesce(column(name).cast("string"), sf.lit(NULL_PARTITION))
        frame = frame.where(folder_value.rlike(rf"(?s)\A{pattern}\z"))
    return frame
