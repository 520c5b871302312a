"""Tables of costs from one query's words to the words of its candidates."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64
from swmd_spark.kernels import costs
from swmd_spark.kernels.pair import Bags, gather
from swmd_spark.kernels.simd import aligned, padded
from swmd_spark.transport.metric import Metric

TABLE_CELLS = 1 << 24  # 64 MiB; a longer list of candidates is split
_COLUMN_CELLS = 1 << 25  # 128 MiB of costs kept for the words that queries share


class Table(NamedTuple):
    """Valid until the next table is built. See `swmd_spark.kernels.pair` for the layout."""

    costs: F32
    minima: F32  # of each row
    mass: F64  # the query's
    bags: Bags  # the candidates, with row numbers for words
    vocabulary: I32  # the word of each row

    @property
    def problem(self) -> tuple[F32, F32, F64, Bags]:
        """The arguments that the exact kernels start with."""
        return self.costs, self.minima, self.mass, self.bags


class Buffer:
    """An aligned array that is reused, because fresh pages cost more than filling them."""

    def __init__(self) -> None:
        self._array = aligned(0, np.float32)

    def of(self, size: int) -> F32:
        if size > self._array.size:
            self._array = aligned(2 * size, np.float32)
        return self._array[:size]


def document(bags: Bags, number: int) -> tuple[I32, F64]:
    """Return one document's words and mass."""
    span = slice(bags.starts[number], bags.starts[number + 1])
    return bags.words[span], bags.mass[span]


class Tables:
    """Builds tables for one thread."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._renumbered = np.full(len(metric.points), -1, np.int32)
        self._costs = Buffer()
        self._panels = Buffer()

    def _pack(self, words: I32) -> F32:
        panels = self._panels.of(padded(len(words)) * self._metric.points.shape[1])
        costs.pack_panels(self._metric.points, words, panels)
        return panels

    def _finish(self, table: F32, mass: F64, bags: Bags, vocabulary: I32) -> Table:
        minima = np.empty(len(vocabulary), np.float32)
        costs.row_minima(table, len(vocabulary), padded(len(mass)), minima)
        return Table(table, minima, mass, bags, vocabulary)

    def one(self, words: I32, mass: F64, corpus: Bags, candidates: I64) -> Table:
        """Build the table of one query and its own candidates, however large."""
        bags, vocabulary = gather(corpus, candidates, self._renumbered)
        width = padded(len(words))
        table = self._costs.of(len(vocabulary) * width)
        costs.fill_table(self._metric.points, vocabulary, self._pack(words), width, self._metric.squared, table)
        return self._finish(table, mass, bags, vocabulary)

    def listed(self, words: I32, mass: F64, corpus: Bags, candidates: I64) -> Iterator[tuple[slice, Table]]:
        """Yield runs of one query's own candidates with their table: one, unless it might pass TABLE_CELLS."""
        stops = [len(candidates)]
        rows = max(1, TABLE_CELLS // padded(len(words)))
        if len(self._metric.points) > rows:
            ends = np.cumsum(corpus.starts[candidates + 1] - corpus.starts[candidates])
            stops = [*(np.flatnonzero(np.diff(ends // rows)) + 1).tolist(), *stops]
        for first, stop in itertools.pairwise([0, *stops]):
            if stop > first:
                yield slice(first, stop), self.one(words, mass, corpus, candidates[first:stop])

    def costs_from(self, points: F32) -> Iterator[F32]:
        """Yield the costs from each of some other points to every word. Each is valid until the next."""
        count = len(self._metric.points)
        panels = self._pack(np.arange(count, dtype=np.int32))
        width = padded(count)
        step = max(8, min(64, TABLE_CELLS // width))
        for first in range(0, len(points), step):
            rows = np.arange(first, min(first + step, len(points)), dtype=np.int32)
            table = self._costs.of(len(rows) * width)
            costs.fill_table(points, rows, panels, width, self._metric.squared, table)
            yield from table.reshape(-1, width)[:, :count]

    def shared(self, queries: Bags, numbers: I64, corpus: Bags, candidates: I64) -> Iterator[tuple[int, I64, Table]]:
        """Yield (query, candidates, table) until each of the numbered queries has met all the candidates.

        A query meets them in ascending runs: one, unless its table would pass TABLE_CELLS.
        """
        if not len(numbers) or not len(candidates):
            return
        bags, vocabulary = gather(corpus, candidates, self._renumbered)
        fits = (np.diff(queries.starts)[numbers] * len(vocabulary) <= TABLE_CELLS) | (len(candidates) == 1)
        for number, table in self._from_columns(queries, numbers[fits], vocabulary):
            yield number, candidates, self._finish(table, document(queries, number)[1], bags, vocabulary)
        for half in np.array_split(candidates, 2):
            yield from self.shared(queries, numbers[~fits], corpus, half)

    def _from_columns(self, queries: Bags, numbers: I64, vocabulary: I32) -> Iterator[tuple[int, F32]]:
        """Yield each query's costs, assembled from columns that are computed for a run of queries at a time.

        The words that the most queries use keep their columns throughout.
        """
        if not len(numbers):
            return
        local, words = gather(queries, numbers, self._renumbered)
        height = padded(len(vocabulary))
        panels = self._pack(vocabulary)
        uses = np.bincount(local.words)
        capacity = min(len(words), _COLUMN_CELLS // height)
        resident = np.argsort(-uses, kind="stable")[: min(capacity * 7 // 8, np.count_nonzero(uses > 1))]
        room = max(min(capacity - len(resident), 512), np.diff(local.starts).max())
        columns = aligned((len(resident) + room) * height, np.float32)
        slots = np.full(len(words), -1, np.int64)

        def compute(chosen: I64, first: int) -> None:
            slots[chosen] = first + np.arange(len(chosen))
            out = columns[first * height :]
            costs.fill_table(self._metric.points, words[chosen], panels, height, self._metric.squared, out)

        compute(resident, 0)
        passing = slots[local.words] < 0
        needed = np.concatenate([[0], np.cumsum(passing)])[local.starts]
        first = 0
        while first < len(numbers):
            stop = int(np.searchsorted(needed, needed[first] + room, side="right")) - 1
            span = slice(local.starts[first], local.starts[stop])
            compute(np.unique(local.words[span][passing[span]]), len(resident))
            for at in range(first, stop):
                own = document(local, at)[0]
                starts = slots[own.take(np.arange(padded(len(own))), mode="clip")] * height
                table = self._costs.of(height * len(starts))
                costs.table_from_columns(columns, starts, height, table)
                yield int(numbers[at]), table
            first = stop
