"""The jobs that the fault suite disturbs, and a handle on one that is running."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow.parquet as pq
import pyspark

from tests.commands import flags
from tests.servers import ROOT, SPARK_HOME, spark_environment, wait_for
from tests.toy import topic_vectors, write_topics, write_vectors

LONGEST_SECONDS = 1800  # of a run, with room for a busy machine


class Job(NamedTuple):
    """A command whose output replaces, or adds to, that of the `earlier` options. A second run has the `rival` ones."""

    command: str
    options: dict
    earlier: dict
    rival: dict


def make_jobs(folder):
    vectors = write_vectors(folder / "vectors", topic_vectors())
    many, few, day, other_day = (
        write_topics(folder / f"{seed}.parquet", count, seed) for seed, count in enumerate((4000, 300, 200, 100))
    )
    search = {"queries": many, "corpus": many, "vectors": vectors, "overwrite": True}
    training = {"input": few, "overwrite": True, "resume": True, "checkpoint_seconds": 0.2}
    steps = {"vectors": vectors, "steps": 30, "patience": 0, "temperature": 3}
    shards = {"l1": 0.01, "l2": 1, "group_strength": 0.01, "shards": 2, "max_iterations": 6}
    return {
        "neighbors": Job("neighbors", search, {"k": 1}, {"k": 2}),
        "train": Job("train", training | steps, {"method": "wmd"}, {"seed": 1}),
        "train-sparse": Job("train-sparse", training | shards, {"shards": 1, "l2": 5}, {"l2": 2}),
        "index --append": Job(
            "index", {"input": day, "vectors": vectors, "append": True}, {"input": few}, {"input": other_day}
        ),
    }


def content(folder):
    """Return the rows of each table of a whole output. An index's additions count as its own, in any order."""
    assert (folder / "_SUCCESS").exists(), f"{folder} is not whole"
    tables = {}
    for path in folder.rglob("*.parquet"):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            rows = pq.read_table(path)
            numbers = [name for name in ("word_id", "word_ids") if name in rows.column_names and "index" in str(folder)]
            tables.setdefault(path.parent.name, []).extend(map(repr, rows.drop_columns(numbers).to_pylist()))
    return {name: sorted(rows) for name, rows in tables.items()}


class Run:
    """A command in a process of its own. Leaving the `with` block ends whatever it started."""

    def __init__(self, job, output, submit=False, variables=None, **more):
        start = [sys.executable, "-m", "swmd_spark", job.command]
        if submit:
            start = [SPARK_HOME / "bin/spark-submit", "--master", "local[2]", ROOT / f"jobs/{job.command}.py"]
        self.output, self._log = output, tempfile.NamedTemporaryFile(mode="w+")  # noqa: SIM115 (closed on leaving)
        self.process = subprocess.Popen(
            [*start, *flags(**{"engine": "spark"} | job.options | more, output=output)],
            stdout=self._log,
            stderr=self._log,
            env=spark_environment(PYSPARK_PYTHON=sys.executable, PYTHONPATH=ROOT, **variables or {}),
            process_group=0,
        )
        self._seen = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._seen | set(self.descendants()):
            with suppress(psutil.Error):
                process.kill()
        self.process.kill()
        self.process.wait()
        self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def descendants(self, word=""):
        """Return the processes under this one that have a word in their command line."""
        found = []
        with suppress(psutil.Error):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    found += [process] * (word in " ".join(process.cmdline()))
        self._seen.update(found)
        return found

    def has_made(self, pattern):
        """Tell whether a file that matches is beside the output, or in its `appends/`."""
        with suppress(OSError):
            return any(
                path for folder in (self.output.parent, self.output / "appends") for path in folder.glob(pattern)
            )

    def reach(self, moment):
        wait_for(lambda: moment(self) or self.process.poll() is not None, "the moment", LONGEST_SECONDS)
        assert self.process.poll() is None, f"the job ended before the fault:\n{self.log}"

    def pause(self, paused):
        os.killpg(self.process.pid, signal.SIGSTOP if paused else signal.SIGCONT)

    def status(self):
        return self.process.wait(LONGEST_SECONDS)


def share_classes(job, output):
    """Have every later JVM map Spark's classes from an archive, which nearly halves what a small job costs.

    The archive is made once, by running the job. A JVM that it does not fit ignores it.
    """
    archive = ROOT / f"build/spark-{pyspark.__version__}.jsa"
    if not archive.exists():
        archive.parent.mkdir(exist_ok=True)
        with Run(
            job, output, submit=True, variables={"SPARK_SUBMIT_OPTS": f"-XX:ArchiveClassesAtExit={archive}"}
        ) as run:
            assert run.status() == 0, run.log
    os.environ["JAVA_TOOL_OPTIONS"] = f"-XX:SharedArchiveFile={archive} -Xlog:cds*=off"
