"""What every command shares: Spark, paths, inputs, the output folder and the summary."""

import dataclasses
import functools
import os
import platform
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from swmd_spark import __version__
from swmd_spark.app.display import Display
from swmd_spark.distributed import session, tally
from swmd_spark.distributed.cluster import Cluster
from swmd_spark.distributed.tally import Tally
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.commands import JobOptions
from swmd_spark.settings.inputs import ColumnSettings
from swmd_spark.storage import frames, inputs
from swmd_spark.storage.decoding import READ_ERRORS, decode
from swmd_spark.storage.discovery import discover
from swmd_spark.storage.frames import Frame
from swmd_spark.storage.inputs import Input
from swmd_spark.storage.output import Draft, Target
from swmd_spark.storage.places import HadoopPlace, LocalPlace, Place, scheme_of

# Options that name something which an output must not replace.
_INPUT_OPTIONS = (
    "input",
    "queries",
    "corpus",
    "pairs",
    "model",
    "index",
    "vectors",
    "moved_vectors",
    "stop_words",
    "brown_paths",
    "groups_table",
)


class Job:
    """One run of a command. Spark starts when it is first needed, so that most wrong calls are refused before that."""

    def __init__(self, name: str, options: JobOptions) -> None:
        self.name, self.options, self.progress = name, options, Display()
        self.facts: dict[str, Any] = {}  # for the summary
        self.in_force: dict[str, Any] = {}  # settings that the job took from a default, a model or an index
        self._properties, self._started, self._cleanup = options.spark_properties(), time.perf_counter(), ExitStack()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # with the JVM gone there is nothing to release, and the first failure matters more
            self._cleanup.close()

    @functools.cached_property
    def cluster(self) -> Cluster:
        spark = SparkSession.getActiveSession()
        if spark is None:
            with Progress.stage(self.progress, "Starting Spark"):  # timed only: standard error is redirected meanwhile
                options = self.options
                spark = session.start_session(
                    f"swmd {self.name}", options.master, self._properties, verbose=options.verbose
                )
            self._cleanup.callback(spark.stop)
            Cluster(spark, self.progress).warm_up()
        cluster = Cluster(spark, self.progress)
        self._cleanup.callback(cluster.release)
        return cluster

    @property
    def spark(self) -> SparkSession:
        return self.cluster.spark

    def locate(self, location: str) -> Place:
        """Resolve a path as Spark would. One without a scheme is on Hadoop's default file system."""
        scheme = scheme_of(location)
        configured = {"HADOOP_CONF_DIR", "SPARK_CONF_DIR", "SPARK_HOME"} & os.environ.keys() or session.is_submitted()
        if scheme is None and (configured or "spark.hadoop.fs.defaultFS" in self._properties):
            scheme = scheme_of(HadoopPlace(self.spark.sparkContext, "/").uri)
        return LocalPlace(location) if scheme in (None, "file") else HadoopPlace(self.spark.sparkContext, location)

    def locate_on_driver(self, location: str) -> Place:
        """Resolve a file that only the driver reads. A local one, such as spark-submit's --files puts there, wins."""
        return LocalPlace(location) if LocalPlace(location).exists() else self.locate(location)

    def scratch(self) -> Path:
        """Return a new local folder that lasts until the job ends."""
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="swmd-")))

    def read_text(self, location: str, flag: str) -> str:
        place = self.locate_on_driver(location)
        entry = place.entry()
        if entry is None or entry.is_folder:
            raise InputError(f"{flag} {location} is not a file. Check the path.")
        try:
            return decode(place.read())
        except READ_ERRORS as error:
            raise InputError(f"{flag} {location} cannot be read: {error}.") from None

    def read_table(self, name: str, location: str, expected: Collection[str]) -> Frame:
        """Read the input of option `name`. `expected` are column names, in lower case, that mark a header."""
        if location.startswith("table:"):
            return frames.read_catalog(self.spark, location.removeprefix("table:"), f"--{name}")
        place = self.locate(location)
        found = discover(place, f"--{name}", self.progress)
        return frames.read_files(self.spark, place, found, expected)

    def read_documents(
        self, name: str, location: str, where: str | None, columns: ColumnSettings, *, needs_labels: bool = False
    ) -> Input:
        frame = self.read_table(name, location, inputs.expected_columns(columns))
        return inputs.as_documents(frame, name, columns, where, needs_labels=needs_labels)

    def target(self) -> Target:
        """Check that the output may be written. Call this before any work."""
        named = (getattr(self.options, name, None) for name in _INPUT_OPTIONS)
        sources = [
            self.locate(location) for location in named if location and not location.startswith(("table:", "hf:"))
        ]
        return Target(self.locate(self.options.output), overwrite=self.options.overwrite, inputs=sources)

    @contextmanager
    def writing(self, target: Target, tallies: Sequence[Tally]) -> Iterator[Draft]:
        """Yield a draft for the job's tables. Then add the rejects and the summary, and publish it."""
        with Draft(target.place) as draft:
            yield draft
            self.complete(draft, tallies)
            target.publish(draft)

    def complete(self, draft: Draft, tallies: Sequence[Tally]) -> None:
        draft.write_frame("rejects", tally.all_rejects(tallies), rows=sum(each.rejected for each in tallies))
        draft.finish(self._summary(tallies))

    def _summary(self, tallies: Sequence[Tally]) -> Mapping[str, Any]:
        settings = dataclasses.asdict(self.options) | {"conf": sorted(self._properties)}  # values may be secrets
        versions = {name: metadata.version(name) for name in ("numpy", "numba", "pyarrow")}
        return {
            "command": self.name,
            "counts": tally.counts(tallies),
            **self.facts,
            "warnings": self.progress.warnings,
            "settings": settings | self.in_force | {"master": self.spark.sparkContext.master},
            "versions": {"swmd_spark": __version__, "python": platform.python_version(), "spark": self.spark.version}
            | versions,
            "timings": {
                "total_seconds": round(time.perf_counter() - self._started, 3),
                "stages": self.progress.seconds,
            },
        }


def account(tallies: Sequence[Tally]) -> str:
    """Say what became of each input's rows."""
    lines = []
    for each in tallies:
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in each.reasons.items())
        rejected = f", {each.rejected:,} in rejects/ ({reasons})" if reasons else ""
        lines.append(f"--{each.source}: {each.used + each.rejected:,} rows read, {each.used:,} used{rejected}.")
    return "\n".join(lines)
