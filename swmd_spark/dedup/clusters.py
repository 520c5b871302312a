"""Turn pairs of rows into a verdict on every row of the input, and into the pairs to review."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns, columns_of, in_order, spelled
from swmd_spark.dedup.differences import describe_differences
from swmd_spark.dedup.pairs import without
from swmd_spark.dedup.texts import OWN
from swmd_spark.engine.rows import Rows
from swmd_spark.transport.search import ranks

_MOST_REVIEWED = 3  # pairs for each row


class Names(NamedTuple):
    """The `id` and the `source` of each `number`. If the ids of the two sets differ in type, they are text."""

    rows: Rows
    own: Rows  # the input's `number` and `id`

    @classmethod
    def of(cls, sources: dict[str, Rows]) -> "Names":
        kinds = {rows.types["id"] for rows in sources.values()}
        kind = kinds.pop() if len(kinds) == 1 else TEXT
        first, *rest = (_named(rows, source, kind) for source, rows in sources.items())
        return cls(first.union(rest[0]) if rest else first, sources[OWN].select("number", "id"))

    def of_others(self, pairs: Rows) -> Rows:
        """Add `other_id` and `other_in`."""
        return pairs.lookup(self.rows.select(other="number", other_id="id", other_in="source"), "other")

    def of_both(self, pairs: Rows) -> Rows:
        """Also add `id`, in the input's own type."""
        return self.of_others(pairs).lookup(self.own, "number")


def _as_type(kind: pa.DataType, ids: pa.Array) -> pa.Array:
    return ids if ids.type == kind else spelled(ids)


def _named(rows: Rows, source: str, kind: pa.DataType) -> Rows:
    def work(batch: Batch) -> Columns:
        return {"id": _as_type(kind, batch["id"]), "source": pa.repeat(source, len(batch))}

    return rows.select("number", "id").add(work, id=kind, source=TEXT)


def with_repeats(drops: Rows, repeats: Rows) -> Rows:
    """Add the rows that repeat a text exactly. Each goes where the first row with that text went."""
    onward = drops.select(other="number", last="other", last_distance="distance", last_match="match")

    def work(batch: Batch) -> Columns:
        return {
            "other": pc.coalesce(batch["last"], batch["other"]),
            "distance": pc.coalesce(batch["last_distance"], batch["distance"]),
            "match": pc.coalesce(batch["last_match"], batch["match"]),
        }

    return drops.union(repeats.lookup(onward, "other").add(work).select(*drops.types))


def _cluster_sizes(drops: Rows, parts: int) -> Rows:
    """Return the `size` of each `other`'s cluster. Batches count first, so that no task gets a large one whole."""
    types = {"other": LONG, "size": LONG}

    def count(batch: Batch) -> Iterator[Columns]:
        others, sizes = np.unique(np.asarray(batch["other"]), return_counts=True)
        yield {"other": others, "size": sizes, "part": np.abs(others)}

    def add_up(_: int, batch: Batch) -> Iterator[Columns]:
        others, places = np.unique(np.asarray(batch["other"]), return_inverse=True)
        yield {"other": others, "size": 1 + np.bincount(places, np.asarray(batch["size"])).astype(np.int64)}

    return drops.select("other").map(count, types | {"part": LONG}).group("part", parts, add_up, types).cache()


def with_verdicts(rows: Rows, drops: Rows, names: Names, parts: int) -> Rows:
    """Add `kept_id`, `kept_in`, `distance`, `match` and `cluster_size`. A row is kept if its `match` is NULL."""
    sizes = _cluster_sizes(drops, parts)
    dropped = names.of_others(drops).lookup(sizes, "other").drop("other")
    kind = dropped.types["other_id"]

    def work(batch: Batch) -> Columns:
        is_dropped = batch["match"].is_valid()
        return {
            "kept_id": pc.coalesce(batch["other_id"], _as_type(kind, batch["id"])),
            "kept_in": batch["other_in"].fill_null(OWN),
            "distance": batch["distance"].fill_null(0.0),
            "cluster_size": pc.coalesce(batch["size"], batch["own_size"], 1),
            "reason": pc.if_else(is_dropped, None, batch["reason"]),
        }

    rows = rows.lookup(dropped, "number").lookup(sizes.select(number="other", own_size="size"), "number")
    rows = rows.add(work, kept_id=kind, kept_in=TEXT, distance=DOUBLE, cluster_size=LONG)
    return rows.drop("other_id", "other_in", "size", "own_size").cache()


def to_review(close: Rows, drops: Rows, parts: int) -> Rows:
    """Return each row's closest pairs in which neither row was dropped."""

    def closest(_: int, batch: Batch) -> Iterator[Batch]:
        batch = in_order(batch, ["number", "other", "distance"])
        is_new = np.diff(np.asarray(batch["number"]), prepend=-1) | np.diff(np.asarray(batch["other"]), prepend=0)
        batch = in_order(batch.filter(is_new != 0), ["number", "distance", "other"])
        yield batch.filter(ranks(np.asarray(batch["number"])) < _MOST_REVIEWED)

    standing = without(without(close, "number", drops), "other", drops)
    return standing.group("number", parts, closest, close.types)


def with_texts(pairs: Rows, texts: Rows) -> Rows:
    """Add `text` and `other_text`, and whether the latter `is_bag`."""
    pairs = pairs.lookup(texts.select("number", "text"), "number")
    return pairs.lookup(texts.select("is_bag", other="number", other_text="text"), "other")


def with_differences(pairs: Rows, texts: Rows) -> Rows:
    def work(batch: Batch) -> Iterator[Columns]:
        sides = zip(*(batch[name].to_pylist() for name in ("other_text", "text", "is_bag")), strict=True)
        described = [describe_differences(other, text, in_order=not is_bag) for other, text, is_bag in sides]
        yield columns_of(batch) | {"differences": described}

    return with_texts(pairs, texts).map(work, pairs.types | {"differences": TEXT})
