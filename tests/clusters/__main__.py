"""The jobs on real HDFS, YARN and S3. `scripts/clusters` runs this."""

import functools
import ipaddress
import json
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from tests.clusters.hadoop import Hadoop
from tests.clusters.large_index import large_index
from tests.clusters.s3 import S3
from tests.commands import flags, in_new_process
from tests.faults.trials import command
from tests.outputs import assert_same_output
from tests.servers import QUICK_JVM, ROOT, SPARK_HOME
from tests.toy import topic_documents, topic_vectors, write_topics, write_vectors

LONGEST_SECONDS = 3600  # of an application, with room for a busy machine
YARN = {
    "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
    "spark.pyspark.python": "./swmd/bin/python",
    "spark.executor.instances": 2,
    "spark.executor.cores": 1,
    "spark.executor.memory": "1g",
    "spark.executor.memoryOverhead": "1g",
    "spark.sql.shuffle.partitions": 4,
    "spark.ui.enabled": "false",
    **{f"spark.{process}.extraJavaOptions": QUICK_JVM for process in ("driver", "executor", "yarn.am")},
}
CLIENT = {"spark.submit.deployMode": "client", "spark.pyspark.driver.python": sys.executable}
CLUSTER = {"spark.submit.deployMode": "cluster"}
DYNAMIC = {
    "spark.executor.instances": 0,
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.maxExecutors": 2,
    "spark.dynamicAllocation.executorIdleTimeout": "10s",
}


def jobs(root):
    """Return the commands, each with its options, on the files of one folder."""
    labelled, day, model, index = (f"{root}/{name}" for name in ("labelled.parquet", "new day.csv", "model", "index"))
    steps = {"vectors": f"{root}/vectors", "steps": 8, "patience": 0, "temperature": 3, "method": "blend"}
    shards = {"l1": 0.01, "l2": 1, "group_strength": 0.01, "shards": 2, "max_iterations": 9}
    return [
        ("train", {"input": labelled, "output": model, **steps}),
        ("train-sparse", {"input": labelled, "output": f"{root}/sparse", **shards}),
        ("predict", {"input": day, "model": f"{root}/sparse", "output": f"{root}/labels"}),
        ("predict", {"input": day, "model": model, "output": f"{root}/labels", "overwrite": True}),
        ("index", {"input": labelled, "model": model, "output": index, "append": True}),
        ("index", {"input": day, "output": index, "append": True}),
        ("index", {"input": day, "output": index, "upsert": True}),
        ("index", {"input": labelled, "where": "label = 'art'", "output": index, "delete": True}),
        ("index", {"output": index, "compact": True}),
        ("dedup", {"input": labelled, "model": model, "max_distance": 0.3, "output": f"{root}/clean"}),
        ("neighbors", {"queries": day, "index": index, "output": f"{root}/matches"}),
    ]


def comparable(folder, root):
    """Take out of the summaries what must differ: the folder, and a model's fingerprint, which covers file names."""
    for path in folder.rglob("summary.json"):
        summary = json.loads(path.read_text().replace(root, ""))
        summary.get("model", {}).pop("fingerprint", None)
        path.write_text(json.dumps(summary))
    return folder


def assert_loopback():
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            for each in process.net_connections("tcp"):
                address = ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))
                assert each.status != psutil.CONN_LISTEN or address.is_loopback, (each, process.cmdline())


