"""Places on any Hadoop file system."""

from pathlib import Path
from typing import Any

from swmd_spark.files.places import Entry, Place


class HadoopPlace(Place):
    """A path reached through the driver's JVM, with Spark's own connectors and credentials."""

    def __init__(self, context: Any, location: str) -> None:
        self._context, self._hadoop = context, context._jvm.org.apache.hadoop.fs
        path = self._hadoop.Path(location)
        self._system = path.getFileSystem(context._jsc.hadoopConfiguration())
        self._path = self._system.makeQualified(path)
        self.uri = self._path.toString()

    def __truediv__(self, relative: str) -> Place:
        return HadoopPlace(self._context, f"{self.uri.removesuffix('/')}/{relative}")

    @property
    def parent(self) -> Place:
        return HadoopPlace(self._context, (self._path.getParent() or self._path).toString())

    def _entry(self, status: Any) -> Entry:
        return Entry(HadoopPlace(self._context, status.getPath().toString()), status.isDirectory(), status.getLen())

    def entry(self) -> Entry | None:
        return self._entry(self._system.getFileStatus(self._path)) if self._system.exists(self._path) else None

    def children(self) -> list[Entry]:
        return [self._entry(status) for status in self._system.listStatus(self._path)]

    def matches(self) -> list[Entry]:
        return [self._entry(status) for status in self._system.globStatus(self._path) or ()]

    def read(self, limit: int = -1) -> bytes:
        stream = self._system.open(self._path)
        try:
            return bytes(stream.readAllBytes() if limit < 0 else stream.readNBytes(limit))
        finally:
            stream.close()

    def write(self, data: bytes) -> None:
        stream = self._system.create(self._path)
        try:
            for first in range(0, len(data), 1 << 22):
                stream.write(data[first : first + (1 << 22)])
        finally:
            stream.close()

    def make_folder(self) -> None:
        self._system.mkdirs(self._path)

    def move(self, target: Place) -> bool:
        entry, destination = target.entry(), self._hadoop.Path(target.uri)
        if entry and (not entry.is_folder or target.children() or not self._system.delete(destination, False)):
            return False
        if not self._system.rename(self._path, destination):
            if target.exists():
                return False
            raise OSError(f"{self} cannot be renamed to {target}")
        # If another run made the target meanwhile, Hadoop has moved this folder inside it.
        nested = self._hadoop.Path((target / self.name).uri)
        return not (self._system.exists(nested) and self._system.rename(nested, self._path))

    def delete(self) -> None:
        self._system.delete(self._path, True)

    def on_disk(self, scratch: Path) -> Path:
        self._system.copyToLocalFile(False, self._path, self._hadoop.Path(f"file:{scratch / self.name}"), True)
        return scratch / self.name
