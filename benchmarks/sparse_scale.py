"""Time and driver memory of `swmd train-sparse` at a tenth of imdb's training reviews and at all; and Brown clustering.

python -m benchmarks.sparse_scale DATA_FOLDER [--shards N ...] [--clusters N ...]
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from benchmarks.harness import start_command, summary_of
from benchmarks.sparse_data import read_documents
from swmd_spark.engine.sharding import LocalShards
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse import brown
from swmd_spark.training.sparse.corpus import AnalysedShard
from swmd_spark.training.sparse.problem import Problem

STRENGTHS = {"l1": 0.01, "l2": 0.1, "group_strength": 1e-4}


def train(source: Path, model: Path, shards: int) -> tuple[float, int]:
    """Return the seconds of the whole command, and the peak resident bytes of the driver's Python process."""
    began, peak, engine = time.perf_counter(), 0, "spark" if shards > 1 else "local"
    with start_command("train-sparse", model, input=source, shards=shards, engine=engine, **STRENGTHS) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    return time.perf_counter() - began, peak


def time_training(data: Path, shards: int) -> None:
    reviews = pq.read_table(data / "imdb.parquet", filters=[("split", "=", "train")])
    for rows in (len(reviews) // 10, len(reviews)):
        with tempfile.TemporaryDirectory() as folder:
            source, model = Path(folder, "reviews.parquet"), Path(folder, "model")
            pq.write_table(reviews[:rows], source)
            seconds, peak = train(source, model, shards)
            summary = summary_of(model)
        print(
            f"{shards} shards, {rows:,} reviews, {summary['words']['total']:,} words, {summary['groups']['total']:,} "
            f"groups: {seconds:.1f} s, of which {summary['timings']['stages']['Fitting']:.1f} s for "
            f"{summary['convergence']['iterations']} iterations; driver {peak / 1e6:.0f} MB",
            flush=True,
        )


def time_clustering(data: Path, counts: list[int]) -> None:
    settings = SparseSettings(groups="brown")
    corpus = AnalysedShard.analyse(read_documents(data, "science", "train"), settings, seed=0)
    problem = Problem.number(LocalShards((corpus,)), corpus.count(), settings)
    brown.learn_paths(problem, 2)  # compiles the kernels
    for clusters in counts:
        began = time.perf_counter()
        brown.learn_paths(problem, clusters)
        print(f"{clusters:,} clusters of {len(problem.words):,} words: {time.perf_counter() - began:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--shards", nargs="*", type=int, default=[2, 1])
    parser.add_argument("--clusters", nargs="*", type=int, default=[1000, 5000])
    arguments = parser.parse_args()
    for shards in arguments.shards:
        time_training(arguments.data, shards)
    if arguments.clusters:
        time_clustering(arguments.data, arguments.clusters)


if __name__ == "__main__":
    main()
