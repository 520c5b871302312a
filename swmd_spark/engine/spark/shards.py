"""`Shards` on Spark: each value is a partition of a DataFrame, and each map and reduce is one job.

A value is pickled and cut into rows, so that no row strains the JVM. Each step's frame is cached on disk, and every few
steps one is written to Parquet and read back. That keeps the lineage short, and a lost executor costs only the steps
since then. Shards that are saved for a later run hold plain data instead of pickles.
"""

import itertools
import math
import pickle
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf

from swmd_spark.columns import INT, Batch, Columns
from swmd_spark.engine.sharding import Shards, add_reports
from swmd_spark.engine.spark.rows import SparkRows, map_parts
from swmd_spark.engine.spark.tables import frozen, read_frame, write_frame
from swmd_spark.engine.spark.versions import dealt, to_arrow
from swmd_spark.io import values as plain
from swmd_spark.io.places import Place

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

CHECKPOINT_STEPS = 8
FAN_IN = 8  # the most reports that one task, or the driver, adds up
_STORAGE = StorageLevel.DISK_ONLY  # each step's frame is read once, and in memory would only fill the JVM's heap
_PIECE_BYTES = 1 << 20
_TYPES = {"shard": INT, "is_report": pa.bool_(), "position": INT, "piece": pa.binary()}
_SCHEMA = "shard int, is_report boolean, position int, piece binary"
_PARQUET_OPTIONS = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.block.size": str(16 << 20),
    "parquet.page.size.row.check.min": "4",
}


class Store:
    """The cached frames and the checkpoints of a job. Each is released once no shards need it."""

    def __init__(self, folder: Place | None, cancel: Callable[[], object]) -> None:
        """`folder` must be one that every executor can reach, and the caller removes it in the end.

        Without one, the checkpoints are Spark's own. After a failure, `cancel` stops the tasks that still write there.
        """
        self._folder = folder
        self._cancel = cancel
        self._numbers = itertools.count()
        self._releases: dict[weakref.ref[Any], Callable[[], object]] = {}

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None and self._folder is not None:
            self._cancel()
        self.sweep(everything=True)

    def cut(self, values: DataFrame, owner: object) -> DataFrame:
        """Return the same rows without their lineage, for as long as `owner` lasts."""
        if self._folder is None:
            return frozen(values)
        place = self._folder / f"checkpoint-{next(self._numbers)}"
        self.release_after(owner, place.delete)
        write_frame(values, place, _PARQUET_OPTIONS)
        return values.sparkSession.read.schema(_SCHEMA).parquet(place.pattern)

    def release_after(self, owner: object, release: Callable[[], object]) -> None:
        self._releases[weakref.ref(owner)] = release

    def sweep(self, everything: bool = False) -> None:
        """Release what has lost its owner. A finaliser cannot: it might run in the middle of a call to the JVM."""
        for owner in [owner for owner in self._releases if everything or owner() is None]:
            self._releases.pop(owner)()


class _Checkpoint:
    """Its folder lasts as long as shards that descend from it."""


