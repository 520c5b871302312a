"""The result of linking, as the tables `links/` and `unmatched/`, and as examples for its page."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.columns import DOUBLE, INT, TEXT, Columns, Types, as_batch, as_lists
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.link.pairs import Scored, in_ranges, rows_of
from swmd_spark.link.records import LinkColumns
from swmd_spark.transport.search import ranks

DOUBTFUL = (0.1, 0.9)  # the probabilities between which a pair is worth a look
_EVIDENCE = pa.struct({"column": TEXT, "similarity": DOUBLE, "weight": DOUBLE})
_ROWS_A_BATCH = 20_000
_SECONDS_A_ROW = 2e-6


class Shown(NamedTuple):
    """What the outputs show of one table."""

    ids: pa.Array
    cells: dict[str, pa.Array]
    kept: dict[str, pa.Array]

    def types(self, side: str) -> Types:
        return {f"{side}_{name}": values.type for name, values in {"id": self.ids, **self.kept}.items()}

    def take(self, side: str, rows: I64) -> dict[str, pa.Array]:
        return {f"{side}_{name}": values.take(rows) for name, values in {"id": self.ids, **self.kept}.items()}


class ShownCell(NamedTuple):
    column: str
    left: str | None
    right: str | None
    weight: float


class ShownPair(NamedTuple):
    left_id: Any
    right_id: Any
    probability: float
    matched: bool
    cells: list[ShownCell]


@dataclass(frozen=True, eq=False)
class Links:
    """All the pairs that were scored. Those to be `written` are in the order of their left rows, and then of rank."""

    left: Shown
    right: Shown
    columns: LinkColumns
    keys: I64
    probabilities: F64
    matched: Mask
    scored: Scored
    written: I64

    @cached_property
    def _ranks(self) -> I64:
        return 1 + ranks(rows_of(self.keys[self.written])[0])

    def _doubtful(self) -> I64:
        probabilities = self.probabilities[self.written]
        return self.written[(probabilities > DOUBTFUL[0]) & (probabilities < DOUBTFUL[1])]

    def _unmatched(self) -> tuple[I64, I64]:
        """Return the rows of each table that are in no written match."""
        left_rows, right_rows = rows_of(self.keys[self.written[self.matched[self.written]]])
        return (
            np.flatnonzero(np.bincount(left_rows, minlength=len(self.left.ids)) == 0),
            np.flatnonzero(np.bincount(right_rows, minlength=len(self.right.ids)) == 0),
        )

    def counts(self) -> dict[str, int]:
        left_rows, right_rows = self._unmatched()
        return {
            "pairs": len(self.written),
            "matched": int(self.matched[self.written].sum()),
            "doubtful": len(self._doubtful()),
            "left_unmatched": len(left_rows),
            "right_unmatched": len(right_rows),
        }

    def links(self, engine: Engine) -> Rows:
        shared = engine.share(self)
        types = {
            "left_id": self.left.ids.type,
            "right_id": self.right.ids.type,
            "rank": INT,
            "probability": DOUBLE,
            "matched": pa.bool_(),
            "evidence": pa.list_(_EVIDENCE),
        }
        types |= self.left.types("left") | self.right.types("right")
        count = len(self.written)
        return in_ranges(
            engine, count, _ROWS_A_BATCH, count * _SECONDS_A_ROW, lambda *span: shared.get()._columns(*span), types
        )

    def _columns(self, first: int, stop: int) -> Columns:
        places = self.written[first:stop]
        left_rows, right_rows = rows_of(self.keys[places])
        names = self.columns.names
        similarities = self.scored.similarities[places].ravel().astype(np.float64).round(3)
        fields = [
            pa.array(names, TEXT).take(np.tile(np.arange(len(names)), len(places))),
            pa.array(similarities, mask=np.isnan(similarities)),
            pa.array(self.scored.weights[places].ravel().astype(np.float64).round(2)),
        ]
        evidence = pa.StructArray.from_arrays(fields, fields=list(_EVIDENCE))
        return {
            **self.left.take("left", left_rows),
            **self.right.take("right", right_rows),
            "rank": self._ranks[first:stop],
            "probability": self.probabilities[places],
            "matched": self.matched[places],
            "evidence": as_lists(evidence, np.full(len(places), len(names))),
        }

    def unmatched(self) -> pa.Table:
        """Return the rows that have no match. Each has the columns of its own side, and NULL in the others."""
        left_rows, right_rows = self._unmatched()
        types = {"left_id": self.left.ids.type, "right_id": self.right.ids.type}
        types |= self.left.types("left") | self.right.types("right")
        sides = (self.left.take("left", left_rows), self.right.take("right", right_rows))
        return pa.Table.from_batches([as_batch(columns, types) for columns in sides])

    def doubtful_examples(self, count: int) -> list[ShownPair]:
        """Return the doubtful pairs that are nearest to an even chance, the likeliest first."""
        places = self._doubtful()
        places = places[np.argsort(np.abs(self.probabilities[places] - 0.5), kind="stable")[:count]]
        return [self._example(place) for place in places[np.argsort(-self.probabilities[places], kind="stable")]]

    def matched_examples(self, count: int) -> list[ShownPair]:
        """Return some of the matches that are not in doubt, spread evenly from the likeliest to the least likely."""
        places = self.written[self.matched[self.written] & (self.probabilities[self.written] >= DOUBTFUL[1])]
        places = places[np.argsort(-self.probabilities[places], kind="stable")]
        chosen = np.linspace(0, len(places) - 1, min(count, len(places))).astype(np.int64)
        return [self._example(place) for place in places[chosen]]

    def _example(self, place: int) -> ShownPair:
        left_row, right_row = (rows[0] for rows in rows_of(self.keys[[place]]))
        cells = [
            ShownCell(name, self.left.cells[name][left_row].as_py(), self.right.cells[name][right_row].as_py(), weight)
            for name, weight in zip(self.columns.names, self.scored.weights[place].tolist(), strict=True)
        ]
        return ShownPair(
            left_id=self.left.ids[left_row].as_py(),
            right_id=self.right.ids[right_row].as_py(),
            probability=float(self.probabilities[place]),
            matched=bool(self.matched[place]),
            cells=cells,
        )
