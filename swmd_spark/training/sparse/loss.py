"""The logistic and softmax losses, and their proximal step.

Margins have shape (rows, outputs). Two classes have one output, which favours class 1; more classes have one each.
Where a row has several labels, each class has an output with a logistic loss of its own.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from swmd_spark.arrays import F64
from swmd_spark.documents.targets import Targets, are_flags, flags_of

MAX_NEWTON_STEPS = 8
MAX_CG_STEPS = 100
# Newton's method and each of its linear solves stop once their gradient has shrunk by this factor.
FORCING = 0.1
# Text Hessians are far from diagonal, so only a little of the diagonal helps (Hsia, Chiang and Lin, ACML 2018).
DIAGONAL_SHARE = 0.01


class Proximal(NamedTuple):
    x: F64
    margins: F64
    unfinished: float  # an estimate of how far x is from the least value: Σ gradient² / the Hessian's diagonal


def outputs_for(classes: int, several: bool = False) -> int:
    return 1 if classes == 2 and not several else classes


def probabilities(margins: F64, several: bool = False) -> F64:
    """Return the probability of each class, of shape (rows, classes)."""
    return expit(np.hstack([-margins, margins])) if margins.shape[1] == 1 else _output_probabilities(margins, several)


def total_loss(margins: F64, labels: Targets) -> float:
    """Return −Σₙ log p(labelₙ)."""
    if margins.shape[1] == 1 or are_flags(labels):
        return float(np.logaddexp(0.0, (1 - 2 * labels).reshape(margins.shape) * margins).sum())
    shifted = margins - margins.max(axis=1, keepdims=True)
    return float((np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels]).sum())


def loss_slopes(margins: F64, labels: Targets) -> F64:
    """Return the gradient of `total_loss` with respect to the margins."""
    flags = labels[:, None] == 1 if margins.shape[1] == 1 else flags_of(labels, margins.shape[1])
    return _output_probabilities(margins, are_flags(labels)) - flags


def proximal_fit(features: csr_array, labels: Targets, centre: F64, sigma: F64, start: F64) -> Proximal:
    """Approach argmin_x loss(features · x) + ½ Σ σ ∘ (x − centre)² from `start`, by Newton-CG with a line search.

    `centre`, `sigma` and `start` have shape (columns, outputs).
    """
    x, margins, several = start, features @ start, are_flags(labels)
    squares = csr_array((features.data**2, features.indices, features.indptr), shape=features.shape)
    p = _output_probabilities(margins, several)
    curvature = squares.T @ (p * (1 - p))
    scale, goal = 1 / (sigma + DIAGONAL_SHARE * curvature), 0.0
    for _ in range(MAX_NEWTON_STEPS):
        p, spring = _output_probabilities(margins, several), sigma * (x - centre)
        gradient = features.T @ loss_slopes(margins, labels) + spring
        size = np.vdot(gradient, scale * gradient)
        goal = goal or FORCING**2 * size
        if size <= goal:
            break
        direction = _newton_direction(features, p, sigma, scale, gradient, several)
        change = features @ direction
        linear, quadratic = np.vdot(spring, direction), np.vdot(direction, sigma * direction) / 2
        loss, wanted = total_loss(margins, labels), 1e-4 * np.vdot(gradient, direction)
        for length in 0.5 ** np.arange(30):
            if total_loss(margins + length * change, labels) + length * (linear + length * quadratic - wanted) <= loss:
                break
        else:
            break  # rounding hides any further gain
        x, margins = x + length * direction, margins + length * change
    return Proximal(x, margins, float(np.vdot(gradient, gradient / (sigma + curvature))))


def _output_probabilities(margins: F64, several: bool) -> F64:
    if several or margins.shape[1] == 1:
        return expit(margins)
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _newton_direction(features: csr_array, p: F64, sigma: F64, scale: F64, gradient: F64, several: bool) -> F64:
    """Solve (Xᵀ H X + σ) d = −gradient roughly, by conjugate gradients with the diagonal preconditioner `scale`."""
    transposed = features.T
    direction, residual = np.zeros_like(gradient), -gradient
    search = scale * residual
    size = np.vdot(residual, search)
    goal = FORCING**2 * size
    for _ in range(MAX_CG_STEPS):
        moved = p * (features @ search)
        product = transposed @ (moved - p * (moved if several else moved.sum(axis=1, keepdims=True))) + sigma * search
        length = size / np.vdot(search, product)
        direction += length * search
        residual -= length * product
        scaled = scale * residual
        size, before = np.vdot(residual, scaled), size
        if size <= goal:
            break
        search = scaled + size / before * search
    return direction
