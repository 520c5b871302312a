import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from swmd_spark.compare import statistics


def mistakes(wrong, rows):
    return (np.arange(rows) < wrong).astype(float)[None]


@given(rows=st.integers(1, 500), share=st.floats(0, 1))
def test_one_split_has_wilsons_interval(rows, share):
    expected = stats.binomtest(round(share * rows), rows).proportion_ci(method="wilson")
    assert statistics.interval(mistakes(round(share * rows), rows), 0.5) == pytest.approx(expected, abs=1e-12)


def test_one_split_has_mcnemars_exact_test():
    first, second = np.zeros((2, 1, 50))
    first[0, :12], second[0, 3:13] = 1, 1  # each alone is wrong on 3 and on 1
    assert statistics.p_value(first, second, 0.5) == pytest.approx(2 * (1 + 4) / 2**4)
    assert statistics.p_value(first, first, 0.5) == 1


def on_disjoint_splits(wrong, rows):
    table = np.full((len(wrong), len(wrong) * rows), np.nan)
    for split, count in enumerate(wrong):
        table[split, split * rows : (split + 1) * rows] = mistakes(count, rows)
    return table


def test_several_splits_have_the_corrected_t_test_and_interval():
    wrong = np.array([300, 420, 350, 280, 400])
    first, second = on_disjoint_splits(wrong, 1000), on_disjoint_splits([200] * 5, 1000)
    widening = np.sqrt(1 + 5 * 0.25)  # of the usual standard error
    usual = stats.ttest_1samp(wrong / 1000, 0.2)
    assert statistics.p_value(first, second, 0.25) == pytest.approx(2 * stats.t.sf(usual.statistic / widening, 4))
    assert statistics.interval(first, 0.25) == pytest.approx(
        0.35 + widening * (np.array(usual.confidence_interval()) - 0.35)
    )


def test_splits_that_agree_by_chance_prove_nothing():
    first, second = on_disjoint_splits([11, 11], 100), on_disjoint_splits([10, 10], 100)
    assert statistics.p_value(first, second, 0.5) > 0.2
    assert statistics.interval(first, 0.5) == pytest.approx(stats.binomtest(22, 200).proportion_ci(method="wilson"))


def test_holm():
    adjusted = statistics.holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(adjusted, [0.04, 0.09, 0.09, 0.025, 0.9])
    assert statistics.holm(np.array([0.6, 0.7])).tolist() == [1, 1]
