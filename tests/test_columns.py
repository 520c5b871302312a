import pyarrow as pa
import pytest

from swmd_spark.columns import positions


@pytest.mark.parametrize("size", [10, 20_000])
@pytest.mark.parametrize("kind", [int, str])
def test_positions_are_the_first_places_among_few_or_many(size, kind):
    among = pa.array([None, *map(kind, range(size)), kind(3)])
    values = pa.chunked_array([[kind(3), None], [kind(-1), kind(size - 1), kind(3)]])
    assert positions(values, among).tolist() == [4, -1, -1, size, 4]
    assert positions(values[2:3], among).tolist() == [-1]
