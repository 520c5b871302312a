"""Files that a task reads or writes whole. Its Python cannot reach HDFS or S3, so the bytes pass as one cell."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.columns import BYTES, LONG, Batch, Columns
from swmd_spark.engine.base import FileWork
from swmd_spark.engine.rows import GroupWork, Work
from swmd_spark.engine.spark.kinds import is_remote
from swmd_spark.engine.spark.tables import drop_checksums
from swmd_spark.engine.spark.versions import to_arrow
from swmd_spark.io.places import LocalPlace, Place

CONTENT_TYPES = {"number": LONG, "content": BYTES}
_LARGEST_CELL = 192 << 20  # bytes; a larger file would strain an executor's heap
# Files up to these sizes in all go through the driver. Larger ones on its disk must be on the executors' too.
SENT_LOCAL_BYTES, SENT_REMOTE_BYTES = 2 << 30, 32 << 20


def reads_apart(files: Sequence[tuple[Place, int]], *, in_process: bool) -> bool:
    local, sizes = all(isinstance(place, LocalPlace) for place, _ in files), [size for _, size in files]
    if (local and in_process) or max(sizes, default=0) > _LARGEST_CELL:
        return False
    return sum(sizes) > (SENT_LOCAL_BYTES if local else SENT_REMOTE_BYTES)


def contents(spark: SparkSession, files: Sequence[Place], times: int) -> DataFrame:
    """Return each file's `path` and `content`, once for each `time`. Each time is in other partitions."""
    read = spark.read.format("binaryFile").load([file.pattern for file in files])
    frames = [read.select("path", "content", sf.lit(time).alias("time")) for time in range(times)]
    while len(frames) > 1:  # by halves, or the plan would be as deep as it is long
        frames = [
            frames[at].union(frames[at + 1]) if frames[at + 1 :] else frames[at] for at in range(0, len(frames), 2)
        ]
    return frames[0]


def each_file(files: Sequence[Place], work: FileWork) -> Work:
    """Spark spells a path in its own way, so a file is known by the part that follows the folder of them all."""
    folder = os.path.commonprefix([file.uri for file in files]).rpartition("/")[0]  # noqa: RUF071 (URIs)
    endings = sorted(((file.uri[len(folder) :], at) for at, file in enumerate(files)), key=lambda each: -len(each[0]))

    def run(batch: Batch) -> Iterator[Columns]:
        for path, content, time in zip(*batch.columns, strict=True):
            own = np.frombuffer(content.as_buffer(), np.uint8).copy()  # to be aligned, and writable
            number = next(at for ending, at in endings if path.as_py().endswith(ending))
            yield from work(number, time.as_py(), own)

    return run


def as_content(make: Callable[[Batch], Iterable[bytes]]) -> GroupWork:
    return lambda number, batch: [{"number": [number], "content": [b"".join(make(batch))]}]


def write(frame: DataFrame, folder: Place) -> None:
    """Write the one `content` of each partition. Spark's text writer adds a line feed, and changes nothing else."""
    if is_remote(frame.sparkSession):
        for row in to_arrow(frame).to_pylist():
            (folder / f"part-{row['number']:05d}.bin").write(row["content"])
        return
    options = {"compression": "none", "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}
    frame.select(sf.col("content").cast("string")).write.options(**options).text(folder.uri)
    drop_checksums(folder)
