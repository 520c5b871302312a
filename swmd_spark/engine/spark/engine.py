"""The engine on a Spark session. It uses only the DataFrame API, so that it also runs over Spark Connect."""

import functools
import pickle
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.columns import INT, Batch, Columns, Types
from swmd_spark.engine.base import Engine, MeetingWork, Parse, Shared, TaskFiles
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.rows import Blocks, Rows, Source
from swmd_spark.engine.sharding import Runner, Shards
from swmd_spark.engine.spark import connect, sharing, user_files, user_parquet
from swmd_spark.engine.spark.capacity import awaited_cores
from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.engine.spark.jobs import Jobs
from swmd_spark.engine.spark.kinds import is_in_process, is_local_master, is_remote
from swmd_spark.engine.spark.rows import SparkRows, SparkSource, map_parts, spark_message, unpack
from swmd_spark.engine.spark.runner import SparkRunner
from swmd_spark.engine.spark.shards import SparkShards, Store
from swmd_spark.engine.spark.tables import frozen, read_frame
from swmd_spark.engine.spark.versions import as_frame, require_supported
from swmd_spark.engine.spark.whole_files import SparkTaskFiles
from swmd_spark.engine.threads import one_blas_thread, thread_pool
from swmd_spark.errors import InputError
from swmd_spark.io.delta import DeltaSelection, NoConnector
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.parquet_input import ParquetInput
from swmd_spark.io.places import LocalPlace, Place, scheme_of
from swmd_spark.progress import Progress, Update
from swmd_spark.storage.output import Draft

T = TypeVar("T")
_MOST_WAITING = 256  # Spark jobs; more than there are cores, so that a cluster that can grow does
_SMALL_BYTES = 4 << 20  # a smaller table is one part
_MERGE_CACHED = "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning"
_configuring = threading.Lock()  # the session may be a caller's, and is left as it was


