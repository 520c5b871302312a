"""The part of a blend that has a weight for each component of a text's embedding, and class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import Classifier
from swmd_spark.columns import DOUBLES, Batch, Columns, as_mask, bytes_to_matrix, lists_to_matrix, matrix_to_lists
from swmd_spark.documents.inputs import Input
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.search.context import Embedder
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Placing


@dataclass(frozen=True, eq=False)
class EmbeddingClassifier(Classifier):
    """p(class) = softmax(weights · embedding + intercepts). It never stands alone, and has nothing to explain."""

    name = "dense"

    embedder: Embedder
    weights: F64  # (classes, c + 1), with the intercepts last
    classes: pa.Array
    several: bool = False  # labels a row: each class then has the sigmoid of its own margin

    def score(self, engine: Engine, source: Input) -> tuple[Self, Input]:
        name, several, shared = self.name, self.several, engine.share(self.weights)

        def work(batch: Batch) -> Columns:
            weights, there = shared.get(), as_mask(batch["embedding"].is_valid())
            answers = np.zeros((len(batch), len(weights)))
            if there.any():
                embeddings = bytes_to_matrix(batch["embedding"].drop_null(), EMBEDDING).astype(np.float64)
                margins = embeddings @ weights[:, :-1].T + weights[:, -1]
                totals = np.logaddexp(0, margins) if several else np.logaddexp.reduce(margins, axis=1, keepdims=True)
                answers[there] = np.exp(margins - totals)
            return {name: matrix_to_lists(answers)}

        return self, replace(source, rows=self.embedder.add_to(engine, source.rows).add(work, **{name: DOUBLES}))

    def explain(self, engine: Engine, rows: Rows, count: int) -> Iterator[tuple[str, Rows]]:
        return iter(())

    def placed(self, place: Placing) -> Self:
        return replace(self, embedder=self.embedder.placed(place))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        return replace(self, embedder=self.embedder.reopened(moved_vectors))

    def write(self, draft: Draft) -> dict[str, Any]:
        draft.write_table(
            "embedding_weights", pa.table({"label": self.classes, "vector": matrix_to_lists(self.weights)})
        )
        return {"dense": self.embedder.stored()} | ({"several_labels": True} if self.several else {})

    @classmethod
    def read(cls, engine: Engine, saved: SavedFolder, classes: pa.Array) -> Self:
        weights = lists_to_matrix(saved.table("embedding_weights")["vector"], float)
        return cls(Embedder.read(saved.details["dense"]), weights, classes, saved.details.get("several_labels", False))
