"""What in a command's options or surroundings asks for Spark."""

import os
from pathlib import Path

from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.settings.commands import JobOptions


def is_submitted() -> bool:
    """Tell whether spark-submit started this program, and so has already chosen the master and started the JVM."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _is_configured() -> bool:
    """Tell whether Spark would read settings files, which may name a master or a default file system."""
    if {"HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR"} & os.environ.keys():
        return True
    home = os.environ.get("SPARK_HOME")
    names = ("spark-defaults.conf", "spark-env.sh", "core-site.xml")
    return any(Path(home, "conf", name).exists() for name in names) if home else False


def connect_url(options: JobOptions) -> str | None:
    """Return the Spark Connect server that the job is for, if any."""
    conf = options.spark_properties()
    master = options.master or conf.get("spark.remote") or conf.get("spark.master")
    remote = os.environ.get("SPARK_REMOTE")
    if master and master.startswith("sc://"):
        return master
    if master and remote:
        raise InputError(f"{option_name('master')} is {master}, but SPARK_REMOTE asks for Spark Connect. Give one.")
    return remote or None


def may_have_default_file_system(options: JobOptions) -> bool:
    if connect_url(options):
        return False
    return _is_configured() or is_submitted() or "spark.hadoop.fs.defaultFS" in options.spark_properties()


def starts_on_spark(options: JobOptions) -> bool:
    """Under auto, a job that starts on the local engine may still move, once it has seen its inputs."""
    flags = {
        option_name("master"): options.master,
        option_name("conf"): options.spark_properties(),
        f"{option_name('gradients')} executors": getattr(options, "gradients", None) == "executors",
    }
    given = [flag for flag, value in flags.items() if value]
    if options.engine == "local" and given:
        raise InputError(f"{given[0]} is for Spark. Leave out either that or {option_name('engine')} local.")
    if options.engine == "auto":
        return bool(given) or is_submitted() or _is_configured() or "SPARK_REMOTE" in os.environ
    return options.engine == "spark"
