from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.engine.spark import whole_files
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.io.places import LocalPlace
from swmd_spark.progress import Progress


@given(st.text("a1\n", max_size=30).map(str.encode), st.integers(0, 9))
def test_lines_and_their_separators_are_the_content(content, line_bytes):
    with mock.patch.object(whole_files, "_LINE_BYTES", line_bytes):
        lines = list(whole_files.long_lines(content + b"1", b"1"))
    assert b"".join(line + b"1" for line in lines) == content + b"1"
    assert all(b"1" not in line[line_bytes:] for line in lines)


def test_files_that_would_not_fit_in_the_heap_go_through_the_driver(spark, monkeypatch):
    """The session has 2 GiB and two cores."""
    monkeypatch.setattr(whole_files.SparkTaskFiles, "reaches", lambda *_: False)
    with SparkEngine(Progress(), spark) as engine:
        blocks = [(LocalPlace("block"), 60 << 20)] * 40
        assert engine.files.too_large_to_share(blocks)
        assert not engine.files.too_large_to_share([*blocks, (LocalPlace("large block"), 70 << 20)])


def test_spark_writes_files_of_several_lines_byte_for_byte(spark, tmp_path, monkeypatch):
    def content_of(key):
        return np.random.default_rng(key).bytes(9 << 20) + b"PAR1"

    monkeypatch.setattr(whole_files.SparkTaskFiles, "reaches", lambda *_: False)
    with SparkEngine(Progress(), spark) as engine:
        rows = engine.table(pa.table({"key": [0, 1]}))
        folder = LocalPlace(tmp_path / "files")
        engine.files.write(rows, 2, lambda batch: [content_of(batch["key"][0].as_py())], folder, ".parquet")
    written = sorted((tmp_path / "files").iterdir())
    assert [path.read_bytes() == content_of(key) for key, path in enumerate(written)] == [True, True]
