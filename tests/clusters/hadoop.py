"""Hadoop's own servers on loopback: a NameNode, a DataNode, a ResourceManager and a NodeManager."""

import functools
import os
import shutil
import subprocess
import zlib
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

from tests.servers import QUICK_JVM, ROOT, SPARK_HOME, free_port, server, spark_environment

POM = Path(__file__).with_name("pom.xml")
_LOGGING = "rootLogger.level=info\nrootLogger.appenderRef.0.ref=out\nappender.0.type=Console\nappender.0.name=out\n"
_ANY_PORT = "127.0.0.1:0"


@functools.cache
def jars():
    """Fetch, once, the jars for pyspark's version of Hadoop. Return their folder."""
    version = next(SPARK_HOME.glob("jars/hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    folder = ROOT / f"build/hadoop-{version}-{zlib.crc32(POM.read_bytes()):08x}"
    if not folder.exists():
        assert shutil.which("mvn"), "Hadoop's servers are fetched with Maven. Install it."
        settings = [f"-Dhadoop.version={version}", f"-DoutputDirectory={folder}.part"]
        subprocess.run(["mvn", "-B", "-q", "-f", POM, *settings, "dependency:copy-dependencies"], check=True)
        Path(f"{folder}.part").rename(folder)
    return folder


def is_for_servers(jar):
    return jar.name.startswith(("hadoop-client-minicluster", "bc"))


def _address():
    return f"127.0.0.1:{free_port()}"


def _write_site(path, settings):
    rows = (f"<property><name>{key}</name><value>{escape(str(settings[key]))}</value></property>" for key in settings)
    path.write_text("\n".join(["<configuration>", *rows, "</configuration>"]))


def _hdfs_site():
    listeners = ("namenode.http-address", "datanode.address", "datanode.http.address", "datanode.ipc.address")
    return {f"dfs.{name}": _ANY_PORT for name in listeners} | {
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.replication": 1,
    }


def _yarn_site(folder):
    manager = ("address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address")
    node = {
        **{name: _address() for name in ("address", "localizer.address", "webapp.address")},
        "hostname": "127.0.0.1",
        "log-dirs": folder / "containers",
        "user-home-dir": folder / "home",
        "env-whitelist": "JAVA_HOME,PATH,LANG,SPARK_LOCAL_IP,AWS_EC2_METADATA_DISABLED",
        "resource.memory-mb": 8192,
        "vmem-check-enabled": "false",
        "container-monitor.interval-ms": 15_000,  # each look reads all of /proc
        "disk-health-checker.enable": "false",
    }
    return {
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.resourcemanager.am.max-attempts": 1,
        "yarn.am.liveness-monitor.expiry-interval-ms": 3_600_000,  # which runs while the archive is unpacked
        **{f"yarn.resourcemanager.{name}": _address() for name in manager},
        **{f"yarn.nodemanager.{name}": value for name, value in node.items()},
    }


class Hadoop:
    """The settings of a cluster whose files are all in one folder."""

    def __init__(self, folder):
        self.folder, self.uri = folder, f"hdfs://{_address()}"
        (conf := folder / "conf").mkdir(parents=True)
        (folder / "home").mkdir()
        (folder / "log4j2.properties").write_text(_LOGGING)
        _write_site(conf / "core-site.xml", {"fs.defaultFS": self.uri, "hadoop.tmp.dir": folder / "data"})
        _write_site(conf / "hdfs-site.xml", _hdfs_site())
        _write_site(conf / "yarn-site.xml", _yarn_site(folder))
        queues = {"root.queues": "default", "root.default.capacity": 100, "maximum-am-resource-percent": 1}
        _write_site(conf / "capacity-scheduler.xml", {f"yarn.scheduler.capacity.{k}": v for k, v in queues.items()})
        java_home = os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1]
        self.env = spark_environment(HADOOP_CONF_DIR=conf, JAVA_HOME=java_home, AWS_EC2_METADATA_DISABLED="true")

    def _java(self, name, *arguments):
        path = [self.folder / "conf", SPARK_HOME / "jars/*", *filter(is_for_servers, jars().iterdir())]
        options = [*QUICK_JVM.split(), "-Xmx512m", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
        options += [f"-Dlog4j2.configurationFile={self.folder}/log4j2.properties", f"-Djava.io.tmpdir={self.folder}"]
        java = Path(self.env["JAVA_HOME"], "bin/java")
        return [java, *options, "-cp", os.pathsep.join(map(str, path)), f"org.apache.hadoop.{name}", *arguments]

    def _run(self, name, *arguments):
        done = subprocess.run(self._java(name, *arguments), env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def upload(self, folder, name):
        self._run("fs.FsShell", "-put", folder, f"/{name}")

    def download(self, name, folder):
        self._run("fs.FsShell", "-get", f"/{name}", folder)

    @contextmanager
    def running(self):
        self._run("hdfs.server.namenode.NameNode", "-format")
        with ExitStack() as stack:
            for name, ready in (
                ("hdfs.server.namenode.NameNode", "NameNode RPC up"),
                ("hdfs.server.datanode.DataNode", "Successfully sent block report"),
                ("yarn.server.resourcemanager.ResourceManager", "Transitioned to active state"),
                ("yarn.server.nodemanager.NodeManager", "Registered with ResourceManager"),
            ):
                log = self.folder / f"{name.rpartition('.')[2]}.log"
                stack.enter_context(server(self._java(name), log, ready, self.env))
            yield self
