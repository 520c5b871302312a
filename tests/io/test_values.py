import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.sparse import csr_array

from swmd_spark.io import values
from swmd_spark.training.distance.descent import Adam, Descent
from swmd_spark.training.sparse.block import LabelledRows

_KEYS = st.integers() | st.text() | st.tuples(st.integers(), st.text())
_NUMBERS = st.sampled_from([np.float32, np.float64, np.int32, np.uint64, np.bool_]).map(np.dtype)
_LEAVES = st.none() | st.floats() | _KEYS | _NUMBERS.flatmap(arrays.from_dtype) | arrays.arrays(_NUMBERS, (2, 3))


@given(st.recursive(_LEAVES, lambda each: st.lists(each) | st.tuples(each, each) | st.dictionaries(_KEYS, each)))
def test_plain_values_come_back_with_their_types(value):
    with np.printoptions(floatmode="unique"):
        assert repr(values.loads(values.dumps(value))) == repr(value)


def test_records_come_back_and_an_array_is_saved_once():
    adam, labels = Adam(0.1), np.arange(2, dtype=np.int32)
    adam.update(np.ones(2, np.float32))
    saved = adam, Descent(labels, held_out_loss={5: 0.5}), LabelledRows(csr_array(np.eye(2, 3)), labels)
    other, descent, rows = values.loads(values.dumps(saved))
    assert other.update(np.float32([1, -2])).tobytes() == adam.update(np.float32([1, -2])).tobytes()
    assert (type(descent), descent.held_out_loss) == (Descent, {5: 0.5})
    assert descent.parameters is rows.labels
    np.testing.assert_array_equal(rows.features.toarray(), np.eye(2, 3))


@pytest.mark.parametrize("value", [print, {1}, np.array([None]), io.BytesIO()])
def test_other_values_are_not_saved(value):
    with pytest.raises(ValueError, match="not a kind of value"):
        values.dumps([value])


@pytest.mark.parametrize(
    "name", ["pathlib:Path", "swmd_spark.training.tuning:minimize", "swmd_spark.training.tuning:Budget"]
)
def test_a_file_can_name_only_a_record_of_this_package(name):
    np.savez(file := io.BytesIO(), np.frombuffer(json.dumps({name: []}).encode(), np.uint8))
    with pytest.raises(ValueError, match="not a kind of value"):
        values.loads(file.getvalue())
