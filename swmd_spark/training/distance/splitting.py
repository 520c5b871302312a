"""Which documents are held out, and how many shards there are. Both depend on the data and the seed alone."""

import math
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import I64
from swmd_spark.settings.training import TrainingSettings

SHARD_WORDS = 2_000_000
SHARD_DOCUMENTS = 20_000
NO_FOLD = -1
_PRIME = 1_000_003
_MOST_IN_A_FOLD, _FEWEST_IN_A_FOLD = 2000, 10
_ALL_JUDGED, _ENOUGH_JUDGED = 2500, 1500  # up to the first, every row is in a fold; past it, at least the second are
_MOST_FOLDS = 10


def shard_count(documents: int, words: int) -> int:
    return max(1, math.ceil(documents / SHARD_DOCUMENTS), math.ceil(words / SHARD_WORDS))


class Folds(NamedTuple):
    """Sets of rows that are held out in turn. One is enough for a large corpus, and a small one is held out whole."""

    number: int = 0
    size: int = 1  # of each, in parts of _PRIME
    seed: int = 0

    @classmethod
    def of(cls, documents: int, settings: TrainingSettings) -> "Folds":
        rows = min(settings.held_out * documents, _MOST_IN_A_FOLD)
        if rows < _FEWEST_IN_A_FOLD:
            return cls()
        wanted = math.ceil((documents if documents <= _ALL_JUDGED else _ENOUGH_JUDGED) / rows - 1e-9)
        return cls(min(wanted, _MOST_FOLDS), math.ceil(_PRIME * rows / documents), settings.seed)

    def of_keys(self, keys: I64) -> I64:
        """Return each row's fold, or NO_FOLD. It goes by the content's key, so that equal texts stay together."""
        factor, offset = np.random.default_rng(self.seed).integers(1, _PRIME, 2).tolist()
        folds = (keys % _PRIME * factor + offset) % _PRIME // self.size
        return np.where(folds < self.number, folds, NO_FOLD)


def leaves_enough(held_out: int, documents: int) -> bool:
    """Tell whether a fold may be held out. A few texts, repeated many times, can take nearly all rows with them."""
    return held_out <= 0.75 * documents
