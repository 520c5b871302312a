"""The options of `swmd promote`."""

from dataclasses import dataclass

from swmd_spark.options import option
from swmd_spark.settings.commands import ModelOptions


@dataclass(frozen=True, kw_only=True)
class PromoteOptions(ModelOptions):
    model: str = option("The candidate.", metavar="MODEL")
    output: str = option("The model in service, which the candidate may replace.", metavar="MODEL")
    margin: float = option(
        "By how much the candidate's error may be higher, as a fraction.", default=0.0, at_least=0, at_most=1
    )
