"""The interface between the steps of a job and the engine that runs them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from swmd_spark.columns import LONG, Batch, Columns, Types, as_batch
from swmd_spark.engine.rows import Blocks, Rows, Source, by_remainder
from swmd_spark.engine.sharding import LocalShards, Runner, Shards, in_process
from swmd_spark.engine.threads import one_blas_thread, thread_pool
from swmd_spark.io.decoding import TextFile, read_text
from swmd_spark.io.delta import DeltaSelection, NoConnector
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.parquet_input import ParquetInput
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.progress import Progress

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Parse = Callable[[TextFile], Iterable[Columns]]
FileWork = Callable[[int, int, np.ndarray], Iterable[Columns]]
MeetingWork = Callable[[int, list[Batch | None]], Iterable[Columns]]

_TASK_SECONDS = 20  # the length of task that `tasks_for` aims at


class Shared(Protocol[T_co]):
    """A small handle on a large value, which a task can capture, like a broadcast variable."""

    def get(self) -> T_co: ...


@dataclass(frozen=True)
class Held(Generic[T]):
    """A value that is shared only within this process."""

    value: T

    def get(self) -> T:
        return self.value


class TaskFiles:
    """Files that tasks read or write whole, such as an index's blocks. This base class is for tasks in this process."""

    def reaches(self, place: Place) -> bool:
        """Tell whether a task's Python can read and write a place by itself."""
        return True

    def share(self, file: Path | Place) -> Shared[Path]:
        """Put a file on the disk of every task."""
        assert isinstance(file, Path | LocalPlace)
        return Held(file if isinstance(file, Path) else file.path)

    def too_large_to_share(self, files: Sequence[tuple[Place, int]]) -> bool:
        """Tell whether files of these sizes must go through `read`, each to its own tasks."""
        return False

    def read(self, files: Sequence[Place], times: int, work: FileWork, types: Types) -> Rows:
        """Call `work(file's number, repetition, bytes)` in tasks, `times` times for each file."""
        raise NotImplementedError("files in this process are never too large to share")

    def write(
        self, rows: Rows, count: int, make: Callable[[Batch], Iterable[bytes]], folder: Place, suffix: str | None = None
    ) -> None:
        """Group the rows by `key` modulo `count`, and write what `make` yields for each. Names sort as groups do.

        Give a `suffix` only if the names must end in it, since that may cost a copy of each file on an object store.
        """

        def work(number: int, batch: Batch) -> list[Columns]:
            (folder / f"part-{number:05d}{suffix or '.bin'}").write_pieces(make(batch))
            return []

        rows.group("key", count, work, {"key": LONG}).collect()


