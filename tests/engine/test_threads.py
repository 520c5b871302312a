"""How many threads a job uses, and how soon they let it stop."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib.externals.loky.backend.context as loky
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from swmd_spark.app.running import run_job
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.threads import one_blas_thread, thread_limit, usable_cores
from swmd_spark.progress import Progress
from swmd_spark.settings.commands import JobOptions
from tests.commands import flags, write_parquet
from tests.servers import wait_for
from tests.toy import RAW, SKY, write_vectors

# The `distances` command, whose tasks are in native code for an hour once it has begun to write.
STUCK_JOB = """
import pathlib, sys, time
from swmd_spark.app import cli
from swmd_spark.engine import local_rows

def write(rows, folder, *_):
    folder.make_folder()
    def task(number, batches):
        pathlib.Path(sys.argv[0]).with_suffix(".stuck").touch()
        time.sleep(3600)
    rows.run(task, [list] * 3)

local_rows.LocalRows.write = write
cli.main("distances")
"""


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_job_whose_tasks_are_busy_and_removes_its_draft(tmp_path, number):
    script = tmp_path / "job.py"
    script.write_text(STUCK_JOB)
    outputs = tmp_path / "outputs"
    outputs.mkdir()
    documents = write_parquet(tmp_path / "d.parquet", id=[1, 2], text=["sun", "moon"])
    options = flags(input=documents, vectors=write_vectors(tmp_path / "v", SKY), output=outputs / "o", threads=2, **RAW)
    job = subprocess.Popen(
        [sys.executable, script, *options],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )
    try:
        wait_for(lambda: script.with_suffix(".stuck").exists() or job.poll() is not None, "the tasks")
        assert list(outputs.iterdir())
        job.send_signal(number)
        _, said = job.communicate(timeout=60)
    finally:
        job.kill()
    assert job.returncode == 128 + number
    assert said.endswith("swmd: interrupted.\n")
    assert not list(outputs.iterdir())


def test_the_threads_option_bounds_every_pool_while_the_job_runs():
    def sizes():
        native = max(library["num_threads"] for library in threadpool_info())
        return [usable_cores(), pa.cpu_count(), pa.io_thread_count(), native]

    def command(job, options):
        from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

        def work(batch):
            yield {"thread": [threading.get_ident()]}

        threads = job.engine.numbers(8).map(work, {"thread": pa.uint64()}).collect()["thread"].unique()
        tokenizers = int(os.environ["RAYON_NUM_THREADS"])
        return {*sizes(), len(threads), job.engine.cores, _openmp_effective_n_threads(), tokenizers}

    import sklearn.utils  # noqa: F401 (loads OpenMP, and SciPy's own BLAS)

    with threadpool_limits(2):
        before = (sizes(), dict(os.environ))
        assert run_job("test", command, JobOptions(output="o", engine="local", threads=1)) == {1}
        assert (sizes(), dict(os.environ)) == before


def test_a_pool_that_the_user_made_smaller_stays_so(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(1), thread_limit(8):
        assert os.environ["OMP_NUM_THREADS"] == "1"
        assert blas_threads() == {1}


def test_a_containers_quota_bounds_the_default(monkeypatch):
    monkeypatch.setattr(loky, "_cpu_count_cgroup", lambda _: 1)
    assert LocalEngine(Progress()).cores == 1


def test_overlapping_calls_leave_the_callers_blas_as_it_was():
    """The first to enter is also the first to leave, so the second never saw the caller's own number."""
    second_entered = threading.Event()
    first_left = threading.Event()

    def second():
        with one_blas_thread():
            second_entered.set()
            first_left.wait(60)

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = blas_threads()  # a library that was built without threads stays at 1
        assert 2 in before
        with one_blas_thread():
            later = pool.submit(second)
            second_entered.wait(60)
            assert blas_threads() == {1}
        first_left.set()
        later.result()
        assert blas_threads() == before
