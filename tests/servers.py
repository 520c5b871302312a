"""Real Spark servers on loopback, from the pyspark package."""

import os
import random
import shlex
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyspark

from swmd_spark.engine.spark.session import LIGHT_JVM

ROOT = Path(__file__).parents[1]
SPARK_HOME = Path(pyspark.__file__).parent
QUICK_JVM = f"{LIGHT_JVM} -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"  # the jars are trusted
# On a few rows, compiling a query costs more than it saves.
QUICK_SQL = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}
_ports = iter(random.Random().sample(range(20_000, 32_000), 1000))


def free_port():
    """Return a port below those that the system gives to clients, one of which could take it before its server does."""
    for port in _ports:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def spark_environment(**more):
    """This process's variables, without those that its own Spark has set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK_", "SPARK_"))}
    return kept | {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": "127.0.0.1"} | {k: str(v) for k, v in more.items()}


def wait_for(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


@contextmanager
def server(command, log, ready, env):
    """Run a server until the block ends. It is up once `ready` returns True, or its log has that text."""
    with log.open("w") as stream:
        arguments = list(map(str, command))
        process = subprocess.Popen(arguments, stdout=stream, stderr=stream, env=env, cwd=log.parent, process_group=0)
    try:
        is_up = ready if callable(ready) else lambda: ready in log.read_text()
        wait_for(lambda: is_up() or process.poll() is not None, log.name)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def connect_server(folder, python):
    """Yield the URL of a Spark Connect server."""
    port = free_port()
    conf = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraJavaOptions": QUICK_JVM,
    }
    command = [
        SPARK_HOME / "bin/spark-submit",
        *("--master", "local[2]", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *(part for key, value in conf.items() for part in ("--conf", f"{key}={value}")),
    ]
    env = spark_environment(PYSPARK_PYTHON=python, PYTHONPATH=ROOT)
    with server(command, folder / "connect.log", lambda: is_listening(port), env):
        yield f"sc://127.0.0.1:{port}"


def can_mount():
    """Tell whether a process may have mounts of its own."""
    probe = ["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"]
    return bool(shutil.which("unshare")) and subprocess.run(probe, capture_output=True).returncode == 0


@contextmanager
def standalone(folder, hidden):
    """Yield the URL of a master with two workers of one core. Where mounts are allowed, they cannot see `hidden`."""
    port, home, prefix = free_port(), SPARK_HOME, []
    if can_mount():
        (home := folder / "spark").mkdir()
        mounts = [["--rbind", SPARK_HOME, home], *(["-t", "tmpfs", "none", path] for path in hidden)]
        script = " && ".join(shlex.join(["mount", *map(str, mount)]) for mount in mounts)
        prefix = ["unshare", "-rm", "sh", "-c", f'{script} && exec "$@"', "sh"]
    env = spark_environment(SPARK_DAEMON_JAVA_OPTS=QUICK_JVM, PYTHONPATH="")
    url, loopback = f"spark://127.0.0.1:{port}", ["--host", "127.0.0.1", "--webui-port", 0]
    with ExitStack() as stack:
        master = [SPARK_HOME / "bin/spark-class", "org.apache.spark.deploy.master.Master", "--port", port, *loopback]
        own = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        stack.enter_context(server(master, folder / "master.log", "New state: ALIVE", env | own))
        for name in ("one", "two"):
            worker = [*prefix, home / "bin/spark-class", "org.apache.spark.deploy.worker.Worker", url, *loopback]
            worker += ["--cores", 1, "--memory", "1g", "--work-dir", folder / name]
            own = {"SPARK_HOME": str(home), "SWMD_CACHE_DIR": str(folder / f"{name}-cache")}
            stack.enter_context(server(worker, folder / f"{name}.log", "Successfully registered", env | own))
        yield url
