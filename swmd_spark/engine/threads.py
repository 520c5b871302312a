"""How many threads a job may use, and the pools that keep to that: its own, and those of native libraries."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from swmd_spark.options import adopt_spellings, current_spellings

# Libraries that are loaded later, and child processes, size their pools by these.
_THREAD_VARIABLES = (
    "LOKY_MAX_CPU_COUNT",  # joblib.cpu_count, and so scikit-learn
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",  # tokenizers
    "TOKIO_WORKER_THREADS",  # deltalake
)
_MODULES_WITH_POOLS = ("scipy.linalg._fblas", "sklearn.utils._openmp_helpers")  # each loads a library of its own
_limiting_blas = threading.RLock()


def usable_cores() -> int:
    """Return the processors that this process may use, given its affinity, its container's quota and `thread_limit`."""
    import joblib  # slow to import, and Spark's workers have no use for it

    return joblib.cpu_count()


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that is left at once after a failure or an interrupt. Its tasks that have not begun are dropped."""
    pool = ThreadPoolExecutor(threads, initializer=adopt_spellings, initargs=(current_spellings(),))
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Bound the native thread pools of the whole process. A pool that the user has made smaller stays so."""
    with ExitStack() as restore:
        for name in _THREAD_VARIABLES:
            before = os.environ.get(name)
            if before is None:
                restore.callback(os.environ.pop, name, None)
            elif before.isdecimal() and 0 < int(before) <= threads:
                continue
            else:
                restore.callback(os.environ.update, {name: before})
            os.environ[name] = str(threads)

        for get_size, set_size in [(pa.cpu_count, pa.set_cpu_count), (pa.io_thread_count, pa.set_io_thread_count)]:
            restore.callback(set_size, get_size())
            set_size(min(get_size(), threads))

        libraries = _libraries()
        too_large = {each["prefix"]: threads for each in libraries.info() if (each["num_threads"] or 0) > threads}
        if too_large:
            restore.enter_context(libraries.limit(limits=too_large))
        yield


def _libraries() -> ThreadpoolController:
    """Return the BLAS and OpenMP libraries that are loaded. Finding them takes milliseconds, so it is seldom redone."""
    return _find_libraries(frozenset(name for name in _MODULES_WITH_POOLS if name in sys.modules))


@functools.lru_cache(maxsize=1)
def _find_libraries(imported: frozenset[str]) -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread within a block in which every core already has a task.

    The number is the whole process's, so only the first of several concurrent callers sets it. A later one would take
    1 for the number to restore.
    """
    with ExitStack() as stack:
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield
