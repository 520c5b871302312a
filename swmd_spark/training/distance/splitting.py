"""How many shards a training set has. It depends on the data alone."""

import math

SHARD_WORDS = 2_000_000
SHARD_DOCUMENTS = 20_000


def shard_count(documents: int, words: int) -> int:
    return max(1, math.ceil(documents / SHARD_DOCUMENTS), math.ceil(words / SHARD_WORDS))
