from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from swmd_spark.io.places import LocalPlace
from swmd_spark.search.blocks import HeldBlocks
from swmd_spark.storage import mapped
from swmd_spark.transport.metric import Metric


def test_blocks_are_built_again_only_if_their_own_words_have_changed():
    held = HeldBlocks(pa.table({"id": [1], "key": [1], "word_ids": [[0, 2]], "counts": [[1, 1]]}), 1)
    metric = Metric(np.eye(3, dtype=np.float32), np.ones(3, np.float32))
    more = metric.joined(Metric(np.ones((1, 3), np.float32), np.ones(1, np.float32)))
    metrics = [metric, more, replace(more, weights=np.float32([1, 1, 3, 1]))]
    first, second, third = (held.blocks(each, threads=1)[0] for each in metrics)
    assert first is second
    assert third.searchable.bags.mass.tolist() == [0.25, 0.75]


@pytest.mark.parametrize("size", [0, 5, 400_000])
def test_arrays_come_back_writable_and_leave_their_file_alone(tmp_path, size):
    arrays = {"odd": np.int8([1, 2, 3]), "matrix": np.arange(2.0 * size).reshape(2, size).T, "none": np.empty((4, 0))}
    (file := LocalPlace(tmp_path / "arrays")).write_pieces([*mapped.pieces(arrays), b"\n"])
    for _ in range(2):
        loaded = mapped.MappedFile.open(file).arrays()
        for name, array in arrays.items():
            np.testing.assert_array_equal(loaded[name], array, strict=True)
            assert loaded[name].flags.aligned and loaded[name].flags.c_contiguous
        loaded["odd"][:] = 0
    assert mapped.MappedFile.open(file).is_intact()
