"""The options of each command."""

from dataclasses import dataclass

from swmd_spark.errors import InputError
from swmd_spark.options import Settings, option, option_name
from swmd_spark.settings.budget import TuneOptions
from swmd_spark.settings.distance import SearchSettings, SolverSettings, TextSettings
from swmd_spark.settings.inputs import QueryColumnsOption, ReadSettings, RejectsOption, WithinOption
from swmd_spark.settings.limits import MOST_LOCAL_BYTES, MOST_PAIRS
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.settings.training import EXACT_HELP, METHODS, METHODS_HELP, NO_CASCADE_HELP, TrainingSettings

_FORMS = "Parquet, CSV, TSV or JSON Lines; a folder of text files with a subfolder for each label; or table:NAME."
_PAIRS = "A table of left_id and right_id, both in --input, or of left_text and right_text"


@dataclass(frozen=True, kw_only=True)
class JobOptions(RejectsOption):
    """Every command that reads documents."""

    output: str = option("The folder to write.", metavar="DIR")
    overwrite: bool = option("Replace an output that this program wrote, once the new one is complete.", default=False)
    seed: int = option("Seed of every random choice.", default=0, at_least=0, at_most=2**31 - 2)
    engine: str = option(
        "Where the job runs. auto is local, in this process and without Java, unless something needs Spark or the "
        f"input files are over {MOST_LOCAL_BYTES >> 20} MiB, or twice that once decompressed.",
        default="auto",
        choices=("auto", "local", "spark"),
    )
    threads: int | None = option(
        "The most threads of the local engine, or of an embedded Spark. Default: the processors that the process may "
        "use, container limits included.",
        default=None,
        at_least=1,
    )
    master: str | None = option(
        "Spark's master, or sc://HOST:PORT for Spark Connect. Default: what spark-submit or SPARK_REMOTE says, or else "
        "an embedded Spark.",
        default=None,
        metavar="URL",
    )
    conf: tuple[str, ...] = option("A Spark property. Give it once for each.", default=(), metavar="K=V")
    verbose: bool = option("Show Spark's log, and the traceback of a failure.", default=False)

    def spark_properties(self) -> dict[str, str]:
        if wrong := [entry for entry in self.conf if not isinstance(entry, str) or "=" not in entry]:
            raise InputError(f"{option_name('conf')} takes KEY=VALUE, not {wrong[0]!r}.")
        return dict(entry.split("=", 1) for entry in self.conf)


@dataclass(frozen=True, kw_only=True)
class InputOptions(ReadSettings):
    """The documents."""

    input: str = option(_FORMS, metavar="DOCS")
    where: str | None = option("A row filter, such as \"split = 'train'\".", default=None, metavar="SQL")


@dataclass(frozen=True, kw_only=True)
class PairsInput(InputOptions):
    """Documents, or pairs of them."""

    input: str = option(f"{_FORMS} Required, unless --pairs has the texts.", default=None, metavar="DOCS")
    pairs: str | None = option(f"{_PAIRS}.", default=None, metavar="PAIRS")

    def require_texts(self, command: str) -> None:
        if not self.input and not self.pairs:
            raise InputError(f"`swmd {command}` needs {option_name('input')}. See `swmd {command} --help`.")


@dataclass(frozen=True, kw_only=True)
class StoredVectorsOption(Settings):
    """A model's or index's vectors."""

    moved_vectors: str | None = option(
        "Where the vectors that a model or index was built from are now, if they have moved.",
        default=None,
        metavar="SPEC",
    )


@dataclass(frozen=True, kw_only=True)
class DistanceOptions(TextSettings, StoredVectorsOption):
    """The distance: a model's, or else plain WMD."""

    model: str | None = option("Use this model's learned distance.", default=None, metavar="MODEL")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and self.vectors:
            raise InputError(
                f"Give {option_name('model')} or {option_name('vectors')}, not both. If the model's vectors have "
                f"moved, use {option_name('moved_vectors')}."
            )


@dataclass(frozen=True, kw_only=True)
class DryRunOption(Settings):
    """Estimates."""

    dry_run: bool = option("Estimate the pairs, output size and time from a sample, and write nothing.", default=False)


