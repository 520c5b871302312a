"""The options that act when a trained model labels rows."""

from dataclasses import dataclass

from swmd_spark.options import option
from swmd_spark.settings.training import EXACT_HELP, NO_CASCADE_HELP, AcceptingOption


@dataclass(frozen=True, kw_only=True)
class ScoringSettings(AcceptingOption):
    """Labelling. Every interface hands these to `Model.classify`."""

    exact: bool = option(EXACT_HELP, default=False)
    no_cascade: bool = option(NO_CASCADE_HELP, default=False)
