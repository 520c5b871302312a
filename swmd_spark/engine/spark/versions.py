"""The adapter over Spark 3.5, 4.0, and 4.1 or later. No other module may use what one of these lacks."""

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql.pandas.serializers import ArrowStreamSerializer
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type, to_arrow_schema

from swmd_spark.columns import TEXT, TEXTS
from swmd_spark.engine.spark.kinds import is_remote
from swmd_spark.errors import SwmdError
from swmd_spark.io.parquet import spark_type
from swmd_spark.options import adopt_spellings, current_spellings

_BATCH_ROWS = 10_000  # as Spark cuts a table
_servers: weakref.WeakKeyDictionary[SparkSession, str] = weakref.WeakKeyDictionary()


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


_PYSPARK = _release(pyspark.__version__)
OLDEST_JAVA = 17 if _PYSPARK >= (4, 0) else 8


def _version(spark: SparkSession) -> tuple[int, ...]:
    """A Spark Connect server may be older than its client."""
    if not is_remote(spark):
        return _PYSPARK
    if spark not in _servers:
        _servers[spark] = spark.version
    return min(_PYSPARK, _release(_servers[spark]))


def require_supported(spark: SparkSession | None = None, *, remote: bool = False) -> None:
    """Refuse a session that is too old, or else the pyspark that is about to start one."""
    found = _version(spark) if spark else _PYSPARK
    if spark:
        remote = is_remote(spark)
    oldest = (4, 0) if remote else (3, 5)
    if found < oldest:
        raise SwmdError(
            f"This is Spark {found[0]}.{found[1]}. swmd-spark needs 3.5 or later, and 4.0 or later over Spark Connect."
        )


def silence_query_logs() -> None:
    """From 4.0, pyspark logs the traceback of a query that fails."""
    if _PYSPARK >= (4, 0):
        from pyspark.logger import PySparkLogger

        for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
            PySparkLogger.getLogger(logger).disabled = True


def dealt(frame: DataFrame, count: int, number: Column) -> DataFrame:
    """Shuffle each row to the partition whose index is the remainder of its `number` by `count`."""
    if count == 1:
        return frame.repartition(1)
    index = sf.pmod(number, sf.lit(count)).cast("int")
    if _version(frame.sparkSession) >= (4, 1):
        return frame.repartitionById(count, index)
    return frame.repartition(count, sf.expr(f"array({', '.join(map(str, partition_keys(count)))})")[index])


@functools.cache
def partition_keys(count: int) -> tuple[int, ...]:
    """Return, for each of `count` partitions, the least number that Spark hashes to it."""
    keys: dict[int, int] = {}
    numbers = itertools.count()
    while len(keys) < count:
        number = next(numbers)
        keys.setdefault(_spark_hash(number) % count, number)
    return tuple(keys[index] for index in range(count))


def _spark_hash(number: int) -> int:
    """Spark's `hash` of an int: 32-bit MurmurHash3 with seed 42. Bucketed tables rely on it, so it never changes."""
    mask = 0xFFFFFFFF

    def rotated(value: int, bits: int) -> int:
        return (value << bits | value >> 32 - bits) & mask

    state = 42 ^ rotated(number * 0xCC9E2D51 & mask, 15) * 0x1B873593 & mask
    state = (rotated(state, 13) * 5 + 0xE6546B64 & mask) ^ 4
    for bits, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> bits) * factor & mask
    return state - (state >> 31 << 32)


def to_arrow(frame: DataFrame) -> pa.Table:
    if _PYSPARK >= (4, 0):
        return frame.toArrow()
    schema = to_arrow_schema(frame.schema)
    batches = frame._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches).cast(schema) if batches else schema.empty_table()


def as_frame(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Send a table from the driver. On 3.5 it takes the route that `createDataFrame` has there for pandas alone."""
    plain = pa.schema([field.with_type(spark_type(field.type)) for field in table.schema])
    schema = from_arrow_schema(plain, prefer_timestamp_ntz=True)
    if _PYSPARK >= (4, 0):  # it fails on a column that has no chunk
        return spark.createDataFrame(table if len(table) else table.schema.empty_table(), schema)
    jvm: Any = spark._jvm
    batches = spark.sparkContext._serialize_to_jvm(
        table.cast(to_arrow_schema(schema)).to_batches(_BATCH_ROWS),
        ArrowStreamSerializer(),
        jvm.PythonSQLUtils.readArrowStreamFromFile,
        jvm.ArrowIteratorServer,
    )
    return DataFrame(jvm.PythonSQLUtils.toDataFrame(batches, schema.json(), spark._jsparkSession), spark)


def text_function(spark: SparkSession, function: Callable[..., pa.Array], result: pa.DataType) -> Any:
    """Make a Spark function of one on arrays of texts or of token lists. Before 4.1, those pass through pandas."""
    kind = from_arrow_type(result, prefer_timestamp_ntz=True)
    spellings = current_spellings()

    def run(*columns: pa.Array) -> pa.Array:
        adopt_spellings(spellings)
        return function(*columns)

    if _version(spark) >= (4, 1):
        return sf.arrow_udf(run, kind)  # type: ignore[call-overload]
    return sf.pandas_udf(lambda *columns: _on_series(run, columns), kind)  # type: ignore[call-overload]


def _on_series(function: Callable[..., pa.Array], columns: tuple[Any, ...]) -> Any:
    blank = {pa.null(): TEXT, pa.list_(pa.null()): TEXTS}  # pandas loses the type of a column that has no value
    result = function(*(array.cast(blank.get(array.type, array.type)) for array in map(pa.array, columns)))
    rows = pa.Table.from_struct_array(result) if pa.types.is_struct(result.type) else result
    return rows.to_pandas(integer_object_nulls=True)
