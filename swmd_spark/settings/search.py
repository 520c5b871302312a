"""Options of `swmd search`."""

from dataclasses import dataclass

from swmd_spark.options import Settings, option
from swmd_spark.settings.commands import DistanceOptions, JobOptions, QueryOptions, SkipOption, StoredVectorsOption
from swmd_spark.settings.distance import DEFAULT_VECTORS, STOP_WORDS_HELP, WordSettings


@dataclass(frozen=True, kw_only=True)
class RankingSettings(Settings):
    """Which documents to find."""

    k: int = option("Documents for each query.", default=10, at_least=1)
    context_weight: float = option(
        "λ, the weight of the cosine between a query and a passage, beside that of their words.",
        default=1.0,
        at_least=0,
    )
    explain: bool = option("Also write flows/, which says where each word of a query went.", default=False)


@dataclass(frozen=True, kw_only=True)
class PassageSettings(WordSettings, StoredVectorsOption):
    """How passages are read. An index applies its own."""

    vectors: str | None = option(
        f"The word vectors that say which words are near, as for `swmd index`. Default: {DEFAULT_VECTORS}.",
        default=None,
        metavar="SPEC",
    )
    stop_words: str | None = option(f"{STOP_WORDS_HELP} Default: english.", default=None, metavar="LIST")
    precision: str = option(
        "The arithmetic of the encoder, as for `swmd index`.", default="auto", choices=("auto", "float32", "int8")
    )
    context: str = option(
        "The encoder of queries and passages: auto, none, static or hf:NAME. auto is the encoder of --vectors, if "
        "that is one.",
        default="auto",
        metavar="SPEC",
    )

    def distance_options(self) -> DistanceOptions:
        return self.only(PassageSettings).only(DistanceOptions)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(QueryOptions, JobOptions, RankingSettings, PassageSettings, SkipOption):
    pass
