"""Run a command on the engine that its options and inputs call for."""

import sys
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from swmd_spark.app.job import Job
from swmd_spark.display import Display
from swmd_spark.engine.base import Engine
from swmd_spark.engine.choosing import starts_on_spark
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.threads import thread_limit, usable_cores
from swmd_spark.errors import NeedsSpark
from swmd_spark.settings.commands import JobOptions


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _avoid_pandas_import() -> None:
    """pyarrow imports pandas to make its first array, which is a fifth of a small job's time. Let it find none.

    It looks again whenever it is asked to convert to or from pandas.
    """
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def run_job(name: str, command: Callable[[Job, Any], str], options: JobOptions) -> str:
    """Return what the command has to say. One that outgrows the local engine does so while it reads its inputs."""
    with thread_limit(options.threads or usable_cores()):
        return _run_job(name, command, options)


def _run_job(name: str, command: Callable[[Job, Any], str], options: JobOptions) -> str:
    progress = Display()

    def run_on(engine: Engine) -> str:
        with engine:
            job = Job(name, options, engine)
            job.skip_if_vacant()
            return command(job, options)

    if not starts_on_spark(options):
        _avoid_pandas_import()
        try:
            return run_on(LocalEngine(progress, options.threads, on_trial=options.engine == "auto"))
        except NeedsSpark as reason:
            print(f"{reason} needs Spark, so the job runs there.", file=sys.stderr)
    from swmd_spark.engine.spark.command import CommandEngine

    return run_on(CommandEngine(progress, name, options))
