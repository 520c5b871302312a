"""The trials of each request, through Hadoop's connector to an S3 server. `scripts/faults` runs them."""

import sys
import tempfile
import traceback
from pathlib import Path

from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.engine.spark.session import start_session
from tests.clusters.s3 import S3
from tests.faults.stores import CHANGES, DOWN, REFUSED, REQUESTS, UNANSWERED
from tests.faults.trials import Failed, make_cases

STEPS = {
    "Each request is refused": (REFUSED, REQUESTS),
    "Each change is made but not answered": (UNANSWERED, CHANGES),
    "The store goes down at each change": (DOWN, CHANGES),
}
COMMANDS = {"Each copy is refused": (REFUSED, ["copy"]), "The store goes down at each copy": (DOWN, ["copy"])}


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


def main(wanted):
    failures = 0
    print("\n| On S3 | Fault | Trials |\n|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="swmd-faults-") as folder, S3().running() as s3:
        store = InBucket(s3, start_session("faults", "local[2]", s3.conf, verbose=False))
        for name, case in make_cases(Path(folder), "spark").items():
            trials = None
            for fault, how in (COMMANDS if name.startswith("`") else STEPS).items():
                row = f"| {name} | {fault} |"
                if not wanted or any(word in f"S3 {row}" for word in wanted):
                    try:
                        outcome = (trials := trials or case.trials(store)).each(*how)
                    except (AssertionError, Failed):
                        traceback.print_exc()
                        outcome, failures = "**FAILED**", failures + 1
                    print(f"{row} {outcome} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
