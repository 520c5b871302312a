"""Run a command on the engine that its options and inputs call for."""

import sys
from collections.abc import Callable
from typing import Any

from swmd_spark.app.job import Job
from swmd_spark.display import Display
from swmd_spark.engine.base import Engine
from swmd_spark.engine.choosing import starts_on_spark
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import NeedsSpark
from swmd_spark.settings.commands import JobOptions


def run_job(name: str, command: Callable[[Job, Any], str], options: JobOptions) -> str:
    """Return what the command has to say. One that outgrows the local engine does so while it opens its inputs."""
    progress = Display()

    def run_on(engine: Engine) -> str:
        with engine:
            job = Job(name, options, engine)
            job.skip_if_vacant()
            return command(job, options)

    if not starts_on_spark(options):
        try:
            return run_on(LocalEngine(progress, on_trial=options.engine == "auto"))
        except NeedsSpark as reason:
            print(f"{reason} needs Spark, so the job runs there.", file=sys.stderr)
    from swmd_spark.engine.spark.command import CommandEngine

    return run_on(CommandEngine(progress, name, options))
