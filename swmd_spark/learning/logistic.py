"""Softmax regression with an L2 penalty, by L-BFGS over shards. It is in float32, which suits hundreds of classes."""

from collections import deque
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.learning.sharding import Shards

_INTERCEPT = np.float32(0.25)  # the constant feature; a larger one would dominate the curvature
_MEMORY, _MOST_STEPS, _HALVINGS = 6, 100, 20
_EXCESS = 0.02  # the share of the objective that may be left to gain


class Examples(NamedTuple):
    """A shard. Rows of `features`, which may be sparse, have a length of about 1."""

    features: Any
    labels: I64
    folds: I64
    places: I64  # among the rows that are judged, or −1


class Slope(NamedTuple):
    loss: float
    gradient: F32


def _margins(weights: F32, features: Any) -> F32:
    return features @ weights[:-1] + _INTERCEPT * weights[-1]


def slope(weights: F32, fold: int | None, shard: Examples) -> Slope:
    """Return −Σ log p(label) over the rows outside a fold, and its gradient."""
    slopes, rows, fitted = _margins(weights, shard.features), np.arange(len(shard.labels)), shard.folds != fold
    slopes -= slopes.max(axis=1, keepdims=True)
    own = slopes[rows, shard.labels]
    totals = np.exp(np.maximum(slopes, -40, out=slopes), out=slopes).sum(axis=1)  # smaller ones are slow subnormals
    slopes *= (fitted / totals)[:, None]
    slopes[rows, shard.labels] -= fitted
    gradient = np.vstack([shard.features.T @ slopes, _INTERCEPT * slopes.sum(axis=0)])
    return Slope(float((np.log(totals) - own)[fitted].sum(dtype=np.float64)), gradient)


def _direction(gradient: F32, history: deque[tuple[F32, F32, float]]) -> F32:
    """The two-loop recursion (Nocedal, 1980), on past moves, changes of the gradient, and their products."""
    direction, factors = -gradient, []
    for move, change, product in reversed(history):
        factors.append(float(np.vdot(move, direction)) / product)
        direction -= factors[-1] * change
    _, change, product = history[-1] if history else (None, gradient, float(np.linalg.norm(gradient)))
    direction *= product / float(np.vdot(change, change))
    for (move, change, product), factor in zip(history, reversed(factors), strict=True):
        direction += (factor - float(np.vdot(change, direction)) / product) * move
    return direction


def fit(shards: Shards[Examples], start: F32, l2: float, fold: int | None = None, excess: float = _EXCESS) -> F32:
    """Minimise the loss + l2 / 2 × ‖weights‖². They have shape (features + 1, classes), with the constant's last."""

    def objective(weights: F32) -> Slope:
        loss, gradient = shards.total(partial(slope, weights, fold))
        gradient += l2 * weights
        return Slope(loss + l2 / 2 * float(np.vdot(weights, weights)), gradient)

    weights, here, history = start, objective(start), deque[tuple[F32, F32, float]](maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        if np.vdot(here.gradient, here.gradient) / (2 * l2) <= excess * here.loss:  # a bound, by strong convexity
            break
        move = _direction(here.gradient, history)
        for _ in range(_HALVINGS):
            if (there := objective(moved := weights + move)).loss < here.loss + 1e-4 * np.vdot(here.gradient, move):
                break
            move *= 0.5
        else:
            break  # rounding hides any further gain
        if (product := float(np.vdot(move, change := there.gradient - here.gradient))) > 0:
            history.append((move, change, product))
        weights, here = moved, there
    return weights


def split(weights: F32) -> tuple[F64, F64]:
    """Return the features' weights, and the intercepts."""
    return weights[:-1].astype(np.float64), (_INTERCEPT * weights[-1]).astype(np.float64)


def held_out_probabilities(shards: Shards[Examples], weights: F32, fold: int) -> tuple[I64, F64]:
    """Return the places of a fold's judged rows, and their probabilities."""

    def work(shard: Examples) -> list[tuple[I64, F32]]:
        rows = np.flatnonzero((shard.folds == fold) & (shard.places >= 0))
        return [(shard.places[rows], _margins(weights, shard.features[rows]))]

    places, margins = map(np.concatenate, zip(*shards.total(work), strict=True))
    return places, softmax(margins.astype(np.float64), axis=1)
