"""Both DAGs in real Airflow, whose tasks run spark-submit."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from swmd_spark.engine.spark.session import LIGHT_JVM
from tests.servers import ROOT, SPARK_HOME, spark_environment
from tests.toy import topic_documents, topic_vectors, write_vectors

AIRFLOW = ROOT / ".venv-airflow/bin/airflow"
TASKS = {"swmd_retrain": ("train", "evaluate", "promote"), "swmd_daily": ("predict", "neighbors", "index", "drift")}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not AIRFLOW.exists(), reason="Airflow is not installed; run scripts/airflow"),
]


def tickets(count, seed):
    return topic_documents(count, seed).rename_columns(["id", "body", "queue"])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, split, count, seed in (("old", "train", 90, 0), ("new", "test", 30, 1)):
        (folder / "labelled").mkdir(exist_ok=True)
        rows = tickets(count, seed).append_column("split", pa.array([split] * count))
        pq.write_table(rows, folder / f"labelled/{name}.parquet")
    for day, seed in ((1, 11), (2, 12), (3, 13), (3, 14)):
        rows = tickets(6, seed).drop_columns("queue").append_column("day", pa.array([f"2026-03-0{day}"] * 6))
        write_deltalake(folder / "incoming", rows, partition_by=["day"], mode="append")
    one_queue = tickets(120, 15).drop_columns("queue").take(list(range(0, 120, 3)))
    one_queue = one_queue.append_column("day", pa.array(["2026-03-04"] * 40))
    write_deltalake(folder / "incoming", one_queue, partition_by=["day"], mode="append")
    DeltaTable(folder / "incoming").delete("id LIKE 'd12%' OR id LIKE 'd14%'")  # their files stay
    return folder


@pytest.fixture(scope="module")
def vectors(data):
    return write_vectors(data / "vectors", topic_vectors())


@pytest.fixture(scope="module")
def run(tmp_path_factory, data, vectors):
    """Run a DAG for a day, with the example settings and small vectors. Return the log."""
    home = tmp_path_factory.mktemp("airflow")
    conf = shutil.copytree(ROOT / "conf", home / "conf")
    for name in ("train", "index"):
        (conf / f"{name}.toml").write_text(f'vectors = "{vectors}"\n' + (conf / f"{name}.toml").read_text())
    with (conf / "spark.properties").open("a") as properties:
        properties.write(f"spark.driver.extraJavaOptions {LIGHT_JVM}\nspark.ui.enabled false\n")
        properties.write("spark.python.daemon.module swmd_spark.engine.spark.daemon\nspark.sql.shuffle.partitions 1\n")
        properties.write(f"spark.sql.codegen.wholeStage false\nspark.pyspark.python {sys.executable}\n")
    (home / "cluster").mkdir()
    (data / "events").mkdir()
    (home / "cluster/spark-defaults.conf").write_text(
        f"spark.eventLog.enabled true\nspark.eventLog.dir {data}/events\n"
    )
    env = spark_environment(
        SPARK_CONF_DIR=home / "cluster",
        PATH=f"{SPARK_HOME / 'bin'}:{os.environ['PATH']}",
        AIRFLOW_HOME=home,
        AIRFLOW__CORE__DAGS_FOLDER=ROOT / "dags",
        AIRFLOW__CORE__LOAD_EXAMPLES=False,
        AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": "local[1]"}),
        AIRFLOW_VAR_SWMD_DATA=f"file://{data}",
        AIRFLOW_VAR_SWMD_CONF=conf,
    )
    subprocess.run([AIRFLOW, "db", "migrate"], env=env, check=True, capture_output=True)

    def run_dag(dag, day, failing=()):
        command = [AIRFLOW, "dags", "test", dag, day]
        log = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True).stdout
        with closing(sqlite3.connect(home / "airflow.db")) as database:
            latest = "SELECT run_id FROM dag_run WHERE dag_id = ? ORDER BY id DESC LIMIT 1"
            query = f"SELECT task_id, state, try_number FROM task_instance WHERE run_id = ({latest})"
            states = {task: (state, tries) for task, state, tries in database.execute(query, [dag])}
        assert states == {task: ("failed" if task in failing else "success", 1) for task in TASKS[dag]}, log[-10000:]
        return log

    return run_dag


def rows(data, pattern):
    return duckdb.execute("SELECT * FROM read_parquet(?) ORDER BY ALL", [str(data / pattern)]).fetchall()


@pytest.fixture(scope="module")
def retrained(run):
    run("swmd_retrain", "2026-03-01")


def test_a_model_is_trained_evaluated_and_promoted(retrained, data):
    scores, model = (
        json.loads((data / name / "summary.json").read_text()) for name in ("scores/day=2026-03-01", "model")
    )
    assert (model["counts"]["used"], scores["metrics"]["rows"]) == (90, 30)
    assert model["promotion"]["candidate_error"] == scores["metrics"]["error"] < 0.2


def test_the_clusters_own_defaults_apply(retrained, data):
    assert len(list((data / "events").glob("*local-*"))) >= 3


def test_a_day_is_labelled_matched_and_appended_and_a_rerun_changes_nothing(run, retrained, locally, data, vectors):
    earlier = {"input": data / "incoming/day=2026-03-01", "batch": "2026-03-01", "text_column": "body"}
    locally("index", output=data / "index", vectors=vectors, **earlier)
    assert run("swmd_daily", "2026-03-02").count("Nothing was written") == 3
    run("swmd_daily", "2026-03-03")

    def results():
        patterns = ("labels/day=*/predictions", "matches/day=*/neighbors", "index/**/documents")
        return [rows(data, f"{pattern}/*.parquet") for pattern in patterns]

    first = labels, matches, indexed = results()
    truth = tickets(6, 13).to_pydict()
    assert [row[0] for row in labels] == truth["id"]
    assert sum(row[1] == queue for row, queue in zip(labels, truth["queue"], strict=True)) >= 5
    assert [row[0] for row in indexed] == tickets(6, 11)["id"].to_pylist() + truth["id"]
    assert len(matches) == 6 * 5
    assert {(row[0][:3], row[1][:3]) for row in matches} == {("d13", "d11")}

    assert "Added 0 documents" in run("swmd_daily", "2026-03-03")
    assert results() == first

    assert "grew: it is predicted for" in run("swmd_daily", "2026-03-04", failing=["drift"])
    assert [len(now) - len(before) for now, before in zip(results(), first, strict=True)] == [40, 40 * 5, 40]