class SparkEngine(Engine):
    """An engine on a caller's session, which it leaves running."""

    name = "spark"
    task_overhead = 0.3
    shares_persist = True

    def __init__(self, progress: Progress, spark: SparkSession | None = None) -> None:
        super().__init__(progress)
        self._session = spark

    def __enter__(self) -> Self:
        if self._session is not None:
            self._claim_jobs()
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is not None:
            with suppress(Exception):  # the JVM may be gone
                self.cancel()
        super().__exit__(*failure)

    @property
    def spark(self) -> SparkSession:
        if self._session is None:
            self._session = self._start()
            self._claim_jobs()
        return self._session

    @functools.cached_property
    def _jobs(self) -> Jobs:
        return Jobs(self.spark)

    def _claim_jobs(self) -> None:
        require_supported(self.spark)
        self._cleanup.enter_context(self._jobs.claimed())

    def _start(self) -> SparkSession:
        return SparkSession.active()

    def _may_have_default_file_system(self) -> bool:
        return not is_remote(self.spark)

    def _scratch_beside(self) -> Place | None:
        """Return a place beside which every executor can write, if one is known."""
        folder = None if is_remote(self.spark) else self.spark.sparkContext.getCheckpointDir()
        return self.locate(folder) / "swmd" if folder else None

    @property
    def cores(self) -> int:
        now = self._remote_cores if is_remote(self.spark) else self.spark.sparkContext.defaultParallelism
        return max(now, self._awaited_cores)

    @functools.cached_property
    def _awaited_cores(self) -> int:
        if is_local_master(self.about()[1] or ""):
            return 0
        return awaited_cores(lambda key: self.spark.conf.get(key, None))

    @functools.cached_property
    def _remote_cores(self) -> int:
        """A range is cut into one partition for each core."""
        return self.spark.range(1 << 16).select(sf.spark_partition_id()).distinct().count()

    @property
    def in_process(self) -> bool:
        return is_in_process(self.spark)

    def about(self) -> tuple[str, str | None]:
        return self.spark.version, self.spark.conf.get("spark.master", None)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        jobs = self._jobs
        with self.progress.stage(name) as update:
            finished = threading.Event()
            watcher = threading.Thread(target=_watch, args=(jobs, update, finished), daemon=True)
            watcher.start()
            try:
                yield
            finally:
                finished.set()
                watcher.join()

    def driver(self) -> Engine:
        return LocalEngine(Progress())

    def cancel(self) -> None:
        if self._session is not None:
            self._jobs.cancel()

    def locate(self, location: str) -> Place:
        """A path without a scheme is on Hadoop's default file system."""
        scheme = scheme_of(location)
        if scheme is None and self._may_have_default_file_system():
            scheme = self._default_scheme
        if scheme in (None, "file"):
            return LocalPlace(location)
        if is_remote(self.spark):
            raise InputError(
                f"Over Spark Connect, files are read and written by the client, which cannot reach {location}. "
                f"Give a path on the client's disk. Is it an input? {connect.BY_NAME}"
            )
        return HadoopPlace(self.spark, location)

    @functools.cached_property
    def _default_scheme(self) -> str | None:
        return scheme_of(HadoopPlace(self.spark, "/").uri)

    def read_catalog(self, name: str, flag: str) -> Source:
        try:
            return self.source(self.spark.table(name))
        except (AnalysisException, ParseException) as error:
            raise InputError(f"{flag} table:{name} cannot be read: {spark_message(error)}") from None

    def read_parquet(self, table: ParquetInput) -> Source:
        if is_remote(self.spark):
            connect.refuse_large(table.files)
            here = LocalEngine(self.progress).read_parquet(table)
            return connect.ClientSource(here, lambda read: self.as_source(self.table(read), here.size))
        return self.source(user_parquet.read_parquet(self.spark, table), sum(file.size for file in table.files))

    def read_delta(self, selection: DeltaSelection) -> Source:
        if is_remote(self.spark):
            raise NoConnector
        return self.source(user_parquet.read_delta(self.spark, selection), 0)

    def read_saved(self, parts: Sequence[Place]) -> Rows:
        return self.rows(read_frame(self.spark, parts))

    def parse(self, files: Mapping[DataFile, Any], parse: Parse, types: Types, *, by_lines: bool = False) -> Rows:
        if is_remote(self.spark):
            connect.refuse_large(files)
            return self.table(LocalEngine(self.progress).parse(files, parse, types, by_lines=by_lines).collect())
        single = sum(file.size for file in files) < _SMALL_BYTES
        contents, copies = user_files.contents(self.spark, self.files, files, by_lines=by_lines)
        return self.rows(contents, single=single).map(functools.partial(user_files.parsed, parse, copies), types)

    def as_source(self, rows: Rows, size: int) -> Source:
        assert isinstance(rows, SparkRows)
        return SparkSource(rows, size, lambda: self.cores)

    def table(self, table: pa.Table | Batch) -> Rows:
        return self.rows(as_frame(self.spark, pa.table(table)), single=table.nbytes < _SMALL_BYTES)

    def numbers(self, count: int) -> Rows:
        return self.rows(self.spark.range(count, numPartitions=count).toDF("number"), single=count == 1)

    def rows(self, frame: DataFrame, *, single: bool = False) -> SparkRows:
        return SparkRows.of(frame, self._persist, single=single)

    def source(self, frame: DataFrame, size: int = 0) -> Source:
        return self.as_source(self.rows(frame), size)

    @staticmethod
    def frozen(rows: Rows) -> DataFrame:
        """Return rows as a DataFrame that outlasts the engine."""
        assert isinstance(rows, SparkRows)
        return frozen(rows.frame)

    def share(self, value: T) -> Shared[T]:
        return sharing.share(self.spark, value)

    @property
    def files(self) -> TaskFiles:
        return SparkTaskFiles(self.spark, self._persist, self._cleanup)

    def cogroup(self, sides: Sequence[Blocks], tasks: Sequence[Sequence[int]], work: MeetingWork, types: Types) -> Rows:
        """One shuffle of whole blocks, with a partition for each task."""
        entries = [(number, side, block) for number, task in enumerate(tasks) for side, block in enumerate(task)]
        plan = pa.table([pa.array(each, INT) for each in zip(*entries, strict=True)], ["task", "side", "block"])
        numbered = (blocks.withColumn("side", sf.lit(side)) for side, blocks in enumerate(sides))
        stacked = functools.reduce(lambda one, other: one.union(other), numbered)
        sent = stacked.join(sf.broadcast(as_frame(self.spark, plan)), ["side", "block"])
        side_count = len(sides)

        def run(number: int, batch: Batch) -> Iterator[Columns]:
            blocks = dict(zip(batch["side"].to_pylist(), map(unpack, batch["payload"]), strict=True))
            yield from work(number, [blocks.get(side) for side in range(side_count)])

        return self.rows(sent).group("task", len(tasks), run, types)

    def each(self, tasks: Sequence[Callable[[], T]]) -> Generator[tuple[int, T], None, None]:
        spark = self.spark
        jobs = self._jobs

        def job(task: Callable[[], T]) -> T:
            one = spark.range(1, numPartitions=1)
            rows = map_parts(one, lambda ones: ({"out": [pickle.dumps(task())]} for _ in ones), {"out": pa.binary()})
            with jobs.claimed():
                return pickle.loads(rows.collect()[0].out)

        with thread_pool(_MOST_WAITING) as pool:
            numbers = {pool.submit(job, task): number for number, task in enumerate(tasks)}
            for done in as_completed(numbers):
                yield numbers[done], done.result()

    def shards(self, rows: Rows, count: int, make: Callable[[Batch], T]) -> Shards[T]:
        """A single shard comes to the driver."""
        assert isinstance(rows, SparkRows)
        return super().shards(rows, 1, make) if count == 1 else SparkShards.form(rows, count, make, self._store)

    def load_shards(self, place: Place, count: int) -> Shards[Any]:
        return SparkShards.load(self.spark, place, count, self._store)

    @contextmanager
    def runner(
        self, rows: Rows, count: int, make: Callable[[Batch], Any], *, here: bool
    ) -> Iterator[tuple[Runner, list[int]]]:
        if here:
            with super().runner(rows, count, make, here=True) as local:
                yield local
            return
        with self.stage("Forming shards"):
            blocks = rows.blocks("key", count)
            runner = SparkRunner(blocks, count, self.cores, make)
            self._release(runner.slots)
            blocks.unpersist()
        with one_blas_thread():
            yield runner, runner.shards
        runner.slots.unpersist()

    @functools.cached_property
    def _store(self) -> Store:
        beside = self._scratch_beside()
        folder = self._cleanup.enter_context(Draft(beside)).place if beside else None
        return self._cleanup.enter_context(Store(folder, self.cancel))

    def _persist(self, frame: DataFrame) -> DataFrame:
        """Spark may merge the frame's small partitions, which else cost a Python task each."""
        with _configuring:
            before = self.spark.conf.get(_MERGE_CACHED)
            self.spark.conf.set(_MERGE_CACHED, "true")
            try:
                self._release(frame.persist())
            finally:
                self.spark.conf.set(_MERGE_CACHED, str(before))
        return frame

    def _release(self, frame: DataFrame) -> None:
        self._cleanup.callback(frame.unpersist)


def _watch(jobs: Jobs, update: Update, finished: threading.Event) -> None:
    with suppress(Exception):  # a Connect client sees no tasks, and a failing JVM is reported by the job itself
        while not finished.wait(1.0):
            done, total = jobs.progress()
            if total:
                update(done, total)
