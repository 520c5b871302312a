"""Options of `swmd train`."""

from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.options import Settings, option, option_name

EXACT_HELP = (
    "Vote from an exact search, even where a shortlist was as accurate on held-out rows. It implies --no-cascade."
)
NO_CASCADE_HELP = "Send every row through the whole blend, even those that its quick stage is sure of."

METHODS = ("blend", "swmd", "swcd", "wmd")
METHODS_HELP = (
    "blend adds linear classifiers to swmd; swmd, the paper's method, learns a start and then takes steps; "
    "swcd stops after the start; wmd learns no distance"
)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    """Learning the distance."""

    method: str = option(f"{METHODS_HELP}.", default="blend", choices=METHODS)
    feature_columns: tuple[str, ...] = option(
        "Categories, numbers and dates that also count in a blend. The model remembers them.", default=(), metavar="A,B"
    )
    steps: int = option("The most S-WMD steps.", default=200, at_least=0)
    batch_size: int = option("Queries in a step. Each 16 of them can use one core.", default=32, at_least=1)
    candidates: int = option(
        "Documents that a query is compared with, the nearest by centroid. A blend takes a third as many.",
        default=200,
        at_least=2,
    )
    dimensions: int = option("Rows of the projection, at most the vectors' size.", default=64, at_least=1)
    temperature: float = option("τ, in p ∝ exp(−τ × distance).", default=30.0, above=0)
    epsilon: float = option(
        "Sinkhorn's entropic regularisation in training, in cost units.", default=0.1, at_least=1e-4
    )
    optimizer: str = option("The update rule.", default="adam", choices=("adam", "sgd"))
    projection_rate: float = option(
        "Step size for the projection: relative to its typical entry, under adam.", default=0.04, at_least=0
    )
    weight_rate: float = option(
        "Step size for the word weights: their logarithms, under adam.", default=0.03, at_least=0
    )
    patience: int = option(
        "Stop after this many checks without a better held-out loss, or one fewer if none has beaten the start. "
        "0 takes every step and keeps the last.",
        default=2,
        at_least=0,
    )
    held_out: float = option(
        "Share of the rows, up to about 2,000, in each fold on which stopping, the vote and the confidence are chosen.",
        default=0.15,
        at_least=0,
        at_most=0.5,
    )
    k: int | None = option("Neighbours that vote. Default: chosen on held-out rows.", default=None, at_least=1)
    exact: bool = option(EXACT_HELP, default=False)
    no_cascade: bool = option(NO_CASCADE_HELP, default=False)
    classes: str | None = option(
        "A table with a label and a description for each class. With it, rows need no label, and a class no rows.",
        default=None,
        metavar="TABLE",
    )
    fine_tune: bool = option(
        "Also train the encoder, and keep it if held-out rows gain. It needs the extra 'tune'; the saved model does "
        "not.",
        default=False,
    )
    fine_tune_seconds: float = option(
        "The most processor time for --fine-tune's steps, summed over threads. It sets the passes, or the size of the "
        "sample.",
        default=900.0,
        above=0,
    )
    seed: int = option("Seed of every random choice.", default=0, at_least=0, at_most=2**31 - 2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes and self.method != "blend":
            raise InputError(f"{option_name('classes')} needs {option_name('method')} blend. Leave one of them out.")
        fine_tune = option_name("fine_tune")
        if self.fine_tune and self.method != "blend":
            raise InputError(f"{fine_tune} needs {option_name('method')} blend. Leave one of them out.")
        if self.fine_tune and not self.held_out:
            raise InputError(f"{fine_tune} is judged on held-out rows, so {option_name('held_out')} must be above 0.")
        if not self.fine_tune and self.fine_tune_seconds != TrainingSettings.fine_tune_seconds:
            raise InputError(f"{option_name('fine_tune_seconds')} is the budget of {fine_tune}. Add that flag.")
        if self.feature_columns and self.method != "blend":
            raise InputError(
                f"{option_name('feature_columns')} count only in a blend. Leave out {option_name('method')}."
            )


@dataclass(frozen=True, kw_only=True)
class AcceptingOption(Settings):
    """Which answers to take without a person."""

    max_error: float | None = option(
        "Add `accepted`: true for rows that are not novel, and so sure that the error among them is within this "
        "fraction.",
        default=None,
        at_least=0,
        at_most=1,
    )
