"""Inputs, vectors, models, indexes and outputs on a Hadoop file system that is reached over the network."""

import pyarrow.parquet as pq
import pytest

from swmd_spark.engine.spark import whole_files
from tests.sftp import sftp_server
from tests.toy import RAW, SKY, write_vectors


@pytest.fixture
def remote(spark, tmp_path):
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    with sftp_server(tmp_path) as (uri, settings):
        for key, value in settings.items():
            hadoop.set(key, value)
        yield uri


@pytest.mark.slow
def test_over_sftp(on_spark, remote, tmp_path, monkeypatch):
    write_vectors(tmp_path / "sky.vec", SKY)
    (tmp_path / "day 1.csv").write_text("id,text,label\n1,sun,hot\n2,moon,cold\n")
    (tmp_path / "day 2.jsonl").write_text('{"id": "3", "text": "star"}\n')
    first, second, model, index = (f"{remote}/{name}" for name in ("day 1.csv", "*.jsonl", "model", "index"))
    on_spark("train", input=first, vectors=f"{remote}/sky.vec", method="wmd", output=model, **RAW)
    for documents in (first, second):
        on_spark("index", input=documents, model=model, output=index, append=True)
    on_spark("index", compact=True, output=index)
    (tmp_path / "day 3.csv").write_text("id,text\n2,rain\n")
    on_spark("index", input=f"{remote}/day 3.csv", output=index, upsert=True)
    for k, sent in ((1, 1 << 20), (3, 0)):  # the blocks go through the driver, and then tasks read them
        monkeypatch.setattr(whole_files, "SENT_REMOTE_BYTES", sent)
        on_spark("neighbors", queries=second, index=index, k=k, output=f"{remote}/near", overwrite=True)

    found = pq.read_table(tmp_path / "near/neighbors").to_pydict()
    assert (found["neighbor_id"], found["distance"]) == (["3", "2", "1"], pytest.approx([0, 45**0.5, 10]))
    assert not list(tmp_path.glob(".*"))
