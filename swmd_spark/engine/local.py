"""The engine in this process, on pyarrow and threads. It needs no JVM, and holds every table in memory."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, as_completed
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from swmd_spark.columns import LONG, Batch, Columns, Types, as_mask, types_of
from swmd_spark.engine.base import Engine, Held, MeetingWork, Parse, Shared
from swmd_spark.engine.local_rows import BATCH_ROWS, LocalRows, Part, cut
from swmd_spark.engine.rows import Blocks, Rows, Source, conformed
from swmd_spark.engine.threads import one_blas_thread, thread_pool, usable_cores
from swmd_spark.errors import InputError, NeedsSpark
from swmd_spark.io import parquet
from swmd_spark.io.decoding import parse_file
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.parquet_input import ParquetInput
from swmd_spark.io.places import LocalPlace, Place, scheme_of
from swmd_spark.options import current_spellings, option_name, spelled_as
from swmd_spark.progress import Progress, Update, no_update
from swmd_spark.settings.limits import MOST_LOCAL_BYTES

T = TypeVar("T")
_PART_BYTES = 1 << 20  # of an input that is spread over the cores
_MOST_EXPANSION = 2  # once decompressed, inputs may be this many times MOST_LOCAL_BYTES


class LocalEngine(Engine):
    """With `on_trial`, it raises NeedsSpark for what it cannot do, and for inputs that are too large."""

    name = "local"
    task_overhead = 0.005
    in_process = True
    is_local = True

    def __init__(self, progress: Progress, threads: int | None = None, *, on_trial: bool = False) -> None:
        super().__init__(progress)
        self._threads = threads or usable_cores()
        self._size_limit = _SizeLimit() if on_trial else None
        self._update: Update = no_update
        self._cancelled = threading.Event()

    @property
    def cores(self) -> int:
        return self._threads

    def about(self) -> tuple[None, None]:
        return None, None

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        before = self._update
        with self.progress.stage(name) as self._update:
            try:
                yield
            finally:
                self._update = before

    def cancel(self) -> None:
        self._cancelled.set()
        self._cancelled = threading.Event()  # for later tasks

    def driver(self) -> Engine:
        return self

    def needs_spark(self, what: str) -> Exception:
        if self._size_limit:
            return NeedsSpark(what)
        return InputError(f"{what} needs Spark. Leave out {option_name('engine')} local.")

    def locate(self, location: str) -> Place:
        if scheme_of(location) not in (None, "file"):
            raise self.needs_spark(f"{location}, which is not on the local disk,")
        return LocalPlace(location)

    def read_catalog(self, name: str, flag: str) -> Source:
        raise self.needs_spark(f"The catalog table {name}")

    def read_parquet(self, table: ParquetInput) -> Source:
        self._check_files(file.place for file in table.files)

        def parts(names: Collection[str]) -> list[Part]:
            return [partial(table.read, file, table.wanted(names)) for file in table.files]

        return _Source(self, table.types, sum(file.size for file in table.files), parts)

    def read_saved(self, parts: Sequence[Place]) -> Rows:
        self._check_files(parts)
        return self.table(parquet.read_table(parts))

    def parse(self, files: Mapping[DataFile, Any], parse: Parse, types: Types, *, by_lines: bool = False) -> Rows:
        self._check_files(file.place for file in files)
        if self._size_limit:  # a task unpacks a file whole, before any of its rows can be measured
            self._size_limit.check_unpacked(sum(file.unpacked_size for file in files))

        def part(some: list[DataFile]) -> Iterator[Batch]:
            for file in some:
                yield from conformed(parse_file(parse, None, str(file.place), files[file]), types)

        listed = list(files)
        count = min(self.cores, len(listed))
        return self.rows(types, [partial(part, listed[first::count]) for first in range(count)])

    def as_source(self, rows: Rows, size: int) -> Source:
        assert isinstance(rows, LocalRows)
        if self._size_limit:
            self._size_limit.check_stored(size)
        return _Source(self, rows.types, size, lambda _: rows.parts)

    def table(self, table: pa.Table | Batch) -> Rows:
        return self.rows(types_of(table), cut(pa.table(table), max(1, len(table) // BATCH_ROWS)))

    def numbers(self, count: int) -> Rows:
        table = pa.table({"number": pa.array(range(count), LONG)})
        return self.rows(types_of(table), cut(table, count))

    def rows(self, types: Types, parts: Sequence[Part]) -> Rows:
        return LocalRows(types, parts, self._run)

    def share(self, value: T) -> Shared[T]:
        return Held(value)

    def cogroup(self, sides: Sequence[Blocks], tasks: Sequence[Sequence[int]], work: MeetingWork, types: Types) -> Rows:
        def part(number: int) -> Iterator[Batch]:
            blocks = [side.get(block) for side, block in zip(sides, tasks[number], strict=True)]
            return conformed(work(number, blocks), types)

        return self.rows(types, [partial(part, number) for number in range(len(tasks))])

    def each(self, tasks: Sequence[Callable[[], T]]) -> Generator[tuple[int, T], None, None]:
        import joblib

        processes = max(1, min(self.cores, len(tasks)))
        run = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        spellings = current_spellings()
        return run(joblib.delayed(_numbered)(number, task, spellings) for number, task in enumerate(tasks))

    def measured(self, rows: Rows, source: Source) -> Rows:
        """Return the same rows, which count against the limit on input as they are read from `source`."""
        assert isinstance(rows, LocalRows)
        if not self._size_limit or not source.size:
            return rows
        read = self._size_limit.read
        return self.rows(rows.types, [partial(read, source, number, part) for number, part in enumerate(rows.parts)])

    def _check_files(self, files: Iterable[Place]) -> None:
        if self._size_limit:
            self._size_limit.add_files(files)

    def _run(self, consume: Callable[[int, Iterator[Batch]], T], parts: Sequence[Part]) -> list[T]:
        """Return `consume(number, batches)` for each part, in order."""
        with one_blas_thread():
            if min(self.cores, len(parts)) > 1:
                return self._run_in_threads(consume, parts)
            results = []
            for number, part in enumerate(parts):
                if number:
                    self._update(number, len(parts))
                results.append(consume(number, part()))
            return results

    def _run_in_threads(self, consume: Callable[[int, Iterator[Batch]], T], parts: Sequence[Part]) -> list[T]:
        cancelled = self._cancelled

        def until_cancelled(part: Part) -> Iterator[Batch]:
            for batch in part():
                if cancelled.is_set():
                    raise CancelledError
                yield batch

        with thread_pool(self.cores) as pool:
            try:
                tasks = [
                    pool.submit(copy_context().run, consume, number, until_cancelled(part))
                    for number, part in enumerate(parts)
                ]
                for done, task in enumerate(as_completed(tasks), 1):
                    task.result()
                    self._update(done, len(tasks))
            except BaseException:
                self.cancel()
                raise
        return [task.result() for task in tasks]


class _SizeLimit:
    """Raises NeedsSpark once a job's inputs are too large for this process.

    A file's size says little of what it holds, which may be compressed a thousandfold. So rows are also measured as
    they are read.
    """

    def __init__(self) -> None:
        self._file_bytes: dict[str, int] = {}
        self._part_bytes = Counter[tuple[Source, int]]()
        self._read_bytes = 0
        self._lock = threading.Lock()

    def add_files(self, files: Iterable[Place]) -> None:
        for file in files:
            if entry := file.entry():
                self._file_bytes[file.uri] = entry.size
        self.check_stored(sum(self._file_bytes.values()))

    def check_stored(self, size: int) -> None:
        if size > MOST_LOCAL_BYTES:
            raise NeedsSpark(f"An input of more than {MOST_LOCAL_BYTES >> 20} MiB")

    def check_unpacked(self, size: int) -> None:
        limit = _MOST_EXPANSION * MOST_LOCAL_BYTES
        if size > limit:
            raise NeedsSpark(f"An input of more than {limit >> 20} MiB once decompressed")

    def read(self, source: Source, number: int, part: Part) -> Iterator[Batch]:
        """Yield the batches of a part. One that is read again counts only once."""
        size = 0
        for batch in part():
            size += batch.nbytes
            with self._lock:
                growth = max(0, size - self._part_bytes[source, number])
                self._part_bytes[source, number] += growth
                self._read_bytes += growth
            self.check_unpacked(self._read_bytes)
            yield batch


def _numbered(number: int, task: Callable[[], T], spellings: Mapping[str, str]) -> tuple[int, T]:
    with one_blas_thread(), spelled_as(spellings):
        return number, task()


@dataclass(frozen=True, eq=False)
class _Source(Source):
    engine: LocalEngine
    types: Types
    size: int
    read: Callable[[Collection[str]], Sequence[Part]]  # with at least these columns

    def rows(self, columns: Mapping[str, str], where: str | None = None, *, spread: bool = True) -> Rows:
        filter_columns, wanted = (set(), None) if where is None else self._filter(where)
        types = {name: self.types[source] for name, source in columns.items()}

        def work(batch: Batch) -> Iterator[Columns]:
            batch = batch if wanted is None else batch.filter(wanted(batch))
            yield {name: batch[source] for name, source in columns.items()}

        stored = self.engine.rows(self.types, self.read(filter_columns | {*columns.values()}))
        rows = self.engine.measured(stored.map(work, types), self)
        if not spread:
            return rows
        table = rows.collect()
        parts = max(1, math.ceil(table.nbytes / _PART_BYTES))
        return self.engine.rows(types, cut(table.combine_chunks(), parts))

    def _filter(self, where: str) -> tuple[set[str], Callable[[Batch], Any]]:
        from swmd_spark.engine.filters import Filter, Unsure  # its parser is slow to import

        try:
            parsed = Filter(where, self.types, local_time=True)
        except Unsure:
            raise self.engine.needs_spark(f"The filter {where!r}") from None
        return parsed.columns, lambda batch: as_mask(parsed.condition(batch))
