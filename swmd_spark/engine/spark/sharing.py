"""Send a large read-only value to every executor, once.

The value travels as a Spark file, whose arrays every Python worker maps into memory. Unlike a broadcast, it takes
no heap in the JVM, and the workers of one machine share a single copy.
"""

import functools
import hashlib
import mmap
import pickle
import shutil
import struct
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import pyspark
from pyspark.sql import SparkSession

from swmd_spark.engine.spark.kinds import is_in_process, is_remote
from swmd_spark.text.vector_source import stamp_of

T = TypeVar("T")
_ALIGNMENT = 64
# For each session, the name under which it has a file's content, a version of a file, or a live value.
_sent: weakref.WeakKeyDictionary[SparkSession, dict[Hashable, str]] = weakref.WeakKeyDictionary()
_sending = threading.RLock()


@dataclass(frozen=True)
class _Sent:
    """The sender keeps its own, since a Spark Connect client cannot read the files that it has sent."""

    name: str  # or the whole path of a file that tasks can reach as it is
    own: Any = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> Any:
        return type(self), (self.name,)


class SentFile(_Sent):
    def get(self) -> Path:
        return self.own or Path(pyspark.SparkFiles.get(self.name))


class SentValue(_Sent, Generic[T]):
    def get(self) -> T:
        return _load(pyspark.SparkFiles.get(self.name)) if self.own is None else self.own


def share_file(spark: SparkSession, path: Path) -> SentFile:
    if is_in_process(spark):
        return SentFile(str(path.absolute()))
    with _sending:
        names = _sent.setdefault(spark, {})
        version = (path, stamp_of(path))
        if version not in names:
            names[version] = _send(spark, functools.partial(shutil.copyfile, path), path.suffix)
        return SentFile(names[version], path)


def share(spark: SparkSession, value: T) -> SentValue[T]:
    with _sending:
        names = _sent.setdefault(spark, {})
        if (name := names.get(id(value))) is None:
            name = _send(spark, functools.partial(_dump, value))
            with suppress(TypeError):  # a plain container cannot be watched, and is pickled each time
                weakref.finalize(value, names.pop, id(value), None)
                names[id(value)] = name
        return SentValue(name, value)


def _send(spark: SparkSession, write: Callable[[Path], object], suffix: str = "") -> str:
    """Send a new file under a hash of its content. Spark never forgets a file, so none is sent twice.

    Executors fetch files as they join, so the driver's copy is in Spark's own folder, which goes when the JVM does.
    """
    names = _sent[spark]
    with tempfile.TemporaryDirectory(prefix="swmd-") as scratch:
        folder = Path(scratch if is_remote(spark) else pyspark.SparkFiles.getRootDirectory())
        draft = folder / uuid.uuid4().hex
        write(draft)
        with draft.open("rb") as stream:
            path = folder / f"swmd-{hashlib.file_digest(stream, 'sha256').hexdigest()[:32]}{suffix}"
        if path.exists() or path.name in names:
            draft.unlink()
        else:
            draft.rename(path)
            if is_remote(spark):
                spark.addArtifacts(str(path), file=True)
            else:
                spark.sparkContext.addFile(str(path))
    return names.setdefault(path.name, path.name)


def _dump(value: object, path: Path) -> None:
    """Write the value's arrays, aligned; then its pickle with their spans; and last where that starts."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    spans = []
    with path.open("wb") as file:
        for buffer in buffers:
            spans.append((file.tell(), file.write(buffer.raw())))
            file.write(bytes(-file.tell() % _ALIGNMENT))
        trailer = file.tell()
        file.write(pickle.dumps((pickled, spans)) + struct.pack("<Q", trailer))


@functools.lru_cache(maxsize=8)
def _load(path: str) -> Any:
    with Path(path).open("rb") as file:  # copy-on-write keeps the arrays writable, as the kernels were compiled for
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    (trailer,) = struct.unpack("<Q", memory[-8:])
    pickled, spans = pickle.loads(memory[trailer:-8])
    return pickle.loads(pickled, buffers=[memory[start : start + size] for start, size in spans])
