"""The engine in this process, on pyarrow and threads. It needs no JVM, and holds every table in memory."""

import math
import os
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import LONG, Batch, Columns, Types, as_mask, types_of
from swmd_spark.engine.base import Engine, Held, MeetingWork, Parse, Shared, one_blas_thread
from swmd_spark.engine.local_rows import BATCH_ROWS, LocalRows, Part, cut
from swmd_spark.engine.rows import PROBLEM, Blocks, Rows, Source, conformed
from swmd_spark.errors import InputError, NeedsSpark
from swmd_spark.io import parquet
from swmd_spark.io.decoding import parse_file
from swmd_spark.io.delta import NoConnector
from swmd_spark.io.discovery import DataFile, Found
from swmd_spark.io.parquet_input import ParquetInput
from swmd_spark.io.places import LocalPlace, Place, scheme_of
from swmd_spark.progress import Progress, Update, no_update
from swmd_spark.settings.limits import MOST_LOCAL_BYTES

T = TypeVar("T")
_PART_BYTES = 1 << 20  # of an input that is spread


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalEngine(Engine):
    """`on_trial`, it raises NeedsSpark for what it cannot do, and for more than MOST_LOCAL_BYTES of input."""

    name, task_overhead, in_process, holds_all = "local", 0.005, True, True

    def __init__(self, progress: Progress, threads: int | None = None, *, on_trial: bool = False) -> None:
        super().__init__(progress)
        self._threads, self._on_trial = threads or usable_cores(), on_trial
        self._update: Update = no_update
        self._cancelled, self._sizes = threading.Event(), dict[str, int]()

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
        self._cancelled, stopped = threading.Event(), self._cancelled
        stopped.set()

    def here(self) -> Engine:
        return self

    def needs_spark(self, what: str) -> Exception:
        if self._on_trial:
            return NeedsSpark(what)
        return InputError(f"{what} needs Spark. Leave out --engine local.")

    def locate(self, location: str) -> Place:
        if scheme_of(location) not in (None, "file"):
            raise self.needs_spark(f"{location}, which is not on the local disk,")
        return LocalPlace(location)

    def read_catalog(self, name: str, flag: str) -> Source:
        raise self.needs_spark(f"The catalog table {name}")

    def read_parquet(self, found: Found) -> Source:
        if found.delta:
            raise NoConnector
        self._admit(file.place for file in found.files)
        table = ParquetInput(found.files)

        def parts(names: Collection[str]) -> list[Part]:
            return [partial(table.read, file, table.wanted(names)) for file in table.files]

        return _Source(self, table.types, sum(file.size for file in found.files), parts)

    def read_saved(self, parts: Sequence[Place]) -> Rows:
        self._admit(parts)
        return self.table(parquet.read_table(parts))

    def parse(self, files: Mapping[DataFile, Any], parse: Parse, types: Types, *, by_lines: bool = False) -> Rows:
        self._admit(file.place for file in files)

        def part(some: list[DataFile]) -> Iterator[Batch]:
            return conformed(chain.from_iterable(parse_file(parse, None, str(f.place), files[f]) for f in some), types)

        listed = list(files)
        return self.rows(types, [partial(part, listed[at :: self.cores]) for at in range(min(self.cores, len(listed)))])

    def as_source(self, rows: Rows, size: int) -> Source:
        assert isinstance(rows, LocalRows)
        self._admit((), size)
        return _Source(self, rows.types, size, lambda _: rows.parts)

    def table(self, table: pa.Table | Batch) -> Rows:
        return self.rows(types_of(table), cut(pa.table(table), max(1, len(table) // BATCH_ROWS)))

    def numbers(self, count: int) -> Rows:
        return self.rows({"number": LONG}, cut(pa.table({"number": pa.array(range(count), LONG)}), count))

    def rows(self, types: Types, parts: Sequence[Part]) -> Rows:
        return LocalRows(types, parts, self._run)

    def share(self, value: T) -> Shared[T]:
        return Held(value)

    def share_file(self, path: Path) -> Shared[Path]:
        return Held(path)

    def meet(self, sides: Sequence[Blocks], tasks: Sequence[Sequence[int]], work: MeetingWork, types: Types) -> Rows:
        def part(number: int) -> Iterator[Batch]:
            blocks = [side.get(block) for side, block in zip(sides, tasks[number], strict=True)]
            return conformed(work(number, blocks), types)

        return self.rows(types, [partial(part, number) for number in range(len(tasks))])

    def each(self, tasks: Sequence[Callable[[], T]]) -> Generator[tuple[int, T], None, None]:
        from joblib import Parallel, delayed

        run = Parallel(
            max(1, min(self.cores, len(tasks))), return_as="generator_unordered", batch_size=1, max_nbytes=None
        )
        return run(delayed(_numbered)(number, task) for number, task in enumerate(tasks))

    def _admit(self, files: Iterable[Place], size: int = 0) -> None:
        if self._on_trial:
            self._sizes |= {file.uri: entry.size for file in files if (entry := file.entry())}
            if max(size, sum(self._sizes.values())) > MOST_LOCAL_BYTES:
                raise NeedsSpark(f"An input of more than {MOST_LOCAL_BYTES >> 20} MiB")

    def _run(self, finish: Callable[[int, Iterator[Batch]], T], parts: Sequence[Part]) -> list[T]:
        cancelled = self._cancelled

        def until_cancelled(part: Part) -> Iterator[Batch]:
            for batch in part():
                if cancelled.is_set():
                    raise CancelledError
                yield batch

        def in_turn(number: int, part: Part) -> T:
            if number:
                self._update(number, len(parts))
            return finish(number, part())

        with one_blas_thread():
            if min(self.cores, len(parts)) <= 1:
                return list(map(in_turn, range(len(parts)), parts))
            pool = ThreadPoolExecutor(self.cores)
            try:
                tasks = [
                    pool.submit(copy_context().run, finish, number, until_cancelled(part))
                    for number, part in enumerate(parts)
                ]
                for done, task in enumerate(as_completed(tasks), 1):
                    task.result()
                    self._update(done, len(tasks))
                return [task.result() for task in tasks]
            except BaseException:
                self.cancel()
                raise
            finally:
                pool.shutdown(wait=False, cancel_futures=True)


def _numbered(number: int, task: Callable[[], T]) -> tuple[int, T]:
    with one_blas_thread():
        return number, task()


@dataclass(frozen=True, eq=False)
class _Source(Source):
    engine: LocalEngine
    types: Types
    size: int
    read: Callable[[Collection[str]], Sequence[Part]]  # with at least these columns

    def rows(self, columns: Mapping[str, str], where: str | None = None, *, spread: bool = True) -> Rows:
        needed, wanted = (set(), None) if where is None else self._filter(where)
        types = {name: self.types[source] for name, source in columns.items()}

        def work(batch: Batch) -> Iterator[Columns]:
            batch = batch if wanted is None else batch.filter(wanted(batch))
            yield {name: batch[source] for name, source in columns.items()}

        rows = self.engine.rows(self.types, self.read(needed | {*columns.values()})).map(work, types)
        if not spread:
            return rows
        table = rows.collect()
        parts = max(1, math.ceil(table.nbytes / _PART_BYTES))
        return self.engine.rows(types, cut(table.combine_chunks(), parts))

    def _filter(self, where: str) -> tuple[set[str], Callable[[Batch], Any]]:
        from swmd_spark.engine.filters import Filter, Unsure  # its parser is slow to import

        try:
            parsed = Filter(where, self.types)
        except Unsure:
            raise self.engine.needs_spark(f"The filter {where!r}") from None
        if PROBLEM not in self.types:
            return parsed.columns, lambda batch: as_mask(parsed.condition(batch))
        return parsed.columns, lambda batch: as_mask(pc.or_kleene(batch[PROBLEM].is_valid(), parsed.condition(batch)))