@dataclass(frozen=True, eq=False)
class SparkShards(Shards[S]):
    frame: DataFrame  # one shard to a partition, some of which may be empty
    count: int
    store: Store
    checkpoint: _Checkpoint | None = None
    steps: int = 0  # since the checkpoint
    decode: Callable[[bytes], S] = pickle.loads

    @classmethod
    def form(cls, rows: SparkRows, count: int, make: Callable[[Batch], S], store: Store) -> "SparkShards[S]":
        values = rows.group("key", count, lambda shard, batch: _pack(shard, make(batch), is_report=False), _TYPES)
        return cls._checkpointed(values.frame, count, store)

    def map(self, step: Callable[[S], tuple[T, R]]) -> tuple[Shards[T], R]:
        decode = self.decode

        def work(batches: Iterator[Batch]) -> Iterator[Columns]:
            for shard, value in _unpack(batches, decode):
                value, report = step(value)
                yield from _pack(shard, value, is_report=False)
                yield from _pack(shard, report, is_report=True)

        self.store.sweep()
        frame = map_parts(self.frame, work, _TYPES).persist(_STORAGE)
        values = frame.where(~sf.col("is_report"))
        following: SparkShards[T] = SparkShards(values, self.count, self.store, self.checkpoint, self.steps + 1)
        self.store.release_after(following, frame.unpersist)
        report = _reduce(frame.where(sf.col("is_report")), self.count)
        if following.steps >= CHECKPOINT_STEPS:
            following = SparkShards._checkpointed(following.frame, self.count, self.store)
        return following, report

    def total(self, step: Callable[[S], R]) -> R:
        decode = self.decode

        def work(batches: Iterator[Batch]) -> Iterator[Columns]:
            for shard, value in _unpack(batches, decode):
                yield from _pack(shard, step(value), is_report=True)

        return _reduce(map_parts(self.frame, work, _TYPES), self.count)

    def save(self, place: Place) -> int:
        decode = self.decode

        def work(batches: Iterator[Batch]) -> Iterator[Columns]:
            for shard, value in _unpack(batches, decode):
                yield from _cut(shard, plain.dumps(value), is_report=False)

        write_frame(map_parts(self.frame, work, _TYPES), place, _PARQUET_OPTIONS)
        return self.count

    @classmethod
    def load(cls, spark: SparkSession, place: Place, count: int, store: Store) -> "SparkShards[Any]":
        """Copy saved shards into the store, so that they outlast `place`."""
        parts = [entry.place for name, entry in place.files() if name.endswith(".parquet")]
        return replace(cls._checkpointed(read_frame(spark, parts), count, store), decode=plain.loads)

    @classmethod
    def _checkpointed(cls, values: DataFrame, count: int, store: Store) -> "SparkShards[Any]":
        checkpoint = _Checkpoint()
        return cls(dealt(store.cut(values, checkpoint), count, sf.col("shard")), count, store, checkpoint)


def _pack(shard: int, value: object, *, is_report: bool) -> Iterator[Columns]:
    """Yield a value as rows of `_TYPES`."""
    return _cut(shard, pickle.dumps(value, protocol=5), is_report=is_report)


def _cut(shard: int, content: bytes, *, is_report: bool) -> Iterator[Columns]:
    for position, first in enumerate(range(0, len(content), _PIECE_BYTES)):
        piece = content[first : first + _PIECE_BYTES]  # a copy, since pyarrow never releases a memoryview in a list
        yield {"shard": [shard], "is_report": [is_report], "position": [position], "piece": [piece]}


def _unpack(batches: Iterator[Batch], decode: Callable[[bytes], Any] = pickle.loads) -> Iterator[tuple[int, Any]]:
    """Yield each shard's number and value, in order."""
    pieces: dict[int, dict[int, pa.Buffer]] = defaultdict(dict)
    for batch in batches:
        for shard, position, piece in zip(batch["shard"], batch["position"], batch["piece"], strict=True):
            pieces[shard.as_py()][position.as_py()] = piece.as_buffer()
    for shard in sorted(pieces):
        yield shard, decode(b"".join(piece for _, piece in sorted(pieces.pop(shard).items())))


def _reduce(reports: DataFrame, count: int) -> Any:
    """Add up reports in a fixed tree, so that the sum does not depend on which task ends first."""

    def work(batches: Iterator[Batch]) -> Iterator[Columns]:
        if received := dict(_unpack(batches)):
            yield from _pack(min(received) // FAN_IN, add_reports(received.values()), is_report=True)

    while count > FAN_IN:
        count = math.ceil(count / FAN_IN)
        reports = map_parts(dealt(reports, count, (sf.col("shard") / FAN_IN).cast("int")), work, _TYPES)
    return add_reports(report for _, report in _unpack(iter(to_arrow(reports).to_batches())))
