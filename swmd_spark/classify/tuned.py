"""The classifier of an ensemble that reads a fine-tuned encoder's embedding. The others still read the frozen one's."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from swmd_spark.classify.classifier import Classifier, Featurized, ScoreFunction
from swmd_spark.classify.dense import EmbeddingClassifier
from swmd_spark.columns import lists_to_matrix, matrix_to_lists
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine
from swmd_spark.search.context import TUNED_EMBEDDING, Embedder
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Placing

_TABLE = "tuned_weights"


@dataclass(frozen=True, eq=False)
class TunedClassifier(Classifier):
    name = "tuned"
    scored_columns = (TUNED_EMBEDDING,)

    dense: EmbeddingClassifier  # whose embedder is the tuned one
    classes: pa.Array

    def featurize(self, engine: Engine, source: Input) -> Featurized:
        """A vote that has context has added the column already. The rows have the frozen `embedding`."""
        rows = source.rows
        if TUNED_EMBEDDING not in rows.types:
            others = [name for name in rows.types if name != "embedding"]
            rows = self.dense.embedder.add_to(engine, rows.select(*others, frozen="embedding"))
            rows = rows.select(*others, embedding="frozen", **{TUNED_EMBEDDING: "embedding"})
        return Featurized(self, replace(source, rows=rows))

    def score_function(self, engine: Engine) -> ScoreFunction:
        score = self.dense.score_function(engine)
        return lambda batch: score(pa.record_batch({"embedding": batch[TUNED_EMBEDDING]}))

    def placed(self, place: Placing) -> Self:
        return replace(self, dense=self.dense.placed(place))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        return replace(self, dense=self.dense.reopened(engine))

    def write(self, draft: Draft) -> dict[str, Any]:
        draft.write_table(_TABLE, pa.table({"label": self.classes, "vector": matrix_to_lists(self.dense.weights)}))
        return {self.name: self.dense.embedder.write(draft)}

    @classmethod
    def read(cls, saved: SavedFolder, classes: pa.Array, form: LabelForm) -> Self:
        embedder = Embedder.read(saved.details[cls.name]).with_files_from(saved)
        weights = lists_to_matrix(saved.table(_TABLE)["vector"], float)
        return cls(EmbeddingClassifier(embedder, weights, classes, form), classes)
