"""What a budget of time buys: how many rows, how many passes over them, and the batch of each step.

It follows from a count of arithmetic, and not from the clock, so a busy machine trains the same encoder as an idle one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.encoders.weights import read_tensors

Passage = list[int]  # token ids, with the special ones

BATCH_ROWS = 32
_OPERATIONS_A_SECOND = 32e9  # about two thirds of what PyTorch gets from a core with AVX2
_OPERATIONS_A_WEIGHT = 6  # for each token: two on the way forward, and four on the way back
_USUAL_PASSES = 3
_MOST_PASSES = 8
_FEWEST_STEPS = 200  # for which a few rows get more than the usual passes
_BATCHES_SORTED_TOGETHER = 20


def is_trained(tensor_name: str) -> bool:
    """A transformer's layers are trained. Its token embeddings stay as they are."""
    return ".layer." in tensor_name


def tokens_within(files: EncoderFiles, seconds: float) -> float:
    """Return how many tokens an encoder can be trained on in some processor time."""
    weights = sum(tensor.size for tensor in read_tensors(files.weights, is_trained).values())
    return seconds * _OPERATIONS_A_SECOND / (_OPERATIONS_A_WEIGHT * weights)


class Plan(NamedTuple):
    rows: int
    steps: int

    @classmethod
    def of(cls, rows: int, affordable_rows: float) -> "Plan":
        """`affordable_rows` counts a row once for each pass. Seeing more rows comes before seeing any of them twice."""
        rows = min(rows, max(BATCH_ROWS, int(affordable_rows)))
        batches = math.ceil(rows / BATCH_ROWS)
        passes = min(max(_USUAL_PASSES, _FEWEST_STEPS / batches), _MOST_PASSES, affordable_rows / rows)
        return cls(rows, max(batches, round(passes * batches)))

    @property
    def passes(self) -> float:
        return self.steps / math.ceil(self.rows / BATCH_ROWS)


class Step(NamedTuple):
    rows: list[int]
    passages: list[Passage]  # one of each row


def steps_of(texts: Sequence[Sequence[Passage]], count: int, seed: int) -> list[Step]:
    """Shuffle the texts for each pass, in which each gives its next passage. A batch has passages of like lengths."""
    steps: list[Step] = []
    for number in range(math.ceil(count / math.ceil(len(texts) / BATCH_ROWS))):
        passages = [text[number % len(text)] for text in texts]
        batches = _batches(np.array(list(map(len, passages))), np.random.default_rng((seed, number)))
        steps += [Step(rows, [passages[row] for row in rows]) for rows in batches]
    return steps[:count]


def _batches(lengths: np.ndarray, random: np.random.Generator) -> list[list[int]]:
    """Sort only a few batches' rows together, so that each pass has other batches."""
    shuffled = np.array_split(random.permutation(len(lengths)), math.ceil(len(lengths) / BATCH_ROWS))
    batches = []
    for first in range(0, len(shuffled), _BATCHES_SORTED_TOGETHER):
        some = shuffled[first : first + _BATCHES_SORTED_TOGETHER]
        rows = np.concatenate(some)
        batches += np.array_split(rows[np.argsort(lengths[rows], kind="stable")], len(some))
    return [batches[number].tolist() for number in random.permutation(len(batches))]
