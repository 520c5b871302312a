"""The proximal step of the logistic loss, by Newton's method with conjugate gradients."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swmd_spark.arrays import F64
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.training.logistic_loss import LogisticLoss, logistic_loss, output_indicators

MAX_NEWTON_STEPS = 8
MAX_CG_STEPS = 100
# Newton's method and each of its linear solves stop once their gradient has shrunk by this factor.
FORCING = 0.1
# Text Hessians are far from diagonal, so only a little of the diagonal helps (Hsia, Chiang and Lin, ACML 2018).
DIAGONAL_SHARE = 0.01
_SUFFICIENT_DECREASE = 1e-4


class Proximal(NamedTuple):
    x: F64
    margins: F64
    loss: LogisticLoss
    unfinished: float  # an estimate of how far x is from the least value: Σ gradient² / the Hessian's diagonal


def proximal_fit(features: csr_array, labels: Targets, centre: F64, sigma: F64, start: F64) -> Proximal:
    """Approach argmin_x loss(features · x) + ½ Σ σ ∘ (x − centre)² from `start`, by Newton-CG with a line search.

    `centre`, `sigma` and `start` have shape (columns, outputs).
    """
    form = LabelForm.of_targets(labels)
    x = start
    margins = features @ start
    loss = logistic_loss(margins, labels)
    squares = csr_array((features.data**2, features.indices, features.indptr), shape=features.shape)
    indicators = output_indicators(labels, margins.shape[1])
    p = loss.slopes + indicators
    curvature = squares.T @ (p * (1 - p))
    scale = 1 / (sigma + DIAGONAL_SHARE * curvature)
    goal = 0.0
    for _ in range(MAX_NEWTON_STEPS):
        spring = sigma * (x - centre)
        gradient = features.T @ loss.slopes + spring
        size = np.vdot(gradient, scale * gradient)
        goal = goal or FORCING**2 * size
        if size <= goal:
            break
        direction = _newton_direction(features, loss.slopes + indicators, sigma, scale, gradient, form)
        change = features @ direction
        linear = np.vdot(spring, direction)
        quadratic = np.vdot(direction, sigma * direction) / 2
        wanted = _SUFFICIENT_DECREASE * np.vdot(gradient, direction)
        for length in 0.5 ** np.arange(30):
            moved_margins = margins + length * change
            moved_loss = logistic_loss(moved_margins, labels)
            if moved_loss.total + length * (linear + length * quadratic - wanted) <= loss.total:
                break
        else:
            break  # rounding hides any further gain
        x = x + length * direction
        margins = moved_margins
        loss = moved_loss
    return Proximal(x, margins, loss, float(np.vdot(gradient, gradient / (sigma + curvature))))


def _newton_direction(features: csr_array, p: F64, sigma: F64, scale: F64, gradient: F64, form: LabelForm) -> F64:
    """Solve (Xᵀ H X + σ) d = −gradient roughly, by conjugate gradients with the diagonal preconditioner `scale`.

    A row's H is diag(p) − p pᵀ under a softmax, and diag(p − p²) under sigmoids.
    """
    transposed = features.T
    direction = np.zeros_like(gradient)
    residual = -gradient
    search = scale * residual
    size = np.vdot(residual, search)
    goal = FORCING**2 * size
    for _ in range(MAX_CG_STEPS):
        moved = p * (features @ search)
        coupled = moved if form.multilabel else moved.sum(axis=1, keepdims=True)
        product = transposed @ (moved - p * coupled) + sigma * search
        length = size / np.vdot(search, product)
        direction += length * search
        residual -= length * product
        scaled = scale * residual
        previous_size = size
        size = np.vdot(residual, scaled)
        if size <= goal:
            break
        search = scaled + size / previous_size * search
    return direction
