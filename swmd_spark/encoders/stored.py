"""An encoder that belongs to a model or an index, in whose folder it is `encoder/`."""

import functools
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import xxhash

from swmd_spark.encoders.encoder import EncoderVectors
from swmd_spark.encoders.hub import SETTINGS
from swmd_spark.encoders.protocol import EncoderFiles
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft

_unpacking = threading.Lock()


@dataclass(frozen=True, eq=False)
class StoredEncoder:
    """The files of a sentence-transformers model, in memory.

    So a model can be pickled, and a program that has loaded one goes on working when its folder is replaced.
    """

    FOLDER: ClassVar[str] = "encoder"

    contents: Mapping[str, bytes] = field(repr=False)  # by relative path

    @classmethod
    def like(cls, files: EncoderFiles, tensors: dict[str, np.ndarray]) -> "StoredEncoder":
        """Return an encoder with other tensors in its model.safetensors."""
        from safetensors.numpy import save

        folder = files.weights.parent
        others = {path for pattern in SETTINGS for path in folder.glob(pattern)}.union(files.paths[1:])
        contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(others)}
        return cls(contents | {files.weights.name: save(tensors, {"format": "pt"})})

    @staticmethod
    @functools.lru_cache(maxsize=1)  # the parts of a model share it
    def read(saved: SavedFolder) -> "StoredEncoder":
        start = len((saved.place / StoredEncoder.FOLDER).uri) + 1
        return StoredEncoder({place.uri[start:]: place.read() for place in saved.parts(StoredEncoder.FOLDER)})

    def write(self, draft: Draft) -> None:
        if not (draft.place / self.FOLDER).exists():  # or else another part of the model has written it
            for name, content in self.contents.items():
                (draft.place / self.FOLDER / name).write(content)

    def open(self, precision: str) -> EncoderVectors:
        """Copy the files to a temporary folder. It lasts as long as the process, since Spark may fetch them late."""
        with _unpacking:
            folder = Path(_temporary_folder().name, self._digest)
            for name, content in self.contents.items():
                path = folder / name
                if not path.exists() or path.stat().st_size != len(content):  # a full disk may have cut it short
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
            return _open(str(folder), precision)

    @functools.cached_property
    def _digest(self) -> str:
        digest = xxhash.xxh3_128()
        for name, content in sorted(self.contents.items()):
            digest.update(name.encode())
            digest.update(content)
        return digest.hexdigest()


_open = functools.lru_cache(maxsize=4)(EncoderVectors.open)


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="swmd-encoder-", ignore_cleanup_errors=True)
