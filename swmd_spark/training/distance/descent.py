"""Gradient descent with early stopping, for both stages of training."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from swmd_spark.arrays import F32

P = TypeVar("P")
_WORTHWHILE = 0.002  # a smaller fall in the loss is kept, but does not renew the patience


def typical_entry(matrix: F32) -> float:
    """Return the root mean square. A step size that is relative to it suits vectors of any scale."""
    return float(np.sqrt(np.mean(np.square(matrix, dtype=np.float64))))


class Adam:
    """Turns gradients into updates (Kingma and Ba, 2015)."""

    def __init__(self, rate: float) -> None:
        self._rate, self._steps = rate, 0
        self._mean = self._square = np.zeros((), np.float32)

    def update(self, gradient: F32) -> F32:
        self._steps += 1
        self._mean = 0.9 * self._mean + 0.1 * gradient
        self._square = 0.999 * self._square + 0.001 * gradient**2
        spread = np.sqrt(self._square / (1 - 0.999**self._steps)) + 1e-8
        return -self._rate / (1 - 0.9**self._steps) * self._mean / spread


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
    judge: Callable[[P], float] | None,
    *,
    steps: int,
    every: int,
    patience: int,
    wary: bool = False,
    before_step: Callable[[Descent[P]], None] = lambda _: None,
) -> Descent[P]:
    """Take steps, and keep the parameters that `judge` scores lowest, or the last if there is no judge.

    If `wary`, the patience is one check less for as long as none has beaten the start.
    To go on after an interruption, start from what `before_step` was last given.
    """
    if isinstance(start, Descent):
        result = start
    else:
        result = Descent(start, held_out_loss={0: judge(start)} if judge and steps else {})
    losses = result.held_out_loss
    for number in range(result.steps + 1, steps + 1):
        before_step(result)
        parameters, result.steps = step(number), number
        if judge is None:
            result.parameters, result.best_step = parameters, number
        elif number % every == 0 or number == steps:
            losses[number] = judge(parameters)
            if losses[number] < losses[result.best_step]:
                result.parameters, result.best_step = parameters, number
            waited = number - result.last_gain + every * (wary and not result.best_step)
            if losses[number] < losses[result.last_gain] - _WORTHWHILE:
                result.last_gain = number
            elif waited >= patience * every and number < steps:
                result.stopped_early = True
                break
    return result
