"""The S-WMD steps, on classes or on pairs. An `Objective` supplies the gradients and the held-out loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from swmd_spark.arrays import F32, I32
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.progress import Update
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.distance.descent import Adam, descend, typical_entry
from swmd_spark.training.distance.start import unit_cost
from swmd_spark.transport.metric import Parameters

_CHECK_EVERY = 25  # steps
_UNCHECKED_PASSES = 10  # over rows that are too few to hold any out, and are learned by heart by then
_AVERAGING = 0.03  # the newest step's share in the running mean of the parameters
_LEAST_WEIGHT = 0.01
_MOST_WEIGHT = 10.0
_DIVERGED = 30  # times the first size of the projection's entries


class Point(NamedTuple):
    """All that the steps learn. A gradient has the same form."""

    projection: F32  # A
    log_weights: F32
    context_projection: F32 = np.empty((0, 1), np.float32)  # P, with b as its last column; empty if it is not learned
    log_context_weight: F32 = np.zeros((), np.float32)  # log λ

    @property
    def parameters(self) -> Parameters:
        return Parameters(self.projection, np.exp(self.log_weights))

    @property
    def context_weight(self) -> float:
        return float(np.exp(self.log_context_weight)) if self.context_projection.size else 0.0


class Gradient(NamedTuple):
    """One task's sums over some terms of the loss."""

    slopes: Point  # whose `log_weights` are those of the `words`
    words: I32
    loss: float
    terms: int = 1
    skipped: int = 0  # of the terms, those that have no loss: queries with no candidate of their own label


class Objective(Protocol):
    """A loss over shards. Its tasks have a fixed order, so the cluster's size changes nothing."""

    has_held_out_rows: bool
    steps_a_pass: float
    expects_early_gain: bool  # see `descend`

    def gradients(self, point: Point, step: int) -> list[Gradient]:
        """Return the gradients of a batch, which depends on the seed and the step alone."""

    def held_out_loss(self, point: Point) -> float: ...


class Convergence(NamedTuple):
    steps: int
    kept_step: int
    stopped_early: bool
    skipped_queries: int
    held_out_loss: dict[int, float]  # by step
    batch_loss: list[float | None]

    def summary(self) -> dict[str, Any]:
        checks = [{"step": step, "loss": loss} for step, loss in self.held_out_loss.items()]
        return self._asdict() | {"held_out_loss": checks}


def take_steps(
    objective: Objective,
    first: Point,
    word_covariance: F32,
    settings: TrainingSettings,
    update: Update,
    checkpoint: Checkpoint,
    *,
    learn_context_weight: bool = False,
) -> tuple[Point, Convergence]:
    """Return the point with the lowest held-out loss. The mean cost under `word_covariance` is held at 1."""
    optimizer, so_far = checkpoint.get("steps") or (Optimizer.at(first, settings, learn_context_weight), first)
    steps = settings.steps
    if settings.patience and settings.held_out and not objective.has_held_out_rows:
        steps = min(steps, math.ceil(_UNCHECKED_PASSES * objective.steps_a_pass))

    def step(number: int) -> Point:
        optimizer.step(objective.gradients(optimizer.current, number), word_covariance, settings)
        if not typical_entry(optimizer.current.projection) <= _DIVERGED * typical_entry(first.projection):
            raise InputError(f"Training diverged at step {number}. Lower {option_name('projection_rate')}.")
        update(number, steps)
        return optimizer.average

    result = descend(
        so_far,
        step,
        objective.held_out_loss if settings.patience and objective.has_held_out_rows else None,
        steps=steps,
        every=_CHECK_EVERY,
        patience=settings.patience,
        expect_early_gain=objective.expects_early_gain,
        before_step=lambda descent: checkpoint.put("steps", (optimizer, descent)),
    )
    checkpoint.drop("steps")
    convergence = Convergence(
        result.steps, result.best_step, result.stopped_early, optimizer.skipped, result.held_out_loss, optimizer.losses
    )
    return result.parameters, convergence


@dataclass
class Optimizer:
    """All that one step hands to the next."""

    current: Point
    average: Point  # under Adam, a running mean of the steps, which is steadier than the last
    adams: list[Adam]  # for each field of a point
    losses: list[float | None] = field(default_factory=list)  # of each step's batch
    skipped: int = 0

    @classmethod
    def at(cls, first: Point, settings: TrainingSettings, learn_context_weight: bool) -> "Optimizer":
        adams = [
            Adam(settings.projection_rate * typical_entry(first.projection)),
            Adam(settings.weight_rate),
            Adam(settings.projection_rate / 2 / math.sqrt(first.context_projection.shape[1])),
            Adam(settings.weight_rate if learn_context_weight else 0.0),
        ]
        return cls(first, first, adams)

    def step(self, gradients: Sequence[Gradient], word_covariance: F32, settings: TrainingSettings) -> None:
        skipped = sum(gradient.skipped for gradient in gradients)
        terms = sum(gradient.terms for gradient in gradients) - skipped
        self.skipped += skipped
        self.losses.append(round(sum(gradient.loss for gradient in gradients) / terms, 5) if terms else None)

        slopes = _mean_slopes(gradients, len(self.current.log_weights))
        if settings.optimizer == "sgd":
            self.current = _sgd_step(self.current, slopes, settings)
            self.average = self.current
            return
        self.current = self._adam_step(slopes, word_covariance)
        share = max(_AVERAGING, 1 / len(self.losses))
        self.average = Point(*(old + share * (new - old) for old, new in zip(self.average, self.current, strict=True)))

    def _adam_step(self, slopes: Point, word_covariance: F32) -> Point:
        fields = zip(self.current, self.adams, slopes, strict=True)
        moved = Point(*(value + adam.update(slope) for value, adam, slope in fields))
        # Left alone, A grows to sharpen the softmax, which lowers ε in effect and slows Sinkhorn a hundredfold.
        projection = unit_cost(moved.projection, word_covariance)
        log_weights = moved.log_weights.clip(math.log(_LEAST_WEIGHT), math.log(_MOST_WEIGHT))
        return moved._replace(projection=projection, log_weights=log_weights)


def _sgd_step(point: Point, slopes: Point, settings: TrainingSettings) -> Point:
    """The paper's rule, which moves the weights themselves and not their logarithms."""
    weights = np.exp(point.log_weights)
    weights -= settings.weight_rate * slopes.log_weights / weights
    projection = point.projection - settings.projection_rate * slopes.projection
    return point._replace(projection=projection, log_weights=np.log(weights.clip(_LEAST_WEIGHT, _MOST_WEIGHT)))


def _mean_slopes(gradients: Sequence[Gradient], words: int) -> Point:
    by_log_weight = np.zeros(words, np.float32)
    for gradient in gradients:
        by_log_weight[gradient.words] += gradient.slopes.log_weights
    sums = Point(
        np.sum([gradient.slopes.projection for gradient in gradients], axis=0),
        by_log_weight,
        np.sum([gradient.slopes.context_projection for gradient in gradients], axis=0),
        np.sum([gradient.slopes.log_context_weight for gradient in gradients], axis=0),
    )
    terms = sum(gradient.terms for gradient in gradients)
    return Point(*(np.asarray(total / terms, np.float32) for total in sums))
