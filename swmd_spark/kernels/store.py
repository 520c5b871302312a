"""The folder of compiled kernels, and the locks that let processes share the compiling. It needs no numba.

numba's own cache sits beside the source, which fails in a zip or a read-only folder, and it misses a change to a
callee in another file. Here the cache is in the user's cache folder, named by a hash of the sources alone. Spark
unpacks a shipped environment to a new path for each job, and that must not cost a new compilation.
"""

import fcntl
import functools
import hashlib
import importlib.util
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import resources
from pathlib import Path

from swmd_spark.cache import cache_folder

SHIPPED = Path(__file__).with_name("compiled")  # a packed environment has compiled kernels here


def _numba_release() -> bytes:
    """Tell numba's releases apart without importing it. numba checks too, but would overwrite another's files."""
    package = importlib.util.find_spec("numba")
    with suppress(OSError):
        if package and package.origin:
            return Path(package.origin).with_name("_version.py").read_bytes()
    return b""


@functools.cache
def kernel_cache() -> Path:
    sources = sorted((file for file in resources.files(__package__).iterdir() if file.name.endswith(".py")), key=str)
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources) + _numba_release())
    folder = cache_folder("kernels", digest.hexdigest()[:16])
    if SHIPPED.is_dir() and not any(folder.iterdir()):
        with suppress(OSError), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:  # another worker may win
            shutil.copytree(SHIPPED, Path(scratch, "copy")).rename(folder)
    return folder


def cached_kernels() -> set[str]:
    """Name, as "module.function", the kernels that this Python has compiled, though perhaps for another processor."""
    files = kernel_cache().glob(f"*.py{sys.version_info.major}{sys.version_info.minor}*.nbc")
    return {file.name.partition("-")[0] for file in files}


@contextmanager
def claim(name: str, patience: float) -> Iterator[bool]:
    """Lock a kernel against other processes. Yield False if one of them still has it after `patience` seconds.

    The lock dies with its process, and a fork does not inherit it. Where there are no locks, everyone has the kernel.
    """
    deadline = time.monotonic() + patience
    won = True
    with ExitStack() as held:
        with suppress(OSError):
            file = held.enter_context((kernel_cache() / f"{name}.lock").open("ab"))
            won = _lock(file.fileno())
            while not won and time.monotonic() < deadline:
                time.sleep(0.01)
                won = _lock(file.fileno())
        yield won


def _lock(descriptor: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
