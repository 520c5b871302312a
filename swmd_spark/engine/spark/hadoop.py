"""Places on any Hadoop file system.

Every call to the JVM is a round trip through py4j, so classes are looked up once, and paths are made when used.
py4j repeats a call whose answer was lost, as when the JVM has no memory for it. On a stream, that would skip or repeat
bytes in silence. So content passes in small pieces, and lengths are checked.
"""

import copy
import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from swmd_spark.errors import SwmdError
from swmd_spark.io.places import PIECE_BYTES, Entry, Place

# Where a folder is renamed in one step. Any other store is treated as S3 must be, which is safe on all of them.
_RENAMING_WHOLE = {"file", "hdfs", "webhdfs", "swebhdfs", "sftp"}
_WITH_PERMISSIONS = ("hdfs:", "webhdfs:", "swebhdfs:", "viewfs:")


def session_hadoop_conf(spark: Any) -> Any:
    """Return Hadoop's settings as Spark's own reads have them: the context's, and those made by `spark.conf.set`."""
    return spark._jsparkSession.sessionState().newHadoopConf()


class HadoopPlace(Place):
    """A path reached through the driver's JVM, with Spark's own connectors and credentials."""

    def __init__(self, spark: SparkSession, location: str) -> None:
        self._jvm = spark._jvm
        self._new_path = getattr(spark._jvm, "org.apache.hadoop.fs.Path")
        self._streams = getattr(spark._jvm, "org.apache.commons.io.IOUtils")
        self._new_buffer = getattr(spark._jvm, "java.io.ByteArrayOutputStream")
        self._not_found = getattr(spark._jvm, "java.io.FileNotFoundException")._java_lang_class
        path = self._new_path(location)
        self._system = path.getFileSystem(session_hadoop_conf(spark))
        self.uri = self._system.makeQualified(path).toString()

    def _at(self, uri: str) -> "HadoopPlace":
        """Return another place on the same file system, with no call to the JVM."""
        other = copy.copy(self)
        other.uri = uri
        vars(other).pop("_path", None)
        return other

    @functools.cached_property
    def _path(self) -> Any:
        return self._new_path(self.uri)

    def __truediv__(self, relative: str) -> Place:
        return self._at(f"{self.uri.removesuffix('/')}/{relative}")

    @property
    def parent(self) -> Place:
        return self._at((self._path.getParent() or self._path).toString())

    def exists(self) -> bool:
        return self._system.exists(self._path)

    def entry(self) -> Entry | None:
        """Asking first whether it exists would double the requests to an object store."""
        from py4j.protocol import Py4JJavaError  # which a Spark Connect client may lack

        try:
            status = self._system.getFileStatus(self._path)
        except Py4JJavaError as error:
            if self._not_found.isInstance(error.java_exception):
                return None
            raise
        return Entry(self, status.isDirectory(), status.getLen())

    def _entries(self, statuses: Any) -> list[Entry]:
        return [Entry(self._at(each.getPath().toString()), each.isDirectory(), each.getLen()) for each in statuses]

    def children(self) -> list[Entry]:
        return self._entries(self._system.listStatus(self._path))

    def matches(self) -> list[Entry]:
        return self._entries(self._system.globStatus(self._path) or ())

    def _size(self) -> int:
        return self._system.getFileStatus(self._path).getLen()

    def pieces(self, limit: int = -1) -> Iterator[bytes]:
        size = self._size() if limit < 0 else min(self._size(), limit)
        buffer = self._new_buffer()
        stream = self._system.open(self._path)
        done = 0
        try:
            for first in range(0, size, PIECE_BYTES):
                buffer.reset()
                self._streams.copyLarge(stream, buffer, 0, min(PIECE_BYTES, size - first))
                piece = buffer.toString("ISO-8859-1").encode("latin-1")  # py4j decodes an array byte by byte
                done += len(piece)
                yield piece
            self._require("read", done, size)
        finally:
            stream.close()

    def tail(self, count: int) -> bytes:
        size = self._size()
        stream = self._system.open(self._path)
        try:
            stream.seek(max(0, size - count))
            content = bytes(self._streams.toByteArray(stream))
        finally:
            stream.close()
        self._require("read", len(content), min(size, count))
        return content

    def write_pieces(self, pieces: Iterable[bytes]) -> None:
        stream = self._system.create(self._path)
        size = 0
        try:
            for piece in pieces:
                stream.write(piece)
                size += len(piece)
        except BaseException:
            with suppress(Exception):  # the first failure is the one to report
                stream.close()
            raise
        stream.close()
        self._require("written", self._size(), size)

    def _require(self, done: str, size: int, expected: int) -> None:
        if size != expected:
            raise SwmdError(f"{size:,} bytes of {self} were {done}, and not {expected:,}. Run the command again.")

    def make_folder(self) -> None:
        self._system.mkdirs(self._path)

    def make_folder_like(self, model: Place) -> None:
        """Make this folder with another's group, mode and ACLs. If they cannot be given, it stays private."""
        if not self.uri.startswith(_WITH_PERMISSIONS) or not model.exists():
            return
        from py4j.protocol import Py4JJavaError  # which a Spark Connect client may lack

        model_path = self._new_path(model.uri)
        status = self._system.getFileStatus(model_path)
        self._system.mkdirs(self._path, getattr(self._jvm, "org.apache.hadoop.fs.permission.FsPermission")("700"))
        with suppress(Py4JJavaError):  # only a member of the group may give it
            self._system.setOwner(self._path, None, status.getGroup())
            if status.hasAcl():
                acls = getattr(self._jvm, "org.apache.hadoop.fs.permission.AclUtil")
                entries = self._system.getAclStatus(model_path).getEntries()
                self._system.setAcl(self._path, acls.getAclFromPermAndEntries(status.getPermission(), entries))
                return
            if self._system.getFileStatus(self._path).hasAcl():  # inherited from the parent
                self._system.removeAcl(self._path)
            self._system.setPermission(self._path, status.getPermission())

    def renames_whole(self) -> bool:
        real = self._system.resolvePath(self._path).toString() if self.uri.startswith("viewfs:") else self.uri
        return real.partition(":")[0] in _RENAMING_WHOLE

    def move_file(self, target: Place) -> None:
        if not self._system.rename(self._path, self._new_path(target.uri)):
            raise OSError(f"{self} cannot be renamed to {target}")

    def move(self, target: Place) -> bool:
        entry = target.entry()
        destination = self._new_path(target.uri)
        if entry and (not entry.is_folder or target.children() or not self._system.delete(destination, False)):
            return False
        if not self._system.rename(self._path, destination):
            if target.exists():
                return False
            raise OSError(f"{self} cannot be renamed to {target}")
        # If another run made the target meanwhile, Hadoop has moved this folder inside it.
        nested = self._new_path((target / self.name).uri)
        return not (self._system.exists(nested) and self._system.rename(nested, self._path))

    def delete(self) -> None:
        if not self._system.delete(self._path, True) and self.exists():
            raise OSError(f"{self} cannot be removed")

    def on_disk(self, scratch: Path) -> Path:
        self._system.copyToLocalFile(False, self._path, self._new_path(f"file:{scratch / self.name}"), True)
        return scratch / self.name
