"""Tune the settings of S-WMD's training, by the Brier score of the held-out rows' vote."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.progress import Update
from swmd_spark.settings.budget import Budget
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.scores import brier_score
from swmd_spark.training.tuning import Range, Space, Study, minimize
from swmd_spark.training.voting import HeldOut

T = TypeVar("T")
_START = {"dimensions": (16, 256)}
_STEPS = {"temperature": (5.0, 150.0), "epsilon": (0.05, 0.3)}
_ADAM = {"projection_rate": (0.005, 0.15), "weight_rate": (0.003, 0.15)}


def open_settings(settings: TrainingSettings) -> Space:
    """Return the settings that the method uses and that are still at their defaults."""
    bounds: dict[str, tuple[float, float]] = {} if settings.method == "wmd" else dict(_START)
    if settings.method in ("swmd", "blend") and settings.steps:
        bounds |= _STEPS | (_ADAM if settings.optimizer == "adam" else {})
    space = {name: Range(getattr(TrainingSettings, name), *ends) for name, ends in bounds.items()}
    space = {name: values for name, values in space.items() if getattr(settings, name) == values.first}
    if not space:
        raise InputError(
            f"{option_name('tune')} has no setting left to choose under {option_name('method')} {settings.method}. "
            "Leave it out."
        )
    return space


def tune(
    train: Callable[[TrainingSettings], tuple[T, HeldOut | None]],
    settings: TrainingSettings,
    budget: Budget,
    update: Update,
) -> Study[tuple[T, HeldOut]]:
    """Train once for each trial. The held-out rows are the same in all, and the first is training without tuning."""

    def attempt(chosen: dict[str, Any]) -> tuple[float, tuple[T, HeldOut]]:
        trained, held_out = train(replace(settings, **chosen))
        if held_out is None:
            raise InputError(
                f"{option_name('tune')} needs ten held-out rows or more. "
                f"Give more rows, or raise {option_name('held_out')}."
            )
        return brier_score(held_out.probabilities, held_out.truth), (trained, held_out)

    return minimize(attempt, open_settings(settings), budget, settings.seed, update=update)
