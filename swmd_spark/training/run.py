"""The checkpoints and the tuning budget of one training run."""

from collections.abc import Callable
from typing import NamedTuple

from swmd_spark.settings.budget import Budget
from swmd_spark.training.checkpoint import NO_CHECKPOINT, Checkpoint


class Run(NamedTuple):
    """How one training run goes. `checkpoint_for` is given a function that returns the run's key."""

    checkpoint_for: Callable[[Callable[[], str]], Checkpoint] = lambda _: NO_CHECKPOINT
    budget: Budget | None = None  # for tuning
