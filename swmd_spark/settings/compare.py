"""Options of `swmd compare`, and the names of its methods."""

from dataclasses import dataclass

from swmd_spark.errors import InputError, suggest
from swmd_spark.options import option, option_name
from swmd_spark.settings.budget import Budget
from swmd_spark.settings.commands import JobOptions, ResumeOptions
from swmd_spark.settings.distance import DEFAULT_VECTORS, TextSettings
from swmd_spark.settings.inputs import ReadSettings
from swmd_spark.settings.sparse import FeatureSettings

REPRESENTATIONS = ("bow", "tfidf", "bm25", "lsi", "lda", "msda")
METRIC_LEARNERS = ("itml", "lmnn", "nca")
_KNN = (
    *(name + suffix for name in REPRESENTATIONS for suffix in ("", *(f"-{metric}" for metric in METRIC_LEARNERS))),
    *("wcd", "wmd", "swcd-centroids", "swcd", "swmd"),
)
_SPARSE = (
    *("majority", "lasso", "ridge", "elastic-net", "sentence-groups", "parse-groups", "brown-groups", "lda-groups"),
    *("brown-features", "lda-features"),
)
METHOD_NAMES = (*_KNN, *_SPARSE, "svm", "svm-bigrams", "encoder-knn", "encoder-logistic", "blend")
METHOD_SETS = {
    "quick": ("majority", "tfidf", "svm", "wmd", "swmd", "blend"),
    "knn": _KNN,
    "sparse": _SPARSE,
    "all": METHOD_NAMES,
}


@dataclass(frozen=True, kw_only=True)
class ContestSettings(Budget, FeatureSettings):
    """What every method is given."""

    tune_trials: int = option("The most settings that a baseline tries.", default=12, at_least=1)
    tune_seconds: float = option(
        "A baseline starts no trial that is likely to end after this much processor time.", default=60.0, above=0
    )
    seed: int = option("Seed of every random choice.", default=0, at_least=0, at_most=2**31 - 2)


@dataclass(frozen=True, kw_only=True)
class CompareOptions(JobOptions, ContestSettings, TextSettings, ReadSettings, ResumeOptions):
    train: str = option("The labelled documents to train and tune on.", metavar="DOCS")
    test: str | None = option(
        "The labelled documents to score on. Default: a random sample of --train.", default=None, metavar="DOCS"
    )
    train_where: str | None = option("A row filter on --train.", default=None, metavar="SQL")
    test_where: str | None = option("A row filter on --test.", default=None, metavar="SQL")
    methods: str = option(
        f"Methods, or sets of them ({', '.join(METHOD_SETS)}), joined by commas.", default="quick", metavar="NAMES"
    )
    splits: int | None = option(
        "Repeat over this many random splits of the rows of both inputs together.",
        default=None,
        at_least=1,
        at_most=100,
    )
    test_share: float = option("The share of the rows that a random split tests.", default=0.3, above=0, at_most=0.9)
    encoder: str = option("The sentence encoder of the encoder methods.", default=DEFAULT_VECTORS, metavar="hf:NAME")
    tree_column: str | None = option("Bracketed parse trees, for parse-groups.", default=None, metavar="NAME")
    checkpoint_seconds: float = option("The least time between checkpoints.", default=0.0, at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.test_where and not self.test:
            raise InputError(
                f"{option_name('test_where')} filters {option_name('test')}. Give {option_name('test')} too, "
                f"which may be the same file as {option_name('train')}."
            )
        known = (*METHOD_NAMES, *METHOD_SETS)
        if unknown := [name for name in self.named_methods if name not in known]:
            raise InputError(
                f"{option_name('methods')} has no {unknown[0]!r}.{suggest(unknown[0], known)} "
                f"It takes these, joined by commas: {', '.join(known)}."
            )

    @property
    def named_methods(self) -> list[str]:
        """The methods and sets as they were given."""
        return [name.strip().lower() for name in self.methods.split(",")]

    @property
    def method_names(self) -> list[str]:
        chosen = {name for given in self.named_methods for name in METHOD_SETS.get(given, [given])}
        return [name for name in METHOD_NAMES if name in chosen]

    @property
    def random_splits(self) -> int:
        """How many splits to draw, or 0 to keep the inputs' own."""
        return self.splits or int(self.test is None)
