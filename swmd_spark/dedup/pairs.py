"""Tables of pairs of rows. A row is known by its `number`, which ascends in the order of preference.

The rows of the other set have negative numbers, and so come first.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Types, in_order
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.transport.search import ranks

CLOSE_TYPES = {"number": LONG, "other": LONG, "distance": DOUBLE}
DROP_TYPES = CLOSE_TYPES | {"match": TEXT}  # `other` is kept for `number`, and `match` is the reason


class DuplicatePairs(NamedTuple):
    drops: Rows
    close: Rows  # pairs that did not match, of which either row may have been dropped for another


def computed(engine: Engine, rows: Rows) -> Rows:
    """Compute rows now, and forget how. Each step reads earlier ones twice, which would double Spark's plan."""
    done = rows.outlasting()
    return done if isinstance(done, Rows) else engine.table(done)


def no_rows(engine: Engine, types: Types) -> Rows:
    return engine.table(pa.schema(types).empty_table())


def count(pairs: Rows) -> int:
    sizes = pairs.select("number").map(lambda batch: [{"size": [len(batch)]}], {"size": LONG})
    return sum(sizes.collect()["size"].to_pylist())


def of_input(rows: Rows) -> Rows:
    return rows.filter(lambda batch: np.asarray(batch["number"]) >= 0)


def of_other_set(rows: Rows) -> Rows:
    return rows.filter(lambda batch: np.asarray(batch["number"]) < 0)


def among(rows: Rows, column: str, pairs: Rows) -> Rows:
    """Keep the rows whose `column` is the `number` of a pair. No two pairs may have the same."""
    return _flagged(rows, column, pairs).where("paired", None, equal=False).drop("paired")


def without(rows: Rows, column: str, pairs: Rows) -> Rows:
    """Keep the rows whose `column` is the `number` of no pair."""
    return _flagged(rows, column, pairs).where("paired", None).drop("paired")


def _flagged(rows: Rows, column: str, pairs: Rows) -> Rows:
    return rows.lookup(pairs.select(**{column: "number", "paired": "other"}), column)


def first_pairs(pairs: Rows, by: list[str], parts: int, most: int = 1) -> Rows:
    """Keep the pairs of each `number` that sort first."""

    def work(_: int, batch: Batch) -> Iterator[Batch]:
        batch = in_order(batch, ["number", *by])
        yield batch.filter(ranks(np.asarray(batch["number"])) < most)

    return pairs.group("number", parts, work, pairs.types)


def in_one_pass(pairs: Rows) -> Rows:
    """Take matches of a row and an earlier one. Keep each row's first in which the earlier one is itself kept."""

    def work(_: int, batch: Batch) -> Iterator[Batch]:
        batch = in_order(batch, ["number", "other"])
        dropped: dict[int, int] = {}
        for at, (number, other) in enumerate(zip(batch["number"].to_pylist(), batch["other"].to_pylist(), strict=True)):
            if number not in dropped and other not in dropped:
                dropped[number] = at
        yield batch.take(list(dropped.values()))

    return pairs.group("number", 1, work, pairs.types)
