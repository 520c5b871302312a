"""The Spark jobs of one piece of work. They carry a tag, because the session may be running other people's too."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from swmd_spark.engine.spark.kinds import is_remote

_CANCEL_SECONDS = 10


class Jobs:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._tag = f"swmd-{uuid.uuid4().hex}"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Tag the jobs that this thread starts in the block."""
        spark = self._spark
        if is_remote(spark):
            add = spark.addTag
            remove = spark.removeTag
        else:
            add = spark.sparkContext.addJobTag
            remove = spark.sparkContext.removeJobTag
        add(self._tag)
        try:
            yield
        finally:
            remove(self._tag)

    def cancel(self) -> None:
        """Stop the jobs. Wait until their tasks have ended, if this is the driver, since they may be writing files."""
        if is_remote(self._spark):
            self._spark.interruptTag(self._tag)
            return
        stages = self._open_stages()
        deadline = time.monotonic() + _CANCEL_SECONDS
        self._spark.sparkContext.cancelJobsWithTag(self._tag)
        while time.monotonic() < deadline and any(stage.numActiveTasks for stage in self._stages(stages)):
            time.sleep(0.1)

    def progress(self) -> tuple[int, int]:
        """Return the finished tasks of the stages that are running, and all their tasks."""
        active = self._spark.sparkContext.statusTracker().getActiveStageIds()
        stages = self._stages(self._open_stages(running=True).intersection(active))
        return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)

    def _open_stages(self, *, running: bool = False) -> set[int]:
        """Return the stages of the jobs that are running, or else of all that have not succeeded."""
        context: Any = self._spark.sparkContext
        tracker = context.statusTracker()
        own = context._jsc.sc().statusTracker().getJobIdsForTag(self._tag)
        # Each entry of a JVM's array is a call, and a long training has a thousand jobs.
        numbers = set(json.loads(context._jvm.java.util.Arrays.toString(own)))
        jobs = map(tracker.getJobInfo, numbers.intersection(tracker.getActiveJobsIds()) if running else numbers)
        return {stage for job in jobs if job and job.status != "SUCCEEDED" for stage in job.stageIds}

    def _stages(self, numbers: set[int]) -> list[Any]:
        return list(filter(None, map(self._spark.sparkContext.statusTracker().getStageInfo, numbers)))
