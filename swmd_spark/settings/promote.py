"""The options of `swmd promote`."""

from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.options import option, option_name
from swmd_spark.settings.commands import ModelOptions


@dataclass(frozen=True, kw_only=True)
class PromoteOptions(ModelOptions):
    model: str = option("The candidate. Required, except with --rollback.", default=None, metavar="MODEL")
    input: str = option(
        "Labelled documents on which to compare the models. Required, except with --rollback.",
        default=None,
        metavar="DOCS",
    )
    output: str = option("The model in service, which the candidate may replace.", metavar="MODEL")
    overwrite: bool = option("Not needed: the model that is replaced is kept, for --rollback.", default=True)
    margin: float = option(
        "By how much the candidate's error may be higher, as a fraction.", default=0.0, at_least=0, at_most=1
    )
    rollback: bool = option("Put back the model that the last promotion replaced.", default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("model", "input"):
            if not self.rollback and getattr(self, name) is None:
                raise InputError(f"`swmd promote` needs {option_name(name)}. See `swmd promote --help`.")
