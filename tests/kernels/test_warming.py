import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from swmd_spark.kernels.store import kernel_cache
from swmd_spark.kernels.warming import JOBS, compile_all

PREPARE = "from swmd_spark.kernels import warming\nwarming.prepare({!r})\n"
# Prints each kernel that Python calls, and whether it had to be compiled.
REPORT = """
import sys
for name, module in list(sys.modules.items()):
    for kernel in vars(module).values() if name.startswith("swmd_spark.kernels.") else ():
        if getattr(kernel, "overloads", None) and kernel.__module__ == name:
            print(f"{name.rpartition('.')[2]}.{kernel.__name__}", "compiled" if kernel.stats.cache_misses else "loaded")
"""
DOCUMENTS = """
import numpy as np
from swmd_spark.transport import flows, search, solving as transport
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.settings.distance import SearchSettings, SolverSettings
vectors = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
pairs = Documents(np.arange(0, 31, 3), np.arange(30, dtype=np.int32), np.ones(30, np.int32))
both = Metric(vectors), pairs, pairs
"""
ESTIMATORS = """
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
texts, labels = [f"w{n % 7} w{n % 11} w{n % 30}" for n in range(80)], [0, 1] * 40
open("vectors.txt", "w").writelines(f"w{n} {' '.join(map(str, row))}\\n" for n, row in enumerate(vectors))
"""
MANY = """
codes = np.random.default_rng(0).integers(-9, 9, (9000, 4), np.int8)
many = Documents(np.arange(0, 27001, 3), np.arange(27000, dtype=np.int32) % 30, np.ones(27000, np.int32), codes)
"""
WORK = {
    "search": "search.nearest(*both, SearchSettings(k=1))",
    "search lists": MANY
    + "search.nearest(Metric(vectors, context_weight=1.0), many.take(np.arange(3)), many, SearchSettings())",
    "exact": "list(transport.all_pairs(*both, SolverSettings())); transport.listed_pairs(*both, SolverSettings())",
    "flows": "flows.optimal_flows(*both)",
    "sinkhorn": "list(transport.all_pairs(*both, SolverSettings(solver='sinkhorn', epsilon=5.0)))",
    "sinkhorn_search": "search.nearest(*both, SearchSettings(k=1, solver='sinkhorn', epsilon=5.0))",
    "sinkhorn log_domain": "list(transport.all_pairs(*both, SolverSettings(solver='sinkhorn', epsilon=1e-4)))",
    "training search": ESTIMATORS + "SupervisedWMD(vectors='vectors.txt', steps=1).fit(texts, labels).predict(texts)",
    "sparse brown": ESTIMATORS + "GroupLassoClassifier(groups='sentence,brown', brown_clusters=2).fit(texts, labels)",
}
SMALL_KERNEL = "import numpy as np\nfrom swmd_spark.kernels.costs import row_minima\n" + (
    "row_minima(np.zeros(16, np.float32), 1, 16, np.zeros(1, np.float32))\n"
)


def start(code, cache):
    environment = os.environ | {"SWMD_CACHE_DIR": str(cache), "PYTHONPATH": str(Path(__file__).parents[2])}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", code], env=environment, text=True, **pipes)


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    return printed


@pytest.fixture(scope="module")
def full_cache():
    compile_all()
    return kernel_cache().parent.parent


@pytest.mark.parametrize("jobs", WORK)
@pytest.mark.slow
def test_real_work_needs_only_its_jobs_kernels_and_compiles_none(jobs, full_cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    used = dict(map(str.split, output(start(DOCUMENTS + WORK[jobs] + REPORT, full_cache)).splitlines()))
    assert set(used.values()) == {"loaded"}
    assert used.keys() <= {name for job in jobs.split() for name in JOBS[job]}


def test_a_warm_search_imports_no_compiler_and_starts_no_process(full_cache):
    code = PREPARE.format("search") + "import sys\nassert 'numba' not in sys.modules and not warming._processes\n"
    code += DOCUMENTS + WORK["search"] + "\nassert not {'scipy.linalg', 'numba.np.arraymath'} & sys.modules.keys()"
    output(start(code, full_cache))


def test_a_prepared_kernel_is_loaded(tmp_path):
    code = PREPARE.format("centroids") + "[process.wait() for process in warming._processes]\n" + DOCUMENTS
    code += "from swmd_spark.kernels.costs import centroids\ncentroids(vectors, pairs.bags())" + REPORT
    assert output(start(code, tmp_path)) == "costs._add_centroids loaded\n"


def test_of_two_processes_one_compiles(tmp_path):
    processes = [start(SMALL_KERNEL + REPORT, tmp_path) for _ in range(2)]
    assert sorted(output(process).split()[1] for process in processes) == ["compiled", "loaded"]


@pytest.mark.parametrize("pattern", [pytest.param("*.nbc", marks=pytest.mark.slow), "*.nbi"])
def test_a_cut_kernel_file_is_compiled_again(pattern, tmp_path):
    output(start(SMALL_KERNEL, tmp_path))
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:100])
    assert [output(start(SMALL_KERNEL + REPORT, tmp_path)).split()[1] for _ in range(2)] == ["compiled", "loaded"]


def test_workers_with_no_writable_home_share_their_kernels(tmp_path, monkeypatch):
    (home := tmp_path / "a file").touch()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert [output(start(SMALL_KERNEL + REPORT, home)).split()[1] for _ in range(2)] == ["compiled", "loaded"]


def test_work_goes_on_when_no_process_can_start(tmp_path):
    code = "import sys\nsys.executable = 'absent'\n" + PREPARE.format("search") + SMALL_KERNEL + REPORT
    assert output(start(code, tmp_path)) == "costs.row_minima compiled\n"


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", ["communicate", "terminate", "kill"])
def test_compiling_ends_with_the_command(ending, tmp_path):
    with start(PREPARE.format("log_domain") + "print(flush=True)\nimport sys\nsys.stdin.read()", tmp_path) as command:
        command.stdout.readline()
        (compiler,) = psutil.Process(command.pid).children()
        getattr(command, ending)()
    deadline = time.monotonic() + 5
    while not has_ended(compiler):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert not list(tmp_path.rglob("entropic.log_domain*.nbc"))
