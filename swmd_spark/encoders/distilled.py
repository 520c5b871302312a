"""A static model distilled from a transformer, as model2vec does it (https://github.com/MinishLab/model2vec).

Each token is encoded as a text of its own, when it is first met. A text's embedding is the mean of its tokens' vectors,
centred, and weighted by smooth inverse frequency: a token's rank in the vocabulary stands for its frequency.
"""

import functools
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.encoders.pieces import read_tokenizer
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.encoders.static import mean_rows
from swmd_spark.encoders.tokens import mean_vector, vectors_of
from swmd_spark.progress import Progress

_HALF_WEIGHT_RANK = 10_000


class DistilledModel:
    def __init__(self, teacher: EncoderFiles) -> None:
        self._teacher = teacher
        self._tokenizer = read_tokenizer(teacher)
        self._mean = mean_vector(teacher)
        size = self._tokenizer.get_vocab_size()
        self._table = np.zeros((size, self._mean.size), np.float32)
        self._is_filled = np.zeros(size, bool)

    def table(self, tokens: Iterable[int]) -> F32:
        """Return the vectors by token id, with at least those of these tokens filled in."""
        wanted = np.unique(np.fromiter(tokens, np.int64))
        missing = wanted[~self._is_filled[wanted]]
        if len(missing):
            vectors = vectors_of(self._teacher, [(token,) for token in missing.tolist()], Progress())
            ranks = missing[:, None] + 1
            self._table[missing] = (vectors - self._mean) * (ranks / (ranks + _HALF_WEIGHT_RANK))
            self._is_filled[missing] = True  # last, since other threads read on
        return self._table

    def encode_texts(self, texts: Sequence[str], prompt: str) -> F32:
        """The prompt is left out, since it would add the same tokens to every text."""
        if self._teacher.pipeline.lower_case:
            texts = [text.lower() for text in texts]
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]
        return mean_rows(self.table(chain.from_iterable(rows)), rows)


@functools.lru_cache(maxsize=2)
def distil(teacher: EncoderFiles) -> DistilledModel:
    return DistilledModel(teacher)
