"""Rows as a DataFrame. Maps that follow one another run as one pass through Python."""

import functools
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import ArrayType, DataType, MapType, StructType, TimestampType

from swmd_spark.columns import INT, TEXT, Batch, Types, as_batch, in_order, joined
from swmd_spark.engine.rows import GroupWork, Measure, Pipe, Rows, Source, conformed
from swmd_spark.engine.spark.tables import frozen, write_frame
from swmd_spark.engine.spark.user_filter import filtered
from swmd_spark.engine.spark.versions import dealt, to_arrow
from swmd_spark.engine.threads import one_blas_thread
from swmd_spark.io.parquet import spark_type
from swmd_spark.io.places import Place
from swmd_spark.options import adopt_spellings, current_spellings

BLOCK_TYPES = {"block": INT, "payload": pa.binary()}
_MANY_OBJECTS = 30_000
_SPREAD_BYTES = 4 << 20  # a smaller input is one part, so that no step on it needs a shuffle

Persist = Callable[[DataFrame], DataFrame]


def column(name: str) -> Column:
    """Refer to a column by any name, dots and backticks included."""
    return sf.col(_quoted(name))


def timestamp_without_zone(micros: Column) -> Column:
    """Take microseconds since 1970. A cast would go through the session's time zone."""
    return sf.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'") + sf.expr("INTERVAL '0.000001' SECOND") * micros


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _selected(frame: DataFrame, sources: Mapping[str, str]) -> DataFrame:
    """Select columns, given as new name: old name. As SQL each costs one call to the JVM, and as a Column fifteen."""
    expressions = [f"{_quoted(source)} AS {_quoted(name)}" for name, source in sources.items()]
    if any("${" in expression for expression in expressions):  # the parser would take it for a variable
        return frame.select(*(column(source).alias(name) for name, source in sources.items()))
    return frame.selectExpr(*expressions)


def spark_message(error: Exception) -> str:
    return str(error).strip().splitlines()[0].partition(" SQLSTATE")[0]


def arrow_types(frame: DataFrame) -> Types:
    """A column that Arrow cannot hold, and which no job can therefore use, is given as a struct."""
    types = {}
    for field in frame.schema:
        try:
            types[field.name] = _arrow_type(field.dataType)
        except (TypeError, AssertionError):
            types[field.name] = pa.struct([])
    return types


def _arrow_type(kind: DataType) -> pa.DataType:
    if isinstance(kind, TimestampType):  # for which pyspark asks for the session's zone, at any depth
        return pa.timestamp("us", "UTC")
    if isinstance(kind, StructType):
        return pa.struct([pa.field(each.name, _arrow_type(each.dataType), each.nullable) for each in kind])
    if isinstance(kind, ArrayType):
        return pa.list_(_arrow_type(kind.elementType))
    if isinstance(kind, MapType):
        return pa.map_(_arrow_type(kind.keyType), _arrow_type(kind.valueType))
    return spark_type(to_arrow_type(kind))


def _freeze_loaded_objects() -> None:
    """pyspark collects garbage after every task. Walking all that numba has loaded would take longer than most."""
    if len(gc.get_objects()) > _MANY_OBJECTS:
        gc.collect()
        gc.freeze()


def map_parts(frame: DataFrame, pipe: Callable[[Iterator[Batch]], Any], types: Types) -> DataFrame:
    """Like `mapInArrow`, but `pipe` may yield columns by name, as the work of `Rows.map` does."""
    spellings = current_spellings()

    def run(batches: Iterator[Batch]) -> Iterator[Batch]:
        adopt_spellings(spellings)
        with one_blas_thread():
            yield from conformed(pipe(batches), types)
        _freeze_loaded_objects()

    return frame.mapInArrow(run, from_arrow_schema(pa.schema(types), prefer_timestamp_ntz=True))


