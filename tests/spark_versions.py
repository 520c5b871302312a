"""What `scripts/spark-versions` runs on each Spark. The `swmd` fixture requires the local engine's results."""

import datetime
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow.parquet as pq
import pytest

from swmd_spark import SupervisedWMDModel, local
from swmd_spark.search import corpus
from tests.commands import flags, in_new_process, write_parquet
from tests.outputs import assert_same_output
from tests.servers import ROOT, SPARK_HOME, spark_environment
from tests.toy import topic_documents, write_topics

STEPS = {"steps": 2, "patience": 0, "temperature": 3}
SPARSE = {"l1": 0.01, "l2": 1, "group_strength": 0.01, "max_iterations": 2}


@pytest.fixture(autouse=True)
def _on_the_spark_that_was_asked_for(spark):
    assert spark.version.startswith(os.environ.get("SWMD_TEST_SPARK", ""))


@pytest.fixture
def documents(tmp_path):
    return write_topics(tmp_path / "documents.parquet", 60)


def test_a_short_run(swmd, spark, vectors, documents, tmp_path):
    """This meets every branch of the adapter."""
    model = swmd("train", input=documents, vectors=vectors, **STEPS).folder
    swmd("train-sparse", input=documents, shards=3, **SPARSE | {"max_iterations": 1})
    texts = ["seanew filler1", "art1 law2 art3", "zebra", None]
    rows = spark.createDataFrame([(text,) for text in texts], "text string").coalesce(1)
    labelled = SupervisedWMDModel.load(model).transform(rows).collect()
    with pytest.warns(UserWarning, match="no known word"):
        expected = local.SupervisedWMD.load(model).predict_proba(texts)
    np.testing.assert_allclose([row.probability.toArray() for row in labelled], expected, atol=1e-6)


def test_a_blend_scores_and_explains_text_files(swmd, vectors, documents, tmp_path):
    model = swmd("train", input=documents, vectors=vectors, method="blend", **STEPS).folder
    new = topic_documents(9, seed=1).to_pandas()
    new.to_csv(tmp_path / "new.csv", index=False)
    new.to_json(tmp_path / "new.jsonl", orient="records", lines=True)
    swmd("evaluate", model=model, input=tmp_path / "new.csv")
    swmd("predict", model=model, input=tmp_path / "new.jsonl", where="label <> 'art'")
    swmd("explain", model=model, input=tmp_path / "new.csv")


def test_gradients_on_the_executors(on_spark, locally, vectors, documents, tmp_path):
    options = {"input": documents, "vectors": vectors, **STEPS}
    there = on_spark("train", gradients="executors", output=tmp_path / "there", **options)
    assert_same_output(locally("train", **options).folder, there.folder)


def test_an_index_is_searched_in_blocks(swmd, monkeypatch, vectors, documents, tmp_path):
    more, index = write_topics(tmp_path / "more.parquet", 9, seed=1), tmp_path / "index"
    swmd("index", input=documents, vectors=vectors, output=index)
    swmd("index", input=more, append=True, output=index)
    monkeypatch.setattr(corpus, "BLOCK_WORDS", 150)
    monkeypatch.setattr(corpus, "PORTABLE_WORDS", 0)
    assert len(swmd("neighbors", queries=more, index=index, k=3).table("neighbors")) == 27


@pytest.mark.parametrize(
    "ids",
    [
        [datetime.datetime(2020, 1, day, tzinfo=datetime.UTC) for day in (1, 2, 3)],
        [datetime.datetime(2020, 1, day) for day in (1, 2, 3)],
        [Decimal("1.5"), Decimal("2.5"), Decimal("3.0")],
    ],
    ids=["instants", "local times", "decimals"],
)
def test_ids_and_labels_keep_their_types(swmd, spark, vectors, ids, tmp_path):
    path = write_parquet(tmp_path / "d.parquet", id=ids, text=["art1", "law1 sea2", "art2"], label=[*ids[:2], ids[0]])
    assert swmd("distances", input=path, vectors=vectors).rows("distances", "left_id")[0] == (ids[0],)
    model = SupervisedWMDModel.load(swmd("train", input=path, vectors=vectors, method="wmd", k=1).folder)
    assert model.transform(spark.read.parquet(str(path))).where("prediction = label").count() == 3


def test_bad_input_is_refused(swmd, on_spark, vectors, documents, tmp_path):
    assert "not a valid SQL" in on_spark.refusal("distances", input=documents, vectors=vectors, where="nothing = 1")
    (tmp_path / "cut.parquet").write_bytes(documents.read_bytes()[:-9])
    assert "cut.parquet" in swmd.refusal("distances", input=tmp_path / "cut.parquet", vectors=vectors)


def test_a_command_starts_its_own_spark(locally, vectors, documents, tmp_path):
    options, env = {"input": documents, "vectors": vectors}, spark_environment()
    there = in_new_process("distances", env=env, engine="spark", output=tmp_path / "own", **options).checked()
    assert there.summary["versions"]["spark"].startswith(os.environ.get("SWMD_TEST_SPARK", ""))
    assert_same_output(locally("distances", **options).folder, there.folder)


CONNECTORS = (
    "io.delta:delta-spark_2.12:3.3.2",
    "io.delta:delta-storage:3.3.2",
    "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.9.2",
)
LAKEHOUSE = """
import sys
from pyspark.sql import SparkSession
from swmd_spark.app.cli import run

sys.modules["deltalake"] = None
folder, vectors = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
rows = "SELECT * FROM VALUES (1, 'art1', 1), (2, 'art2', 1), (3, 'law1', 1), (4, 'sea1', 2) AS rows(id, text, day)"
for table, kind in ((f"delta.`{folder}/table`", "delta"), ("ice.db.tickets", "iceberg")):
    spark.sql(f"CREATE TABLE {table} USING {kind} PARTITIONED BY (day) AS {rows}")
    spark.sql(f"DELETE FROM {table} WHERE id = 2")
inputs = {"delta": f"{folder}/table/day=1", "iceberg": "table:ice.db.tickets", "path": f"{folder}/ice/db/tickets/data"}
for name, given in inputs.items():
    run(["index", "--engine", "spark", "--input", given, "--vectors", vectors, "--output", f"{folder}/{name}"])
"""


@pytest.mark.skipif(not os.environ.get("SWMD_TEST_SPARK", "").startswith("3.5"), reason="these connectors are for 3.5")
def test_deleted_rows_stay_deleted_through_sparks_connectors(vectors, tmp_path):
    jars = ROOT / "build/connectors"
    for artifact in CONNECTORS:
        fetch = ["mvn", "-B", "-q", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={jars}"]
        subprocess.run(fetch, cwd=tmp_path, check=True)
    conf = {
        "spark.driver.extraClassPath": jars / "*",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.properties.defaults.enableDeletionVectors": "true",
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": tmp_path / "ice",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
    }
    (program := tmp_path / "job.py").write_text(LAKEHOUSE)
    line = [SPARK_HOME / "bin/spark-submit", *flags(conf=[f"{key}={value}" for key, value in conf.items()]), program]
    env = spark_environment(PYSPARK_PYTHON=sys.executable)
    done = subprocess.run([*line, tmp_path, vectors], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "an Iceberg table" in done.stdout + done.stderr, done.stdout[-4000:] + done.stderr[-4000:]
    for name, ids in (("delta", [1, 3]), ("iceberg", [1, 3, 4])):
        assert sorted(pq.read_table(tmp_path / name / "documents")["id"].to_pylist()) == ids
