"""The classifier of an ensemble that has a weight for each component of a text's embedding, and class."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import Classifier, Featurized, ScoreFunction, Scores
from swmd_spark.columns import Batch, as_mask, bytes_to_matrix, lists_to_matrix, matrix_to_lists
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.targets import LabelForm
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.engine.base import Engine
from swmd_spark.search.context import Embedder
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Placing


@dataclass(frozen=True, eq=False)
class EmbeddingClassifier(Classifier):
    """Logistic regression on the embedding. It never stands alone, and has nothing to explain."""

    feature_columns = ("embedding",)

    embedder: Embedder
    weights: F64  # (classes, c + 1), with the intercepts last
    classes: pa.Array
    form: LabelForm

    def featurize(self, engine: Engine, source: Input) -> Featurized:
        return Featurized(self, replace(source, rows=self.embedder.add_to(engine, source.rows)))

    def score_function(self, engine: Engine) -> ScoreFunction:
        form = self.form
        shared = engine.share(self.weights)

        def score(batch: Batch) -> Scores:
            weights = shared.get()
            embedded = as_mask(batch["embedding"].is_valid())
            probabilities = np.zeros((len(batch), len(weights)))
            if embedded.any():
                embeddings = bytes_to_matrix(batch["embedding"].drop_null(), EMBEDDING).astype(np.float64)
                probabilities[embedded] = form.probabilities(embeddings @ weights[:, :-1].T + weights[:, -1])
            return Scores(probabilities)

        return score

    def placed(self, place: Placing) -> Self:
        return replace(self, embedder=self.embedder.placed(place))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        return replace(self, embedder=self.embedder.reopened(moved_vectors))

    def write(self, draft: Draft) -> dict[str, Any]:
        table = pa.table({"label": self.classes, "vector": matrix_to_lists(self.weights)})
        draft.write_table("embedding_weights", table)
        return {"dense": self.embedder.stored()}

    @classmethod
    def read(cls, saved: SavedFolder, classes: pa.Array, form: LabelForm) -> Self:
        weights = lists_to_matrix(saved.table("embedding_weights")["vector"], float)
        return cls(Embedder.read(saved.details["dense"]), weights, classes, form)
