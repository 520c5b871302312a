"""The options of `swmd link`."""

from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.options import option, option_name
from swmd_spark.settings.commands import JobOptions, SkipOption
from swmd_spark.settings.inputs import RejectsOption, column_names


@dataclass(frozen=True, kw_only=True)
class LinkSettings(RejectsOption):
    """Which columns are compared, and which links are made."""

    text_column: tuple[str, ...] = option(
        "A column to compare word by word, such as a name or an address. Give it once for each. Default: the "
        "model's columns, or else all those that both tables have.",
        default=(),
        metavar="NAME",
        accumulates=False,
    )
    feature_columns: tuple[str, ...] = option(
        "Categories, numbers and dates that also count.", default=(), metavar="A,B", accumulates=False
    )
    id_column: str | None = option(
        "Default: id, or ids made from the cells if there is no such column.", default=None, metavar="NAME"
    )
    right_columns: tuple[str, ...] = option(
        "The columns that have another name in the right table, such as name=title,id=sku.",
        default=(),
        metavar="A=B,C=D",
    )
    keep_columns: tuple[str, ...] = option(
        "Columns to carry into links/ and unmatched/, as left_NAME and right_NAME.", default=(), metavar="A,B"
    )
    label_column: str | None = option(
        "The column of the known pairs that says whether they match. Default: label. Bare ids are matches.",
        default=None,
        metavar="NAME",
    )
    k: int = option("The most candidates that are written for a left row.", default=10, at_least=1, at_most=200)
    one_to_one: bool = option("Match each row of either table at most once.", default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for entry in column_names(self.right_columns):
            if not all(entry.partition("=")):
                raise InputError(f"{option_name('right_columns')} takes LEFT_NAME=RIGHT_NAME, not {entry!r}.")

    @property
    def right_names(self) -> dict[str, str]:
        """The right table's name for some of the left table's."""
        entries = (entry.partition("=") for entry in column_names(self.right_columns))
        return {left.strip(): right.strip() for left, _, right in entries}


@dataclass(frozen=True, kw_only=True)
class LinkOptions(LinkSettings, JobOptions, SkipOption):
    left: str = option("The table whose rows are looked up.", metavar="DOCS")
    right: str = option("The table in which they are looked for.", metavar="DOCS")
    left_where: str | None = option("A row filter on --left.", default=None, metavar="SQL")
    right_where: str | None = option("A row filter on --right.", default=None, metavar="SQL")
    pairs: str | None = option(
        "Known matches and non-matches to learn from: left_id, right_id and label.", default=None, metavar="PAIRS"
    )
    pairs_where: str | None = option("A row filter on --pairs.", default=None, metavar="SQL")
    model: str | None = option(
        "Use what an earlier run learned: its model/ folder, or its output.", default=None, metavar="MODEL"
    )
    only_pairs: str | None = option("Score just these: left_id and right_id.", default=None, metavar="PAIRS")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pairs_where and not self.pairs:
            raise InputError(f"{option_name('pairs_where')} filters {option_name('pairs')}, which is not given.")
