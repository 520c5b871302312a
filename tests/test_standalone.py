"""spark-submit to a real standalone master, whose workers get the project only from the shipped archive."""

import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from swmd_spark import local
from swmd_spark.engine.spark.session import LIGHT_JVM
from tests.commands import flags, in_new_process
from tests.servers import ROOT, SPARK_HOME, can_mount, spark_environment, standalone
from tests.toy import topic_documents, topic_vectors, write_topics, write_vectors

pytestmark = pytest.mark.slow
LEARNING = {"steps": 8, "patience": 0, "temperature": 3, "seed": 5}
SPARSE = {"l1": 0.01, "l2": 1, "group_strength": 0.01, "shards": 2, "max_iterations": 9}
LAKE = "viewfs://lake/data"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """The driver's own disk."""
    folder = tmp_path_factory.mktemp("driver")
    write_vectors(folder / "vectors", topic_vectors())
    in_new_process("pack", output=folder / "environment.tar.gz").checked()
    return folder


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """What the cluster's default file system holds."""
    folder = tmp_path_factory.mktemp("shared")
    write_topics(folder / "train.parquet", 150)
    topic_documents(12, seed=1).to_pandas().to_csv(folder / "new day.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    return tmp_path_factory.mktemp("cluster")


@pytest.fixture(scope="module")
def submit(own, shared, cluster):
    conf = {
        "spark.pyspark.python": "./swmd/bin/python",
        "spark.pyspark.driver.python": sys.executable,
        "spark.executor.cores": 1,
        "spark.executor.memory": "1g",
        "spark.executor.extraJavaOptions": LIGHT_JVM,
        "spark.driver.extraJavaOptions": LIGHT_JVM,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": 2,
        "spark.sql.codegen.wholeStage": "false",
        "spark.ui.enabled": "false",
        "spark.hadoop.fs.viewfs.mounttable.lake.link./data": shared.as_uri(),
    }
    with standalone(cluster, hidden=[own, *{sys.prefix} - {sys.base_prefix}, ROOT]) as url:
        start = [SPARK_HOME / "bin/spark-submit", "--master", url, "--properties-file", ROOT / "conf/spark.properties"]
        start += ["--load-spark-defaults", "--archives", f"{own}/environment.tar.gz#swmd"]
        start += [part for key, value in conf.items() for part in ("--conf", f"{key}={value}")]
        env = spark_environment(TMPDIR=own)
        yield lambda *arguments: subprocess.run(
            list(map(str, [*start, *arguments])), env=env, capture_output=True, text=True
        )


def test_the_cluster_learns_the_model_that_the_driver_does(submit, locally, own, shared, cluster):
    here = locally("train", input=shared / "train.parquet", vectors=own / "vectors", **LEARNING)
    lake = {"input": f"{LAKE}/train.parquet", "output": f"{LAKE}/model"}
    done = submit(ROOT / "jobs/train.py", *flags(vectors=own / "vectors", **lake, **LEARNING))
    assert done.returncode == 0, done.stdout + done.stderr

    there = json.loads((shared / "model/summary.json").read_text())
    assert (there["convergence"]["gradients"], there["vote"]) == ("executors", here.summary["vote"])
    for name, column in (("projection", "vector"), ("word_weights", "weight")):
        values = [pq.read_table(folder / name)[column].to_pylist() for folder in (here.folder, shared / "model")]
        np.testing.assert_allclose(*values, rtol=1e-5)
    for worker in ("one", "two"):  # both ran tasks, and neither had to compile
        (shipped,) = (cluster / worker).glob("app-*/*/swmd/packages/swmd_spark/kernels/compiled")
        (used,) = (cluster / f"{worker}-cache").glob("kernels/*")
        assert {path.name for path in used.glob("*.nb?")} == {path.name for path in shipped.iterdir()}


@pytest.fixture(scope="module")
def more_jobs(submit, own, shared):
    """Run three commands in one application, because unpacking the archive takes longer than they do."""
    rows = topic_documents(60).to_pydict()
    local.SupervisedWMD(method="wmd", vectors=own / "vectors").fit(rows["text"], rows["label"]).save(own / "model")
    scoring = {"model": own / "model", "input": f"{LAKE}/new day.csv"}
    commands = [
        ["train-sparse", *flags(input=f"{LAKE}/train.parquet", output=f"{LAKE}/sparse", **SPARSE)],
        ["predict", *flags(output=f"{LAKE}/labels", **scoring)],
        ["predict", *flags(output=own / "lost", **scoring)],
    ]
    (own / "jobs.py").write_text(
        "from pyspark.sql import SparkSession\n"
        "from swmd_spark.app.cli import run\n"
        "SparkSession.builder.config('spark.sql.shuffle.partitions', 2).getOrCreate().sparkContext.setLogLevel('OFF')\n"
        f"for command in {commands!r}: run(command)\n"
    )
    done = submit(own / "jobs.py")
    return done.stdout + done.stderr


def test_the_cluster_fits_the_sparse_model_that_one_machine_does(more_jobs, locally, shared):
    assert (shared / "sparse").exists(), more_jobs
    expected = locally("train-sparse", input=shared / "train.parquet", **SPARSE).table("word_weights")
    assert pq.read_table(shared / "sparse/word_weights") == expected


def test_a_model_on_the_drivers_disk_reaches_the_executors(more_jobs, locally, own, shared):
    expected = locally("predict", model=own / "model", input=shared / "new day.csv").table("predictions")
    assert pq.read_table(shared / "labels/predictions").to_pylist() == expected.to_pylist()


@pytest.mark.skipif(not can_mount(), reason="without mount namespaces, the workers can see the driver's disk")
def test_an_output_on_the_drivers_disk_is_refused(more_jobs, own):
    assert "wrote 12 rows, and 0 arrived on the driver's disk" in more_jobs
    assert not (own / "lost").exists()
