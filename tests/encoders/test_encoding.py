import numpy as np

from swmd_spark.encoders import encoding
from swmd_spark.encoders.hub import find_files
from swmd_spark.encoders.inference import encode
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.progress import Progress
from tests.encoders.test_bert import write_bert


def by_row(parts):
    return {row: vector for rows, vectors in parts for row, vector in zip(rows, vectors, strict=True)}


def test_executors_encode_in_int8_as_the_driver_does(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(SparkEngine, "in_process", False)
    monkeypatch.setattr(encoding, "_ROWS_A_TASK", 3)
    files = find_files(str(write_bert(tmp_path)))
    rows = [(number,) * (1 + number % 3) for number in range(20)]
    here = by_row(encode(files, rows))
    there = by_row(encoding.encode_on(SparkEngine(Progress(), spark), files, rows))
    assert sorted(there) == rows
    np.testing.assert_array_equal([there[row] for row in rows], [here[row] for row in rows])
