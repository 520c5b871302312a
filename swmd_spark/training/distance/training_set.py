"""Learn a distance's parameters, and search with each fold held out. Shards stay where they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32
from swmd_spark.columns import Batch, bytes_to_matrix, lengths_of
from swmd_spark.documents.targets import LabelForm
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.engine.base import Engine, Held
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Block, Corpus, Prepared
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.distance import splitting
from swmd_spark.training.distance.fold import LearningTask
from swmd_spark.training.distance.shard import LabelledShard
from swmd_spark.training.distance.trainer import LearnedDistance, learn
from swmd_spark.training.folds import NO_FOLD, Folds, leaves_enough
from swmd_spark.training.near_copies import NO_COPIES, NearCopies, find_near_copies


@dataclass(frozen=True)
class TrainingSet:
    """Labelled documents, and the folds of them that are held out in turn."""

    prepared: Prepared  # whose rows have their `content`, and their `embedding` if there is context
    classes: pa.Array
    folds: Folds
    held_out_rows: pa.Table  # the rows of the folds, which are few
    copies: NearCopies = NO_COPIES

    @classmethod
    def of(cls, prepared: Prepared, classes: pa.Array, settings: TrainingSettings) -> "TrainingSet":
        count = prepared.corpus.count
        folds = Folds.of(count, settings)
        copies = find_near_copies(prepared.source.rows.where("reason", None), count) if folds.number else NO_COPIES
        folds = folds.grouped(copies)
        table = _documents(prepared).filter(lambda batch: folds.of_keys(np.asarray(batch["key"])) != NO_FOLD).collect()
        sizes = np.bincount(folds.of_keys(np.asarray(table["key"])), minlength=1)
        if not len(table) or not leaves_enough(sizes.max(), count):
            return cls(prepared, classes, Folds(), table[:0])
        return cls(prepared, classes, replace(folds, number=len(sizes)), table, copies)

    @property
    def documents(self) -> Rows:
        return _documents(self.prepared)

    def with_first_folds(self, number: int) -> "TrainingSet":
        folds = self.folds.first(number)
        held_out_rows = self.held_out_rows.filter(folds.of_keys(np.asarray(self.held_out_rows["key"])) != NO_FOLD)
        return replace(self, folds=folds, held_out_rows=held_out_rows)

    def learn(
        self,
        engine: Engine,
        vectors: F32,
        context_weights: Sequence[float],
        settings: TrainingSettings,
        checkpoint: Checkpoint,
        *,
        here: bool,
    ) -> LearnedDistance:
        """With `here`, the steps run in this process."""
        classes = self.classes
        folds = self.folds
        corpus = self.prepared.corpus
        shared = Held(vectors) if here else engine.share(vectors)

        def make(batch: Batch) -> LabelledShard:
            table, documents = Block.of(batch)
            labels = LabelForm.of_column(table["label"].type).encode(table["label"], classes)
            own = folds.of_keys(np.asarray(table["key"]))
            return LabelledShard(documents, labels, own, shared.get(), embeddings_of(table))

        count = splitting.shard_count(corpus.count, corpus.words)
        task = LearningTask(len(vectors), len(classes), max(1, folds.number), context_weights)
        with engine.runner(self.documents.drop("context"), count, make, here=here) as (run, shards):
            learned = checkpoint.once(
                "distance", lambda: learn(run, shards, task, settings, engine.progress, checkpoint)
            )
        report = {"gradients": "driver" if here else "executors", "shards": len(shards), **learned.convergence}
        return learned._replace(convergence=report)

    def held_out(self, fold: int) -> pa.Table:
        return self.held_out_rows.filter(self.folds.of_keys(np.asarray(self.held_out_rows["key"])) == fold)

    def sides(self, engine: Engine, fold: int) -> tuple[Corpus, Corpus]:
        """Return a fold's rows, and all the others."""
        folds = self.folds
        corpus = self.prepared.corpus
        own = self.held_out(fold)
        whole = engine.table(self.held_out_rows) if len(self.held_out_rows) == corpus.count else self.documents
        others = whole.filter(lambda batch: folds.of_keys(np.asarray(batch["key"])) != fold)
        words = int(lengths_of(own["word_ids"]).sum())
        rest = Corpus(others, corpus.count - len(own), corpus.words - words, True)
        return Corpus(engine.table(own), len(own), words, True), rest


def _documents(prepared: Prepared) -> Rows:
    rows = prepared.source.rows.where("reason", None)
    if "embedding" in rows.types:
        return rows.select(*prepared.corpus.types, "embedding")
    return rows.select(*prepared.corpus.types)


def embeddings_of(batch: Batch) -> F32 | None:
    """Return those of rows that all have one, or else have no such column."""
    if "embedding" not in batch.schema.names:
        return None
    return bytes_to_matrix(batch["embedding"], EMBEDDING).astype(np.float32)
