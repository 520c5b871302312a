"""What kind of Spark session this is, which decides whose disk a local path is on."""

from pyspark.sql import SparkSession


def is_remote(spark: SparkSession) -> bool:
    """Tell whether this is a Spark Connect client, which has no JVM and no `sparkContext`."""
    return ".connect." in type(spark).__module__


def is_local_master(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def is_in_process(spark: SparkSession) -> bool:
    """Tell whether tasks run on the cores, and see the disk, of this program's own machine."""
    return not is_remote(spark) and is_local_master(spark.sparkContext.master or "")
