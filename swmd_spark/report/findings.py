"""What a report says, as plain values. A model has a distance, a sparse classifier, or both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from swmd_spark.arrays import F64
from swmd_spark.classify.acceptance import RiskPoint
from swmd_spark.report.explanations import DocumentExplanation


class Sample(NamedTuple):
    size: int
    total: int

    @property
    def partial(self) -> bool:
        return self.size < self.total


class Example(NamedTuple):
    id: Any
    label: Any  # None if the row has none
    explanation: DocumentExplanation


class HeavyWord(NamedTuple):
    """A word that contributes to a class."""

    word: str
    label: Any
    share: float  # of what all words contribute to the class
    size: float  # its contribution over that of the class's first word
    in_class: float  # the share of the class's rows that have it
    elsewhere: float  # and of the other rows


class WordRanking(NamedTuple):
    by_class: Mapping[Any, Sequence[HeavyWord]]  # the first few of each
    cloud: Sequence[HeavyWord]


class Layout(NamedTuple):
    """A t-SNE map."""

    title: str
    points: F64  # (documents, 2), in the unit square
    nearest: list[int]  # each document's nearest other one, by the distance itself


class Atlas(NamedTuple):
    """The same documents on each map."""

    ids: list[Any]
    labels: list[Any]
    texts: list[str]
    predicted: bool  # whether the labels are predictions, because the input has none
    layouts: list[Layout]


class Suspect(NamedTuple):
    """A training document whose label the model doubted while it was held out, or else its nearest neighbours do."""

    id: Any
    label: Any
    suggested_label: Any
    agreeing: int
    distance: float | None
    label_probability: float | None
    words: list[str]
    text: str | None


@dataclass(frozen=True)
class DistanceFindings:
    k: int
    learned: bool
    context_weight: float
    training: Mapping[str, Any]  # `convergence` in the model's summary
    words: WordRanking
    atlas: Atlas | None
    documents: int  # in training
    judged: int  # of those, while they were held out
    checked: Sample  # of the others whose labels are doubtful
    suspected: int
    suspects: Sequence[Suspect]  # the likeliest of them


class Offer(NamedTuple):
    """What a --max-error does with the labelled rows."""

    max_error: float
    share: float
    error: float | None


class Band(NamedTuple):
    """Labelled rows of like confidence."""

    share: float
    confidence: float
    accuracy: float


class NovelRow(NamedTuple):
    id: Any
    label: Any
    prediction: Any
    confidence: float
    novelty: float
    text: str


@dataclass(frozen=True)
class AcceptanceFindings:
    held_out: Sequence[RiskPoint]  # on held-out training rows
    measured: Sequence[RiskPoint]  # on the labelled rows
    offers: Sequence[Offer]
    bands: Sequence[Band]
    novel: Sequence[NovelRow]  # the most novel first

    @property
    def gap(self) -> float:
        """The mean gap between confidence and accuracy."""
        return sum(band.share * abs(band.confidence - band.accuracy) for band in self.bands)


class Sentences(NamedTuple):
    """Sentences of the input, which stand in for the groups of the training documents."""

    total: int
    dropped: int  # those with no weighted word
    strongest: list[str]
    weightless: list[str]


@dataclass(frozen=True)
class SparseFindings:
    training: Mapping[str, Any]  # the model's summary
    words_kept: Sample
    words: WordRanking
    sentences: Sentences | None


@dataclass(frozen=True)
class Findings:
    version: str  # of this package
    model: str
    input: str
    where: str | None
    classes: Sequence[Any]
    cutoff: float | None  # of a multilabel model: the probability from which a label applies
    scored: Sample  # of the input's rows
    evaluated: bool  # whether `metrics` are those of --scores, and so of every row
    summary: Mapping[str, Any]  # the report's own: `metrics`, `coverage`, `truncated_documents` and `warnings`
    reasons: Mapping[str, int]  # of the rejected rows
    rejects: Sequence[Mapping[str, Any]]  # a few of them
    examples: Mapping[str, Sequence[Example]]  # `chosen`, `mistakes`, and `others` drawn at random
    training_rows: int  # labelled rows that are set apart, because the model was trained on them
    acceptance: AcceptanceFindings
    distance: DistanceFindings | None
    sparse: SparseFindings | None

    @property
    def words(self) -> WordRanking:
        """The ranking whose classes are listed. A blend has two."""
        part = self.sparse or self.distance
        assert part is not None
        return part.words
