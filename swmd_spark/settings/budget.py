"""Options of Bayesian tuning."""

from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.options import Settings, option, option_name


@dataclass(frozen=True, kw_only=True)
class Budget(Settings):
    """Tuning ends at whichever limit comes first."""

    tune_trials: int = option("The most settings that tuning tries.", default=20, at_least=1)
    tune_seconds: float = option(
        "Tuning starts no trial that is likely to end after this time.", default=600.0, above=0
    )


@dataclass(frozen=True, kw_only=True)
class TuneOptions(Budget):
    """Tuning in a training command."""

    tune: bool = option("Search for better settings on held-out rows, with Optuna.", default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.tune and (self.tune_trials, self.tune_seconds) != (Budget.tune_trials, Budget.tune_seconds):
            raise InputError(
                f"{option_name('tune_trials')} and {option_name('tune_seconds')} are the budget of "
                f"{option_name('tune')}. Add that flag."
            )

    @property
    def budget(self) -> Budget | None:
        return self.only(Budget) if self.tune else None
