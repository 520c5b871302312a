import contextlib
import subprocess
import sys

import pytest

from tests.commands import in_new_process
from tests.outputs import assert_same_output
from tests.servers import ROOT, connect_server, spark_environment
from tests.toy import write_topics

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect"), sys.executable) as started:
        yield started


def test_the_estimators_tests_pass_over_spark_connect(url, tmp_path):
    """A process is either a Connect client or a classic driver, so the tests run again in one that can have no JVM."""
    command = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", "tests/ml/test_estimators.py"]
    env = spark_environment(SWMD_TEST_REMOTE=url, JAVA_HOME=tmp_path / "none")
    done = subprocess.run(
        [*command, "-k", "not commands and not (pipeline and WMD)"], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]


def test_a_command_reads_and_writes_the_clients_disk(url, locally, vectors, tmp_path):
    """To the server, /proc/self/cwd is another folder."""
    options = {"vectors": vectors, "where": "label <> 'art'"}
    here = locally("distances", input=write_topics(tmp_path / "documents.parquet", 12), **options)
    with contextlib.chdir(tmp_path):
        own = {"input": "/proc/self/cwd/documents.parquet", "output": "/proc/self/cwd/out", "master": url}
        env = spark_environment(JAVA_HOME=tmp_path / "none", PYTHONPATH=ROOT)
        assert in_new_process("distances", env=env, **own, **options).checked().summary["engine"] == "spark"
    assert_same_output(here.folder, tmp_path / "out")
