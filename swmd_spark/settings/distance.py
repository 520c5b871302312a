"""Options that say how text becomes a distance."""

from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.options import Settings, option, option_name
from swmd_spark.settings.limits import MOST_WORDS

DEFAULT_VECTORS = "hf:sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_MAX_WORDS = 1000
DEFAULT_CONTEXT_WEIGHT = 1.0
DEFAULT_CONTEXT_TOKENS = 256
STOP_WORDS_HELP = "Words to drop: none, a language such as english or de, or a file of them."


@dataclass(frozen=True, kw_only=True)
class WordSettings(Settings):
    """How text is split into words."""

    keep_case: bool = option("Tell capitals from small letters, for cased vectors.", default=False)


@dataclass(frozen=True, kw_only=True)
class TextSettings(WordSettings):
    """Text and word vectors. A model or index stores these and applies them itself."""

    vectors: str | None = option(
        "Word vectors: a word2vec, GloVe, fastText .vec or Parquet file, a spaCy model, or hf:NAME. "
        f"Default: {DEFAULT_VECTORS}.",
        default=None,
        metavar="SPEC",
    )
    stop_words: str | None = option(
        f"{STOP_WORDS_HELP} Default: english, or none in dedup --match meaning with an encoder.",
        default=None,
        metavar="LIST",
    )
    max_words: int | None = option(
        f"Keep at most this many distinct words of a document, the most frequent. Default: {DEFAULT_MAX_WORDS}.",
        default=None,
        at_least=1,
        at_most=MOST_WORDS,
    )
    no_normalize: bool = option("Keep the vectors' raw lengths, instead of unit length.", default=False)
    precision: str = option(
        "The arithmetic of an encoder's matrix products. auto is int8 where the encoder allows it, and else float32.",
        default="auto",
        choices=("auto", "float32", "int8"),
    )
    context: str = option(
        "The encoder whose embedding of the whole text joins each word's vector: auto, none, static or hf:NAME. auto "
        "is the encoder of --vectors, if that is one, in train and dedup --match meaning, and otherwise none. static "
        "is a much quicker model, distilled from that encoder.",
        default="auto",
        metavar="SPEC",
    )
    context_weight: float | None = option(
        f"λ, the weight of the context's term. Default: learned in training, and else {DEFAULT_CONTEXT_WEIGHT:g}.",
        default=None,
        at_least=0,
    )
    context_tokens: int | None = option(
        "The most tokens that the encoder reads of a text. A longer one is read in passages, from its start to its "
        f"end. Default: {DEFAULT_CONTEXT_TOKENS}.",
        default=None,
        at_least=16,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.context not in ("auto", "none", "static") and not self.context.startswith("hf:"):
            raise InputError(
                f"{option_name('context')} takes auto, none, static or hf:NAME, not {self.context!r}. "
                "Add hf: to a name."
            )


@dataclass(frozen=True, kw_only=True)
class SolverSettings(Settings):
    """The transport solver."""

    solver: str = option("The optimal plan, or the entropic one.", default="exact", choices=("exact", "sinkhorn"))
    epsilon: float = option("Sinkhorn's entropic regularisation, in cost units.", default=0.1, at_least=1e-9)
    tolerance: float = option(
        "Sinkhorn stops when the L1 errors of both marginals sum to this.", default=1e-3, at_least=1e-9, at_most=0.1
    )


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SolverSettings):
    """Which neighbours to find."""

    k: int | None = option(
        "Neighbours for each query. Default: 10, or no limit with --max-distance.", default=None, at_least=1
    )
    max_distance: float | None = option("Keep only neighbours at most this far away.", default=None, at_least=0)
    exclude_self: bool = option("Leave out the document that has the query's own id.", default=False)
    shortlist: int | None = option(
        "Approximate: solve only this many candidates a query and corpus block, those with the lowest bounds. "
        "The recall is measured and reported.",
        default=None,
        at_least=1,
    )
    recall: float | None = option(
        "Approximate: tune a shortlist on a sample of the queries, to find at least this share of the true neighbours. "
        "The recall is measured on another sample, and reported.",
        default=None,
        metavar="X",
        above=0,
        at_most=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recall is not None and self.shortlist:
            raise InputError(
                f"{option_name('recall')} chooses the shortlist itself. Leave out either it or "
                f"{option_name('shortlist')}."
            )

    @property
    def count(self) -> int | None:
        """The number of neighbours wanted, or None for all within the distance."""
        return 10 if self.k is None and self.max_distance is None else self.k


@dataclass(frozen=True, kw_only=True)
class CentroidSearch(SearchSettings):
    """An approximate search, whose result for a query depends on no other query. No command takes it as options."""

    centroids: int = option(
        "Solve only this many distinct documents of each block, the nearest by centroid and context.", at_least=1
    )
