"""Folders that are read back: models and the segments of an index. A manifest names and checks every file."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from swmd_spark.errors import InputError
from swmd_spark.storage.output import Draft
from swmd_spark.storage.places import Place

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_LARGEST_HASHED = 1 << 26  # bytes of a table that only executors read; past that, Parquet's page checksums guard it
_EXECUTOR_TABLES = ("documents/",)


def _digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write_manifest(draft: Draft, kind: str, details: Mapping[str, Any]) -> None:
    """Describe all that the draft holds so far. Write `rejects/` and the summary afterwards: nothing needs them."""
    files, large = {}, 0
    for name, entry in draft.place.files():
        large += entry.size if name.startswith(_EXECUTOR_TABLES) else 0
        skipped = name.startswith(_EXECUTOR_TABLES) and large > _LARGEST_HASHED
        files[name] = {
            "bytes": entry.size,
            "sha256": None if skipped else hashlib.sha256(entry.place.read()).hexdigest(),
        }
    content = {"format_version": FORMAT_VERSION, "kind": kind, "details": dict(details), "files": files}
    draft.write_json(MANIFEST, content | {"sha256": _digest(content)})


class Saved:
    """An opened folder, whose files have been checked against its manifest."""

    def __init__(self, place: Place, what: str) -> None:
        self.place, self._what = place, what
        if not place.exists():
            raise InputError(f"The {what} {place} does not exist. Check the path.")
        if not (place / MANIFEST).exists():
            raise InputError(f"{place} has no {MANIFEST}, so it is not a whole {what}. Check the path.")
        try:
            content = json.loads((place / MANIFEST).read())
            newer = content["format_version"] > FORMAT_VERSION
            self.fingerprint: str = content.pop("sha256")
        except (ValueError, KeyError, TypeError):
            raise self.damaged(f"{MANIFEST} cannot be read") from None
        if newer:
            raise InputError(
                f"The {what} {place} has format version {content['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade swmd-spark."
            )
        if self.fingerprint != _digest(content):
            raise self.damaged(f"{MANIFEST} has changed")
        self.kind: str = content["kind"]
        self.details: dict[str, Any] = content["details"]
        self._files: dict[str, Any] = content["files"]
        for name, expected in self._files.items():
            self._check(name, expected)

    def damaged(self, problem: str) -> InputError:
        return InputError(f"The {self._what} {self.place} is damaged: {problem}. Restore it, or build it again.")

    def _check(self, name: str, expected: Mapping[str, Any]) -> None:
        entry = (self.place / name).entry()
        if entry is None:
            raise self.damaged(f"{name} is missing")
        if entry.size != expected["bytes"] or (
            expected["sha256"] and hashlib.sha256(entry.place.read()).hexdigest() != expected["sha256"]
        ):
            raise self.damaged(f"{name} has changed")

    def parts(self, name: str) -> list[Place]:
        return [self.place / file for file in self._files if file.startswith(f"{name}/")]

    def table(self, name: str) -> pa.Table:
        """Read a table on the driver."""
        return pa.concat_tables(pq.ParquetFile(pa.BufferReader(part.read())).read() for part in self.parts(name))


def read_frame(spark: SparkSession, parts: list[Place]) -> DataFrame:
    """Read saved files on the executors."""
    reader = spark.read.option("parquet.page.verify-checksum.enabled", "true")
    return reader.parquet(*(part.pattern for part in parts))
