"""The classifier of an ensemble that reads a fine-tuned encoder's embedding. The others still read the frozen one's."""

from dataclasses import replace

from swmd_spark.classify.classifier import Featurized
from swmd_spark.classify.dense import EmbeddingClassifier
from swmd_spark.documents.inputs import Input
from swmd_spark.engine.base import Engine
from swmd_spark.search.context import TUNED_EMBEDDING


class TunedClassifier(EmbeddingClassifier):
    name = "tuned"
    table = "tuned_weights"
    scored_columns = (TUNED_EMBEDDING,)

    def featurize(self, engine: Engine, source: Input) -> Featurized:
        """A vote that has context has added the column already. The rows have the frozen `embedding`."""
        rows = source.rows
        if TUNED_EMBEDDING not in rows.types:
            others = [name for name in rows.types if name != "embedding"]
            rows = self.embedder.add_to(engine, rows.select(*others, frozen="embedding"))
            rows = rows.select(*others, embedding="frozen", **{TUNED_EMBEDDING: "embedding"})
        return Featurized(self, replace(source, rows=rows))
