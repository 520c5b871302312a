"""Turn the pairs of dropped rows into a verdict on every row of the input."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns, as_mask, positions, spelled
from swmd_spark.documents.sampling import draws
from swmd_spark.engine.rows import Rows

OWN = "input"
CLUSTER_COLUMNS = ("id", "kept_id", "distance", "cluster_size")


def _sizes(dropped: Rows, parts: int) -> Rows:
    """Return the `cluster_size` of each `kept_id`. Batches count first, so that no task gets a large cluster whole."""
    types = {"kept_id": dropped.types["kept_id"], "cluster_size": LONG}

    def count(batch: Batch) -> Iterator[Columns]:
        ids, sizes = pc.value_counts(batch["kept_id"]).flatten()
        yield {"kept_id": ids, "cluster_size": sizes, "part": draws(pa.record_batch({"id": ids}), 0)}

    def add_up(_: int, batch: Batch) -> Iterator[Columns]:
        ids = batch["kept_id"].unique()
        sizes = np.bincount(positions(batch["kept_id"], ids), np.asarray(batch["cluster_size"]))
        yield {"kept_id": ids, "cluster_size": 1 + sizes.astype(np.int64)}

    return dropped.select("kept_id").map(count, types | {"part": LONG}).group("part", parts, add_up, types)


def _as(kind: pa.DataType, ids: pa.Array) -> pa.Array:
    return ids if ids.type == kind else spelled(ids)


def _named(dropped: Rows, source: str, kind: pa.DataType) -> Rows:
    def work(batch: Batch) -> Columns:
        return {"kept_id": _as(kind, batch["kept_id"]), "kept_in": pa.repeat(source, len(batch))}

    return dropped.add(work, kept_id=kind, kept_in=TEXT)


def with_verdicts(rows: Rows, drops: Mapping[str, Rows], parts: int) -> Rows:
    """Add CLUSTER_COLUMNS, `kept_in` and `is_kept` to an input's rows. A rejected row is kept, alone.

    `drops` have `id`, `kept_id` and `distance`, by the input that holds the kept rows. If the ids of those differ in
    type, `kept_id` is text.
    """
    kinds = {each.types["kept_id"] for each in drops.values()}
    kind, sizes = kinds.pop() if len(kinds) == 1 else TEXT, {name: _sizes(each, parts) for name, each in drops.items()}
    sized = (_named(each.lookup(sizes[name], "kept_id"), name, kind) for name, each in drops.items())
    dropped = functools.reduce(lambda one, other: one.union(other), sized)

    def work(batch: Batch) -> Columns:
        compared = as_mask(batch["reason"].is_null())  # a malformed row may seem to have another's id
        is_kept = ~(compared & as_mask(batch["kept_in"].is_valid()))
        size = pc.if_else(compared, pc.coalesce(batch["cluster_size"], batch["own_size"], 1), 1)
        own = {"kept_id": _as(kind, batch["id"]), "distance": 0.0, "kept_in": OWN}
        verdict = {name: pc.if_else(is_kept, value, batch[name]) for name, value in own.items()}
        return verdict | {"cluster_size": size, "is_kept": is_kept}

    rows = rows.lookup(dropped, "id").lookup(sizes[OWN].select(id="kept_id", own_size="cluster_size"), "id")
    return rows.add(work, distance=DOUBLE, is_kept=pa.bool_()).drop("own_size").keep()
