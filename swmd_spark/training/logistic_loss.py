"""The logistic loss of linear classifiers, in the precision of the margins.

Margins have shape (rows, outputs). With one label a row, the outputs share a softmax, except that two classes may have
a single output: the log odds of the second. With multilabel targets, each output has a sigmoid of its own.
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import Mask
from swmd_spark.documents.targets import LabelForm, Targets

_LEAST_EXPONENT = -40  # anything smaller only brings slow subnormal numbers


class LogisticLoss(NamedTuple):
    losses: np.ndarray  # (rows,): −log p(target)
    slopes: np.ndarray  # their derivatives by the margins: the probabilities less the `output_indicators`

    @property
    def total(self) -> float:
        return float(self.losses.sum(dtype=np.float64))


def logistic_loss(margins: np.ndarray, targets: Targets) -> LogisticLoss:
    if margins.shape[1] == 1 or LabelForm.of_targets(targets).multilabel:
        return _sigmoid_loss(margins, output_indicators(targets, margins.shape[1]))
    return _softmax_loss(margins, targets)


def output_indicators(targets: Targets, outputs: int) -> Mask:
    """Return whether each row's target has each output."""
    form = LabelForm.of_targets(targets)
    return targets[:, None] == 1 if _is_binary(outputs, form) else form.indicators(targets, outputs)


def by_class(outputs: np.ndarray, form: LabelForm) -> np.ndarray:
    """Give margins or weights a column for each class. Of two classes with one output, the first gets zeros."""
    return np.hstack([np.zeros_like(outputs), outputs]) if _is_binary(outputs.shape[1], form) else outputs


def class_probabilities(margins: np.ndarray, form: LabelForm) -> np.ndarray:
    """Return probabilities of shape (rows, classes)."""
    return form.probabilities(by_class(margins, form))


def bounded_exp(exponents: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(exponents, _LEAST_EXPONENT))


def _is_binary(outputs: int, form: LabelForm) -> bool:
    return outputs == 1 and not form.multilabel


def _sigmoid_loss(margins: np.ndarray, indicators: Mask) -> LogisticLoss:
    signs = np.where(indicators, np.int8(-1), np.int8(1))
    against = signs * margins  # the log odds of the wrong answer
    odds = np.exp(np.clip(against, _LEAST_EXPONENT, -_LEAST_EXPONENT))
    losses = np.maximum(np.log1p(odds), against)  # past the clip, the loss is the log odds themselves
    odds /= 1 + odds
    odds *= signs
    return LogisticLoss(losses.sum(axis=1), slopes=odds)


def _softmax_loss(margins: np.ndarray, targets: Targets) -> LogisticLoss:
    """One array holds the shifted margins, their powers and then the slopes, since allocation would dominate."""
    rows = np.arange(len(targets))
    values = margins - margins.max(axis=1, keepdims=True)
    own_margins = values[rows, targets]
    np.maximum(values, _LEAST_EXPONENT, out=values)
    np.exp(values, out=values)
    totals = values.sum(axis=1)
    values /= totals[:, None]
    values[rows, targets] -= 1
    return LogisticLoss(np.log(totals) - own_margins, slopes=values)
