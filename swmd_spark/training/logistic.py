"""Softmax regression with an L2 penalty, by L-BFGS over shards. It is in float32, which suits hundreds of classes.

Where a row has several labels, each class has a logistic regression of its own.
"""

from collections import deque
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from swmd_spark.arrays import F32, F64, I64, Mask
from swmd_spark.documents.targets import Targets, are_flags
from swmd_spark.engine.sharding import Shards

_INTERCEPT = np.float32(0.25)  # the constant feature; a larger one would dominate the curvature
_MEMORY, _MOST_STEPS, _HALVINGS = 6, 100, 20
_EXCESS = 0.02  # the share of the objective that may be left to gain


class Examples(NamedTuple):
    """A shard. Rows of `features`, which may be sparse, have a length of about 1."""

    features: Any
    labels: Targets
    folds: I64
    places: I64  # among the rows that are judged, or −1


class Slope(NamedTuple):
    loss: float
    gradient: F32


def _margins(weights: F32, features: Any) -> F32:
    return features @ weights[:-1] + _INTERCEPT * weights[-1]


def _softmax_losses(margins: F32, labels: I64, fitted: Mask) -> tuple[F32, F32]:
    """Return each row's loss, and for the fitted ones its slopes, which are written over the margins."""
    slopes, rows = margins, np.arange(len(labels))
    slopes -= slopes.max(axis=1, keepdims=True)
    own = slopes[rows, labels]
    totals = np.exp(np.maximum(slopes, -40, out=slopes), out=slopes).sum(axis=1)  # smaller ones are slow subnormals
    slopes *= (fitted / totals)[:, None]
    slopes[rows, labels] -= fitted
    return np.log(totals) - own, slopes


def _sigmoid_losses(margins: F32, flags: Mask, fitted: Mask) -> tuple[F32, F32]:
    odds = np.exp(np.clip(margins, -40, 40))
    losses = np.log1p(np.where(flags, 1 / odds, odds)).sum(axis=1)
    return losses, (odds / (1 + odds) - flags) * fitted[:, None]


def slope(weights: F32, fold: int | None, shard: Examples) -> Slope:
    """Return −Σ log p(label) over the rows outside a fold, and its gradient."""
    losses_of, fitted = _sigmoid_losses if are_flags(shard.labels) else _softmax_losses, shard.folds != fold
    losses, slopes = losses_of(_margins(weights, shard.features), shard.labels, fitted)
    gradient = np.vstack([shard.features.T @ slopes, _INTERCEPT * slopes.sum(axis=0)])
    return Slope(float(losses[fitted].sum(dtype=np.float64)), gradient)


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

    def work(shard: Examples) -> list[tuple[I64, F64]]:
        rows = np.flatnonzero((shard.folds == fold) & (shard.places >= 0))
        margins = _margins(weights, shard.features[rows]).astype(np.float64)
        return [(shard.places[rows], expit(margins) if are_flags(shard.labels) else softmax(margins, axis=1))]

    places, probabilities = map(np.concatenate, zip(*shards.total(work), strict=True))
    return places, probabilities
