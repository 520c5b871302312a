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


def usable_cores() -> int:
    """Return the processors that this process may use, given its affinity, its container's quota and `thread_limit`."""
    import joblib  # slow to import, and Spark's workers have no use for it

    return joblib.cpu_count()


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that is left at once after a failure or an interrupt. Its tasks that have not begun are dropped."""
    pool = ThreadPoolExecutor(threads)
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

        for get_size, set_size in [
            (pa.cpu_count, pa.set_cpu_count),
            (pa.io_thread_count, pa.set_io_thread_count),
            *((library.get_num_threads, library.set_num_threads) for library in _libraries().lib_controllers),
        ]:
            size = get_size()
            if size and size > threads:
                restore.callback(set_size, size)
                set_size(threads)
        yield


def _libraries() -> ThreadpoolController:
    """Return the BLAS and OpenMP libraries that are loaded. Finding them takes milliseconds, so it is seldom redone."""
    return _find_libraries(frozenset(name for name in _MODULES_WITH_POOLS if name in sys.modules))


@functools.lru_cache(maxsize=1)
def _find_libraries(imported: frozenset[str]) -> ThreadpoolController:
    return ThreadpoolController()


class _BlasLimit:
    """BLAS has one thread count for the whole process, so only the last of its concurrent users may restore it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._restore = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            for library in _libraries().select(user_api="blas").lib_controllers:
                size = library.get_num_threads()
                if size != 1:
                    self._restore.callback(library.set_num_threads, size)
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *failure: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


_blas_limit = _BlasLimit()


def one_blas_thread() -> _BlasLimit:
    """Keep BLAS to one thread within a `with` block, in which every core already has a task."""
    return _blas_limit
