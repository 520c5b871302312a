"""The decorator that compiles every kernel, with a disk cache that is safe to keep across versions.

numba's own cache sits beside the source, which fails in a zip or a read-only folder, and it misses a change to a
callee in another file. Here the cache is in the user's cache folder, named by a hash of all kernel sources.
"""

import functools
import hashlib
from collections.abc import Callable
from importlib import resources
from typing import Any, TypeVar, cast

import numba

from swmd_spark.cache import cache_folder

F = TypeVar("F", bound=Callable[..., Any])


@functools.cache
def _kernel_cache() -> str:
    sources = sorted((file for file in resources.files(__package__).iterdir() if file.name.endswith(".py")), key=str)
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources))
    return str(cache_folder("kernels", digest.hexdigest()[:16]))


def kernel(function: F) -> F:
    """Compile a function on first use. Arithmetic is IEEE: NaN and infinity keep their meaning."""
    before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _kernel_cache()
    try:
        return cast(F, numba.njit(function, cache=True, nogil=True, error_model="numpy"))
    finally:
        numba.config.CACHE_DIR = before


def inline(function: F) -> F:
    """Compile a small helper into each kernel that calls it."""
    return cast(F, numba.njit(function, forceinline=True, error_model="numpy"))
