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
    probabilities: np.ndarray  # of each output
    indicators: Mask  # of the outputs that each row's target has

    @property
    def total(self) -> float:
        return float(self.losses.sum(dtype=np.float64))

    @property
    def slopes(self) -> np.ndarray:
        """The gradient of the total with respect to the margins."""
        return self.probabilities - self.indicators


def logistic_loss(margins: np.ndarray, targets: Targets) -> LogisticLoss:
    form = LabelForm.of_targets(targets)
    if form.multilabel:
        return _sigmoid_loss(margins, targets)
    if _is_binary(margins, form):
        return _sigmoid_loss(margins, targets[:, None] == 1)
    return _softmax_loss(margins, targets, form.indicators(targets, margins.shape[1]))


def by_class(outputs: np.ndarray, form: LabelForm) -> np.ndarray:
    """Give margins or weights a column for each class. Of two classes with one output, the first gets zeros."""
    return np.hstack([np.zeros_like(outputs), outputs]) if _is_binary(outputs, form) else outputs


def class_probabilities(margins: np.ndarray, form: LabelForm) -> np.ndarray:
    """Return probabilities of shape (rows, classes)."""
    return form.probabilities(by_class(margins, form))


def bounded_exp(exponents: np.ndarray) -> np.ndarray:
    powers = np.maximum(exponents, _LEAST_EXPONENT)
    return np.exp(powers, out=powers)


def _is_binary(outputs: np.ndarray, form: LabelForm) -> bool:
    return outputs.shape[1] == 1 and not form.multilabel


def _sigmoid_loss(margins: np.ndarray, indicators: Mask) -> LogisticLoss:
    odds = bounded_exp(-np.abs(margins))  # of the less likely answer
    losses = np.log1p(odds) + np.maximum(np.where(indicators, -margins, margins), 0)
    probabilities = np.where(margins > 0, 1, odds) / (1 + odds)
    return LogisticLoss(losses.sum(axis=1), probabilities, indicators)


def _softmax_loss(margins: np.ndarray, targets: Targets, indicators: Mask) -> LogisticLoss:
    shifted = margins - margins.max(axis=1, keepdims=True)
    probabilities = bounded_exp(shifted)
    totals = probabilities.sum(axis=1)
    probabilities /= totals[:, None]
    return LogisticLoss(np.log(totals) - shifted[np.arange(len(targets)), targets], probabilities, indicators)
