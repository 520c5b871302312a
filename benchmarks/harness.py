"""What the benchmarks share: arguments, corpora in memory, timing, and tables."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from swmd_spark.app import cli
from swmd_spark.arrays import F32, F64, I64
from swmd_spark.documents.inputs import of_contents
from swmd_spark.engine.local import LocalEngine
from swmd_spark.kernels.pair import Bags
from swmd_spark.progress import Progress
from swmd_spark.search.distance import Distance
from swmd_spark.settings.distance import DEFAULT_VECTORS, TextSettings
from swmd_spark.text.lexicon import Lexicon
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.tables import document

T = TypeVar("T")
TRAIN, TEST = "split = 'train'", "split = 'test'"


def arguments(description: str | None, corpora: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder of NAME.parquet files, with id, text, label and split")
    parser.add_argument("--vectors", default=DEFAULT_VECTORS)
    if corpora:
        parser.add_argument("--corpora", nargs="+", default=corpora)
    return parser


def use_one_core() -> None:
    """Pin this process, and the threads that it starts later, to one core."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    threadpool_limits(1)


class Split(NamedTuple):
    documents: Documents
    labels: I64
    keys: I64


@dataclass(frozen=True)
class Corpus:
    lexicon: Lexicon
    train: Split
    test: Split

    @property
    def metric(self) -> Metric:
        return Metric(self.lexicon.vectors)


def load_corpus(data: Path, name: str, vectors: str) -> Corpus:
    """Prepare a corpus as the commands do with default settings. Documents with no known word are left out."""
    table, engine = pq.read_table(data / f"{name}.parquet"), LocalEngine(Progress())
    source = of_contents(engine, table["text"].combine_chunks())
    distance, (prepared,) = Distance.plain(engine, TextSettings(vectors=vectors)).prepare(engine, [source])
    lexicon, documents = distance.whole().lexicon, prepared.corpus.table
    labels, splits = np.unique(table["label"], return_inverse=True)[1], np.asarray(table["split"])

    def split(wanted: str) -> Split:
        own = documents.filter(splits[documents["id"]] == wanted)
        return Split(Documents.from_table(own), labels[own["id"]], np.array(own["key"]))

    return Corpus(lexicon, split("train"), split("test"))


def spread_by_length(documents: Documents, count: int) -> Documents:
    """Sample at even quantiles of length. That leaves out the very longest, which favours whoever is timed on it."""
    order = np.argsort(documents.lengths, kind="stable")
    count = min(count, len(order))
    return documents.take(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)])


Problem = tuple[F64, F64, F32]


def problems(vectors: F32, queries: Bags, query: int, corpus: Bags) -> list[Problem]:
    """Return the masses and costs of one query against every document."""
    words, a = document(queries, query)
    used, rows = np.unique(corpus.words, return_inverse=True)
    table = np.sqrt(np.maximum(0, 2 - 2 * vectors[words] @ vectors[used].T))  # the vectors have unit length
    table[words[:, None] == used] = 0
    spans = map(slice, corpus.starts[:-1], corpus.starts[1:])
    return [(a, corpus.mass[span], np.ascontiguousarray(table[:, rows[span]])) for span in spans]


def sample_problems(vectors: F32, queries: Documents, corpus: Documents, sizes: tuple[int, int]) -> list[list[Problem]]:
    """Return problems for a sample of the queries, each against a sample of the corpus in order of length."""
    left, right = spread_by_length(queries, sizes[0]), spread_by_length(corpus, sizes[1])
    return [problems(vectors, left.bags(), query, right.bags()) for query in range(len(left))]


def in_float64(rows: Iterable[list[Problem]]) -> list[tuple[F64, F64, F64]]:
    return [(a, b, costs.astype(np.float64)) for row in rows for a, b, costs in row]


def best_time(work: Callable[[], T], repeats: int = 2) -> tuple[float, T]:
    """Return the processor time of the shortest of several runs, in seconds, and the result."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return min(seconds), result


class Run(NamedTuple):
    seconds: float
    peak_bytes: int  # of all its processes together
    driver_peak_bytes: int  # of the command and its JVM
    summary: dict[str, Any]
    core_seconds: float  # of all its processes, as last sampled


def _memory(processes: Iterable[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def command_line(command: str, output: Path, **options: object) -> list[str]:
    """Spell options as the arguments of `swmd`. True is a bare flag, and a list repeats its flag."""
    line = [command, "--output", str(output), "--overwrite"]
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value]:
            line += [f"--{name.replace('_', '-')}", *([] if each is True else [str(each)])]
    return line


def start_command(command: str, output: Path, code: Path | None = None, **options: object) -> psutil.Popen:
    """`code` is a folder with another version of the package."""
    line = [sys.executable, "-m", "swmd_spark", *command_line(command, output, **options)]
    return psutil.Popen(line, stdout=subprocess.DEVNULL, cwd=code, env=code and os.environ | {"PYTHONPATH": str(code)})


def run_here(command: str, output: Path, **options: object) -> dict[str, Any]:
    """Run a command in this process, and return its summary."""
    with redirect_stdout(sys.stderr):
        if cli.run(command_line(command, output, **options)):
            raise SystemExit(f"swmd {command} failed")
    return summary_of(output)


def summary_of(output: Path) -> dict[str, Any]:
    return json.loads((output / "summary.json").read_text())


def time_command(command: str, output: Path, **options: Any) -> tuple[float, dict[str, Any]]:
    """Run `swmd` in a new process, and return its core-seconds and its summary."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    if start_command(command, output, **options).wait():
        raise SystemExit(f"swmd {command} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, summary_of(output)


def run_command(command: str, output: Path, *, watch_memory: bool = False, **options: Any) -> Run:
    """Run `swmd` in a new process. Memory is the proportional set size, sampled twice a second."""
    started, peak, driver_peak = time.perf_counter(), 0, 0
    process, used = start_command(command, output, **options), {}
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.5):
                raise SystemExit(f"swmd {command} failed")
            break
        with suppress(psutil.Error):
            used |= {each.pid: sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True))}
        if watch_memory:
            with suppress(psutil.Error):
                driver = [process, *process.children()]
                own = _memory(driver)
                rest = _memory(child for child in process.children(recursive=True) if child not in driver)
                peak, driver_peak = max(peak, own + rest), max(driver_peak, own)
    return Run(time.perf_counter() - started, peak, driver_peak, summary_of(output), sum(used.values()))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|" + "---|" * len(names))
