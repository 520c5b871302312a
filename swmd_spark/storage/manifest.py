"""Folders that are read back: models and the segments of an index. A manifest names and checks every file."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from swmd_spark.errors import InputError
from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import Place
from swmd_spark.storage.output import Draft, standing
from swmd_spark.storage.upgrade import FORMAT_VERSION, upgrade

MANIFEST = "manifest.json"
_LARGEST_HASHED = 1 << 26  # bytes of a table that only tasks read; past that, Parquet's page checksums guard it
_LARGE_TABLES = ("blocks/", "documents/", "texts/")
_SMALL = 1 << 20  # bytes of a file that is hashed even when a large folder is opened quickly


def _digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _file_digest(file: Place) -> str:
    digest = hashlib.sha256()
    for piece in file.pieces():
        digest.update(piece)
    return digest.hexdigest()


def write_manifest(draft: Draft, kind: str, details: Mapping[str, Any]) -> None:
    """Describe all that the draft holds so far. Write `rejects/` and the summary afterwards: nothing needs them."""
    files, large = {}, 0
    for name, entry in draft.place.files():
        if name.startswith("blocks/") and not entry.size:  # Spark writes a first part even if it has no row
            continue
        large += entry.size if name.startswith(_LARGE_TABLES) else 0
        skipped = name.startswith(_LARGE_TABLES) and large > _LARGEST_HASHED
        files[name] = {"bytes": entry.size, "sha256": None if skipped else _file_digest(entry.place)}
    draft.write_json(MANIFEST, manifest_of(kind, details, files))


def manifest_of(kind: str, details: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
    content = {"format_version": FORMAT_VERSION, "kind": kind, "details": dict(details), "files": dict(files)}
    return content | {"sha256": _digest(content)}


class SavedFolder:
    """An opened folder, whose files have been checked against its manifest.

    If a large one is opened `quickly`, only the sizes of its large files are.
    """

    def __init__(self, place: Place, what: str, *, quickly: bool = False) -> None:
        place = standing(place)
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
        self._files: dict[str, Any] = content["files"]
        quickly = quickly and sum(each["bytes"] for each in self._files.values()) > _LARGEST_HASHED
        for name, expected in self._files.items():
            self._check(name, expected | {"sha256": None} if quickly and expected["bytes"] > _SMALL else expected)
        self.details: dict[str, Any] = upgrade(content, place)["details"]

    def damaged(self, problem: str) -> InputError:
        return InputError(f"The {self._what} {self.place} is damaged: {problem}. Restore it, or build it again.")

    def _check(self, name: str, expected: Mapping[str, Any]) -> None:
        entry = (self.place / name).entry()
        if entry is None:
            raise self.damaged(f"{name} is missing")
        if entry.size != expected["bytes"] or (expected["sha256"] and _file_digest(entry.place) != expected["sha256"]):
            raise self.damaged(f"{name} has changed")

    def parts(self, name: str) -> list[Place]:
        return [self.place / file for file in self._files if file.startswith(f"{name}/")]

    def sizes(self, name: str) -> list[tuple[Place, int]]:
        return [(self.place / file, own["bytes"]) for file, own in self._files.items() if file.startswith(f"{name}/")]

    def rejects(self) -> list[Place]:
        """Return the files of `rejects/`, which the manifest does not cover."""
        folder = self.place / "rejects"
        return [entry.place for name, entry in folder.files() if name.endswith(".parquet")] if folder.exists() else []

    def rejects_table(self) -> pa.Table:
        """Read `rejects/`. It may have been deleted, since no scoring needs it."""
        columns = dict.fromkeys(("id", "source", "reason", "detail"), pa.string())
        return read_table(parts) if (parts := self.rejects()) else pa.schema(columns).empty_table()

    def table(self, name: str) -> pa.Table:
        return read_table(self.parts(name))
