"""Start Spark: the session that spark-submit prepared, or else an embedded one."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

import swmd_spark
from swmd_spark.engine.choosing import is_submitted
from swmd_spark.engine.spark.java import class_archive, ensure_java
from swmd_spark.engine.spark.kinds import is_local_master
from swmd_spark.engine.spark.versions import OLDEST_JAVA, require_supported, silence_query_logs
from swmd_spark.errors import SwmdError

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
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.python.daemon.module": "swmd_spark.engine.spark.daemon",
    "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
}
_JVM_OPTIONS = "spark.driver.extraJavaOptions"
# A JVM cannot archive its classes with a folder of files on its class path, and with some options it would not start.
_JVM_VARIABLES = {"SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_DIST_CLASSPATH", "SPARK_SUBMIT_OPTS"}
_JVM_SETTINGS = {_JVM_OPTIONS, "spark.driver.defaultJavaOptions", "spark.driver.extraClassPath"}
# What spark-submit has acted on before this program starts.
AT_LAUNCH = _JVM_SETTINGS | {
    *(f"spark.driver.{name}" for name in ("memory", "memoryOverhead", "cores", "extraLibraryPath")),
    *("spark.jars.packages", "spark.pyspark.python", "spark.pyspark.driver.python", "spark.submit.deployMode"),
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
            raise SwmdError(f"Spark did not start: {causes[0]} Check --master and --conf, or add --verbose.") from None
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


def _own_machine_settings(master: str) -> dict[str, str]:
    """Let executors on this machine run this Python and this copy of the package."""
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if not is_local_master(master):  # local-cluster launches executors as a standalone worker does
        os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
    return _EMBEDDED | {"spark.executorEnv.PYTHONPATH": str(Path(swmd_spark.__file__).parent.parent)}


@contextmanager
def _quick_jvm_options(conf: Mapping[str, str], *, verbose: bool) -> Iterator[str]:
    """Yield the options of an embedded JVM, with an archive of its classes unless the user has set it up otherwise."""
    home = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    if _JVM_VARIABLES & os.environ.keys() or _JVM_SETTINGS & conf.keys() or any(home.glob("conf/*")):
        yield LIGHT_JVM
        return
    # A JVM that records outlives the command, so it must not have the terminal. A large heap needs another archive.
    may_record = not (verbose or "spark.driver.memory" in conf or "PYSPARK_SUBMIT_ARGS" in os.environ)
    with class_archive(home / "jars", may_record=may_record) as options:
        yield f"{LIGHT_JVM} {options}"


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
        settings["spark.app.name"], master = name, master or "local[*]"
        if master.startswith("local"):
            settings |= _own_machine_settings(master)
    if not verbose:
        silence_query_logs()
    with _own_interrupts(), ExitStack() as starting:
        logs = verbose or is_submitted() or (master or "").startswith(_CLUSTERS) or "spark.log.level" in conf
        if _JVM_OPTIONS in settings:
            settings[_JVM_OPTIONS] = starting.enter_context(_quick_jvm_options(conf, verbose=logs))
        if not logs:
            settings["spark.log.level"] = "OFF"
            starting.enter_context(_jvm_output_hidden())
        builder = SparkSession.builder.config(map={**settings, **conf})
        return (builder.master(master) if master else builder).getOrCreate()
