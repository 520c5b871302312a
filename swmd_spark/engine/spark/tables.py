"""Parquet tables, written and read by executors."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.engine.spark.kinds import is_in_process, is_remote
from swmd_spark.engine.spark.versions import as_frame, to_arrow
from swmd_spark.errors import InputError
from swmd_spark.io import parquet
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.options import option_name

_SENT_BYTES = 64 << 20  # local files up to this size go to the executors through the driver
_CLEANS = "spark.cleaner.referenceTracking.cleanCheckpoints"
_OPTIONS = {
    "compression": "zstd",
    "maxRecordsPerFile": "20000000",
    "parquet.block.size": str(16 << 20),
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
}


def write_frame(frame: DataFrame, folder: Place, options: Mapping[str, str] | None = None) -> None:
    """Write from the executors, or through the client under Spark Connect.

    Executors that do not share the driver's disk would write a local path on their own, and Spark would call that a
    success. So the rows that arrive are counted.
    """
    options = options or _OPTIONS | {"parquet.block.row.count.limit": str(parquet.GROUP_ROWS)}
    if is_remote(frame.sparkSession):
        parquet.write_table(to_arrow(frame), folder)
    elif is_in_process(frame.sparkSession) or not isinstance(folder, LocalPlace):
        frame.write.options(**options).parquet(folder.uri)
    else:
        sent = Observation()
        frame.observe(sent, sf.count("*").alias("rows")).write.options(**options).parquet(folder.uri)
        arrived = sum(pq.read_metadata(path).num_rows for path in folder.path.glob("*.parquet"))
        if arrived < sent.get["rows"] or not any(folder.path.glob("*.parquet")):
            raise InputError(
                f"The executors wrote {sent.get['rows']:,} rows, and {arrived:,} arrived on the driver's disk, which "
                f"they do not all share. Put {option_name('output')} on a file system that every machine can reach."
            )
    drop_checksums(folder)


def drop_checksums(folder: Place) -> None:
    """Parquet and the manifests have their own."""
    if isinstance(folder, LocalPlace):
        for checksums in folder.path.glob(".*.crc"):
            checksums.unlink()


def read_frame(spark: SparkSession, parts: Sequence[Place]) -> DataFrame:
    """Read saved files for the executors. Those on the driver's own disk are sent to them, unless they are large."""
    if not is_in_process(spark) and all(isinstance(part, LocalPlace) for part in parts):
        size = sum(entry.size for part in parts if (entry := part.entry()))
        if is_remote(spark) or size <= _SENT_BYTES:
            return as_frame(spark, parquet.read_table(parts))
    reader = spark.read.option("parquet.page.verify-checksum.enabled", "true")
    return reader.parquet(*(part.pattern for part in parts))


def frozen(frame: DataFrame) -> DataFrame:
    """Compute a frame now, and cut it off from its sources. Spark frees it when Python lets go of it.

    It outlives the loss of an executor only if the session has a checkpoint folder. A Connect client cannot remove
    files there, so it writes them only if the server does.
    """
    spark = frame.sparkSession
    if is_remote(spark):
        cleaned = spark.conf.get("spark.checkpoint.dir", None) and spark.conf.get(_CLEANS, None) == "true"
        return frame.checkpoint() if cleaned else frame.localCheckpoint()
    if not spark.sparkContext.getCheckpointDir():
        return frame.localCheckpoint()
    saved = frame.checkpoint()
    _remove_after_use(saved)
    return saved


def _remove_after_use(saved: Any) -> None:
    """By default Spark keeps a checkpoint's files for ever. Have these go once no frame reads them, or with the JVM."""
    context = saved.sparkSession.sparkContext
    rdd = saved._jdf.queryExecution().logical().rdd()
    cleaner = context._jsc.sc().cleaner()
    if cleaner.isDefined():
        cleaner.get().registerRDDCheckpointDataForCleanup(rdd, rdd.id())
    path = context._jvm.org.apache.hadoop.fs.Path(rdd.getCheckpointFile().get())
    path.getFileSystem(context._jsc.hadoopConfiguration()).deleteOnExit(path)