@dataclass(frozen=True, kw_only=True)
class SkipOption(Settings):
    """Scheduled runs."""

    skip_if_empty: bool = option(
        "Succeed and write nothing if an input has no data: it is an empty folder or file, or is not there yet.",
        default=False,
    )


@dataclass(frozen=True, kw_only=True)
class ResumeOptions(Settings):
    """Checkpoints."""

    resume: bool = option(
        "Go on from the checkpoint of an interrupted run with this output, if there is one.", default=False
    )
    checkpoint_seconds: float = option("Time between checkpoints.", default=60.0, at_least=0)


@dataclass(frozen=True, kw_only=True)
class DistanceTraining(TrainingSettings, TextSettings):
    """Learning a distance from documents."""

    gradients: str = option(
        "Where training steps run on Spark. auto is executors, except on a local master.",
        default="auto",
        choices=("auto", "executors", "driver"),
    )


@dataclass(frozen=True, kw_only=True)
class DemoOptions(JobOptions, TextSettings):
    output: str = option("The folder to write.", default="swmd-demo", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class TrainOptions(PairsInput, JobOptions, DistanceTraining, TuneOptions, ResumeOptions):
    method: str = option(
        f"{METHODS_HELP}; idf needs no labels, and gives a distance with no classifier.",
        default="blend",
        choices=(*METHODS, "idf"),
    )
    pairs: str | None = option(
        f"{_PAIRS}, to learn from instead of classes. It has a label (same or not) or a score (higher is nearer), "
        "or else only matches.",
        default=None,
        metavar="PAIRS",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.classes:
            self.require_texts("train")
        takes_steps = self.method in ("blend", "swmd")  # which are one method where there are no classes
        unfit = {
            "method": not takes_steps,
            "optimizer": self.optimizer != "adam",
            "tune": self.tune,
            "fine_tune": self.fine_tune,
            "classes": self.classes,
            "feature_columns": self.feature_columns,
        }
        if self.pairs and (names := [option_name(name) for name, given in unfit.items() if given]):
            raise InputError(f"{names[0]} does not apply to learning from {option_name('pairs')}. Leave it out.")
        if self.method == "idf" and self.tune:
            raise InputError(
                f"{option_name('tune')} has no setting left to choose under {option_name('method')} idf. Leave it out."
            )


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(InputOptions, JobOptions, StoredVectorsOption, SkipOption):
    """Every command that labels documents."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions(ScoringOptions):
    model: str = option("A trained model.", metavar="MODEL")
    exact: bool = option(EXACT_HELP, default=False)
    no_cascade: bool = option(NO_CASCADE_HELP, default=False)


@dataclass(frozen=True, kw_only=True)
class LabellingOptions(ScoringOptions, ScoringSettings):
    """A model, or an index that stands in for one."""

    model: str | None = option("A trained model.", default=None, metavar="MODEL")
    index: str | None = option(
        "An index whose labelled documents vote, instead of --model.", default=None, metavar="INDEX"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.model is None) == (self.index is None):
            raise InputError(f"Give either {option_name('model')} or {option_name('index')}, to label the rows with.")


@dataclass(frozen=True, kw_only=True)
class PredictOptions(LabellingOptions):
    fail_on_drift: bool = option(
        "Exit with status 3, after the output is published, if the batch differs from the model's held-out rows.",
        default=False,
    )


@dataclass(frozen=True, kw_only=True)
class ByOption(Settings):
    """Scores of groups."""

    by: str | None = option(
        "Also score each value of this column, such as a week or a channel. Times are grouped into periods.",
        default=None,
        metavar="COLUMN",
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(PairsInput, LabellingOptions, ByOption):
    pairs: str | None = option(
        f"{_PAIRS}, with a label or a score, by which to judge the model's distance.", default=None, metavar="PAIRS"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_texts("evaluate")
        if self.pairs and (self.index or self.max_error is not None):
            raise InputError(
                f"{option_name('pairs')} judges the distance of a {option_name('model')}. Leave out "
                f"{option_name('index')} and {option_name('max_error')}."
            )
        if self.pairs and self.by:
            raise InputError(
                f"{option_name('by')} groups labelled documents, not {option_name('pairs')}. Leave it out."
            )


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(PairsInput, ScoringOptions):
    model: str | None = option("A trained model.", default=None, metavar="MODEL")
    index: str | None = option(
        "An index with passages, instead of --model: explain what `swmd search` finds there for each row of --input.",
        default=None,
        metavar="INDEX",
    )
    exact: bool = option(EXACT_HELP, default=False)
    no_cascade: bool = option(NO_CASCADE_HELP, default=False)
    pairs: str | None = option(
        f"{_PAIRS}. Default: each document and the neighbours that vote on it.", default=None, metavar="PAIRS"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_texts("explain")
        if (self.model is None) == (self.index is None):
            raise InputError(
                f"Give either {option_name('model')} or {option_name('index')}, as what is to be explained."
            )
        if self.index and self.pairs:
            raise InputError(
                f"{option_name('pairs')} needs a {option_name('model')}. Leave it out to explain a search."
            )


@dataclass(frozen=True, kw_only=True)
class DistancesOptions(PairsInput, JobOptions, DistanceOptions, SolverSettings, DryRunOption):
    pairs: str | None = option(f"{_PAIRS}. Default: each unordered pair once.", default=None, metavar="PAIRS")
    max_pairs: int = option("Refuse an all-pairs job with more pairs than this.", default=MOST_PAIRS, at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_texts("distances")


@dataclass(frozen=True, kw_only=True)
class QueryOptions(ReadSettings, QueryColumnsOption, WithinOption):
    """Queries, and the documents that they search."""

    queries: str = option("The texts to search for.", metavar="DOCS")
    corpus: str | None = option("The documents to search.", default=None, metavar="DOCS")
    index: str | None = option("An index to search, instead of --corpus.", default=None, metavar="INDEX")
    queries_where: str | None = option("A row filter on the queries.", default=None, metavar="SQL")
    corpus_where: str | None = option(
        "A row filter on the corpus, or on an index's id, label and kept columns.", default=None, metavar="SQL"
    )
    before_batch: str | None = option(
        "Leave out what the index got under this --batch, or under one that sorts after it.",
        default=None,
        metavar="NAME",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.corpus is None) == (self.index is None):
            raise InputError(
                f"Give either {option_name('corpus')} or {option_name('index')}, as the documents to search."
            )
        if self.corpus and self.before_batch:
            raise InputError(
                f"{option_name('before_batch')} filters an index. Filter {option_name('corpus')} with "
                f"{option_name('corpus_where')}."
            )


@dataclass(frozen=True, kw_only=True)
class NeighborsOptions(QueryOptions, JobOptions, SearchSettings, DistanceOptions, DryRunOption, SkipOption):
    pass


@dataclass(frozen=True, kw_only=True)
class IndexOptions(InputOptions, JobOptions, DistanceOptions, SkipOption):
    input: str = option(
        "The documents: Parquet, CSV, TSV or JSON Lines; a folder of text files; or table:NAME. Required, except with "
        "--compact.",
        default=None,
        metavar="DOCS",
    )
    passages: bool = option("Also store the passages that `swmd search` needs.", default=False)
    append: bool = option("Add to the index at --output, or start it if there is none.", default=False)
    upsert: bool = option("As --append, but an id that comes back with other content is replaced.", default=False)
    delete: bool = option("Remove the ids of --input, which needs no other column.", default=False)
    compact: bool = option("Rewrite the index as one part, without what was deleted or replaced.", default=False)
    batch: str | None = option(
        "A name for these documents, such as their date, for `swmd neighbors --before-batch`.",
        default=None,
        metavar="NAME",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [
            option_name(name) for name in ("append", "upsert", "delete", "compact", "overwrite") if getattr(self, name)
        ]
        if given[1:]:
            raise InputError(f"Give {given[0]} or {given[1]}, not both.")
        if self.compact and self.input:
            raise InputError(
                f"{option_name('compact')} reads no {option_name('input')}. Leave it out, or add the documents first "
                f"with {option_name('append')}."
            )
        if not self.compact and not self.input:
            raise InputError(f"`swmd index` needs {option_name('input')}. See `swmd index --help`.")


@dataclass(frozen=True, kw_only=True)
class PackOptions(Settings):
    output: str = option("The archive to write.", default="swmd-environment.tar.gz", metavar="FILE")
    overwrite: bool = option("Replace an archive that is there.", default=False)
    include: tuple[str, ...] = option(
        "Another installed package to ship, such as spacy. Give it once for each.", default=(), metavar="NAME"
    )
