"""Ids for an input that has none: a hash of each row's content, so that no reordering changes them."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import LONG, TEXT, Batch, Columns, columns_of, in_order
from swmd_spark.documents.features import FEATURES
from swmd_spark.documents.metadata import METADATA
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import as_literal

_TASK_BYTES = 16 << 20  # of an input, for one task that numbers repeated texts


def with_content_ids(rows: Rows, input_bytes: int, cores: int) -> Rows:
    """Add `id`. Rows that repeat a content get -2, -3 and so on after its hash. An unknown size is 0."""
    is_small = 0 < input_bytes < _TASK_BYTES // 4
    tasks = 1 if is_small else max(4 * cores, input_bytes // _TASK_BYTES)
    hashed = rows.add(_hashes, id=TEXT, digest=LONG)
    return hashed.group("digest", tasks, _number_repeats, rows.types | {"id": TEXT})


def _hashes(batch: Batch) -> Columns:
    ids = [hashlib.sha256(as_literal(content).encode()).hexdigest()[:16] for content in batch["content"].to_pylist()]
    return {"id": ids, "digest": [int(each[:8], 16) for each in ids]}


def _number_repeats(_: int, batch: Batch) -> Iterator[Columns]:
    """Order the rows of one content by their other values, and number them."""
    keys = columns_of(batch.select(["id", "label", "problem"]))
    keys |= {name: _spell_repeats(batch, name) for name in (FEATURES, METADATA) if name in batch.schema.names}
    if pa.types.is_list(batch["label"].type):  # which Arrow cannot sort
        keys["label"] = pa.array(map(repr, batch["label"].to_pylist()), TEXT)
    order = in_order(pa.table(keys | {"row": np.arange(len(batch))}), list(keys))["row"]
    batch = batch.take(order.to_numpy())
    earlier_copies = np.arange(len(batch)) - np.asarray(pc.index_in(batch["id"], batch["id"]))
    ids = [
        f"{digest}-{1 + earlier}" if earlier else digest
        for digest, earlier in zip(batch["id"].to_pylist(), earlier_copies.tolist(), strict=True)
    ]
    yield columns_of(batch) | {"id": ids}


def _spell_repeats(batch: Batch, name: str) -> pa.Array:
    """Spell a column of structs in the rows that share a hash, so that it can be sorted."""
    texts = np.full(len(batch), None, object)
    firsts = np.asarray(pc.index_in(batch["id"], batch["id"]))
    repeated = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
    texts[repeated] = list(map(repr, batch[name].take(repeated).to_pylist()))
    return pa.array(texts, TEXT)
