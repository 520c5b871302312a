"""Options of `swmd train-sparse`."""

from dataclasses import dataclass, replace

from swmd_spark.errors import InputError, suggest
from swmd_spark.options import Settings, option, option_name
from swmd_spark.settings.budget import TuneOptions
from swmd_spark.settings.commands import InputOptions, JobOptions, ResumeOptions
from swmd_spark.settings.distance import STOP_WORDS_HELP, WordSettings
from swmd_spark.settings.limits import MOST_WORDS

GROUP_KINDS = ("sentence", "parse", "brown", "lda")
POOL_KINDS = ("brown", "lda")


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
    """How a sparse classifier's features and groups are made."""

    features: str = option("How words are weighted.", default="log-tfidf", choices=("log-tfidf", "counts"))
    min_documents: int = option("Leave out words that are in fewer training documents.", default=1, at_least=1)
    language: str = option("Language code for the sentence splitter.", default="en", metavar="CODE")
    parser: str = option(
        "spaCy pipeline, as a package or folder, for parse groups without --tree-column.",
        default="en_core_web_sm",
        metavar="NAME",
    )
    brown_clusters: int = option(
        "Brown clusters to learn when there is no --brown-paths.", default=1000, at_least=2, at_most=10_000
    )
    topics: int = option("LDA topics to learn.", default=1000, at_least=1, at_most=1000)


@dataclass(frozen=True, kw_only=True)
class SparseSettings(FeatureSettings):
    """The groups, strengths and solver. Files of groups or clusters are read by the caller."""

    groups: str | None = option(
        "Kinds of group, joined by commas: none, sentence, parse, brown, lda. "
        "Default: those that --tree-column, --brown-paths or --groups-table supply, or else sentence.",
        default=None,
        metavar="KINDS",
    )
    l1: float | None = option("Strength of the L1 penalty. Default: tuned.", default=None, at_least=0)
    l2: float | None = option("Strength of the L2 penalty. Default: tuned.", default=None, at_least=0)
    group_strength: float | None = option("Strength of the group lasso. Default: tuned.", default=None, at_least=0)
    keep_words: float | None = option(
        "Ask for a small model: tune so that at most this share of the words has a weight, such as 0.05.",
        default=None,
        metavar="SHARE",
        above=0,
        at_most=1,
    )
    add_features: str = option(
        "Add Brown clusters or topics as features, joined by commas: none, brown, lda.", default="none", metavar="KINDS"
    )
    tolerance: float = option(
        "Stop when both ADMM residuals are below this share of the objective.", default=1e-5, at_least=1e-9, at_most=0.1
    )
    max_iterations: int = option("Most ADMM iterations in one fit.", default=500, at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.group_kinds, self.pool_kinds
        if self.keep_words is not None and self.l1 is not None:
            raise InputError(
                f"{option_name('keep_words')} works by tuning the L1 strength. Give either it or {option_name('l1')}."
            )

    @property
    def group_kinds(self) -> frozenset[str]:
        return _kinds("groups", self.groups or "sentence", GROUP_KINDS)

    @property
    def pool_kinds(self) -> frozenset[str]:
        """The kinds of group that are added as features."""
        return _kinds("add_features", self.add_features, POOL_KINDS)


@dataclass(frozen=True, kw_only=True)
class SparseTraining(SparseSettings, WordSettings):
    """The same, with where the words and the groups come from."""

    tree_column: str | None = option("Bracketed parse trees, for parse groups.", default=None, metavar="NAME")
    brown_paths: str | None = option(
        "A Brown hierarchy: lines of bit string, word and count. Default: learned.", default=None, metavar="FILE"
    )
    groups_table: str | None = option("Your own groups: a table of group and word.", default=None, metavar="FILE")
    stop_words: str = option(STOP_WORDS_HELP, default="none", metavar="LIST")
    max_words: int = option(
        "Keep at most this many distinct words of a document, the most frequent.", default=MOST_WORDS, at_least=1
    )
    shards: int | None = option(
        "Parts to split the documents into. 1 trains in the driver. Default: by the data's size.",
        default=None,
        at_least=1,
        at_most=100_000,
    )

    @property
    def trees(self) -> str | None:
        """The column that parse groups come from, if they are wanted and do."""
        return self.tree_column if "parse" in self.learning().group_kinds else None

    def learning(self) -> SparseSettings:
        """Return the settings of training, with the default of --groups worked out."""
        implied = []
        if self.tree_column:
            implied.append("parse")
        if self.brown_paths and "brown" not in self.pool_kinds:
            implied.append("brown")
        default = ",".join(implied) or ("none" if self.groups_table else "sentence")
        return replace(self.only(SparseSettings), groups=self.groups or default)


@dataclass(frozen=True, kw_only=True)
class TrainSparseOptions(InputOptions, JobOptions, SparseTraining, TuneOptions, ResumeOptions):
    pass


def _kinds(name: str, listed: str, known: tuple[str, ...]) -> frozenset[str]:
    kinds = [kind.strip() for kind in listed.split(",")]
    if kinds == ["none"]:
        return frozenset()
    for kind in kinds:
        if kind not in known:
            wanted = f"none alone, or any of {', '.join(known)} joined by commas"
            raise InputError(f"{option_name(name)} must be {wanted}, not {listed!r}.{suggest(kind, known)}")
    return frozenset(kinds)
