"""Time small jobs, r8 and the estimators beside an earlier release, which is taken from this repository's history.

Each side has a cache of its own. A first round fills it, and its times are given as those of a first run.
"""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from benchmarks.harness import TEST, TRAIN, arguments, command_line, print_header, print_row

ROOT = Path(__file__).parents[1]
SECTIONS = ("first", "small", "r8", "spark", "python")
Case = tuple[str, str, dict[str, Any]]  # a title, a command and its options


class Side(NamedTuple):
    """One version of the package."""

    code: Path
    folder: Path
    has_engines: bool

    def python(self, *arguments: object) -> str:
        variables = {"PYTHONPATH": str(self.code), "SWMD_CACHE_DIR": str(self.folder / "cache")}
        line, env = [sys.executable, *map(str, arguments)], os.environ | variables | {"PYSPARK_PYTHON": sys.executable}
        done = subprocess.run(line, cwd=self.folder, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"{line} failed:\n{done.stderr}")
        return done.stdout

    def seconds(self, case: Case, engine: str, **more: object) -> float:
        title, command, options = case
        options = options | more
        if self.has_engines:  # the same method as the release's
            training = {"method": "swmd", "context": "none", "exact": True}
            options |= {"engine": engine} | (training if command == "train" else {})
        started = time.perf_counter()
        self.python("-m", "swmd_spark", *command_line(command, self.folder / title, **options))
        return time.perf_counter() - started

    def spark_jobs(self, case: Case) -> int:
        with tempfile.TemporaryDirectory() as logs:
            settings = {"enabled": "true", "dir": logs, "compress": "false", "rolling.enabled": "false"}
            self.seconds(case, "spark", conf=[f"spark.eventLog.{key}={value}" for key, value in settings.items()])
            return sum(path.read_text().count('"SparkListenerJobStart"') for path in Path(logs).glob("local-*"))


def small_cases(documents: Path, vectors: str) -> Iterator[Case]:
    yield "train", "train", {"input": documents, "vectors": vectors}
    yield "predict", "predict", {"input": documents, "model": "train"}
    yield "neighbors", "neighbors", {"queries": documents, "corpus": documents, "vectors": vectors}
    yield "distances", "distances", {"input": documents, "vectors": vectors}
    yield "index", "index", {"input": documents, "vectors": vectors}
    yield "explain", "explain", {"input": documents, "model": "train"}
    yield "train-sparse", "train-sparse", {"input": documents}


def r8_cases(path: Path, vectors: str) -> Iterator[Case]:
    sides = {"queries": path, "queries_where": TEST, "corpus": path, "corpus_where": TRAIN}
    yield "r8 neighbors", "neighbors", sides | {"vectors": vectors}
    yield "r8 train", "train", {"input": path, "where": TRAIN, "vectors": vectors}
    yield "r8 evaluate", "evaluate", {"input": path, "where": TEST, "model": "r8 train"}
    yield "r8 distances", "distances", {"input": path, "where": TEST, "vectors": vectors, "solver": "sinkhorn"}
    yield (
        "r8 train-sparse",
        "train-sparse",
        {"input": path, "where": TRAIN, "l1": 0, "l2": 0.03, "group_strength": 1e-4},
    )


def compare(old: Side, new: Side, cases: list[Case], engines: list[str], repeats: int) -> None:
    print_header("Job", "Release", *engines)
    for case in cases:
        runs = [[old.seconds(case, "spark"), *(new.seconds(case, each) for each in engines)] for _ in range(repeats)]
        before, *after = map(statistics.median, zip(*runs, strict=True))
        print_row(case[0], f"{before:.1f} s", *(f"{each:.2f} s ({before / each:.1f}×)" for each in after))


def compare_calls(old: Side, new: Side, data: Path, vectors: str) -> None:
    script = ROOT / "benchmarks/estimators.py"
    before, after = (json.loads(side.python(script, data, vectors).splitlines()[-1]) for side in (old, new))
    print_header("Call", "Release", "Now", "Speed-up")
    for name, seconds in before.items():
        print_row(name, f"{1000 * seconds:,.1f} ms", f"{1000 * after[name]:,.1f} ms", f"{seconds / after[name]:.1f}×")


def check_out(revision: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", revision, "swmd_spark"], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--release", default="eb2dc57")
    parser.add_argument("--sections", nargs="+", default=SECTIONS, choices=SECTIONS)
    parser.add_argument("--repeats", type=int, default=3, help="of each small job; the median is given")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the caches for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, data = (options.keep or Path(scratch)).resolve(), options.data.resolve()
        old, new = (
            Side(check_out(options.release, folder / "code"), folder / "old", False),
            Side(ROOT, folder / "new", True),
        )
        for side in (old, new):
            side.folder.mkdir(exist_ok=True)
        pq.write_table(pq.read_table(data / "twitter.parquet")[:40], forty := folder / "forty.parquet")
        small, large = list(small_cases(forty, options.vectors)), list(r8_cases(data / "r8.parquet", options.vectors))

        if "first" in options.sections:
            compare(old, new, small, ["auto"], 1)
            for side in (old, new):  # encodes r8's words, and compiles Sinkhorn's kernels
                side.seconds(("r8 index", "index", {"input": data / "r8.parquet", "vectors": options.vectors}), "auto")
                side.seconds(small[3], "auto", solver="sinkhorn")
        if "small" in options.sections:
            compare(old, new, small, ["local", "spark"], options.repeats)
        if "r8" in options.sections:
            compare(old, new, large, ["local", "spark"], 1)
        if "spark" in options.sections:
            print_header("Spark jobs of", "Release", "Now")
            for case in small:
                print_row(case[0], old.spark_jobs(case), new.spark_jobs(case))
        if "python" in options.sections:
            compare_calls(old, new, data, options.vectors)


if __name__ == "__main__":
    main()
