"""Options that say how to read documents."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass

from swmd_spark.options import Settings, option

DEFAULT_MAX_REJECTED = 0.5


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Settings):
    """Columns of the input, in any letter case."""

    id_column: str | None = option(
        "Default: id, or ids made from the text if there is no such column.", default=None, metavar="NAME"
    )
    text_column: str = option("The text.", default="text", metavar="NAME")
    label_column: str | None = option("Default: label.", default=None, metavar="NAME")
    label_separator: str | None = option(
        "Split the label at this text, for several labels a row. An empty cell then means that none applies.",
        default=None,
        metavar="S",
    )
    tokens_column: str | None = option(
        "An array of strings to use as it is, instead of the text.", default=None, metavar="NAME"
    )

    @property
    def content_names(self) -> tuple[str, ...]:
        """The columns that a document's content is made from."""
        return (self.tokens_column or self.text_column,)


@dataclass(frozen=True, kw_only=True)
class RejectsOption(Settings):
    """Rows that cannot be used."""

    max_rejected: float = option(
        "Refuse the job, and write nothing, if a larger share of an input's rows is rejected.",
        default=DEFAULT_MAX_REJECTED,
        at_least=0,
        at_most=1,
    )


def column_names(lists: Iterable[str]) -> tuple[str, ...]:
    """Split lists such as `a,b`, in which a name that has a comma is in double quotes."""
    lines = csv.reader((str(each).replace("\n", " ") for each in lists), skipinitialspace=True)
    return tuple(dict.fromkeys(filter(None, (name.strip() for line in lines for name in line))))


@dataclass(frozen=True, kw_only=True)
class ReadSettings(ColumnSettings, RejectsOption):
    """Columns that pass through a job."""

    keep_columns: tuple[str, ...] = option(
        "Columns to carry into predictions/ and neighbors/, and to store in an index.", default=(), metavar="A,B"
    )

    @property
    def kept_names(self) -> tuple[str, ...]:
        return column_names(self.keep_columns)


@dataclass(frozen=True, kw_only=True)
class WithinOption(Settings):
    """Groups."""

    within: tuple[str, ...] = option(
        "Compare only rows that have equal values in these columns. An index must have kept them.",
        default=(),
        metavar="A,B",
    )

    @property
    def within_names(self) -> tuple[str, ...]:
        return column_names(self.within)


@dataclass(frozen=True, kw_only=True)
class PredictionColumns(Settings):
    """Columns that a Spark ML model adds."""

    prediction_column: str = option("The most probable class, or a list of those that apply.", default="prediction")
    probability_column: str = option("A vector of probabilities, in the order of `classes`.", default="probability")
    reason_column: str = option(
        "Why a row's text could not be used, so that it got the prior; or NULL.", default="rejectReason"
    )
    confidence_column: str | None = option("The chance that the prediction is right. Default: none.", default=None)
    novelty_column: str | None = option(
        "The share of ordinary rows that lie nearer to the training set. Default: none.", default=None
    )
    accepted_column: str = option("Whether the prediction may be taken, if maxError is set.", default="accepted")
