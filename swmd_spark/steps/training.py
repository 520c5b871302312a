"""Learn a distance's parameters, and choose its vote. Shards stay where they are, and only gradients travel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, Mask
from swmd_spark.columns import Batch, as_array, in_order, positions
from swmd_spark.engine.base import Engine, Held, Shared
from swmd_spark.learning.checkpoint import Checkpoint
from swmd_spark.learning.distance import splitting
from swmd_spark.learning.distance.shard import Shard
from swmd_spark.learning.distance.trainer import learn
from swmd_spark.learning.voting import MOST_VOTERS, HeldOut, Vote, choose_vote
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.steps.corpus import Block, Corpus
from swmd_spark.steps.search import search, voters
from swmd_spark.transport.metric import Metric, Parameters


@dataclass(frozen=True)
class TrainingSet:
    """Labelled documents, some of which are held out of the fitting."""

    corpus: Corpus
    classes: pa.Array
    held_out: Corpus  # gathered, since they are few

    @classmethod
    def of(cls, engine: Engine, corpus: Corpus, classes: pa.Array, settings: TrainingSettings) -> "TrainingSet":
        count = corpus.count
        rows = corpus.rows(engine).filter(
            lambda batch: splitting.is_held_out(np.asarray(batch["key"]), count, settings)
        )
        table = rows.collect()
        return cls(corpus, classes, Corpus.of(table if splitting.leaves_enough(len(table), count) else table[:0], True))

    def learn(
        self, engine: Engine, vectors: F32, settings: TrainingSettings, checkpoint: Checkpoint, *, here: bool
    ) -> tuple[Parameters, dict[str, Any]]:
        """Return the parameters, and how they were reached. With `here`, the steps run in this process."""
        classes, keys = self.classes, self._held_out_keys
        shared = Held(vectors) if here else engine.share(vectors)

        def make(batch: Batch) -> Shard:
            table, documents = Block.of(batch)
            return Shard(documents, positions(table["label"], classes), _among(table, keys), shared.get())

        count = splitting.shard_count(self.corpus.count, self.corpus.words)
        with engine.runner(self.corpus.rows(engine), count, make, here=here) as (run, shards):
            learned = checkpoint.once(
                "distance", lambda: learn(run, shards, len(vectors), settings, engine.progress, checkpoint)
            )
        report = {"gradients": "driver" if here else "executors", "shards": len(shards), **learned.convergence}
        return learned.parameters, report

    def choose_vote(self, engine: Engine, metric: Shared[Metric], k: int | None) -> tuple[Vote, float, HeldOut]:
        """Search the other rows for the held-out ones. Return the best vote, and its error and shares on those."""
        corpus, held_out, keys = self.corpus, self.held_out, self._held_out_keys
        rows = corpus.rows(engine).filter(lambda batch: ~_among(batch, keys))
        others = Corpus(rows, corpus.count - held_out.count, corpus.words - held_out.words, True)
        matches = search(engine, metric, held_out, others, SearchSettings(k=k or MOST_VOTERS))
        table = in_order(matches.rows.select("id", "label", "neighbors").collect(), ["id"])
        (distances, labels), truth = voters(table["neighbors"], self.classes), positions(table["label"], self.classes)
        vote, error = choose_vote(distances, labels, truth, len(self.classes), k)
        shares = vote.probabilities(distances, labels, len(self.classes))
        return vote, error, HeldOut(as_array(table["id"], table["id"].type), shares, truth)

    @property
    def _held_out_keys(self) -> np.ndarray:
        return np.unique(self.held_out.table["key"])


def _among(batch: Batch, keys: np.ndarray) -> Mask:
    return np.isin(np.asarray(batch["key"]), keys)
