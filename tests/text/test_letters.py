import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.text.letters import WIDTH, letter_vectors


def test_a_typo_is_near_and_another_number_is_not():
    vectors = letter_vectors(["payment", "paymnet", "pament", "transfer", "10482", "10428"])
    cosines = vectors @ vectors.T
    assert cosines[0, 1:3].min() > 0.75
    assert max(cosines[0, 3], cosines[4, 5]) < 0.4


def test_the_hashes_that_saved_models_rely_on():
    assert [np.flatnonzero(row).tolist() for row in letter_vectors(["card", "狗", "12"])] == [
        [2, 48, 69, 70, 72, 91, 98, 105, 116],
        [67, 115, 118],
        [8, 79, 98, 125, 126],
    ]


@given(st.lists(st.text(min_size=1), max_size=5))
def test_a_word_has_the_same_vector_in_any_company(words):
    together = letter_vectors(words)
    assert together.shape == (len(words), WIDTH)
    assert together.tolist() == [letter_vectors([word])[0].tolist() for word in words]
    assert np.linalg.norm(together, axis=1) == pytest.approx(together.any(axis=1).astype(float), abs=1e-6)