class Suite:
    def __init__(self, folder, hadoop, s3):
        self._folder, self._hadoop, self._s3, self._inputs = folder, hadoop, s3, folder / "inputs"
        self._inputs.mkdir()
        write_vectors(self._inputs / "vectors", topic_vectors())
        write_topics(self._inputs / "labelled.parquet", 150)
        topic_documents(12, seed=1).to_pandas().to_csv(self._inputs / "new day.csv", index=False)

    @functools.cached_property
    def _expected(self):
        root = shutil.copytree(self._inputs, self._folder / "expected")
        for name, options in jobs(root):
            command(name, engine="local", **options)
        return comparable(root, str(root))

    @functools.cached_property
    def _archive(self):
        """YARN unpacks a public file of HDFS once for all applications. Here that starts a process for each file."""
        name = "environment.tar.gz"
        self._hadoop.upload(in_new_process("pack", output=self._folder / name).checked().folder, name)
        return f"{self._hadoop.uri}/{name}"

    def _submit(self, conf, *program):
        start = [SPARK_HOME / "bin/spark-submit", "--master", "yarn", "--archives", f"{self._archive}#swmd"]
        start += ["--properties-file", ROOT / "conf/spark.properties", "--load-spark-defaults"]
        start += flags(conf=[f"{key}={value}" for key, value in (YARN | conf).items()])
        env = self._hadoop.env | ({} if conf.items() >= CLIENT.items() else {"PYTHONPATH": ""})
        with (log := self._folder / "submit.log").open("w") as stream:
            process = subprocess.Popen([*start, *program], env=env, cwd=self._folder, stdout=stream, stderr=stream)
        try:
            deadline = time.monotonic() + LONGEST_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                assert_loopback()
                time.sleep(10)
        finally:
            process.terminate()
        drivers = sorted(self._hadoop.folder.glob("containers/*/*_000001/std*"))[-2:]
        assert process.wait() == 0, "\n".join(path.read_text()[-4000:] for path in (*drivers, log))

    def _compare(self, store, name, outputs):
        store.download(name, found := self._folder / name)
        assert not (hidden := list(found.rglob(".swmd-*"))), f"left behind: {hidden}"
        comparable(found, f"{store.uri}/{name}")
        for output in outputs:
            assert (found / output / "_SUCCESS").exists()
            assert json.loads((found / output / "summary.json").read_text())["engine"] == "spark"
            assert_same_output(self._expected / output, found / output)
        return "The local engine's results"

    def all_jobs(self, name, store, conf):
        """On HDFS, which is the default file system, paths have no scheme."""
        store.upload(self._inputs, name)
        root = f"/{name}" if store is self._hadoop else f"{store.uri}/{name}"
        commands = [[job, *flags(**options)] for job, options in jobs(root)]
        self._submit(conf, Path(__file__).with_name("application.py"), json.dumps(commands))
        return self._compare(store, name, ["model", "sparse", "labels", "index", "clean", "matches"])

    def launcher(self):
        self._hadoop.upload(self._inputs, "launcher")
        _, options = jobs(f"{self._hadoop.uri}/launcher")[0]
        self._submit(CLUSTER, ROOT / "jobs/train.py", *flags(**options))
        return self._compare(self._hadoop, "launcher", ["model"])

    def rows(self):
        hadoop, s3, all_jobs = self._hadoop, self._s3, self.all_jobs
        return {
            "YARN in client mode | HDFS | All": lambda: all_jobs("client", hadoop, CLIENT),
            "YARN in cluster mode | S3 | All": lambda: all_jobs("cluster", s3, CLUSTER | s3.conf),
            "YARN in cluster mode, dynamic allocation | HDFS | All": lambda: all_jobs(
                "grown", hadoop, CLUSTER | DYNAMIC
            ),
            "YARN in cluster mode | HDFS | `jobs/train.py`": self.launcher,
            "Embedded, 1 GiB heap | HDFS | A large index": lambda: large_index(self._folder / "large", hadoop),
        }


def main(wanted):
    failures, folder = 0, Path(tempfile.mkdtemp(prefix="swmd-clusters-"))
    print("| Spark | Store | Jobs | Outcome |\n|---|---|---|---|", flush=True)
    with Hadoop(folder / "hadoop").running() as hadoop, S3().running() as s3:
        assert_loopback()
        for row, attempt in Suite(folder, hadoop, s3).rows().items():
            if not wanted or any(word in row for word in wanted):
                try:
                    outcome = attempt()
                except AssertionError:
                    traceback.print_exc()
                    outcome, failures = "**FAILED**", failures + 1
                print(f"| {row} | {outcome} |", flush=True)
    if failures:
        print(f"The logs and outputs are in {folder}.", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
