"""Random rows, chosen by a hash of their ids so that neither their order nor the engine matters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from swmd_spark.arrays import I64, Mask
from swmd_spark.columns import LONG, Batch, positions, spelled
from swmd_spark.engine.rows import Rows


def draws(batch: Batch, seed: int, keys: Sequence[str] = ("id",)) -> I64:
    values = zip(*(spelled(batch[key]).to_pylist() for key in keys), strict=True)
    return np.array([xxhash.xxh64_intdigest(repr(each).encode(), seed) >> 1 for each in values], np.int64)


def at_random(rows: Rows, size: int, seed: int, keys: Sequence[str] = ("id",)) -> pa.Table:
    """Return some rows, in the order drawn."""
    drawn = rows.add(lambda batch: {"draw": draws(batch, seed, keys)}, draw=LONG)
    return drawn.first(size, ["draw", *keys]).drop_columns("draw")


def has_id(batch: Batch, ids: Any) -> Mask:
    """Tell which rows have one of some ids. Those of another type are matched by their spelling."""
    listed = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids, None if ids else pa.string())
    return positions(batch["id"], listed) >= 0
