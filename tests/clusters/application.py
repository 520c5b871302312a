"""Runs several commands, given as JSON, in one Spark application: to start one on YARN takes longer than they do."""

import json
import sys

from pyspark.sql import SparkSession

from swmd_spark.app.cli import run


def package_path(_):
    import swmd_spark

    return swmd_spark.__file__


spark = SparkSession.builder.getOrCreate()
spark.sparkContext.setLogLevel("WARN")
for command in json.loads(sys.argv[1]):
    assert run(command) == 0, command
assert "/swmd/packages/" in spark.sparkContext.range(1, numSlices=1).map(package_path).first(), "the archive is unused"
spark.stop()
