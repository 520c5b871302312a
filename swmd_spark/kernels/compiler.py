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
import numba.extending

from swmd_spark.cache import cache_folder

F = TypeVar("F", bound=Callable[..., Any])
_LEAF = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

# Calls of an intrinsic leave out the first argument of its definition, which no annotation can say.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


@functools.cache
def _kernel_cache() -> str:
    sources = sorted((file for file in resources.files(__package__).iterdir() if file.name.endswith(".py")), key=str)
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources))
    return str(cache_folder("kernels", digest.hexdigest()[:16]))


def kernel(function: F, **options: bool) -> F:
    """Compile a function on first use. Arithmetic is IEEE: NaN and infinity keep their meaning."""
    before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _kernel_cache()
    try:
        return cast(F, numba.njit(function, cache=True, nogil=True, error_model="numpy", **options))
    finally:
        numba.config.CACHE_DIR = before


def loop(function: F) -> F:
    """Compile a `kernel` that allocates nothing, and so needs no reference counting."""
    return kernel(function, _nrt=False)


def inline(function: F) -> F:
    """Compile a small helper into each kernel that calls it."""
    return cast(F, numba.njit(function, forceinline=True, error_model="numpy"))


def leaf(function: F) -> F:
    """Compile a helper that allocates nothing, without the atomic reference counting that array arguments cost."""
    return cast(F, numba.njit(function, **_LEAF))


def inline_leaf(function: F) -> F:
    """Compile a `leaf` into each function that calls it."""
    return cast(F, numba.njit(function, forceinline=True, **_LEAF))


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the calling function's loops, which only adds set-up when they turn a few times."""

    def generate(_context: Any, builder: Any, *_: Any) -> None:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noinline")

    return numba.void(), generate
