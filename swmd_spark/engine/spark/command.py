"""The Spark engine of a command, which starts its own session unless there is one."""

import threading
from contextlib import suppress

from pyspark.sql import DataFrame, SparkSession

from swmd_spark.columns import LONG
from swmd_spark.engine.choosing import may_have_default_file_system
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.rows import map_parts
from swmd_spark.engine.spark.session import start_session
from swmd_spark.files.places import Place
from swmd_spark.progress import Progress
from swmd_spark.settings.commands import JobOptions


class CommandEngine(SparkEngine):
    """Spark starts when it is first needed, so that most wrong calls are refused before that."""

    lasting = False

    def __init__(self, progress: Progress, name: str, options: JobOptions) -> None:
        super().__init__(progress)
        self._name, self._options, self._owned = name, options, False

    def _start(self) -> SparkSession:
        if active := SparkSession.getActiveSession():
            return active
        options = self._options
        with self.progress.timed("Starting Spark"):  # not shown: standard error is redirected meanwhile
            spark = start_session(
                f"swmd {self._name}", options.master, options.spark_properties(), verbose=options.verbose
            )
        warming = threading.Thread(target=_start_a_worker, args=(spark,), daemon=True)
        warming.start()
        self._cleanup.callback(warming.join)  # a thread that Python ends in the middle of a call can abort the process
        self._cleanup.callback(spark.stop)
        self._owned = True
        return spark

    def _may_have_default_file_system(self) -> bool:
        return may_have_default_file_system(self._options)

    def _scratch_beside(self) -> Place:
        return self.locate(self._options.output).resolved()

    def _release(self, frame: DataFrame) -> None:
        if not self._owned:
            super()._release(frame)


def _start_a_worker(spark: SparkSession) -> None:
    """Start Python on an executor, while the driver plans its first job on another core."""
    with suppress(Exception):  # the job may end first, and reports its own failures
        map_parts(spark.range(1, numPartitions=1), lambda batches: batches, {"id": LONG}).collect()
