"""Output folders, which appear whole or not at all."""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from swmd_spark.errors import InputError
from swmd_spark.storage.places import Place

PROGRAM = "swmd-spark"
SUMMARY = "summary.json"
_PARQUET_OPTIONS = {
    "compression": "zstd",
    "maxRecordsPerFile": "20000000",
    "parquet.block.size": str(16 << 20),  # row groups small enough for a look-up to skip most of a file
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
}


def to_json(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n").encode()


def scratch_name(kind: str) -> str:
    return f".swmd-{kind}-{uuid.uuid4().hex[:12]}"


class Draft:
    """A folder that is written under a hidden name. Leaving the `with` block removes whatever was not published."""

    def __init__(self, beside: Place) -> None:
        self.place = beside.sibling(scratch_name("draft"))

    def __enter__(self) -> "Draft":
        self.place.make_folder()
        return self

    def __exit__(self, *_: object) -> None:
        self.place.delete()

    def write_frame(self, name: str, frame: DataFrame, rows: int | None = None) -> None:
        """Write a table from the executors. If its `rows` are known, it gets no more files than they need."""
        if rows == 0:
            self.write_table(name, to_arrow_schema(frame.schema).empty_table())
            return
        frame = frame if rows is None else frame.repartition(1 + rows // 5_000_000)
        frame.write.options(**_PARQUET_OPTIONS).parquet((self.place / name).uri)

    def write_table(self, name: str, table: pa.Table) -> None:
        """Write a table from the driver."""
        sink = pa.BufferOutputStream()
        texts = [field.name for field in table.schema if pa.types.is_string(field.type)]
        pq.write_table(table, sink, compression="zstd", use_dictionary=texts, row_group_size=1 << 15)
        (self.place / f"{name}/part-00000.parquet").write(sink.getvalue().to_pybytes())

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        (self.place / name).write(to_json(content))

    def finish(self, summary: Mapping[str, Any]) -> None:
        """Write the summary, which also marks the folder as this program's, and then _SUCCESS."""
        contents = sorted({SUMMARY, "_SUCCESS", *(entry.place.name for entry in self.place.children())})
        self.write_json(SUMMARY, {"program": PROGRAM, **summary, "contents": contents})
        (self.place / "_SUCCESS").write(b"")


class Target:
    """Where an output is to go. Making one checks that it may."""

    def __init__(self, place: Place, *, overwrite: bool, inputs: Iterable[Place]) -> None:
        self.place, self._overwrite = place.resolved(), overwrite
        self._check()
        if obstacle := self.place.obstacle():
            raise InputError(f"The output {self.place} cannot be written: {obstacle}. Choose another --output.")
        if inside := next((source for source in inputs if self.place.holds(source)), None):
            raise InputError(f"The output {self.place} would replace the input {inside}. Choose another --output.")

    def _check(self) -> None:
        entry = self.place.entry()
        if entry is None or (entry.is_folder and not self.place.children()):
            return
        if not self._overwrite:
            raise InputError(f"The output {self.place} already exists. Choose another, or add --overwrite.")
        names = {child.place.name for child in self.place.children()} if entry.is_folder else {self.place.name}
        if foreign := sorted(names - self._own_contents()):
            raise InputError(
                f"--overwrite replaces only what this program wrote, and {self.place} holds {foreign[0]}. "
                "Move that away, or choose another --output."
            )

    def _own_contents(self) -> set[str]:
        try:
            summary = json.loads((self.place / SUMMARY).read()) if (self.place / SUMMARY).exists() else {}
            own = set(summary["contents"]) if summary["program"] == PROGRAM else set()
        except (ValueError, KeyError, TypeError):
            return set()
        return own | {f".{name}.crc" for name in own} | {".DS_Store"}

    def publish(self, draft: Draft) -> None:
        """Put a finished draft in place. An earlier output is removed only once the new one stands."""
        while not draft.place.move(self.place):
            self._check()
            retired = self.place.sibling(scratch_name("replaced"))
            try:
                if self.place.move(retired) and draft.place.move(self.place):
                    return
            finally:
                if self.place.exists():
                    retired.delete()
                elif retired.exists():
                    retired.move(self.place)
