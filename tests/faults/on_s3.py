"""Failed requests, through Hadoop's connector to an S3 server. `scripts/faults` runs these trials.

A publish is hundreds of requests there, and a trial takes seconds. So an even sample of them is failed, unless the
first argument is --every-request. test_requests.py fails every request to a store in memory.
"""

import sys
import tempfile
import traceback
from pathlib import Path

from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.engine.spark.session import start_session
from tests.clusters.s3 import S3
from tests.faults.stores import CHANGES, DOWN, REFUSED, REQUESTS, UNANSWERED
from tests.faults.trials import Failed, make_cases
from tests.servers import QUICK_JVM, QUICK_SQL

STEP_FAULTS = {
    "A request is refused": (REFUSED, REQUESTS),
    "A change is made but not answered": (UNANSWERED, CHANGES),
    "The store goes down at a change": (DOWN, CHANGES),
}
COMMAND_FAULTS = {"A copy is refused": (REFUSED, ["copy"]), "The store goes down at a copy": (DOWN, ["copy"])}
STEP_SAMPLE = 6
COMMAND_SAMPLE = 2


class InBucket:
    """The server as a trial sees it."""

    def __init__(self, s3, spark):
        self.gate, self._s3, self._spark = s3.gate, s3, spark

    def new_output(self, files):
        self._s3.clear()
        self._s3.put("trial/out", files)
        return HadoopPlace(self._spark, f"{self._s3.uri}/trial/out")

    def files(self, folder):
        return self._s3.get(folder.uri.removeprefix(f"{self._s3.uri}/"))


def main(wanted, every_request):
    failures = 0
    print("\n| On S3 | Fault | Requests failed |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="swmd-faults-") as folder, S3().running() as s3:
        conf = s3.conf | QUICK_SQL | {"spark.driver.extraJavaOptions": QUICK_JVM}
        store = InBucket(s3, start_session("faults", "local[2]", conf, verbose=False))
        for name, case in make_cases(Path(folder), "spark").items():
            faults, size = (COMMAND_FAULTS, COMMAND_SAMPLE) if name.startswith("`") else (STEP_FAULTS, STEP_SAMPLE)
            trials = None
            for description, (fault, among) in faults.items():
                row = f"| {name} | {description} |"
                if wanted and not any(word in f"S3 {row}" for word in wanted):
                    continue
                try:
                    trials = trials or case.trials(store)
                    failed = trials.each(fault, among) if every_request else trials.sample(fault, among, size)
                    outcome = f"{failed} of {trials.count(among)}"
                except (AssertionError, Failed):
                    traceback.print_exc()
                    outcome = "**FAILED**"
                    failures += 1
                print(f"{row} {outcome} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    every_request = sys.argv[1:2] == ["--every-request"]
    sys.exit(main(sys.argv[2:] if every_request else sys.argv[1:], every_request))
