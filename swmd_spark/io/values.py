"""The state of a computation as arrays and JSON, in NumPy's `.npz` format. Unlike a pickle, reading it runs no code.

JSON holds None, booleans, numbers, text and lists as they are. Any other value is an object with one key, its kind.
"""

import dataclasses
import functools
import importlib
import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np

# The named tuples and dataclasses of these modules can be saved.
_MODULES = ("swmd_spark.engine.sharding", "swmd_spark.training.", "swmd_spark.transport.", "swmd_spark.compare.")


def dumps(value: object, save_apart: Callable[[object], list[int] | None] = lambda _: None) -> bytes:
    """`save_apart` may save an object elsewhere, and return the arguments with which `load_apart` finds it."""
    writer = _Writer(save_apart)
    tree = json.dumps(writer.encode(value)).encode()
    sink = io.BytesIO()
    np.savez(sink, np.frombuffer(tree, np.uint8), *writer.arrays)
    return sink.getvalue()


def loads(content: bytes, load_apart: Callable[..., Any] | None = None) -> Any:
    with np.load(io.BytesIO(content), allow_pickle=False) as saved:
        tree, *arrays = (saved[f"arr_{number}"] for number in range(len(saved.files)))
    kinds: dict[str, Callable[[Any], Any]] = {
        "tuple": tuple,
        "dict": dict,
        "array": arrays.__getitem__,
        "scalar": lambda pair: np.dtype(pair[0]).type(pair[1]),
        "csr": _sparse,
    }
    if load_apart:
        load_once = functools.cache(load_apart)
        kinds["apart"] = lambda key: load_once(*key)

    def decode(node: dict[str, Any]) -> Any:
        ((kind, parts),) = node.items()
        return kinds[kind](parts) if kind in kinds else _record(kind, dict(parts))

    return json.loads(tree.tobytes(), object_hook=decode)


class _Writer:
    """An array or an object that is met twice is saved once."""

    def __init__(self, save_apart: Callable[[object], list[int] | None]) -> None:
        self.arrays: list[np.ndarray] = []
        self._save_apart = save_apart
        self._seen: dict[int, Any] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_):
            return {"scalar": [value.dtype.name, value.item()]}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) is list:
            return list(map(self.encode, value))
        if type(value) is tuple:
            return {"tuple": self.encode(list(value))}
        if type(value) is dict:
            return {"dict": self._pairs(value)}
        if id(value) not in self._seen:
            self._seen[id(value)] = self._object(value)
        return self._seen[id(value)]

    def _pairs(self, entries: dict[Any, Any]) -> list[list[Any]]:
        return [[self.encode(key), self.encode(value)] for key, value in entries.items()]

    def _object(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if type(value).__name__ == "csr_array":
            return {"csr": self.encode([value.data, value.indices, value.indptr, value.shape])}
        if key := self._save_apart(value):
            return {"apart": key}
        name = f"{type(value).__module__}:{type(value).__qualname__}"
        _class_named(name)  # refuses what could not be read back
        return {name: self._pairs(value._asdict() if hasattr(value, "_fields") else vars(value))}


def _sparse(parts: list[Any]) -> Any:
    from scipy.sparse import csr_array

    return csr_array(tuple(parts[:3]), shape=parts[3])


def _class_named(name: str) -> Any:
    module, _, own = name.partition(":")
    kind = getattr(importlib.import_module(module), own, None) if module.startswith(_MODULES) else None
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    if not (isinstance(kind, type) and kind.__module__ == module and is_record):
        raise ValueError(f"{name} is not a kind of value that is saved")
    return kind


def _record(name: str, fields: dict[str, Any]) -> Any:
    kind = _class_named(name)
    if issubclass(kind, tuple):
        return kind(**fields)
    record = object.__new__(kind)
    vars(record).update(fields)
    return record
