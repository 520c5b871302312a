"""Checkpoints of a training run, in a hidden folder beside its output.

Each is a folder named by the time and the run's key. Its state is written last and carries a checksum, so a checkpoint
that was cut short is never used. Shards that are on the executors are written from there. All of it is arrays and JSON.
"""

import functools
import hashlib
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import xxhash

from swmd_spark import __version__
from swmd_spark.columns import LONG, Batch, Columns
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.engine.sharding import Shards
from swmd_spark.errors import InputError
from swmd_spark.io import values
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.settings.commands import ResumeOptions
from swmd_spark.storage import scratch
from swmd_spark.storage.permissions import make_folder_like
from swmd_spark.training.checkpoint import Checkpoint

_STATE = "state"
_DIGEST_BYTES = 32


def run_key(documents: Rows, *settings: object) -> str:
    """Hash all that decides a model: the rows in any order, the release, and settings whose `repr` is stable."""

    def work(batch: Batch) -> Iterator[Columns]:
        yield {"sum": [sum(xxhash.xxh64_intdigest(repr(row).encode()) for row in batch.to_pylist()) % 2**63]}

    rows = sum(documents.map(work, {"sum": LONG}).collect()["sum"].to_pylist()) % 2**63
    return hashlib.sha256(repr((__version__, rows, settings)).encode()).hexdigest()[:24]


class SavedCheckpoint(Checkpoint):
    def __init__(self, engine: Engine, output: Place, options: ResumeOptions, key: Callable[[], str]) -> None:
        """`key` is called only if a checkpoint is read or written."""
        self._engine = engine
        self._output = output
        self._folder = scratch.companion(output, "checkpoint")
        self._key = functools.cache(key)
        self._interval = options.checkpoint_seconds
        self._values: dict[str, Any] = self._load() if options.resume else {}
        self.resumed = bool(self._values)
        self._saved_at = time.monotonic()

    def get(self, name: str) -> Any:
        return self._values.get(name)

    def put(self, name: str, value: object) -> None:
        self._values[name] = value
        if time.monotonic() - self._saved_at >= self._interval:
            self._save()
            self._saved_at = time.monotonic()

    def drop(self, name: str) -> None:
        self._values.pop(name, None)

    def _saved(self) -> list[Place]:
        """Return the checkpoints in the folder, the newest first."""
        entries = self._folder.children() if self._folder.exists() else []
        return sorted((entry.place for entry in entries), key=lambda place: place.name, reverse=True)

    def _make_folder(self) -> None:
        """Checkpoints hold the users' words, so they are as private as the output."""
        if isinstance(self._output, LocalPlace) and self._output.path.is_dir() and not self._folder.exists():
            make_folder_like(Path(str(self._folder)), self._output.path)

    def _save(self) -> None:
        place = self._folder / f"{time.time_ns()}-{self._key()}"
        numbers = itertools.count()

        def save_apart(value: object) -> list[int] | None:
            if not isinstance(value, Shards):
                return None
            number = next(numbers)
            count = value.save(place / f"shards-{number}")
            return [number, count] if count else None

        try:
            self._make_folder()
            earlier = self._saved()
            state = values.dumps(self._values, save_apart)
            (place / _STATE).write(hashlib.sha256(state).digest() + state)
            for old in earlier:
                old.delete()
        except InputError:
            raise
        except Exception as error:  # whatever the file system raises, the training itself may still succeed
            scratch.discard(place)
            self._engine.progress.warn(f"A checkpoint could not be written: {_first_line(error)}")

    def _load(self) -> dict[str, Any]:
        saved = self._saved()
        warn = self._engine.progress.warn
        for place in saved:
            if place.name.endswith(self._key()) and (place / _STATE).exists():
                try:
                    return self._read(place)
                except Exception as error:
                    warn(f"The checkpoint {place} cannot be read: {_first_line(error)}")
        if saved:
            warn("No whole checkpoint is from these documents, settings and release, so training starts afresh.")
        return {}

    def _read(self, place: Place) -> dict[str, Any]:
        content = (place / _STATE).read()
        engine = self._engine
        state = content[_DIGEST_BYTES:]
        if hashlib.sha256(state).digest() != content[:_DIGEST_BYTES]:
            raise ValueError("its checksum is wrong")
        return values.loads(state, lambda number, count: engine.load_shards(place / f"shards-{number:d}", count))


def remove_checkpoints(output: Place) -> None:
    scratch.discard(scratch.companion(output, "checkpoint"))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
