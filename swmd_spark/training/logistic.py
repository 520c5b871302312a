"""Logistic regression with an L2 penalty, by L-BFGS over shards. It is in float32, which suits hundreds of classes."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.engine.sharding import Shards
from swmd_spark.training.logistic_loss import logistic_loss

_INTERCEPT = np.float32(0.25)  # the constant feature; a larger one would dominate the curvature
_MEMORY = 6
_MOST_STEPS = 100
_MOST_HALVINGS = 20
_SUFFICIENT_DECREASE = 1e-4
_EXCESS = 0.02  # the share of the objective that may be left to gain


class FeatureShard(NamedTuple):
    """Rows of `features`, which may be sparse, have a length of about 1."""

    features: Any
    labels: Targets
    folds: I64
    places: I64  # among the held-out rows, or −1


class LossAndGradient(NamedTuple):
    loss: float
    gradient: F32


class _Correction(NamedTuple):
    """A past step of L-BFGS."""

    move: F32
    gradient_change: F32
    curvature: float  # their inner product


def for_products(features: Any) -> Any:
    """Store a wide sparse matrix by column. Its products then read the weights in order, three times as fast."""
    rows, columns = features.shape
    return features.tocsc() if columns > rows else features


def _margins(weights: F32, features: Any) -> F32:
    margins = features @ weights[:-1]
    margins += _INTERCEPT * weights[-1]
    return margins


def slope(weights: F32, fold: int | None, shard: FeatureShard) -> LossAndGradient:
    """Return −Σ log p(label) over the rows outside a fold, and its gradient."""
    held_out = shard.folds == fold
    losses, slopes = logistic_loss(_margins(weights, shard.features), shard.labels)
    slopes[held_out] = 0
    gradient = np.vstack([shard.features.T @ slopes, _INTERCEPT * slopes.sum(axis=0)])
    return LossAndGradient(float(losses[~held_out].sum(dtype=np.float64)), gradient)


def _direction(gradient: F32, history: Sequence[_Correction]) -> F32:
    """The two-loop recursion (Nocedal, 1980). The first step has length 1."""
    direction = -gradient
    if not history:
        return direction / np.linalg.norm(gradient)
    factors = []
    for past in reversed(history):
        factors.append(float(np.vdot(past.move, direction)) / past.curvature)
        direction -= factors[-1] * past.gradient_change
    newest = history[-1]
    direction *= newest.curvature / float(np.vdot(newest.gradient_change, newest.gradient_change))
    for past, factor in zip(history, reversed(factors), strict=True):
        direction += (factor - float(np.vdot(past.gradient_change, direction)) / past.curvature) * past.move
    return direction


def fit(shards: Shards[FeatureShard], start: F32, l2: float, fold: int | None = None, excess: float = _EXCESS) -> F32:
    """Minimise the loss + l2 / 2 × ‖weights‖². They have shape (features + 1, classes), with the constant's last."""

    def objective(weights: F32) -> LossAndGradient:
        loss, gradient = shards.total(partial(slope, weights, fold))
        gradient += l2 * weights
        return LossAndGradient(loss + l2 / 2 * float(np.vdot(weights, weights)), gradient)

    weights = start
    here = objective(start)
    history = deque[_Correction](maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        if np.vdot(here.gradient, here.gradient) / (2 * l2) <= excess * here.loss:  # a bound, by strong convexity
            break
        move = _direction(here.gradient, history)
        for _ in range(_MOST_HALVINGS):
            moved = weights + move
            there = objective(moved)
            if there.loss < here.loss + _SUFFICIENT_DECREASE * np.vdot(here.gradient, move):
                break
            move *= 0.5
        else:
            break  # rounding hides any further gain
        change = there.gradient - here.gradient
        curvature = float(np.vdot(move, change))
        if curvature > 0:
            history.append(_Correction(move, change, curvature))
        weights = moved
        here = there
    return weights


def split(weights: F32) -> tuple[F64, F64]:
    """Return the features' weights, and the intercepts."""
    return weights[:-1].astype(np.float64), (_INTERCEPT * weights[-1]).astype(np.float64)


def held_out_probabilities(shards: Shards[FeatureShard], weights: F32, fold: int) -> tuple[I64, F64]:
    """Return the places of a fold's held-out rows, and their probabilities."""

    def work(shard: FeatureShard) -> list[tuple[I64, F64]]:
        rows = np.flatnonzero((shard.folds == fold) & (shard.places >= 0))
        margins = _margins(weights, shard.features[rows]).astype(np.float64)
        return [(shard.places[rows], LabelForm.of_targets(shard.labels).probabilities(margins))]

    places, probabilities = zip(*shards.total(work), strict=True)
    return np.concatenate(places), np.concatenate(probabilities)
