"""What a model asks of each of its classifiers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.columns import Batch
from swmd_spark.documents.findings import TextFindings
from swmd_spark.documents.inputs import Input
from swmd_spark.engine.base import Engine
from swmd_spark.storage.output import Draft
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.vector_source import Placing
from swmd_spark.training.calibration import Calibrator

QUICK = "quick"  # these two are the values of the column `stage`
FULL = "full"
NEW_CLASSES = "new_classes"  # the name of the one classifier that is not pooled
_CELLS_AT_ONCE = 500_000  # rows × classes
_ROWS_AT_ONCE = 2000  # whose words the quick stage holds


def slices(batch: Batch, classes: int) -> Iterator[Batch]:
    """Cut a batch so that a matrix of its rows and the classes stays small."""
    size = min(max(1, _CELLS_AT_ONCE // classes), _ROWS_AT_ONCE)
    return (batch.slice(first, size) for first in range(0, len(batch), size))


class SearchReport(NamedTuple):
    fates: dict[str, int]  # of all the pairs that may meet
    shortlist: int | None

    def summary(self) -> dict[str, Any]:
        search = {"pairs": sum(self.fates.values()), "fates": self.fates, "shortlist": self.shortlist}
        return {"exact": not self.shortlist, "search": search}


class Featurized(NamedTuple):
    classifier: "Classifier"  # which knows the input's words too, and so can explain its rows
    source: Input
    search: SearchReport | None = None
    findings: TextFindings | None = None


class Scores(NamedTuple):
    """A classifier that can stand alone also says how far each text is from its training rows."""

    probabilities: F64  # (rows, classes), with zeros for a row that it cannot answer
    remoteness: F64 | None = None  # for a `Calibrator`
    novelty: F64 | None = None


ScoreFunction = Callable[[Batch], Scores]


class Classifier(ABC):
    """One way to give each class a probability. It never changes.

    The costly work, `featurize`, is done once and does not grow with the classes. Probabilities are then cheap to
    compute from the features, a few rows at a time.
    """

    name: ClassVar[str]  # of its weight in an ensemble
    scored_columns: ClassVar[tuple[str, ...]]  # that its score function reads, of those that the rows have
    classes: pa.Array

    @abstractmethod
    def featurize(self, engine: Engine, source: Input) -> Featurized:
        """Add the `scored_columns`. A standalone classifier also sets `truncated`, and a `reason` if it must."""

    @abstractmethod
    def score_function(self, engine: Engine) -> ScoreFunction:
        """Return a function on featurized rows, which can go into a task."""

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        """Open its vectors and encoders after reading or unpickling, where they were or have moved to."""
        return self

    def placed(self, place: Placing) -> Self:
        """Replace each open source of vectors or embeddings."""
        return self

    @abstractmethod
    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the tables, and return the rest for the manifest."""


class StandaloneClassifier(Classifier):
    """A classifier that can be a model by itself. Its probabilities are calibrated."""

    calibrator: Calibrator
    novelty_scorer: NoveltyScorer
    acceptance: AcceptancePolicy

    @property
    @abstractmethod
    def rules(self) -> TextRules: ...

    @abstractmethod
    def prior(self, engine: Engine) -> F64:
        """Return the probabilities for a text that says nothing."""

    def _stored_calibration(self) -> dict[str, Any]:
        """Return the manifest's entry `trust`: all that was measured on held-out rows."""
        return self.calibrator.stored() | self.novelty_scorer.stored() | self.acceptance.stored()
