"""Folders that are read back: models and the segments of an index. A manifest names and checks every file."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from swmd_spark.errors import InputError
from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import Place
from swmd_spark.storage.output import Draft, standing
from swmd_spark.storage.upgrade import FORMAT_VERSION, upgrade

MANIFEST = "manifest.json"
# These are derived from the Parquet tables, and checked by whoever maps them.
_MAPPED_TABLES = ("blocks/", "words/", "passage_blocks/")
_LARGE_TABLES = ("documents/", "texts/", "passages/")
_LARGEST_HASHED = 1 << 26  # bytes of the large tables; past that, Parquet's page checksums guard them
_SMALL_BYTES = 1 << 20  # of a file that is hashed even when a large folder is opened quickly


class SavedFile(NamedTuple):
    """A file as its manifest lists it."""

    place: Place
    size: int
    sha256: str | None

    def is_present(self) -> bool:
        entry = self.place.entry()
        return entry is not None and entry.size == self.size


def _digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _file_digest(file: Place) -> str:
    digest = hashlib.sha256()
    for piece in file.pieces():
        digest.update(piece)
    return digest.hexdigest()


def write_manifest(draft: Draft, kind: str, details: Mapping[str, Any]) -> None:
    """Describe all that the draft holds so far. Write `rejects/` and the summary afterwards: nothing needs them."""
    files = {}
    large_bytes = 0
    for name, entry in draft.place.files():
        is_hashed = True
        if name.startswith(_MAPPED_TABLES):
            if not entry.size:  # Spark writes a first part even if it has no row
                continue
            is_hashed = False
        elif name.startswith(_LARGE_TABLES):
            large_bytes += entry.size
            is_hashed = large_bytes <= _LARGEST_HASHED
        files[name] = {"bytes": entry.size, "sha256": _file_digest(entry.place) if is_hashed else None}
    draft.write_json(MANIFEST, manifest_of(kind, details, files))


def manifest_of(kind: str, details: Mapping[str, Any], files: Mapping[str, Any]) -> dict[str, Any]:
    content = {"format_version": FORMAT_VERSION, "kind": kind, "details": dict(details), "files": dict(files)}
    return content | {"sha256": _digest(content)}


class SavedFolder:
    """An opened folder, whose files have been checked against its manifest.

    If a large one is opened `quickly`, only the sizes of its large files are. None is, if only the `details` are
    wanted and it is not `checked`. `what` names it in messages.
    """

    def __init__(self, place: Place, what: str, *, quickly: bool = False, checked: bool = True) -> None:
        self.place = standing(place)
        self._what = what
        manifest = self._read_manifest()
        self.fingerprint: str = manifest["sha256"]
        self.kind: str = manifest["kind"]
        self._files = {
            name: SavedFile(self.place / name, entry["bytes"], entry["sha256"])
            for name, entry in manifest["files"].items()
        }
        if checked:
            self._check_files(quickly)
        self.details: dict[str, Any] = upgrade(manifest, self.place)["details"]

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The columns that the folder's texts were read from, if they had names."""
        return tuple(self.details.get("text_columns", ()))

    def _read_manifest(self) -> dict[str, Any]:
        if not self.place.exists():
            raise InputError(f"The {self._what} {self.place} does not exist. Check the path.")
        if not (self.place / MANIFEST).exists():
            raise InputError(f"{self.place} has no {MANIFEST}, so it is not a whole {self._what}. Check the path.")
        try:
            content = json.loads((self.place / MANIFEST).read())
            is_newer = content["format_version"] > FORMAT_VERSION
            fingerprint = content.pop("sha256")
        except (ValueError, KeyError, TypeError):
            raise self.damaged(f"{MANIFEST} cannot be read") from None
        if is_newer:
            raise InputError(
                f"The {self._what} {self.place} has format version {content['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade swmd-spark."
            )
        if fingerprint != _digest(content):
            raise self.damaged(f"{MANIFEST} has changed")
        return content | {"sha256": fingerprint}

    def _check_files(self, quickly: bool) -> None:
        only_small = quickly and sum(file.size for file in self._files.values()) > _LARGEST_HASHED
        for name, file in self._files.items():
            if name.startswith(_MAPPED_TABLES):
                continue
            entry = file.place.entry()
            if entry is None:
                raise self.damaged(f"{name} is missing")
            is_hashed = file.sha256 is not None and not (only_small and file.size > _SMALL_BYTES)
            if entry.size != file.size or (is_hashed and _file_digest(entry.place) != file.sha256):
                raise self.damaged(f"{name} has changed")

    def damaged(self, problem: str) -> InputError:
        return InputError(f"The {self._what} {self.place} is damaged: {problem}. Restore it, or build it again.")

    def files(self, table: str) -> list[SavedFile]:
        return [file for name, file in self._files.items() if name.startswith(f"{table}/")]

    def parts(self, table: str) -> list[Place]:
        return [file.place for file in self.files(table)]

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        return read_table(self.parts(name), columns)

    def rejects(self) -> list[Place]:
        """Return the files of `rejects/`, which the manifest does not cover."""
        folder = self.place / "rejects"
        if not folder.exists():
            return []
        return [entry.place for name, entry in folder.files() if name.endswith(".parquet")]

    def rejects_table(self) -> pa.Table:
        """Read `rejects/`. It may have been deleted, since no scoring needs it."""
        if parts := self.rejects():
            return read_table(parts)
        return pa.schema(dict.fromkeys(("id", "source", "reason", "detail"), pa.string())).empty_table()