def pack(batch: Batch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def unpack(payload: pa.Scalar) -> Batch:
    return pa.ipc.open_stream(payload.as_buffer()).read_next_batch()


@dataclass(frozen=True, eq=False)
class SparkRows(Rows):
    types: Types
    source: DataFrame
    persist: Persist
    single: bool = False  # whether all the rows are known to be in one partition
    pipe: Pipe | None = None  # what Python has yet to do to `source`

    @classmethod
    def of(cls, frame: DataFrame, persist: Persist, *, single: bool = False) -> "SparkRows":
        return cls(arrow_types(frame), frame.coalesce(1) if single else frame, persist, single)

    @functools.cached_property
    def frame(self) -> DataFrame:
        return self.source if self.pipe is None else map_parts(self.source, self.pipe, self.types)

    def select(self, *names: str, **renamed: str) -> Rows:
        if self.pipe:
            return super().select(*names, **renamed)
        sources = {name: name for name in names} | renamed
        types = {name: self.types[source] for name, source in sources.items()}
        if list(sources.items()) == [(name, name) for name in self.types]:
            return self
        return replace(self, source=_selected(self.source, sources), types=types)

    def where(self, name: str, value: str | None, *, equal: bool = True) -> Rows:
        if self.pipe:
            return super().where(name, value, equal=equal)
        if value is None:
            return replace(self, source=self.source.where(f"{_quoted(name)} IS {'' if equal else 'NOT'} NULL"))
        same = column(name).eqNullSafe(value)
        return replace(self, source=self.source.where(same if equal else ~same))

    def cache(self) -> Rows:
        kept = self.persist(self.frame)
        return self._of(kept.coalesce(1) if self.single else kept, single=self.single)

    def union(self, other: Rows) -> Rows:
        assert isinstance(other, SparkRows)
        return self._of(self.frame.unionByName(other.frame))

    def group(self, by: str, count: int, work: GroupWork, types: Types) -> "SparkRows":
        rows = self
        own = self.types
        if count > 1 or not self.single:
            rows = self._of(dealt(self.frame, count, sf.col(by)), single=count == 1)

        def pipe(batches: Iterator[Batch]) -> Iterator[Batch]:
            if received := list(batches):
                yield from conformed(work(received[0][by][0].as_py() % count, joined(received, own)), types)

        return rows._piped(pipe, types)

    def blocks(self, by: str, count: int) -> DataFrame:
        packed = self.group(
            by, count, lambda number, batch: [{"block": [number], "payload": [pack(batch)]}], BLOCK_TYPES
        )
        return self.persist(packed.frame)

    def lookup(self, other: Rows, on: str) -> Rows:
        assert isinstance(other, SparkRows)
        types = self.types | other.types
        return SparkRows(types, self.frame.join(other.frame, on, "left").select(*types), self.persist)

    def outlasting(self) -> Rows:
        return self._of(frozen(self.frame))

    def sorted(self, by: Sequence[str], parts: int) -> Rows:
        frame = self.frame if self.single and parts == 1 else self.frame.repartitionByRange(parts, *by)
        return self._of(frame.sortWithinPartitions(*by), single=parts == 1)

    def collect(self) -> pa.Table:
        return to_arrow(self.frame).cast(pa.schema(self.types))

    def first(self, count: int, by: Sequence[str]) -> pa.Table:
        first = self._of(self.frame.orderBy(*by).limit(count))
        return in_order(first.collect(), by)

    def totals(self, by: Sequence[str], sums: Sequence[str] = (), least: int = 1, most: int | None = None) -> pa.Table:
        measures = (sf.expr(f"coalesce(sum({_quoted(name)}), 0) AS {_quoted(name)}") for name in sums)
        frame = self.frame.groupBy(*by).agg(sf.expr("count(*) AS `rows`"), *measures)
        totals = SparkRows.of(frame if least <= 1 else frame.where(f"`rows` >= {least}"), self.persist)
        return in_order(totals.collect(), by) if most is None else totals.first(most, by)

    def entries(self, name: str) -> pa.Array:
        return to_arrow(self.frame.select(sf.explode(name)).distinct()).column(0).combine_chunks()

    def _piped(self, pipe: Pipe, types: Types) -> "SparkRows":
        own = self.types
        before = self.pipe or (lambda batches: (as_batch(batch, own) for batch in batches if len(batch)))
        return replace(self, types=types, pipe=lambda batches: pipe(before(batches)))

    def write(self, folder: Place, measured: Sequence[str] = ()) -> dict[str, Measure]:
        if not measured:
            write_frame(self.frame, folder)
            return {}
        seen = Observation()
        sums = (sf.sum(name).alias(f"sum {name}") for name in measured)
        maxima = (sf.max(name).alias(f"max {name}") for name in measured)
        write_frame(self.frame.observe(seen, *sums, *maxima).drop(*measured), folder)
        return {name: Measure(seen.get[f"sum {name}"] or 0, seen.get[f"max {name}"] or 0) for name in measured}

    def _of(self, frame: DataFrame, *, single: bool = False) -> "SparkRows":
        return SparkRows(self.types, frame, self.persist, single)


@dataclass(frozen=True, eq=False)
class SparkSource(Source):
    table: SparkRows
    size: int
    cores: Callable[[], int]

    @property
    def types(self) -> Types:  # type: ignore[override]
        return self.table.types

    def rows(self, columns: Mapping[str, str], where: str | None = None, *, spread: bool = True) -> Rows:
        rows = (self.table if where is None else self._filtered(where)).select(**columns)
        assert isinstance(rows, SparkRows)
        if blank := [name for name, kind in rows.types.items() if kind == pa.null()]:  # Parquet cannot hold that type
            frame = rows.frame.withColumns({name: sf.col(name).cast("string") for name in blank})
            rows = SparkRows(rows.types | dict.fromkeys(blank, TEXT), frame, rows.persist, rows.single)
        if not spread or not self.size or (rows.single and self.size < _SPREAD_BYTES):
            return rows
        if self.size < _SPREAD_BYTES:
            return rows._of(rows.frame.coalesce(1), single=True)
        return rows._of(rows.frame.repartition(max(self.cores(), self.size // (8 * _SPREAD_BYTES))))

    def _filtered(self, where: str) -> SparkRows:
        return self.table._of(filtered(self.table.frame, self.types, where), single=self.table.single)
