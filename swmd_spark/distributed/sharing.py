"""Send a large read-only value to every executor, once.

The value travels as a Spark file, whose arrays every Python worker maps into memory. Unlike a broadcast, it takes
no heap in the JVM, and the workers of one machine share a single copy.
"""

import functools
import mmap
import pickle
import shutil
import struct
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pyspark import SparkFiles
from pyspark.sql import SparkSession

T = TypeVar("T")
_ALIGNMENT = 64


@functools.cache
def _outbox() -> tempfile.TemporaryDirectory:
    """Executors fetch files as they join, so the files must last as long as this process."""
    return tempfile.TemporaryDirectory(prefix="swmd-shared-")


@dataclass(frozen=True)
class Shared(Generic[T]):
    """A small handle for a task to capture."""

    name: str

    def get(self) -> T:
        return _load(SparkFiles.get(self.name))


def share_file(spark: SparkSession, path: Path) -> str:
    """Send an existing file, and return the name under which `SparkFiles` has it."""
    copy = shutil.copyfile(path, Path(_outbox().name, f"swmd-{uuid.uuid4().hex}{path.suffix}"))
    spark.sparkContext.addFile(str(copy))
    return copy.name


def share(spark: SparkSession, value: T) -> Shared[T]:
    buffers: list[pickle.PickleBuffer] = []
    pickled, spans = pickle.dumps(value, protocol=5, buffer_callback=buffers.append), []
    path = Path(_outbox().name, f"swmd-{uuid.uuid4().hex}")
    with path.open("wb") as file:
        for buffer in buffers:
            spans.append((file.tell(), file.write(buffer.raw())))
            file.write(bytes(-file.tell() % _ALIGNMENT))
        trailer = file.tell()
        file.write(pickle.dumps((pickled, spans)) + struct.pack("<Q", trailer))
    spark.sparkContext.addFile(str(path))
    return Shared(path.name)


@functools.lru_cache(maxsize=4)
def _load(path: str) -> Any:
    with Path(path).open("rb") as file:  # copy-on-write keeps the arrays writable, as the kernels were compiled for
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    pickled, spans = pickle.loads(memory[struct.unpack("<Q", memory[-8:])[0] : -8])
    return pickle.loads(pickled, buffers=[memory[start : start + size] for start, size in spans])
