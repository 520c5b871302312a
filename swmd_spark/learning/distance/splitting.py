"""Which documents are held out, and how many shards there are. Both depend on the data and the seed alone."""

import math

import numpy as np

from swmd_spark.arrays import I64, Mask
from swmd_spark.settings.training import TrainingSettings

SHARD_WORDS = 2_000_000
SHARD_DOCUMENTS = 20_000
_PRIME = 1_000_003
_MOST_HELD_OUT, _FEWEST_HELD_OUT = 2000, 10


def shard_count(documents: int, words: int) -> int:
    return max(1, math.ceil(documents / SHARD_DOCUMENTS), math.ceil(words / SHARD_WORDS))


def is_held_out(keys: I64, documents: int, settings: TrainingSettings) -> Mask:
    """Choose by content key, so that equal texts stay together."""
    wanted = min(settings.held_out * documents, _MOST_HELD_OUT)
    cut = round(_PRIME * wanted / documents) if wanted >= _FEWEST_HELD_OUT else 0
    factor, offset = np.random.default_rng(settings.seed).integers(1, _PRIME, 2).tolist()
    return (keys % _PRIME * factor + offset) % _PRIME < cut


def leaves_enough(held_out: int, documents: int) -> bool:
    """Tell whether rows may be held out. A few texts, repeated many times, can take nearly all with them."""
    return held_out <= 0.75 * documents
