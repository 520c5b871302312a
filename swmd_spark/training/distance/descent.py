"""Gradient descent with early stopping, for the S-WCD start and the S-WMD steps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from swmd_spark.arrays import F32

P = TypeVar("P")
_LEAST_GAIN = 0.002  # a smaller fall in the loss is kept, but does not renew the patience


def typical_entry(matrix: F32) -> float:
    """Return the root mean square. A step size that is relative to it suits vectors of any scale."""
    return float(np.sqrt(np.mean(np.square(matrix, dtype=np.float64))))


@dataclass
class Adam:
    """Turns gradients into updates (Kingma and Ba, 2015)."""

    rate: float
    steps: int = 0
    mean: F32 = field(default_factory=lambda: np.zeros((), np.float32))
    mean_square: F32 = field(default_factory=lambda: np.zeros((), np.float32))

    def update(self, gradient: F32) -> F32:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.mean_square = 0.999 * self.mean_square + 0.001 * gradient**2
        spread = np.sqrt(self.mean_square / (1 - 0.999**self.steps)) + 1e-8
        return -self.rate / (1 - 0.9**self.steps) * self.mean / spread


@dataclass
class Descent(Generic[P]):
    """The parameters that were kept, and how they were reached."""

    parameters: P
    best_step: int = 0
    steps: int = 0
    stopped_early: bool = False
    held_out_loss: dict[int, float] = field(default_factory=dict)
    last_gain: int = 0  # the step at which the patience was last renewed


def descend(
    start: P | Descent[P],
    step: Callable[[int], P],
    held_out_loss: Callable[[P], float] | None,
    *,
    steps: int,
    every: int,
    patience: int,
    expect_early_gain: bool = False,
    before_step: Callable[[Descent[P]], None] = lambda _: None,
) -> Descent[P]:
    """Take steps, and keep the parameters with the lowest held-out loss, or the last if there is no such loss.

    With `expect_early_gain`, the patience is one check less for as long as none has beaten the start.
    To go on after an interruption, start from what `before_step` was last given.
    """
    if isinstance(start, Descent):
        result = start
    else:
        result = Descent(start, held_out_loss={0: held_out_loss(start)} if held_out_loss and steps else {})
    losses = result.held_out_loss
    for number in range(result.steps + 1, steps + 1):
        before_step(result)
        parameters = step(number)
        result.steps = number
        if held_out_loss is None:
            result.parameters = parameters
            result.best_step = number
        elif number % every == 0 or number == steps:
            losses[number] = held_out_loss(parameters)
            if losses[number] < losses[result.best_step]:
                result.parameters = parameters
                result.best_step = number
            checks = patience - 1 if expect_early_gain and not result.best_step else patience
            if losses[number] < losses[result.last_gain] - _LEAST_GAIN:
                result.last_gain = number
            elif number - result.last_gain >= checks * every and number < steps:
                result.stopped_early = True
                break
    return result
