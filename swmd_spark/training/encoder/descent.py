"""Take the planned steps, within a limit of processor time, and leave checkpoints."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from swmd_spark.documents.targets import Targets
from swmd_spark.progress import Update
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.encoder.network import Network
from swmd_spark.training.encoder.plan import Step

_WARM_UP = 0.1  # the share of the run in which the rate rises. It then falls to 0.
_CLOCK_TRUSTED_FROM = 0.5  # of the budget; a few slow steps at the start say little


class Spent(NamedTuple):
    steps: int = 0
    seconds: float = 0.0  # of processor time, summed over the threads and over resumed runs
    hurried: bool = False  # whether the clock has had a say, so that another run would end with other weights


def take_steps(
    network: Network,
    steps: Sequence[Step],
    targets: Targets,
    settings: TrainingSettings,
    update: Update,
    checkpoint: Checkpoint,
) -> Spent:
    """If time runs out sooner than the steps, the rate falls with the time that is left, and so still ends at 0."""
    spent = Spent()
    if earlier := checkpoint.get("steps"):
        spent, state = earlier
        network.restore(state)
    started = time.process_time() - spent.seconds
    while spent.steps < len(steps) and spent.seconds < settings.fine_tune_seconds:
        share_of_steps = (spent.steps + 0.5) / len(steps)
        share_of_time = spent.seconds / settings.fine_tune_seconds
        is_late = share_of_time > max(share_of_steps, _CLOCK_TRUSTED_FROM)
        step = steps[spent.steps]
        rate = _rate_at(share_of_time if is_late else share_of_steps)
        network.step(step.passages, targets[step.rows], rate, settings.seed * len(steps) + spent.steps)
        spent = Spent(spent.steps + 1, time.process_time() - started, spent.hurried or is_late)
        checkpoint.put("steps", (spent, network.state()))
        update(spent.steps, len(steps))
    return spent._replace(hurried=spent.hurried or spent.steps < len(steps))


def _rate_at(share_done: float) -> float:
    return min(share_done / _WARM_UP, (1 - share_done) / (1 - _WARM_UP))
