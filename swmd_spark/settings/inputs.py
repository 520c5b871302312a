"""Options that say how to read documents."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from swmd_spark.errors import InputError
from swmd_spark.options import Settings, option, option_name

C = TypeVar("C", bound="ColumnSettings")
DEFAULT_MAX_REJECTED = 0.5
DEFAULT_TEXT_COLUMN = "text"


def check_names(name: str, columns: Sequence[object]) -> None:
    """Refuse the values of an option unless they name different columns."""
    seen = set()
    for column in columns:
        if not isinstance(column, str) or not column:
            raise InputError(f"{option_name(name)} must be the name of a column, not {column!r}.")
        if column.lower() in seen:
            raise InputError(f"{option_name(name)} names {column!r} twice. Leave one out.")
        seen.add(column.lower())


def name_or_list(columns: Sequence[str]) -> str | list[str]:
    """Return text columns as a summary or a Param has them."""
    if len(columns) > 1:
        return list(columns)
    return columns[0] if columns else DEFAULT_TEXT_COLUMN


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Settings):
    """Columns of the input, in any letter case."""

    id_column: str | None = option(
        "Default: id, or ids made from the text if there is no such column.", default=None, metavar="NAME"
    )
    text_column: tuple[str, ...] = option(
        "The text. Give it once for each, to read several columns in that order. Default: text, or the columns that "
        "the model or index was built from.",
        default=(),
        metavar="NAME",
        accumulates=False,
    )
    label_column: str | None = option("Default: label.", default=None, metavar="NAME")
    label_separator: str | None = option(
        "Split the label at this text, for several labels a row. An empty cell then means that none applies.",
        default=None,
        metavar="S",
    )
    tokens_column: str | None = option(
        "An array of strings to use as it is, instead of the text.", default=None, metavar="NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names("text_column", self.text_column)

    @property
    def text_names(self) -> tuple[str, ...]:
        """The columns of text that are read, which are none if tokens are."""
        if self.tokens_column:
            return ()
        return self.text_column or (DEFAULT_TEXT_COLUMN,)

    @property
    def content_names(self) -> tuple[str, ...]:
        """The columns that a document's content is made from."""
        return (self.tokens_column,) if self.tokens_column else self.text_names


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
    def metadata_names(self) -> tuple[str, ...]:
        return column_names(self.keep_columns)


@dataclass(frozen=True, kw_only=True)
class QueryColumnsOption(Settings):
    """The queries' own columns."""

    query_text_column: tuple[str, ...] = option(
        "The queries' text, where its name differs from the corpus's. Give it once for each column.",
        default=(),
        metavar="NAME",
        accumulates=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names("query_text_column", self.query_text_column)

    def for_queries(self, settings: C) -> C:
        """Return the settings with which to read the queries."""
        if not self.query_text_column:
            return settings
        return replace(settings, text_column=self.query_text_column, tokens_column=None)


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
