"""Files that a task reads or writes whole. Its Python cannot reach HDFS or S3, so the bytes pass as cells."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.columns import BYTES, LONG, Batch, Columns, Types
from swmd_spark.engine.base import FileWork, Shared, TaskFiles
from swmd_spark.engine.rows import Rows, Work
from swmd_spark.engine.spark.kinds import is_in_process, is_remote
from swmd_spark.engine.spark.rows import Persist, SparkRows
from swmd_spark.engine.spark.sharing import share_file
from swmd_spark.engine.spark.tables import drop_checksums
from swmd_spark.engine.spark.versions import to_arrow
from swmd_spark.engine.threads import usable_cores
from swmd_spark.io.places import LocalPlace, Place

_LINE_TYPES = {"number": LONG, "line": BYTES}
_LAST_BYTE: dict[str | None, bytes] = {".parquet": b"1"}  # by suffix, for formats that allow nothing after their end
_LINE_BYTES = 4 << 20  # the JVM holds several copies of the line that it writes
_COPIES_OF_A_CELL = 16  # each projection in Spark keeps a buffer of twice its size; 12 can fill the heap
_LARGEST_CELL = 512 << 20  # bytes, under any heap; such a buffer must be below 2 GiB
# Files up to these sizes in all go through the driver. Larger ones on its disk must be on the executors' too.
SENT_LOCAL_BYTES = 2 << 30
SENT_REMOTE_BYTES = 32 << 20


@dataclass(frozen=True, eq=False)
class SparkTaskFiles(TaskFiles):
    spark: SparkSession
    persist: Persist
    cleanup: ExitStack  # closed with the engine

    def reaches(self, place: Place) -> bool:
        return isinstance(place, LocalPlace) and is_in_process(self.spark)

    def share(self, file: Path | Place) -> Shared[Path]:
        if isinstance(file, Place):
            folder = self.cleanup.enter_context(TemporaryDirectory(prefix="swmd-"))
            file = file.on_disk(Path(folder))
        return share_file(self.spark, file)

    def too_large_to_share(self, files: Sequence[tuple[Place, int]]) -> bool:
        if is_remote(self.spark) or all(self.reaches(place) for place, _ in files):
            return False
        sizes = [size for _, size in files]
        are_local = all(isinstance(place, LocalPlace) for place, _ in files)
        most_sent = SENT_LOCAL_BYTES if are_local else SENT_REMOTE_BYTES
        return sum(sizes) > most_sent and max(sizes) <= largest_cell(self.spark)

    def read(self, files: Sequence[Place], times: int, work: FileWork, types: Types) -> Rows:
        contents = SparkRows.of(_contents(self.spark, files, times), self.persist)
        return contents.map(_on_each_file(files, work), types)

    def write(
        self, rows: Rows, count: int, make: Callable[[Batch], Iterable[bytes]], folder: Place, suffix: str | None = None
    ) -> None:
        if self.reaches(folder):
            super().write(rows, count, make, folder, suffix)
            return

        separator = _LAST_BYTE.get(suffix, b"\n")

        def as_lines(number: int, batch: Batch) -> Iterator[Columns]:
            for line in long_lines(b"".join(make(batch)), separator):
                yield {"number": [number], "line": [line]}

        lines = rows.group("key", count, as_lines, _LINE_TYPES)
        assert isinstance(lines, SparkRows)
        _write_lines(lines.frame, separator, folder, suffix)


def largest_cell(spark: SparkSession) -> int:
    """Return the size of the largest file that each task can read whole. A larger one must go through the driver."""
    context: Any = spark.sparkContext
    conf = context._jsc.getConf()
    if is_in_process(spark):
        heap = conf.getSizeAsMb("spark.driver.memory", "1g") << 20
        tasks = context.defaultParallelism
    else:
        heap = conf.getSizeAsMb("spark.executor.memory", "1g") << 20
        tasks = conf.getInt("spark.executor.cores", usable_cores())  # a standalone executor takes all of its machine's
    return min(heap // (_COPIES_OF_A_CELL * tasks), _LARGEST_CELL)


def _contents(spark: SparkSession, files: Sequence[Place], times: int) -> DataFrame:
    """Return each file's `path` and `content`, once for each `time`. Each time is in other partitions."""
    read = spark.read.format("binaryFile").load([file.pattern for file in files])
    return _union([read.select("path", "content", sf.lit(time).alias("time")) for time in range(times)])


def _union(frames: Sequence[DataFrame]) -> DataFrame:
    """Join by halves, or the plan would be as deep as it is long."""
    if len(frames) == 1:
        return frames[0]
    half = len(frames) // 2
    return _union(frames[:half]).union(_union(frames[half:]))


def _on_each_file(files: Sequence[Place], work: FileWork) -> Work:
    """Spark spells a path in its own way, so a file is known by the part that follows the folder of them all."""
    folder = os.path.commonprefix([file.uri for file in files]).rpartition("/")[0]  # noqa: RUF071 (URIs)
    numbers = {file.uri.removeprefix(folder): number for number, file in enumerate(files)}
    endings = sorted(numbers, key=len, reverse=True)

    def run(batch: Batch) -> Iterator[Columns]:
        for path, content, time in zip(*batch.columns, strict=True):
            own = np.frombuffer(content.as_buffer(), np.uint8).copy()  # to be aligned, and writable
            ending = next(filter(path.as_py().endswith, endings))
            yield from work(numbers[ending], time.as_py(), own)

    return run


def long_lines(content: bytes, separator: bytes) -> Iterator[bytes]:
    """Cut bytes at a few of their separators. With one after each line they are whole again, and end in one."""
    content = content.removesuffix(separator)
    start = 0
    while (end := content.find(separator, start + _LINE_BYTES)) >= 0:
        yield content[start:end]
        start = end + 1
    yield content[start:]


def _write_lines(frame: DataFrame, separator: bytes, folder: Place, suffix: str | None) -> None:
    """Write each partition as a file. Spark's text writer adds the separator to each line, and changes nothing else."""
    if is_remote(frame.sparkSession):
        for number, rows in groupby(to_arrow(frame).to_pylist(), itemgetter("number")):
            (folder / f"part-{number:05d}{suffix or '.bin'}").write_pieces(row["line"] + separator for row in rows)
        return
    writer = frame.select(sf.col("line").cast("string")).write
    writer = writer.options(compression="none", maxRecordsPerFile=0, lineSep=separator.decode())
    writer.option("mapreduce.fileoutputcommitter.marksuccessfuljobs", "false").text(folder.uri)
    drop_checksums(folder)
    if suffix is None:
        return
    for name, entry in list(folder.files()):
        if entry.size:
            entry.place.move_file(folder / f"{name.partition('.')[0]}{suffix}")
        else:  # Spark writes a first part even if it has no row
            entry.place.delete()
