from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.training.sparse.groups import Groups


@given(st.lists(st.lists(st.integers(-1, 4), max_size=6), max_size=30))
def test_groups_are_sets_that_are_stored_once_and_counted_each_time(lists):
    groups = Groups.from_lists(lists)
    stored = [tuple(members) for members in np.split(groups.members, groups.starts[1:])[:-1]]
    sets = [tuple(sorted(set(words) - {-1})) for words in lists]
    assert list(zip(stored, groups.counts, strict=True)) == list(Counter(filter(None, sets)).items())

    w = np.arange(10.0).reshape(5, 2) * np.array([[1], [0], [1], [0], [1]])
    norms = [np.linalg.norm(w[list(words)]) for words in sets if words]
    penalty = sum(np.sqrt(len(words)) * norm for words, norm in zip(filter(None, sets), norms, strict=True))
    assert groups.assess(w) == pytest.approx((penalty, len(norms), np.count_nonzero(norms)))
