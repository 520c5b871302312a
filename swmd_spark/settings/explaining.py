"""Options of `swmd report`."""

from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.options import option, option_name
from swmd_spark.settings.commands import ByOption, ModelOptions

MOST_SHOWN = 50


@dataclass(frozen=True, kw_only=True)
class ReportOptions(ModelOptions, ByOption):
    show: tuple[str, ...] = option("A document of --input to explain. Give it once for each.", default=(), metavar="ID")
    training_input: str | None = option(
        "The model's training documents, so that the report can quote them: a model stores only their words.",
        default=None,
        metavar="DOCS",
    )
    sample: int | None = option(
        "Score at most this many rows, and check about this many doubtful training labels. Default: all rows, or as "
        "many as take about a minute of one core where a slow search has no shortlist.",
        default=None,
        at_least=1,
    )
    scores: str | None = option(
        "The output of `swmd evaluate` for the same model and input, whose scores of all rows replace a sample's.",
        default=None,
        metavar="DIR",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.show) > MOST_SHOWN:
            raise InputError(
                f"{option_name('show')} takes at most {MOST_SHOWN} documents. `swmd explain` explains any number."
            )
