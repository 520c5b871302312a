"""Compile a job's kernels ahead of their first call, in other processes, while the job reads its input.

The processes go through one list, and each takes the next kernel that no other has. They only fill the disk cache:
a call of a kernel waits for a compilation that is under way, and otherwise compiles for itself.
"""

import atexit
import gc
import importlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

from swmd_spark.kernels.store import cached_kernels, claim, kernel_cache

_COSTS = ("pair._gather", "costs.fill_table")
_TABLE_PARTS = ("costs.pack_panels", "costs.row_minima", "costs.table_from_columns")
_TABLES = (*_COSTS, *_TABLE_PARTS)
_BOUNDS = ("exact.tightened_bounds", "exact.relaxed_bounds")
_EXACT = ("simplex.solve", "duals.refine", "duals.relax", "exact._solve")
_ENTROPIC = ("partners.solve", "partners._fill_gibbs", "entropic.solve")
_RETRY = ("duals.refine", "duals.relax", "sinkhorn.solve", "entropic._solve_in_stages", "entropic.retry")  # seldom run

# The longest chains of calls come first, callees before callers, and short kernels fill the waits between them.
JOBS = {
    "search": (*_EXACT, *_COSTS, "exact.scan", *_BOUNDS, *_TABLE_PARTS),
    "exact": (*_EXACT, *_COSTS, "exact.distances", *_TABLE_PARTS),
    "flows": (*_EXACT, *_COSTS, "exact.plans", *_TABLE_PARTS),
    "sinkhorn": (*_ENTROPIC, *_TABLES, *_RETRY),
    "sinkhorn_search": (*_ENTROPIC, *_TABLES, *_BOUNDS, *_RETRY),
    "training": (*_ENTROPIC, *_TABLES, "costs._add_centroids", "gradient.add_plans", "gradient.add_pulls", *_RETRY),
    "centroids": ("costs._add_centroids",),
    "context": ("codes._fill_gaps",),
    "lists": (
        "codes._fill_gaps",
        "lists.deepen",
        "lists.sift",
        "lists.fill_postings",
        "lists.near_squares",
        "lists._set_depths",
        "lists.plan",
        "lists.open_lists",
        "lists.begin",
    ),
    "passages": (
        "codes._fill_gaps",
        "lists.sift",
        "passages.fill",
        "passages.solve",
        "passages.row_gaps",
        "lists.fill_postings",
    ),
    "sparse": tuple(
        f"group_lasso.{name}" for name in ("distinct_sets", "shrink_groups", "sum_by_group", "sum_by_word")
    ),
    "brown": ("brown.merge_words",),
    # Few jobs reach it, and one that does not would end before it is compiled.
    "log_domain": ("entropic.log_domain",),
}

_MOST_PROCESSES = 3  # more would only wait for the longest chain
_processes: list[subprocess.Popen[bytes]] = []
_begun: set[str] = set()


def prepare(*jobs: str) -> None:
    """Start to compile what these `JOBS` need and the cache lacks, and return at once."""
    wanted = _kernels(jobs)
    with suppress(OSError):
        done = _begun | cached_kernels()
        missing = [name for name in wanted if name not in done]
        if missing and sys.executable and kernel_cache().parent.name == "kernels":  # a temporary cache is not shared
            import joblib  # slow to import; its count obeys a container's quota and the job's thread limit

            _begun.update(missing)
            for _ in range(min(joblib.cpu_count(), _MOST_PROCESSES, len(missing))):
                _processes.append(_start(missing))


def compile_all() -> None:
    """Compile every kernel, and return when all are in the cache."""
    jobs = ("log_domain", *JOBS)  # the slowest first
    prepare(*jobs)
    for process in _processes:
        process.wait()
    for name in _kernels(jobs):  # only loads, unless a process failed or the cache is from another processor
        _compile(name)


def _kernels(jobs: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for job in jobs for name in JOBS[job]))


def _compile(name: str) -> None:
    from swmd_spark.kernels.signatures import signature

    module, _, function = name.partition(".")
    kernel = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    if hasattr(kernel, "py_func"):  # not under NUMBA_DISABLE_JIT
        kernel.compile(signature(kernel.py_func))


def _start(names: list[str]) -> subprocess.Popen[bytes]:
    environment = {
        "PYTHONPATH": os.pathsep.join(os.path.realpath(entry) for entry in sys.path),
        "SWMD_CACHE_DIR": str(kernel_cache().parent.parent),
        "OPENBLAS_NUM_THREADS": "1",  # its idle threads spin
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *names],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment,
    )


@atexit.register
def _stop() -> None:
    """End the processes. The cache is written a whole file at a time, and keeps what they finished."""
    for process in _processes:
        process.kill()
    for process in _processes:
        with process:  # closes the pipe, and waits
            pass


def _end_with_parent() -> None:
    """The pipe closes however the parent ends, even by a signal that it cannot handle."""
    os.read(0, 1)
    os._exit(1)


def _work(names: list[str]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()  # collecting would take a tenth of this short life
    for name in names:
        with claim(name, patience=0) as won:
            if won and name not in cached_kernels():
                _compile(name)
    os._exit(0)


if __name__ == "__main__":
    _work(sys.argv[1:])
