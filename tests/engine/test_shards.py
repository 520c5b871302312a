import tracemalloc

import numpy as np
from pyspark.sql import functions as sf

from swmd_spark.engine.rows import conformed
from swmd_spark.engine.spark import shards as module
from swmd_spark.engine.spark.rows import SparkRows
from swmd_spark.engine.spark.shards import SparkShards, Store
from swmd_spark.io.places import LocalPlace


def formed(spark, store, count):
    """Shards of the numbers below 20. Shard 1 is empty."""
    rows = SparkRows.of(spark.range(20).toDF("key").where(sf.col("key") % count != 1), persist=None)
    return SparkShards.form(rows, count, lambda batch: np.sort(batch["key"]), store)


def cached(spark):
    return spark.sparkContext._jsc.getPersistentRDDs().size()


def test_reports_are_added_in_the_order_of_the_shards(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "FAN_IN", 2)
    with Store(LocalPlace(tmp_path), cancel=None) as store:
        report = formed(spark, store, 5).total(lambda values: [(values[0], np.arange(400_000))])  # of several pieces
    assert [first for first, _ in report] == [0, 2, 3, 4]
    assert all(np.array_equal(large, np.arange(400_000)) for _, large in report)


def test_a_worker_keeps_nothing_of_the_shards_that_it_has_sent():
    shard = np.zeros(1 << 20)
    tracemalloc.start()
    try:
        for _ in range(3):
            batches = conformed(module._pack(0, shard, is_report=False), module._TYPES)
            assert sum(batch.nbytes for batch in batches) > shard.nbytes
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < shard.nbytes


def test_lineage_is_cut_and_only_what_live_shards_need_is_kept(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CHECKPOINT_STEPS", 2)
    before = cached(spark)
    with Store(LocalPlace(tmp_path), cancel=None) as store:
        first = latest = formed(spark, store, 3)
        start, rows = sum(n for n in range(20) if n % 3 != 1), 13
        for step in range(1, 6):
            latest, total = latest.map(lambda values: (values + 1, (values + 1).sum()))
            assert total == start + rows * step
        assert latest.frame._jdf.queryExecution().logical().toString().count("MapInArrow") == 1
        assert sorted(folder.name for folder in tmp_path.iterdir()) == ["checkpoint-0", "checkpoint-2"]
        assert cached(spark) == before + 1

        spark.catalog.clearCache()  # as if every executor were lost
        assert latest.total(np.sum) == start + rows * 5
        assert first.total(np.sum) == start
    assert not list(tmp_path.iterdir())