class Engine(ABC):
    """Runs one piece of work. Leaving the `with` block releases all that it kept.

    The caller says how rows are partitioned and what is cached, so results do not depend on the engine or its size.
    """

    name: ClassVar[str]
    task_overhead: ClassVar[float]  # seconds; less work than this is not worth a second task
    is_local = False  # whether every table is in this process, so that a task can have any of them for nothing
    shares_persist = False  # whether what is shared stays after this piece of work, as in a caller's Spark session

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        with suppress(Exception):  # with the JVM gone there is nothing to release, and the first failure matters more
            self._cleanup.__exit__(*failure)

    # Resources and progress

    @property
    @abstractmethod
    def cores(self) -> int:
        """The tasks that can run at once, as far as is known now."""

    @property
    @abstractmethod
    def in_process(self) -> bool:
        """Whether tasks run on the cores, and see the disk, of this program's own machine."""

    @abstractmethod
    def about(self) -> tuple[str | None, str | None]:
        """Return Spark's version and its master."""

    @abstractmethod
    def stage(self, name: str) -> AbstractContextManager[object]:
        """Report a stage of the job, with its finished tasks as its progress."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop the tasks that still run."""

    @abstractmethod
    def driver(self) -> "Engine":
        """Return an engine for many small pieces of work on tables that this process holds."""

    def tasks_for(self, seconds: float, most: int, least: int = 1) -> int:
        """Return into how many tasks to cut some work: enough for short ones, in whole waves over the cores."""
        if seconds < self.task_overhead and least <= 1:
            return 1
        wanted = max(seconds / _TASK_SECONDS, least)
        waves = math.ceil(wanted / self.cores)
        return max(least, 1, min(most, waves * self.cores))

    @contextmanager
    def silenced(self) -> Iterator[None]:
        """Show and record nothing of the work in this block."""
        before = self.progress
        self.progress = Progress()
        try:
            yield
        finally:
            self.progress = before

    # Reading

    @abstractmethod
    def locate(self, location: str) -> Place:
        """Resolve a path as Spark would."""

    def read_text(self, location: str, flag: str) -> str:
        """Read a file that no task needs. A local one, such as spark-submit's --files puts there, wins."""
        return read_text(LocalPlace(location) if LocalPlace(location).exists() else self.locate(location), flag)

    @abstractmethod
    def read_catalog(self, name: str, flag: str) -> Source:
        """Read a table of Spark's catalog. `flag` names the option in messages."""

    @abstractmethod
    def read_parquet(self, table: ParquetInput) -> Source:
        """Read a user's files, with their `column=value` folders as columns."""

    def read_delta(self, selection: DeltaSelection) -> Source:
        """Read a Delta table through Spark's connector, if there is one."""
        raise NoConnector

    @abstractmethod
    def read_saved(self, parts: Sequence[Place]) -> Rows:
        """Read Parquet files that this program wrote."""

    @abstractmethod
    def parse(self, files: Mapping[DataFile, Any], parse: Parse, types: Types, *, by_lines: bool = False) -> Rows:
        """Parse text files in tasks. Their details must suit JSON. With `by_lines`, a large one may be split."""

    @abstractmethod
    def as_source(self, rows: Rows, size: int) -> Source:
        """Wrap rows as a user's table, whose files have `size` bytes."""

    @abstractmethod
    def table(self, table: pa.Table | Batch) -> Rows:
        """Return the rows of a table that this process holds."""

    @abstractmethod
    def numbers(self, count: int) -> Rows:
        """Return a `number` from 0 in each of `count` parts."""

    # Running

    @abstractmethod
    def share(self, value: T) -> Shared[T]:
        """Send a value that never changes to wherever tasks run, once."""

    @property
    def files(self) -> TaskFiles:
        return TaskFiles()

    @abstractmethod
    def cogroup(self, sides: Sequence[Blocks], tasks: Sequence[Sequence[int]], work: MeetingWork, types: Types) -> Rows:
        """Call `work(task's number, blocks)` for each task, which names a block of each side. An empty one is None."""

    @abstractmethod
    def each(self, tasks: Sequence[Callable[[], T]]) -> Generator[tuple[int, T], None, None]:
        """Run long tasks, each alone in a process. Yield each one's number and result as soon as it ends."""

    def shards(self, rows: Rows, count: int, make: Callable[[Batch], T]) -> Shards[T]:
        """Group the rows by `key` modulo `count`, and make a value of each group, for map and reduce steps."""
        batches = _collect_groups(rows, count).values()
        return LocalShards(tuple(map(make, batches)), self.cores)

    def load_shards(self, place: Place, count: int) -> Shards[Any]:
        """Read the shards that a checkpoint saved apart from its other values."""
        raise ValueError(f"its shards are not for the {self.name} engine")

    @contextmanager
    def runner(
        self, rows: Rows, count: int, make: Callable[[Batch], Any], *, here: bool
    ) -> Iterator[tuple[Runner, list[int]]]:
        """Make values as `shards` does, for many small tasks. Yield their runner, and the numbers that have rows.

        With `here`, the values are in this process on any engine.
        """
        with self.stage("Forming shards"):
            values = {number: make(batch) for number, batch in _collect_groups(rows, count).items()}
        with one_blas_thread(), thread_pool(self.cores) as pool:
            yield in_process(values, pool), list(values)


def _collect_groups(rows: Rows, count: int) -> dict[int, Batch]:
    return by_remainder(as_batch(rows.collect(), rows.types), "key", count)
