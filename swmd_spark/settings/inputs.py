"""Options that say how to read documents."""

from dataclasses import dataclass

from swmd_spark.options import Settings, option


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Settings):
    """Columns of the input, in any letter case."""

    id_column: str | None = option(
        "Default: id, or ids made from the text if there is no such column.", default=None, metavar="NAME"
    )
    text_column: str = option("The text.", default="text", metavar="NAME")
    label_column: str | None = option("Default: label.", default=None, metavar="NAME")
    tokens_column: str | None = option(
        "An array of strings to use as it is, instead of the text.", default=None, metavar="NAME"
    )
