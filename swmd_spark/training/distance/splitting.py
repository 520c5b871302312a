"""How many shards a training set has. It depends on the data alone."""

import math

from swmd_spark.training.folds import Folds as Folds

SHARD_WORDS = 2_000_000
SHARD_DOCUMENTS = 20_000


def shard_count(documents: int, words: int) -> int:
    return max(1, math.ceil(documents / SHARD_DOCUMENTS), math.ceil(words / SHARD_WORDS))
