"""The engine in a session, a process or a cluster that is somebody else's."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyspark.sql import functions as sf

from swmd_spark.columns import LONG
from swmd_spark.engine.spark.capacity import awaited_cores
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.engine.spark.rows import map_parts
from swmd_spark.engine.spark.versions import partition_keys
from swmd_spark.progress import Progress
from tests.servers import wait_for

DYNAMIC = {"dynamicAllocation.enabled": "true", "executor.cores": "4"}


@pytest.mark.parametrize(
    ("settings", "cores"),
    [
        ({}, 0),
        ({"executor.instances": "3", "executor.cores": "4", "task.cpus": "2"}, 6),
        ({"cores.max": "10"}, 10),
        (DYNAMIC | {"dynamicAllocation.maxExecutors": "5"}, 20),
        (DYNAMIC | {"cores.max": "12"}, 12),
        (DYNAMIC, 64),
        (DYNAMIC | {"default.parallelism": "7"}, 0),
    ],
)
def test_work_is_cut_for_the_executors_that_are_yet_to_come(settings, cores):
    assert awaited_cores(lambda key: settings.get(key.removeprefix("spark."))) == cores


def test_each_key_hashes_to_its_partition(spark):
    keys = [(count, index, key) for count in (1, 2, 7, 200) for index, key in enumerate(partition_keys(count))]
    rows = spark.createDataFrame(keys, "count int, index int, key int").coalesce(1)
    assert rows.where(sf.pmod(sf.hash("key"), "count") == sf.col("index")).count() == 210


def test_a_failure_cancels_the_engines_jobs_and_no_others(spark, tmp_path):
    def wait_in(name):
        def work(batches):
            (tmp_path / name).touch()
            while not (tmp_path / "go").exists():
                time.sleep(0.02)
            yield from batches

        return map_parts(spark.range(1, numPartitions=1), work, {"id": LONG}).collect()

    def own_job(engine):
        with engine._jobs.claimed():
            return wait_in("own")

    with ThreadPoolExecutor(2) as pool:
        try:
            with pytest.raises(KeyboardInterrupt), SparkEngine(Progress(), spark) as engine:
                other, own = pool.submit(wait_in, "other"), pool.submit(own_job, engine)
                wait_for(lambda: (tmp_path / "own").exists() and (tmp_path / "other").exists(), "both tasks")
                assert len(spark.sparkContext.getJobTags()) == 1
                raise KeyboardInterrupt
            assert "cancelled" in str(own.exception(60))
        finally:
            (tmp_path / "go").touch()
        assert len(other.result()) == 1
    assert not spark.sparkContext.getJobTags()


@pytest.fixture
def checkpoints(spark, tmp_path):
    spark.sparkContext.setCheckpointDir(str(tmp_path))
    yield tmp_path
    spark.sparkContext._jsc.sc().setCheckpointDir(None)


def test_reliable_checkpoints_are_removed(spark, checkpoints):
    with SparkEngine(Progress(), spark) as engine:
        assert engine.shards(engine.numbers(2).select(key="number"), 2, len).total(int) == 2
        assert list(checkpoints.rglob("*.parquet"))
        derived = engine.frozen(engine.numbers(2)).where("number = 1")
    spark._jvm.System.gc()
    assert derived.count() == 1
    assert [path.name[:4] for path in checkpoints.glob("*/*")] == ["rdd-"]
    del derived

    def is_removed():
        gc.collect()
        spark._jvm.System.gc()
        time.sleep(0.2)
        return not list(checkpoints.glob("*/*"))

    wait_for(is_removed, "the cleaner", 60)


def test_hadoop_settings_of_the_session_reach_the_driver(spark, tmp_path):
    (tmp_path / "words.txt").write_text("sun")
    key = "fs.viewfs.mounttable.session.link./data"
    spark.conf.set(key, tmp_path.as_uri())
    try:
        with SparkEngine(Progress(), spark) as engine:
            assert engine.locate("viewfs://session/data/words.txt").read() == b"sun"
    finally:
        spark.conf.unset(key)


def test_a_folder_on_hadoop_takes_the_mode_of_another(spark, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old").chmod(0o750)
    key = "fs.viewfs.mounttable.modes.link./data"
    spark.conf.set(key, tmp_path.as_uri())
    try:
        root = HadoopPlace(spark, "viewfs://modes/data")
        (root / "new").make_folder_like(root / "old")
    finally:
        spark.conf.unset(key)
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o750


def test_columns_of_any_name_are_selected(spark):
    names = ["a.b", "c`d", "${price}", "rows", "Review Text"]
    with SparkEngine(Progress(), spark) as engine:
        rows = engine.table(pa.table([[number] for number in range(len(names))], names))
        assert rows.drop("${price}").collect().to_pylist() == [{"a.b": 0, "c`d": 1, "rows": 3, "Review Text": 4}]
        assert rows.select(price="${price}").collect().to_pylist() == [{"price": 2}]


def test_a_command_says_what_it_cannot_set_in_a_running_session(on_spark, tmp_path):
    conf = ["spark.driver.memory=7g", "spark.sql.shuffle.partitions=2"]
    result = on_spark.attempt("train-sparse", input="table:absent", conf=conf)
    assert "cannot set spark.driver.memory. " in " ".join(result.err.split())
