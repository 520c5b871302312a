"""Which engine a command runs on."""

import gzip
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.documents.inputs import read_documents
from swmd_spark.engine import local
from swmd_spark.engine.choosing import starts_on_spark
from swmd_spark.errors import InputError, NeedsSpark
from swmd_spark.progress import Progress
from swmd_spark.settings.commands import TrainOptions
from tests.commands import in_new_process, write_parquet
from tests.toy import RAW, SKY, write_vectors


@pytest.fixture(autouse=True)
def _plain_surroundings(monkeypatch):
    for name in ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def pair(tmp_path):
    documents = write_parquet(tmp_path / "d.parquet", id=[1, 2], text=["sun", "moon"])
    return {"input": documents, "vectors": write_vectors(tmp_path / "v", SKY), **RAW}


def test_a_small_job_needs_no_java_and_imports_nothing_heavy(pair, tmp_path):
    heavy = "{'pyspark', 'pandas', 'sklearn', 'matplotlib', 'huggingface_hub'}"
    script = (
        f"import atexit, sys; atexit.register(lambda: print(sorted({heavy} & sys.modules.keys()))); "
        "from swmd_spark.app.cli import main; main('distances')"
    )
    env = os.environ | {"JAVA_HOME": str(tmp_path / "none")}
    result = in_new_process(
        "distances", launcher=[sys.executable, "-c", script], env=env, where="id > 0", output=tmp_path / "out", **pair
    ).checked()
    assert (result.summary["engine"], result.rows("distances", "distance")) == ("local", [(5,)])
    assert result.out.endswith("[]\n")


@pytest.mark.parametrize("options", [{"master": "yarn"}, {"conf": ("a=b",)}, {"gradients": "executors"}])
def test_an_option_of_sparks_asks_for_it(options):
    assert starts_on_spark(TrainOptions(input="i", output="o", **options))
    with pytest.raises(InputError, match="is for Spark"):
        starts_on_spark(TrainOptions(input="i", output="o", engine="local", **options))


@pytest.mark.parametrize("name", ["PYSPARK_GATEWAY_PORT", "HADOOP_CONF_DIR", "SPARK_CONF_DIR", "SPARK_REMOTE"])
def test_so_do_surroundings_that_may_name_a_cluster(monkeypatch, name):
    assert not starts_on_spark(TrainOptions(input="i", output="o"))
    monkeypatch.setenv(name, "x")
    assert starts_on_spark(TrainOptions(input="i", output="o"))
    assert not starts_on_spark(TrainOptions(input="i", output="o", engine="local"))


@pytest.mark.parametrize("name", ["d.parquet", "d.csv.gz"])
def test_an_input_is_too_large_by_what_it_holds_once_decompressed(tmp_path, monkeypatch, name):
    path = tmp_path / name
    text = "sun moon " * 100
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress("".join(["id,text\n", *(f"{n},{text}\n" for n in range(300))]).encode()))
    else:
        pq.write_table(pa.table({"id": range(300), "text": [text] * 300}), path)  # which stores the text once
    options = TrainOptions(input=str(path), output="o")

    def read(limit):
        monkeypatch.setattr(local, "MOST_LOCAL_BYTES", limit)
        with local.LocalEngine(Progress(), on_trial=True) as engine:
            return read_documents(engine, "input", str(path), None, options)

    read(300_000)
    assert path.stat().st_size < 50_000
    with pytest.raises(NeedsSpark):
        read(50_000)


@pytest.mark.parametrize("error", [MemoryError(), pa.ArrowMemoryError("malloc of size 64 failed")])
def test_running_out_of_memory_is_not_called_a_damaged_file(locally, pair, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", fail)
    result = locally.attempt("distances", **pair)
    assert result.status == 1
    assert "ran out of memory" in result.err


def test_a_job_moves_to_spark_for_a_filter_or_a_large_input(on_spark, pair, monkeypatch):
    filtered = on_spark("distances", engine="auto", where="abs(id) > 0", **pair)
    assert (filtered.summary["engine"], "The filter 'abs(id) > 0' needs Spark" in filtered.err) == ("spark", True)
    monkeypatch.setattr(local, "MOST_LOCAL_BYTES", 100)
    assert on_spark("distances", engine="auto", **pair).summary["engine"] == "spark"
    assert on_spark("distances", engine="local", **pair).summary["engine"] == "local"
