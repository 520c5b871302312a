"""Fine-tune an encoder on some rows, in this process. Only the sample that the budget allows is brought here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.documents.sampling import at_random
from swmd_spark.documents.targets import LabelForm
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.engine.threads import usable_cores
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.text.contents import as_text, contents_of
from swmd_spark.text.passages import passage_spans
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.distance.training_set import embeddings_of
from swmd_spark.training.encoder.descent import Spent, take_steps
from swmd_spark.training.encoder.network import Head, OpenNetwork, State
from swmd_spark.training.encoder.plan import Passage, Plan, steps_of, tokens_within

PASSAGE_TOKENS = 64
_MEASURED_ROWS = 500  # from which the length of a passage is estimated


class TunedWeights(NamedTuple):
    tensors: State
    plan: Plan
    spent: Spent


@dataclass(frozen=True)
class EncoderTrainer:
    open_network: OpenNetwork
    files: EncoderFiles
    max_tokens: int | None  # that the encoder reads of a text
    settings: TrainingSettings

    def fit(self, engine: Engine, rows: Rows, count: int, classes: pa.Array, checkpoint: Checkpoint) -> TunedWeights:
        """Take `count` rows that have an `id`, a `label`, a `content` and this encoder's `embedding`."""
        seed = self.settings.seed
        with engine.stage("Sampling rows for fine-tuning"):
            plan = Plan.of(count, self._affordable_rows(at_random(rows, _MEASURED_ROWS, seed)))
            sample = at_random(rows, plan.rows, seed)
        form = LabelForm.of_column(sample["label"].type)
        targets = form.encode(sample["label"], classes)
        embeddings = embeddings_of(sample)
        assert embeddings is not None
        head = Head.from_class_means(embeddings, form.indicators(targets, len(classes)), form)
        steps = steps_of(self._passages(sample), plan.steps, seed)

        threads = engine.cores if engine.in_process else usable_cores()
        stage = engine.progress.stage("Fine-tuning the encoder")
        with stage as update, self.open_network(self.files, head, threads) as network:
            spent = take_steps(network, steps, targets, self.settings, update, checkpoint)
            tensors = network.weights()
        checkpoint.drop("steps")
        return TunedWeights(tensors, plan, spent)

    def _affordable_rows(self, sample: pa.Table) -> float:
        tokens = np.mean([np.mean(list(map(len, passages))) for passages in self._passages(sample)])
        return tokens_within(self.files, self.settings.fine_tune_seconds) / float(tokens)

    def _passages(self, rows: pa.Table) -> list[list[Passage]]:
        pieces = Pieces(self.files, self.files.pipeline.default_prompt)
        max_tokens = self.max_tokens or self.files.pipeline.max_tokens
        return [short_passages(pieces, as_text(content), max_tokens) for content in contents_of(rows["content"])]


def short_passages(pieces: Pieces, text: str, max_tokens: int) -> list[Passage]:
    """Cut what the encoder reads of a text into passages of at most PASSAGE_TOKENS, at sentence ends if it can."""
    parts = []
    for read in pieces.passages(text, max_tokens):
        characters = len(read) * PASSAGE_TOKENS // max(PASSAGE_TOKENS, len(pieces.of_text(read)))
        parts += [read[slice(*span)] for span in passage_spans(read, max(1, characters), shortest=len(read))]
    return [pieces.of_text(pieces.opening(part, PASSAGE_TOKENS)) or [0] for part in parts or [text]]
