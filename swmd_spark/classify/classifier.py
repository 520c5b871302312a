"""What a model asks of each of its parts, and of the recipe that trains one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.vector_source import Placing
from swmd_spark.training.calibration import Trust
from swmd_spark.training.run import Run
from swmd_spark.training.voting import HeldOut

if TYPE_CHECKING:
    from swmd_spark.search.context import Embedder
    from swmd_spark.training.distance.training_set import TrainingSet


class Classifier(ABC):
    """One way to give each class a probability. It never changes."""

    name: ClassVar[str]  # of its column, and of its subfolder if it has one
    classes: pa.Array

    @abstractmethod
    def score(self, engine: Engine, source: Input) -> tuple[Self, Input]:
        """Add the column `name`: a probability for each class, or zeros and a `reason`. Also set `truncated`.

        The part that is returned is the one to explain these rows with.
        """

    @abstractmethod
    def explain(self, engine: Engine, rows: Rows, count: int) -> Iterator[tuple[str, Rows]]:
        """Yield named tables, in the order to write them in, on `count` scored rows that have a `prediction`."""

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        """Open the vectors and encoders of a part that was read or unpickled, where they were or have moved to."""
        return self

    def placed(self, place: Placing) -> Self:
        """Replace each open source of vectors or embeddings."""
        return self

    @abstractmethod
    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the tables, and return the rest for the manifest."""

    @classmethod
    @abstractmethod
    def read(cls, engine: Engine, saved: SavedFolder, classes: pa.Array) -> Self: ...


class StandaloneClassifier(Classifier):
    """A part that can be a model by itself."""

    trust: Trust  # which also turns its probabilities into labels

    @property
    @abstractmethod
    def rules(self) -> TextRules: ...

    @abstractmethod
    def prior(self, engine: Engine) -> F64:
        """Return the probabilities for a text that says nothing."""


class Trained(NamedTuple):
    part: StandaloneClassifier
    row_counts: RowCounts
    held_out: HeldOut | None = None
    rows: "TrainingSet | None" = None  # these two are for a part that is to be blended with this one
    embedder: "Embedder | None" = None


class Trainer(Protocol):
    """All that training a part needs, besides the documents."""

    @property
    def blends(self) -> bool:
        """Whether a linear classifier is to be blended with this part."""

    def fit(self, engine: Engine, source: Input, run: Run) -> Trained: ...
