"""A user's text files on Spark, for the executors to parse."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.columns import TEXT, Batch, Columns
from swmd_spark.engine.base import Parse, Shared, TaskFiles
from swmd_spark.engine.spark.tables import as_frame
from swmd_spark.engine.spark.whole_files import largest_cell
from swmd_spark.errors import InputError
from swmd_spark.io.decoding import parse_file
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.places import LocalPlace

Copies = Mapping[str, Shared[Path]]  # of the files that the driver has sent, by name


def visible(files: Sequence[DataFile]) -> list[str]:
    """Return the paths by which Spark reads some files."""
    if hidden := next((file for file in files if file.place.name.startswith(("_", "."))), None):
        raise InputError(f"Spark does not read files whose names start with _ or a dot. Rename {hidden.place}.")
    return [file.place.pattern for file in files]


def contents(
    spark: SparkSession, files: TaskFiles, details: Mapping[DataFile, Any], *, by_lines: bool
) -> tuple[DataFrame, Copies]:
    """Return a row for each file, or for each line of one that is cut: `name`, `detail`, `content` and `whole`.

    A file has no content if tasks can read it themselves: it is local, or so large that the driver has sent a copy.
    """
    cut = [file for file in details if by_lines and file.may_be_cut]
    uncut = sorted(details.keys() - {*cut}, key=lambda file: file.place.uri)
    remote = [file for file in uncut if not isinstance(file.place, LocalPlace)]
    largest = largest_cell(spark) if remote else 0
    copies = {str(file.place): files.share(file.place) for file in remote if file.size > largest}
    whole = _whole(spark, {file: details[file] for file in uncut}, [file for file in remote if file.size <= largest])
    frames = [whole.select("name", "detail", "content", sf.lit(True).alias("whole"))]
    for file in cut:
        name = sf.lit(str(file.place))
        detail = sf.lit(json.dumps(details[file]))
        lines = spark.read.text(file.place.pattern)
        frames.append(lines.select(name, detail, sf.col("value").cast("binary"), sf.lit(False)))
    return functools.reduce(DataFrame.union, frames), copies


def _whole(spark: SparkSession, details: Mapping[DataFile, Any], to_read: Sequence[DataFile]) -> DataFrame:
    """Return a row for each file, with the content of those that Spark is `to_read`."""

    def named(files: Sequence[DataFile]) -> DataFrame:
        names = pa.array([str(file.place) for file in files], TEXT)
        details_as_json = pa.array([json.dumps(details[file]) for file in files], TEXT)
        return as_frame(spark, pa.table({"name": names, "detail": details_as_json}))

    others = sorted(details.keys() - {*to_read}, key=lambda file: file.place.uri)
    unread = named(others).withColumn("content", sf.lit(None).cast("binary"))
    if not to_read:
        return unread
    files = spark.read.format("binaryFile").load(visible(to_read))
    name = sf.regexp_replace(sf.col("path"), "^file:", "").alias("name")
    read = files.where("length > 0").select(name, "content").join(sf.broadcast(named(to_read)), "name", "left")
    empty = named([file for file in to_read if not file.size]).withColumn("content", sf.lit(b""))
    return read.unionByName(empty).unionByName(unread)


def parsed(parse: Parse, copies: Copies, batch: Batch) -> Iterator[Columns]:
    """Parse a batch of `contents`."""
    rows = zip(*(batch[name].to_pylist() for name in ("name", "detail", "whole", "content")), strict=True)
    for (name, detail, whole), group in itertools.groupby(rows, lambda row: row[:3]):
        pieces = [row[3] for row in group]
        content = pieces[0] if whole else b"\n".join(pieces)
        if name in copies:
            content = copies[name].get().read_bytes()
        yield from parse_file(parse, content, name, json.loads(detail), whole=whole)
