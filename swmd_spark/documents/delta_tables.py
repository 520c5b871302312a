"""Read a Delta table with Spark's connector or, where there is none, with the `deltalake` package in tasks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from swmd_spark.columns import Batch, Types
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows, Source
from swmd_spark.io.delta import DeltaSelection, NoConnector, Snapshot

_TASKS_A_CORE = 4  # each task reads the log again


def open_delta(engine: Engine, selection: DeltaSelection) -> Source:
    try:
        return engine.read_delta(selection)
    except NoConnector:
        snapshot = Snapshot.of(selection)
    return _DeltaSource(engine, snapshot, snapshot.types, snapshot.size)


def has_rows(source: Source, selection: DeltaSelection) -> bool:
    """Only the rows can tell: a deletion vector may have taken all of a file's."""
    name = selection.columns(source.types)[0][0] if selection.patterns else next(iter(source.types))
    rows = source.rows({"any": name}, spread=False)
    return bool(len(rows.map_parts(_first_row, rows.types).collect()))


def _first_row(batches: Iterator[Batch]) -> list[Batch]:
    batch = next(batches, None)
    return [] if batch is None else [batch[:1]]


@dataclass(frozen=True, eq=False)
class _DeltaSource(Source):
    """A table that tasks read with the `deltalake` package."""

    engine: Engine
    snapshot: Snapshot
    types: Types
    size: int

    def rows(self, columns: Mapping[str, str], where: str | None = None, *, spread: bool = True) -> Rows:
        filtered = (where or "").lower().replace("``", "`")
        types = {
            name: kind for name, kind in self.types.items() if name in columns.values() or name.lower() in filtered
        }
        tasks = max(1, min(len(self.snapshot.scans), _TASKS_A_CORE * self.engine.cores))
        rows = self.engine.numbers(tasks).map(partial(_scan, self.snapshot, list(types), tasks), types)
        return self.engine.as_source(rows, self.size).rows(columns, where, spread=spread)


def _scan(snapshot: Snapshot, names: list[str], tasks: int, batch: Batch) -> Iterator[Batch]:
    for number in batch["number"].to_pylist():
        yield from snapshot.read(snapshot.scans[number::tasks], names)
