"""Confidence intervals for error rates, and paired tests between methods.

A method's mistakes have a row for each split and a column for each document: 1 for wrong, 0 for right, and NaN where
the split did not test the document.
"""

import numpy as np
from scipy import stats

from swmd_spark.arrays import F64

CONFIDENCE = 0.95


def error_rate(mistakes: F64) -> float:
    return float(np.nanmean(mistakes, axis=1).mean())


def interval(mistakes: F64, test_to_train: float) -> tuple[float, float]:
    """Return Wilson's interval for the documents tested. With several splits, widen it to hold their t interval."""
    error = error_rate(mistakes)
    documents = len(_by_document(mistakes))
    z2 = stats.norm.ppf((1 + CONFIDENCE) / 2) ** 2 / documents
    centre = (error + z2 / 2) / (1 + z2)
    radius = np.sqrt(z2 * error * (1 - error) + z2**2 / 4) / (1 + z2)
    spread = 0.0
    if len(mistakes) > 1:
        spread = stats.t.ppf((1 + CONFIDENCE) / 2, len(mistakes) - 1) * _standard_error(mistakes, test_to_train)
    return float(max(0, min(centre - radius, error - spread))), float(min(1, max(centre + radius, error + spread)))


def p_value(first: F64, second: F64, test_to_train: float) -> float:
    """Test, on both sides, that two methods have the same error.

    One split has McNemar's exact test. Several have the corrected resampled t test, whose standard error is kept at or
    above that of the documents, because a few splits may agree by chance.
    """
    differences = first - second
    if not error_rate(differences):
        return 1.0
    if len(differences) == 1:
        worse = np.count_nonzero(differences > 0)
        better = np.count_nonzero(differences < 0)
        return float(stats.binomtest(worse, worse + better).pvalue)
    documents = _by_document(differences)
    error = max(_standard_error(differences, test_to_train), documents.std() / np.sqrt(len(documents)), 1e-12)
    return float(2 * stats.t.sf(abs(error_rate(differences)) / error, len(differences) - 1))


def holm(p_values: F64) -> F64:
    """Adjust p-values so that the chance of any false finding among them is at most the level (Holm, 1979)."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)


def _by_document(values: F64) -> F64:
    return np.nanmean(values[:, ~np.isnan(values).all(axis=0)], axis=0)


def _standard_error(values: F64, test_to_train: float) -> float:
    """Of the mean over splits, allowing for the rows that they share (Nadeau and Bengio, 2003)."""
    return float(np.sqrt((1 / len(values) + test_to_train) * np.nanmean(values, axis=1).var(ddof=1)))
