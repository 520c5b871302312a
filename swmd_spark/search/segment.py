"""One folder of an index, and the checks of its mapped files.

The mapped files are derived from the Parquet tables. If one fails its check, readers use those tables instead.
"""

import functools
import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.columns import Types, as_batch
from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import LocalPlace
from swmd_spark.search.blocks import SearchBlock
from swmd_spark.storage.manifest import SavedFile, SavedFolder
from swmd_spark.storage.mapped import MappedFile
from swmd_spark.transport.metric import Metric

LAYOUT = 1  # of the mapped files. Those of another are not used, and a compaction writes them anew.
PASSAGE_BLOCKS = "passage_blocks"


class Segment:
    """A folder of documents. It may also list ids that it takes out of the folders before it."""

    def __init__(self, saved: SavedFolder, number: int) -> None:
        self.saved = saved
        self.number = number
        self._open_files: dict[str, MappedFile] = {}  # by URI
        self._is_intact: bool | None = None

    @property
    def details(self) -> dict[str, Any]:
        return self.saved.details

    @property
    def is_mapped(self) -> bool:
        return self.details["layout"] == LAYOUT

    @property
    def has_checksums(self) -> bool:
        """Whether each mapped file ends with its own checksum."""
        return self.details["checksums"]

    @functools.cached_property
    def removed(self) -> pa.ChunkedArray | None:
        return self.saved.table("deleted")["id"] if self.details["removed"] else None

    @functools.cached_property
    def blocks(self) -> list[SearchBlock]:
        """The mapped blocks, of a segment that `is_intact`."""
        return [SearchBlock.from_arrays(self._open(file).arrays()) for file in self.saved.files("blocks")]

    def hold(self) -> None:
        """Open all that a search reads of a local folder, so that a compaction may then remove it."""
        if not self.is_mapped:
            return
        _ = self.removed
        for file in (*self.saved.files("blocks"), *self.saved.files(PASSAGE_BLOCKS)):
            if self._is_there(file):
                self._open(file)

    def checked_files(self, table: str) -> list[MappedFile] | None:
        """Return the files of a mapped table, or None unless each matches its checksum."""
        files = self.saved.files(table)
        if not self.is_mapped or not all(map(self._matches_checksum, files)):
            return None
        return [self._open(file) for file in files]

    def is_intact(self, metric: Metric, types: Types) -> bool:
        """Check the mapped files, once. A block that has no checksum is compared with one that is built again."""
        if self._is_intact is None:
            self._is_intact = self.is_mapped and all(self._checks(metric, types))
        return self._is_intact

    def passes_full_check(self) -> bool:
        """Read every mapped file now, whatever an earlier check has found."""
        files = [file for table in ("words", "blocks", PASSAGE_BLOCKS) for file in self.saved.files(table)]
        if not self.is_mapped or not self.has_checksums:
            return False
        return all(file.is_present() and MappedFile.open(file.place).matches_checksum() for file in files)

    def _checks(self, metric: Metric, types: Types) -> Iterator[bool]:
        yield from map(self._matches_checksum, self.saved.files("words"))
        for number, file in enumerate(self.saved.files("blocks")):
            if self.has_checksums or file.sha256:
                yield self._matches_checksum(file)
            elif isinstance(file.place, LocalPlace) and self._is_there(file):
                yield self._open(file).is_intact(functools.partial(self._equals_rebuilt, metric, types, number))
            else:
                yield False

    def _matches_checksum(self, file: SavedFile) -> bool:
        if not self._is_there(file):
            return False
        if self.has_checksums:
            return self._open(file).is_intact()
        return self._open(file).is_intact(lambda found: hashlib.sha256(found.content.data).hexdigest() == file.sha256)

    def _equals_rebuilt(self, metric: Metric, types: Types, number: int, found: MappedFile) -> bool:
        """Block n has the documents whose `key` leaves the remainder n."""
        count = len(self.saved.files("blocks"))
        tables = (read_table([part]) for part in self.saved.parts("documents"))
        documents = pa.concat_tables(table.filter(np.asarray(table["key"]) % count == number) for table in tables)
        if not len(documents):
            return False
        all_types = types | {field.name: field.type for field in documents.schema if field.name not in types}
        return SearchBlock.of(metric, as_batch(documents, all_types), lasting=True).equals(found.arrays())

    def _is_there(self, file: SavedFile) -> bool:
        return file.place.uri in self._open_files or file.is_present()

    def _open(self, file: SavedFile) -> MappedFile:
        """Only a local file stays open. Any other would take this process's memory."""
        if not isinstance(file.place, LocalPlace):
            return MappedFile.open(file.place)
        if file.place.uri not in self._open_files:
            self._open_files[file.place.uri] = MappedFile.open(file.place)
        return self._open_files[file.place.uri]
