"""Start Spark: the session that spark-submit prepared, or else an embedded one."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

import swmd_spark
from swmd_spark.engine.choosing import is_submitted
from swmd_spark.engine.spark.java import ensure_java
from swmd_spark.engine.spark.kinds import is_local_master
from swmd_spark.engine.spark.versions import OLDEST_JAVA, require_supported, silence_query_logs
from swmd_spark.engine.threads import usable_cores
from swmd_spark.errors import SwmdError
from swmd_spark.options import option_name

# The heavy work is in Python, and the JVM's optimising compiler would only compete with it for the cores.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:MetaspaceSize=256m -XX:+UseSerialGC"
# For a Spark inside this process. Anything given with --conf wins.
_EMBEDDED = {
    "spark.driver.memory": "2g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": LIGHT_JVM,
    "spark.executor.extraJavaOptions": LIGHT_JVM,
    "spark.driver.maxResultSize": "0",
    "spark.ui.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",  # the session has one user
    "spark.sql.ui.explainMode": "simple",  # each query's plan is formatted for the UI, even without one
    "spark.python.daemon.module": "swmd_spark.engine.spark.daemon",
    "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
}
# What spark-submit has acted on before this program starts.
AT_LAUNCH = {
    "spark.driver.cores",
    "spark.driver.defaultJavaOptions",
    "spark.driver.extraClassPath",
    "spark.driver.extraJavaOptions",
    "spark.driver.extraLibraryPath",
    "spark.driver.memory",
    "spark.driver.memoryOverhead",
    "spark.jars.packages",
    "spark.pyspark.driver.python",
    "spark.pyspark.python",
    "spark.submit.deployMode",
}
_CLUSTERS = ("spark://", "yarn", "k8s://")


@contextmanager
def _jvm_output_hidden() -> Iterator[None]:
    """Give a JVM that starts in this block a temporary file for its standard error. Quote it if the start fails."""
    with tempfile.TemporaryFile() as log:
        sys.stderr.flush()
        terminal = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        except Exception as error:
            log.seek(0)
            lines = f"{log.read().decode(errors='replace')}\n{error}".splitlines()
            causes = [line.strip() for line in lines if "Exception" in line or "Error" in line] or [str(error)]
            raise SwmdError(
                f"Spark did not start: {causes[0]} "
                f"Check {option_name('master')} and {option_name('conf')}, or add {option_name('verbose')}."
            ) from None
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


def _own_machine_settings(master: str) -> dict[str, str]:
    """Let executors on this machine run this Python and this copy of the package."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")  # else glibc keeps freed Arrow buffers for each thread of the JVM
    if not is_local_master(master):  # local-cluster launches executors as a standalone worker does
        os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
    return _EMBEDDED | {
        "spark.executorEnv.PYTHONPATH": str(Path(swmd_spark.__file__).parent.parent),
        "spark.sql.shuffle.partitions": str(2 * usable_cores()),
    }


@contextmanager
def _own_interrupts() -> Iterator[None]:
    """Undo pyspark's handler of Ctrl-C, which calls the JVM in the middle of another call and logs a traceback."""
    before = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, before)


def start_session(name: str, master: str | None, conf: Mapping[str, str], *, verbose: bool) -> SparkSession:
    """spark-submit keeps its own name for the job. It and any cluster keep their log, which says why a job waits."""
    require_supported()
    settings = {
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",  # other readers take INT96 for a local time
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }
    master = master or conf.get("spark.master")
    if is_submitted():
        conf = {key: value for key, value in conf.items() if key not in AT_LAUNCH}
    else:
        ensure_java(OLDEST_JAVA)
        settings["spark.app.name"] = name
        master = master or f"local[{usable_cores()}]"
        if master.startswith("local"):
            settings |= _own_machine_settings(master)
    if not verbose:
        silence_query_logs()
    shows_log = verbose or is_submitted() or (master or "").startswith(_CLUSTERS) or "spark.log.level" in conf
    if not shows_log:
        settings["spark.log.level"] = "OFF"
    with _own_interrupts(), nullcontext() if shows_log else _jvm_output_hidden():
        builder = SparkSession.builder.config(map={**settings, **conf})
        return (builder.master(master) if master else builder).getOrCreate()
