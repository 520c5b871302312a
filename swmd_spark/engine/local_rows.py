"""Rows in this process. A part is a function that yields its batches, and threads run the parts."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import I64
from swmd_spark.columns import Batch, Types, as_array, as_batch, columns_of, in_order, joined, positions
from swmd_spark.engine.rows import GroupWork, Measure, Pipe, Rows, by_remainder, conformed
from swmd_spark.io import parquet
from swmd_spark.io.places import Place

Part = Callable[[], Iterator[Batch]]
# Runs a function on the number and the batches of each part, and returns the results in order.
Run = Callable[[Callable[[int, Iterator[Batch]], Any], Sequence[Part]], list[Any]]

BATCH_ROWS = 10_000
_GROUP_BYTES = 32 << 20  # of a row group before compression, so that wide rows are not all held at once


def cut(table: pa.Table, parts: int) -> list[Part]:
    """Cut a table into parts of equal length, leaving out empty ones."""
    size = max(1, math.ceil(len(table) / parts))
    pieces = (table.slice(first, size).to_batches(BATCH_ROWS) for first in range(0, len(table), size))
    return [partial(iter, list(filter(len, batches))) for batches in pieces]


@dataclass(frozen=True, eq=False)
class LocalRows(Rows):
    types: Types
    parts: Sequence[Part]
    run: Run

    def cache(self) -> Rows:
        return self._of([partial(iter, batches) for batches in self._computed()])

    def union(self, other: Rows) -> Rows:
        assert isinstance(other, LocalRows)
        return self._of([*self.parts, *other.parts])

    def group(self, by: str, count: int, work: GroupWork, types: Types) -> Rows:
        def part(number: int, batch: Batch) -> Iterator[Batch]:
            return conformed(work(number, batch), types)

        return self._of([partial(part, *block) for block in self.blocks(by, count).items()], types)

    def blocks(self, by: str, count: int) -> dict[int, Batch]:
        pieces = defaultdict(list)
        for batch in chain(*self._computed()):
            for number, piece in by_remainder(batch, by, count).items():
                pieces[number].append(piece)
        return {number: joined(pieces.pop(number), self.types) for number in sorted(pieces)}

    def lookup(self, other: Rows, on: str) -> Rows:
        """All the keys are looked up in one call, so that those of `other` are hashed only once."""
        table = as_batch(other.collect(), other.types)
        added = table.drop_columns(on)
        types = self.types | other.drop(on).types
        parts = self._computed()
        keys = pa.chunked_array([batch[on] for batch in chain(*parts)], self.types[on])
        found = positions(keys, table[on])

        def with_added(batches: list[Batch], start: int) -> Iterator[Batch]:
            for batch in batches:
                own = found[start : start + len(batch)]
                start += len(batch)
                yield as_batch(columns_of(batch) | columns_of(added.take(pa.array(own, mask=own < 0))), types)

        starts = accumulate((sum(map(len, batches)) for batches in parts), initial=0)
        return self._of([partial(with_added, *each) for each in zip(parts, starts, strict=False)], types)

    def outlasting(self) -> pa.Table:
        return self.collect()

    def sorted(self, by: Sequence[str], parts: int) -> Rows:
        table = in_order(self.collect(), by)
        run_starts = np.flatnonzero(np.diff(_codes(table, by), prepend=-1))  # of each run of equal rows
        part_of_run = run_starts * parts // max(1, len(table))
        part_starts = run_starts[np.diff(part_of_run, prepend=-1) > 0].tolist()
        pieces = (table[start:stop] for start, stop in pairwise([*part_starts, len(table)]))
        return self._of([part for piece in pieces for part in cut(piece, 1)])

    def collect(self) -> pa.Table:
        return pa.Table.from_batches(chain(*self._computed()), pa.schema(self.types))

    def first(self, count: int, by: Sequence[str]) -> pa.Table:
        candidates = self.map(lambda batch: [in_order(batch, by)[:count]], self.types).collect()
        return in_order(candidates, by)[:count]

    def totals(self, by: Sequence[str], sums: Sequence[str] = (), least: int = 1, most: int | None = None) -> pa.Table:
        table = self.select(*by, *sums).collect()
        _, firsts, groups, rows = np.unique(
            _codes(table, by), return_index=True, return_inverse=True, return_counts=True
        )
        totals = columns_of(table.select(list(by)).take(firsts)) | {"rows": rows}
        for name in sums:
            values = np.asarray(table[name].fill_null(0))
            totals[name] = np.bincount(groups, values, len(rows)).astype(np.result_type(values, np.int64))
        return in_order(pa.table(totals).filter(rows >= least), by)[:most]

    def entries(self, name: str) -> pa.Array:
        kind = self.types[name].value_type
        of_batches = self.map(lambda batch: [{name: batch[name].flatten().unique()}], {name: kind}).collect()
        return pc.unique(of_batches[name])

    def _piped(self, pipe: Pipe, types: Types) -> Rows:
        return self._of([partial(_through, pipe, part) for part in self.parts], types)

    def write(self, folder: Place, measured: Sequence[str] = ()) -> dict[str, Measure]:
        schema = pa.schema(self.drop(*measured).types)
        folder.make_folder()  # here, so that a task that outlives a failure cannot make it again

        def write(number: int, batches: Iterator[Batch]) -> list[dict[str, Measure]]:
            seen = []
            with parquet.new_writer(str(folder / f"part-{number:05d}.parquet"), schema) as writer:
                for table in _in_groups(batches):
                    writer.write_table(table.select(schema.names), parquet.GROUP_ROWS)
                    seen.append(
                        {name: Measure(pc.sum(table[name]).as_py(), pc.max(table[name]).as_py()) for name in measured}
                    )
            return seen

        seen = list(chain(*self.run(write, self.parts or [partial(iter, ())])))
        return {
            name: Measure(sum(each[name].total for each in seen), max((each[name].most for each in seen), default=0))
            for name in measured
        }

    def _computed(self) -> list[list[Batch]]:
        return self.run(lambda _, batches: list(batches), self.parts)

    def _of(self, parts: Sequence[Part], types: Types | None = None) -> Rows:
        return LocalRows(self.types if types is None else types, parts, self.run)


def _codes(table: pa.Table, by: Sequence[str]) -> I64:
    """Return numbers that are equal for rows with equal values. Arrow's own grouping is slow to import."""
    codes = np.zeros(len(table), np.int64)
    for name in by:
        own = pc.dictionary_encode(as_array(table[name], table[name].type), "encode")
        codes = codes * len(own.dictionary) + np.asarray(own.indices)
    return codes


def _through(pipe: Pipe, part: Part) -> Iterator[Batch]:
    return pipe(part())


def _in_groups(batches: Iterable[Batch]) -> Iterator[pa.Table]:
    """Join batches into tables of about a row group."""
    waiting: list[Batch] = []
    rows = 0
    size = 0
    for batch in batches:
        if waiting and (rows + len(batch) > parquet.GROUP_ROWS or size >= _GROUP_BYTES):
            yield pa.Table.from_batches(waiting)
            waiting = []
            rows = 0
            size = 0
        waiting.append(batch)
        rows += len(batch)
        size += batch.nbytes
    if waiting:
        yield pa.Table.from_batches(waiting)
