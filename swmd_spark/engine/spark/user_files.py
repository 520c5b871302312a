"""A user's text files on Spark, for the executors to parse."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.columns import TEXT, Batch, Columns
from swmd_spark.engine.base import Parse
from swmd_spark.engine.spark.tables import as_frame
from swmd_spark.errors import InputError
from swmd_spark.io.decoding import parse_file
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.places import LocalPlace

LARGEST_REMOTE_TEXT = 1 << 29  # bytes; such a file passes through an executor's heap whole


def visible(files: Sequence[DataFile]) -> list[str]:
    """Return the paths by which Spark reads some files."""
    if hidden := next((file for file in files if file.place.name.startswith(("_", "."))), None):
        raise InputError(f"Spark does not read files whose names start with _ or a dot. Rename {hidden.place}.")
    return [file.place.pattern for file in files]


def contents(spark: SparkSession, details: Mapping[DataFile, Any], *, by_lines: bool) -> DataFrame:
    """Return a row for each file, or for each line of one that is cut: `name`, `detail`, `content` and `whole`."""
    cut = [file for file in details if by_lines and file.may_be_cut]
    uncut = sorted(details.keys() - {*cut}, key=lambda file: file.place.uri)
    whole = _whole(spark, {file: details[file] for file in uncut})
    frames = [whole.select("name", "detail", "content", sf.lit(True).alias("whole"))]
    for file in cut:
        name = sf.lit(str(file.place))
        detail = sf.lit(json.dumps(details[file]))
        lines = spark.read.text(file.place.pattern)
        frames.append(lines.select(name, detail, sf.col("value").cast("binary"), sf.lit(False)))
    return functools.reduce(DataFrame.union, frames)


def _whole(spark: SparkSession, details: Mapping[DataFile, Any]) -> DataFrame:
    """A local file has no content, because tasks can read it themselves."""
    names = pa.array([str(file.place) for file in details], TEXT)
    details_as_json = pa.array(map(json.dumps, details.values()), TEXT)
    named = as_frame(spark, pa.table({"name": names, "detail": details_as_json}))
    if all(isinstance(file.place, LocalPlace) for file in details):
        return named.withColumn("content", sf.lit(None).cast("binary"))
    if large := next((file for file in details if file.size > LARGEST_REMOTE_TEXT), None):
        raise InputError(f"{large.place} is over {LARGEST_REMOTE_TEXT >> 20} MiB. Split it, or convert it to Parquet.")
    files = spark.read.format("binaryFile").load(visible(list(details)))
    name = sf.regexp_replace(sf.col("path"), "^file:", "").alias("name")
    empty = named.where(sf.col("name").isin([str(file.place) for file in details if not file.size]))
    read = files.where("length > 0").select(name, "content").join(sf.broadcast(named), "name", "left")
    return read.unionByName(empty.withColumn("content", sf.lit(b"")))


def parsed(parse: Parse, batch: Batch) -> Iterator[Columns]:
    """Parse a batch of `contents`."""
    rows = zip(*(batch[name].to_pylist() for name in ("name", "detail", "whole", "content")), strict=True)
    for (name, detail, whole), group in itertools.groupby(rows, lambda row: row[:3]):
        pieces = [row[3] for row in group]
        content = pieces[0] if whole else b"\n".join(pieces)
        yield from parse_file(parse, content, name, json.loads(detail), whole=whole)
