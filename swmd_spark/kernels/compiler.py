"""The decorators that compile every kernel, into the disk cache of `store`."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numba.extending
from numba.core.caching import UserProvidedCacheLocator
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from swmd_spark.kernels.store import claim, kernel_cache

F = TypeVar("F", bound=Callable[..., Any])
_PATIENCE = 120.0  # seconds to wait for another process's compilation; it may have been suspended
CONFIG: Any = numba.config  # its attributes are made at run time
_compile: Callable[..., Any] = functools.partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)

# Calls of an intrinsic leave out the first argument of its definition, which no annotation can say.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


class Locator(UserProvidedCacheLocator):
    """Tells numba where a kernel is cached."""

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "Locator":
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        return str(kernel_cache())

    def get_source_stamp(self) -> int:
        return 0  # the folder's name covers the sources


def _load_lightly(cache: Any, allocates: bool) -> None:
    """Load cached code without first importing all of numba's compiler, and SciPy with it, which takes 0.3 s.

    This calls a private method. If that fails or finds nothing, numba's usual way follows.
    """
    usual = cache.load_overload

    def load(signature: Any, context: Any) -> Any:
        with suppress(Exception):
            if allocates:
                rtsys.initialize(context)
            if (loaded := cache._load_overload(signature, context)) is not None:
                return loaded
        try:
            return usual(signature, context)
        except Exception:  # a file was cut short, and unpickling can fail in any way; the kernel is compiled again
            cache.flush()
            return None

    cache.load_overload = load


def _compile_once(dispatcher: Any) -> None:
    """Wait for a process that is compiling the same kernel, and so find its result in the cache."""
    usual = dispatcher.compile
    name = f"{dispatcher.__module__.rpartition('.')[2]}.{dispatcher.__name__}"

    def compile_or_load(signature: Any) -> Any:
        # numba's lock keeps out other threads. Claims go from caller to callee, so processes cannot deadlock.
        with global_compiler_lock, claim(name, _PATIENCE):
            return usual(signature)

    dispatcher.compile = compile_or_load


def kernel(function: F, **options: bool) -> F:
    """Compile a function on first use. Arithmetic is IEEE: NaN and infinity keep their meaning."""
    before = CONFIG.CACHE_LOCATOR_CLASSES
    CONFIG.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"
    try:
        dispatcher = _compile(function, cache=True, nogil=True, **options)
    finally:
        CONFIG.CACHE_LOCATOR_CLASSES = before
    with suppress(AttributeError):  # both only save time, and a numba that is built otherwise goes without
        _compile_once(dispatcher)
        _load_lightly(dispatcher._cache, allocates=options.get("_nrt", True))
    return cast(F, dispatcher)


def loop(function: F) -> F:
    """Compile a `kernel` that allocates nothing, without the atomic reference counting that arrays cost.

    It also compiles and loads sooner, because it needs neither numba's allocator nor its NumPy functions.
    """
    return kernel(function, _nrt=False)


def inline(function: F) -> F:
    """Compile a small helper into each kernel that calls it."""
    return cast(F, _compile(function, forceinline=True))


def leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `loop` that only kernels call. It takes any width of number, as numba does.

    It is cached apart from its callers, so that they share it, and so that processes can compile the parts of one.
    """
    return kernel(function, _nrt=False, no_cpython_wrapper=True, forceinline=False)  # unset, it is inherited


def inline_leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `leaf` into each function that calls it."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


@intrinsic
def keep_loops_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the calling function's loops, which only adds set-up when they turn a few times."""

    def generate(_context: Any, builder: Any, *_: Any) -> None:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noinline")

    return numba.void(), generate
