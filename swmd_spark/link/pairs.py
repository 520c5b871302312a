"""The pairs that are scored, and the two steps that the engine's tasks run: finding them, and scoring them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64, I64, Mask
from swmd_spark.columns import BYTES, DOUBLE, LONG, Batch, Columns, Types, bytes_to_matrix, matrix_to_bytes
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.link.candidates import SHORTLIST, KeyIndex
from swmd_spark.link.comparisons import Compared, compare
from swmd_spark.link.model import LinkModel
from swmd_spark.link.records import Records
from swmd_spark.link.rivals import Rivals

_CHARACTERS_A_BATCH = 1_000_000  # of the pairs that are compared at once
_SECONDS_A_CHARACTER = 2e-7  # of a pair, in either step; rough, for sizing tasks


def pair_keys(left_rows: I64, right_rows: I64) -> I64:
    """Return one number for each pair, which sorts as its rows do."""
    return left_rows << 32 | right_rows


def rows_of(keys: I64) -> tuple[I64, I64]:
    return keys >> 32, keys & 0xFFFFFFFF


@dataclass(frozen=True, eq=False)
class IndexedTables:
    """Both tables and their index, which every task has."""

    left: Records
    right: Records
    index: KeyIndex

    @property
    def pair_characters(self) -> float:
        """The mean length of a pair, with an allowance for each cell."""
        return sum(each.characters / max(1, len(each)) + 5 * len(each.words) for each in (self.left, self.right))

    @property
    def batch_pairs(self) -> int:
        return max(1, int(_CHARACTERS_A_BATCH / self.pair_characters))

    def in_batches(self, keys: I64) -> list[I64]:
        return np.split(keys, range(self.batch_pairs, len(keys), self.batch_pairs))

    def compare(self, keys: I64) -> Compared:
        return compare(self.left, self.right, self.index, *rows_of(keys))

    def rivals(self, keys: I64, left_count: int) -> Rivals:
        """The pairs are those of `left_count` distinct left rows, which stand to meet their share of the right rows."""
        right_count = self.right.distinct_count * left_count / max(1, self.left.distinct_count)
        left_rows, right_rows = rows_of(keys)
        return Rivals(self.left.contents[left_rows], self.right.contents[right_rows], left_count, right_count)


class RecordPairs(NamedTuple):
    """Distinct pairs, in order: the candidates, and those that the user has listed."""

    keys: I64
    is_candidate: Mask
    cosines: F32  # 0 for a pair that is no candidate
    labels: F64  # NaN if unknown

    def including(self, keys: I64) -> "RecordPairs":
        """Return these pairs, and those with some more keys."""
        places = np.searchsorted(self.keys, keys)
        new = np.unique(keys[np.append(self.keys, -1)[places] != keys])
        places = np.searchsorted(self.keys, new)
        return RecordPairs(
            keys=np.insert(self.keys, places, new),
            is_candidate=np.insert(self.is_candidate, places, False),
            cosines=np.insert(self.cosines, places, 0),
            labels=np.insert(self.labels, places, np.nan),
        )


class Scored(NamedTuple):
    scores: F64
    similarities: F32  # pairs × columns; NaN where a cell is empty
    weights: F32  # pairs × columns


def in_ranges(
    engine: Engine, count: int, size: int, seconds: float, work: Callable[[int, int], Columns], types: Types
) -> Rows:
    """Call `work(first, stop)` for ranges of `size` numbers, up to `count`. Each task has a run of them."""
    ranges = -(-count // size)
    tasks = engine.tasks_for(seconds, ranges)

    def run(batch: Batch) -> Iterator[Columns]:
        for task in batch["number"].to_pylist():
            for at in range(task * ranges // tasks, (task + 1) * ranges // tasks):
                yield work(at * size, min(count, (at + 1) * size))

    return engine.numbers(tasks).map(run, types)


def find_candidates(engine: Engine, shared: Shared[IndexedTables], count: int) -> RecordPairs:
    """Find up to `count` candidates for each left row."""

    def work(first: int, stop: int) -> Columns:
        left_rows, right_rows, cosines = shared.get().index.candidates(np.arange(first, stop), count)
        return {"key": pair_keys(left_rows, right_rows), "cosine": cosines}

    sides = shared.get()
    rows = len(sides.left)
    size = max(1, sides.batch_pairs // (SHORTLIST * count))
    seconds = rows * count * sides.pair_characters * _SECONDS_A_CHARACTER
    found = in_ranges(engine, rows, size, seconds, work, {"key": LONG, "cosine": pa.float32()}).collect()
    order = np.argsort(found["key"].to_numpy(), kind="stable")
    keys = found["key"].to_numpy()[order]
    return RecordPairs(keys, np.ones(len(keys), bool), found["cosine"].to_numpy()[order], np.full(len(keys), np.nan))


def score_pairs(engine: Engine, shared: Shared[IndexedTables], pairs: RecordPairs, model: LinkModel) -> Scored:
    shared_keys = engine.share(pairs.keys)

    def work(first: int, stop: int) -> Columns:
        compared = shared.get().compare(shared_keys.get()[first:stop])
        scores, weights = model.score(compared.values)
        evidence = np.hstack([compared.similarities, weights], dtype=np.float32)
        return {"place": np.arange(first, stop), "score": scores, "evidence": matrix_to_bytes(evidence)}

    sides = shared.get()
    count = len(pairs.keys)
    seconds = count * sides.pair_characters * _SECONDS_A_CHARACTER
    rows = in_ranges(
        engine, count, sides.batch_pairs, seconds, work, {"place": LONG, "score": DOUBLE, "evidence": BYTES}
    )
    scores = np.empty(count)
    evidence = np.empty((count, 2 * len(model.columns.names)), np.float32)
    for batch in filter(len, rows.collect().to_batches()):
        places = np.asarray(batch["place"])
        scores[places] = batch["score"]
        evidence[places] = bytes_to_matrix(batch["evidence"], np.float32)
    return Scored(scores, *np.hsplit(evidence, 2))
