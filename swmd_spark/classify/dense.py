"""The classifier of an ensemble that has a weight for each component of a text's embedding, and class."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64
from swmd_spark.classify.classifier import Classifier, Featurized, ScoreFunction, Scores
from swmd_spark.classify.members import SHARD_ENTRIES, BlendData, Candidate
from swmd_spark.columns import Batch, as_mask, bytes_to_matrix, lists_to_matrix, matrix_to_lists
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.targets import LabelForm
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.search.context import Embedder
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Placing
from swmd_spark.training import logistic
from swmd_spark.training.ensemble import fit_half

_TYPICAL_SIZE = 400  # of an embedding


@dataclass(frozen=True, eq=False)
class EmbeddingClassifier(Classifier):
    """Logistic regression on the embedding. It never stands alone, and has nothing to explain."""

    name = "dense"
    table = "embedding_weights"
    scored_columns = ("embedding",)

    embedder: Embedder
    weights: F64  # (classes, c + 1), with the intercepts last
    classes: pa.Array
    form: LabelForm

    def featurize(self, engine: Engine, source: Input) -> Featurized:
        return Featurized(self, replace(source, rows=self.embedder.add_to(engine, source.rows)))

    def probabilities(self, embeddings: F64) -> F64:
        return _probabilities(self.weights, self.form, embeddings)

    def score_function(self, engine: Engine) -> ScoreFunction:
        form = self.form
        (column,) = self.scored_columns
        shared = engine.share(self.weights)

        def score(batch: Batch) -> Scores:
            weights = shared.get()
            embedded = as_mask(batch[column].is_valid())
            probabilities = np.zeros((len(batch), len(weights)))
            if embedded.any():
                embeddings = bytes_to_matrix(batch[column].drop_null(), EMBEDDING).astype(np.float64)
                probabilities[embedded] = _probabilities(weights, form, embeddings)
            return Scores(probabilities)

        return score

    def placed(self, place: Placing) -> Self:
        return replace(self, embedder=self.embedder.placed(place))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        return replace(self, embedder=self.embedder.reopened(moved_vectors))

    def write(self, draft: Draft) -> dict[str, Any]:
        table = pa.table({"label": self.classes, "vector": matrix_to_lists(self.weights)})
        draft.write_table(self.table, table)
        return {self.name: self.embedder.write(draft)}

    @classmethod
    def read(cls, saved: SavedFolder, classes: pa.Array, form: LabelForm) -> Self:
        weights = lists_to_matrix(saved.table(cls.table)["vector"], float)
        return cls(Embedder.read(saved, saved.details[cls.name]), weights, classes, form)


class EmbeddingTrainer:
    def fit(self, engine: Engine, data: BlendData) -> Candidate | None:
        """Embeddings are centred and scaled for the fit, and the weights are then stated for them as they are."""
        if data.embedder is None:
            return None
        targets = data.targets
        rows = data.rows.select("id", "label", "key", "vote_key", "embedding").where("embedding", None, equal=False)
        shard_count = math.ceil(data.row_count * _TYPICAL_SIZE / SHARD_ENTRIES)
        with one_blas_thread(), engine.stage("Fitting the dense part"):
            shards = engine.shards(rows, shard_count, partial(targets.examples, embeddings_of))
            sums = shards.total(lambda own: np.append(own.features.sum(axis=0, dtype=np.float64), len(own.labels)))
            mean = sums[:-1] / sums[-1]
            scale = max(1 - float(mean @ mean), 1e-6) ** -0.5  # each has length 1
            shards, _ = shards.map(
                lambda own: (own._replace(features=((own.features - mean) * scale).astype(np.float32)), 0)
            )
            half = fit_half([shards], (len(mean), len(targets.classes)), targets.vote)
        weights, intercepts = logistic.split(half.weights)
        weights = np.column_stack([scale * weights.T, intercepts - scale * mean @ weights])
        classifier = EmbeddingClassifier(data.embedder, weights, targets.classes, targets.form)
        return Candidate(classifier, half.held_out, required=True, details={"dense_l2": half.l2})


def _probabilities(weights: F64, form: LabelForm, embeddings: F64) -> F64:
    return form.probabilities(embeddings @ weights[:, :-1].T + weights[:, -1])


def embeddings_of(batch: Batch | pa.Table) -> F32:
    return bytes_to_matrix(batch["embedding"], EMBEDDING).astype(np.float32)
