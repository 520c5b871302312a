"""Read a model's files: JSON settings and safetensors weights."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from swmd_spark.errors import InputError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's failure to read one of an encoder's files into an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the libraries' errors share no narrower base
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        stored_as = f" {path.resolve()}" if path.is_symlink() else " it"  # the hub's cache would link to it again
        raise InputError(
            f"The encoder's {path} cannot be used: {cause}. If it is damaged, delete{stored_as} and get it again."
        ) from None


def read_json(path: Path) -> Any:
    """Return an empty mapping for a file that is not there."""
    with reading(path):
        return json.loads(path.read_bytes()) if path.is_file() else {}


def read_tensors(path: Path, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, np.ndarray]:
    from safetensors import safe_open

    with reading(path), safe_open(path, "numpy") as file:
        names = list(filter(wanted, file.keys()))
        if any(file.get_slice(name).get_dtype() == "BF16" for name in names):
            import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, and takes half a second)
        return {name: file.get_tensor(name) for name in names}
