"""The options of `swmd dedup`."""

from dataclasses import dataclass
from typing import NamedTuple

from swmd_spark.errors import InputError
from swmd_spark.options import option, option_name
from swmd_spark.settings.commands import DistanceOptions, InputOptions, JobOptions, SkipOption
from swmd_spark.settings.inputs import WithinOption

COPIES = "copies"
MEANING = "meaning"
DEFAULT_MAX_DISTANCE = 0.75  # for matching by meaning, with the default distance


class Preference(NamedTuple):
    column: str | None  # or else the length of the text
    highest: bool

    @classmethod
    def of(cls, rule: object) -> "Preference":
        if rule in ("longest", "shortest"):
            return cls(None, rule == "longest")
        end, _, column = str(rule).partition(":")
        if end not in ("min", "max") or not column:
            raise InputError(
                f"{option_name('prefer')} takes longest, shortest, min:COLUMN or max:COLUMN, not {rule!r}."
            )
        return cls(column, end == "max")


@dataclass(frozen=True, kw_only=True)
class DuplicateSettings(DistanceOptions, WithinOption):
    """Which rows are duplicates, and which of them is kept."""

    match: str | None = option(
        "copies drops a row only if every difference from the kept row is harmless. meaning drops by distance. "
        "Default: copies, or meaning with --max-distance or a model that learned a threshold from pairs.",
        default=None,
        choices=(COPIES, MEANING),
    )
    model: str | None = option(
        "The distance for --match meaning. Default: one with word weights from the input's document frequencies.",
        default=None,
        metavar="MODEL",
    )
    max_distance: float | None = option(
        "Match by meaning: drop a row that is at most this far from a kept one. Default: the model's threshold; or "
        f"else {DEFAULT_MAX_DISTANCE:g} for the default distance, and 0 for any other.",
        default=None,
        at_least=0,
    )
    prefer: tuple[str, ...] = option(
        "Which duplicate to keep: longest, shortest, min:COLUMN or max:COLUMN. Give it again to break ties. Last comes "
        "the lowest id.",
        default=(),
        metavar="RULE",
    )
    only_against: bool = option("Compare rows with the other set alone, and not with one another.", default=False)
    ignore_negations: bool = option(
        "With --match meaning, also merge texts that differ in their number of negations, such as not and never.",
        default=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.preferences
        if self.match == COPIES and self.max_distance is not None:
            raise InputError(
                f"{option_name('max_distance')} is for matching by meaning. Leave out either it or "
                f"{option_name('match')}."
            )

    def distance_options_given(self) -> list[str]:
        """Name the options in use that only matching by meaning heeds."""
        names = ("model", "vectors", "stop_words", "keep_case", "context_weight", "ignore_negations")
        return [option_name(name) for name in names if getattr(self, name)]

    @property
    def preferences(self) -> list[Preference]:
        return list(map(Preference.of, self.prefer))


@dataclass(frozen=True, kw_only=True)
class DedupOptions(InputOptions, JobOptions, DuplicateSettings, SkipOption):
    against: str | None = option("Also drop the rows that repeat one of these documents.", default=None, metavar="DOCS")
    index: str | None = option(
        "The same for an index. --match meaning then uses its distance.", default=None, metavar="INDEX"
    )
    against_where: str | None = option(
        "A row filter on --against, or on an index's id, label and kept columns.", default=None, metavar="SQL"
    )
    before_batch: str | None = option(
        "Leave out what the index got under this --batch, or under one that sorts after it.",
        default=None,
        metavar="NAME",
    )
    keep_columns: tuple[str, ...] = option(
        "Columns to carry into clusters/. kept/ has them all.", default=(), metavar="A,B"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.against and self.index:
            raise InputError(f"Give {option_name('against')} or {option_name('index')}, not both.")
        if (self.only_against or self.against_where) and not (self.against or self.index):
            given = option_name("only_against" if self.only_against else "against_where")
            raise InputError(
                f"{given} needs another set of documents. "
                f"Name it with {option_name('against')} or {option_name('index')}."
            )
        if self.before_batch and not self.index:
            raise InputError(
                f"{option_name('before_batch')} filters an index. "
                f"Filter {option_name('against')} with {option_name('against_where')}."
            )
