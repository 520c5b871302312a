"""The Spark engine of a command, which starts its own session unless there is one."""

import threading
from contextlib import suppress

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from swmd_spark.columns import LONG
from swmd_spark.engine.choosing import connect_url, is_submitted, may_have_default_file_system
from swmd_spark.engine.spark.connect import connect
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.kinds import is_remote
from swmd_spark.engine.spark.rows import map_parts
from swmd_spark.engine.spark.session import AT_LAUNCH, start_session
from swmd_spark.engine.spark.versions import silence_query_logs
from swmd_spark.io.places import Place
from swmd_spark.progress import Progress
from swmd_spark.settings.commands import JobOptions


class CommandEngine(SparkEngine):
    """Spark starts when it is first needed, so that most wrong calls are refused before that."""

    shares_persist = False

    def __init__(self, progress: Progress, name: str, options: JobOptions) -> None:
        super().__init__(progress)
        self._name = name
        self._options = options
        self._owned = False  # whether this engine started the session

    def _start(self) -> SparkSession:
        conf = self._options.spark_properties()
        spark = _running_session() or self._own_session(conf)
        late = set(conf)  # the settings that may have come too late
        if self._owned and not is_remote(spark):
            late &= AT_LAUNCH if is_submitted() else set()
        if ignored := sorted(key for key in late if spark.conf.get(key, None) != conf[key]):
            self.progress.warn(
                f"Spark was already running, so this job cannot set {', '.join(ignored)}. Set that where Spark is "
                "started, such as in spark-submit's --conf or --properties-file."
            )
        return spark

    def _own_session(self, conf: dict[str, str]) -> SparkSession:
        options = self._options
        with self.progress.timed("Starting Spark"):  # not shown: standard error is redirected meanwhile
            if url := connect_url(options):
                silence_query_logs()
                spark = connect(url, conf)
            else:
                spark = start_session(f"swmd {self._name}", options.master, conf, verbose=options.verbose)
        warming = threading.Thread(target=_start_a_worker, args=(spark,), daemon=True)
        warming.start()
        self._cleanup.callback(warming.join)  # a thread that Python ends in the middle of a call can abort the process
        self._cleanup.callback(spark.stop)
        self._owned = True
        return spark

    def _may_have_default_file_system(self) -> bool:
        if spark := self._session or _running_session():
            return not is_remote(spark)
        return may_have_default_file_system(self._options)

    def _scratch_beside(self) -> Place | None:
        return None if is_remote(self.spark) else self.locate(self._options.output).resolved()

    def _release(self, frame: DataFrame) -> None:
        if not self._owned:
            super()._release(frame)


def _running_session() -> SparkSession | None:
    """Return the session of a notebook or a platform, even if that has so far made only a SparkContext."""
    with suppress(PySparkException):
        return SparkSession.active()
    context = getattr(pyspark, "SparkContext", None)  # a Connect client may come without one
    return SparkSession.builder.getOrCreate() if context and context._active_spark_context else None


def _start_a_worker(spark: SparkSession) -> None:
    """Start Python on an executor, while the driver plans its first job on another core."""
    with suppress(Exception):  # the job may end first, and reports its own failures
        map_parts(spark.range(1, numPartitions=1), lambda batches: batches, {"id": LONG}).collect()
