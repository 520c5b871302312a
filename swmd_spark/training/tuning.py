"""Bayesian tuning under a budget, with Optuna's tree-structured Parzen estimator (Bergstra et al., 2011)."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from swmd_spark.errors import InputError
from swmd_spark.progress import Update, no_update
from swmd_spark.settings.budget import Budget

T = TypeVar("T")
_RANDOM_TRIALS = 4  # before the estimator takes over
_MOST_REPEATS = 30  # suggestions in a row that were already tried, after which a small space counts as exhausted


class Range(NamedTuple):
    """Positive numbers on a logarithmic scale, starting at `first`. Whole numbers if the bounds are."""

    first: float
    low: float
    high: float


# Each setting has a Range, or a list of choices that starts with the first to try.
Space = Mapping[str, Range | list[Any]]


class TuningTrial(NamedTuple):
    settings: dict[str, Any]
    loss: float


@dataclass(frozen=True)
class Study(Generic[T]):
    """The best trial's settings and result, and every trial in order. `capped` says that time ended the search."""

    settings: dict[str, Any]
    result: T
    trials: list[TuningTrial]
    capped: bool

    def summary(self) -> dict[str, Any]:
        return {"chosen": self.settings, "capped": self.capped, "trials": [trial._asdict() for trial in self.trials]}


def load_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise InputError("Tuning needs the extra 'compare'. Install it with: pip install \".[compare]\"") from None
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


def first_settings(space: Space) -> dict[str, Any]:
    return {name: values[0] for name, values in space.items()}


def minimize(
    attempt: Callable[[dict[str, Any]], tuple[float, T]],
    space: Space,
    budget: Budget,
    seed: int,
    *,
    clock: Callable[[], float] = time.perf_counter,
    update: Update = no_update,
) -> Study[T]:
    """Find the settings for which `attempt` returns the least loss, and keep what it returned with that loss.

    The space's first settings are always tried, and win ties. The same seed gives the same trials in the same order.
    """
    optuna = load_optuna()
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed))
    study.enqueue_trial(first_settings(space))
    trials: list[TuningTrial] = []
    started = clock()
    repeats = 0
    capped = False
    while len(trials) < budget.tune_trials and repeats < _MOST_REPEATS:
        asked = study.ask()
        settings = {name: _suggest(asked, name, values) for name, values in space.items()}
        earlier = next((trial for trial in trials if trial.settings == settings), None)
        if earlier:
            study.tell(asked, earlier.loss)
            repeats += 1
            continue
        if trials and (clock() - started) * (1 + 1 / len(trials)) > budget.tune_seconds:
            capped = True
            break
        loss, result = attempt(settings)
        study.tell(asked, loss)
        if all(loss < trial.loss for trial in trials):
            best = settings, result
        trials.append(TuningTrial(settings, loss))
        repeats = 0
        update(len(trials), budget.tune_trials)
    return Study(*best, trials, capped)


def _suggest(trial: Any, name: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return trial.suggest_categorical(name, values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(name, values.low, values.high, log=True)
    value = trial.suggest_float(name, values.low, values.high, log=True)
    return value if value == values.first else float(f"{value:.3g}")  # short enough to retype
