"""A `Runner` on Spark. Shards stay on the executors, and each call is one job that takes tasks to them."""

import math
import pickle
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from swmd_spark.columns import INT, Batch, Columns
from swmd_spark.engine.sharding import Task
from swmd_spark.engine.spark.rows import map_parts, unpack
from swmd_spark.engine.spark.versions import dealt

_WARM_SHARDS = 2  # kept decoded in each Python worker
_warm: dict[tuple[str, int], Any] = {}


def _warm_shard(job: str, number: int, payload: pa.Scalar, make: Callable[[Batch], Any]) -> Any:
    shard = _warm.pop((job, number), None) or make(unpack(payload))
    _warm[job, number] = shard
    if len(_warm) > _WARM_SHARDS:
        del _warm[next(iter(_warm))]
    return shard


class SparkRunner:
    """Few shards are copied, so that every core has one to work on."""

    def __init__(self, blocks: DataFrame, count: int, cores: int, make: Callable[[Batch], Any]) -> None:
        self._copies = math.ceil(cores / count)
        self._job = uuid.uuid4().hex
        self._make = make
        first = sf.col("block") * self._copies
        slots = blocks.withColumn("slot", sf.explode(sf.sequence(first, first + (self._copies - 1))))
        self.slots = dealt(slots, cores, sf.col("slot")).persist()
        self.shards = sorted({row.block for row in self.slots.select("block").collect()})

    def __call__(self, tasks: Sequence[Task]) -> list[Any]:
        by_slot = defaultdict(list)
        assigned = Counter[int]()  # tasks so far, by shard
        for number, task in enumerate(tasks):
            copy = assigned[task.shard] % self._copies
            by_slot[task.shard * self._copies + copy].append((number, task.work))
            assigned[task.shard] += 1
        job = self._job  # `work` must not hold `self`, whose DataFrame cannot be pickled
        make = self._make

        def work(batches: Iterator[Batch]) -> Iterator[Columns]:
            for batch in batches:
                for block, payload, slot in zip(batch["block"], batch["payload"], batch["slot"], strict=True):
                    shard = _warm_shard(job, block.as_py(), payload, make)
                    for number, compute in by_slot[slot.as_py()]:
                        yield {"task": [number], "result": [pickle.dumps(compute(shard))]}

        wanted = self.slots.where(sf.col("slot").isin(list(by_slot)))
        rows = map_parts(wanted, work, {"task": INT, "result": pa.binary()}).collect()
        return [pickle.loads(row.result) for row in sorted(rows, key=lambda row: row.task)]
