"""Build an index of real sentences and search it: as a command on both engines, and from Python beside FAISS."""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.harness import Run, arguments, print_header, print_row, run_command, use_one_core
from benchmarks.scale import QUERIES, size_of, write, write_texts
from swmd_spark.arrays import F32
from swmd_spark.encoders.encoder import embed, find_files
from swmd_spark.local import Index
from swmd_spark.settings.distance import DEFAULT_VECTORS

SECTIONS = ("build", "command", "lone")
K = 10


def describe(run: Run) -> list[str]:
    return [f"{run.seconds:.1f} s", f"{run.core_seconds:.0f}", f"{run.peak_bytes / 2**30:.2f} GiB"]


def build(folder: Path, name: str, **options: Any) -> None:
    run = run_command("index", folder / name, input=folder / "corpus.parquet", watch_memory=True, **options)
    tables = sorted(path for path in (folder / name).iterdir() if path.is_dir() and size_of(path) > 2e6)
    parts = ", ".join(f"`{path.name}/` {size_of(path) / 1e6:,.0f}" for path in tables)
    print_header("Build", "Time", "Core-seconds", "Peak memory", "Size")
    print_row(name, *describe(run), f"{size_of(folder / name) / 1e6:,.0f} MB: {parts}")


def commands(folder: Path, vectors: str) -> None:
    sides: dict[str, dict[str, Any]] = {
        "Local engine": {"index": folder / "index"},
        "Spark": {"index": folder / "index", "engine": "spark"},
    }
    few = write(folder / "few.parquet", texts_of(folder / "queries.parquet")[:10])
    run_command("neighbors", folder / "found", queries=few, corpus=few, vectors=vectors)  # compiles the kernels
    expected = None
    print_header(f"{QUERIES:,} queries", "Whole command", "Core-seconds", "Peak memory", "Search stage")
    for name, options in sides.items():
        run = run_command(
            "neighbors", folder / "found", queries=folder / "queries.parquet", watch_memory=True, **options
        )
        distances = np.asarray(pq.read_table(folder / "found/neighbors")["distance"])
        np.testing.assert_allclose(distances, expected := distances if expected is None else expected, atol=1e-5)
        print_row(name, *describe(run), f"{run.summary['timings']['stages']['Searching']:.1f} s")
    run = run_command("neighbors", folder / "found", queries=few, watch_memory=True, **sides["Local engine"])
    print_row("Local engine, 10 queries", *describe(run), f"{run.summary['timings']['stages']['Searching']:.1f} s")


def texts_of(path: Path) -> list[str]:
    return pq.read_table(path)["text"].to_pylist()


def latencies(search: Callable[[str], object], queries: Sequence[str]) -> list[str]:
    """Return the median and the 99th percentile, in the time of this process's one core."""
    search("a first query loads what the others need")
    seconds = []
    for query in queries:
        started = time.process_time()
        search(query)
        seconds.append(time.process_time() - started)
    return [f"{1000 * each:.1f} ms" for each in np.percentile(seconds, [50, 99])]


def lone_queries(folder: Path, options: argparse.Namespace) -> None:
    import faiss

    use_one_core()
    faiss.omp_set_num_threads(1)
    queries, files = texts_of(folder / "queries.parquet")[: options.lone], find_files(DEFAULT_VECTORS[3:])
    started = time.process_time()
    index = Index.open(folder / "index", n_jobs=1)
    print(f"\nOpening the index took {time.process_time() - started:.2f} s.")
    print_header("One query", "Documents", "Median", "99th percentile", "Recall")
    print_row("`Index.search`", f"{len(index):,}", *latencies(lambda query: index.search(query, K), queries), "exact")

    if not (saved := folder / f"embeddings-{options.embedded}.npy").exists():
        np.save(saved, embed(files, texts_of(folder / "corpus.parquet")[: options.embedded]))
    embeddings: F32 = np.load(saved)
    flat = faiss.IndexFlatIP(embeddings.shape[1])
    flat.add(embeddings)
    truth = flat.search(asked := embed(files, queries), K)[1]
    while flat.ntotal < len(index):  # a scan takes the same time on any values
        flat.add(embeddings[: len(index) - flat.ntotal])
    print_row(
        "FAISS flat", f"{flat.ntotal:,}", *latencies(lambda q: flat.search(embed(files, [q]), K), queries), "exact"
    )
    graph = faiss.IndexHNSWFlat(embeddings.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
    graph.add(embeddings)
    for graph.hnsw.efSearch in (16, 32, 64, 128, 256, 512):
        found = graph.search(asked, K)[1]
        if (recall := np.mean([np.isin(one, other) for one, other in zip(truth, found, strict=True)])) >= 0.98:
            break
    times = latencies(lambda query: graph.search(embed(files, [query]), K), queries)
    print_row(f"FAISS HNSW, efSearch {graph.hnsw.efSearch}", f"{graph.ntotal:,}", *times, f"{recall:.3f}")
    print_row("Its encoding alone", "", *latencies(lambda query: embed(files, [query]), queries), "")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--embedded", type=int, default=20_000, help="documents that are encoded for FAISS")
    parser.add_argument("--lone", type=int, default=200, help="queries that are asked one at a time")
    parser.add_argument("--sections", nargs="+", default=SECTIONS, choices=SECTIONS)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the texts and indexes for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        write_texts(options.data, folder, options.documents)
        if "build" in options.sections:
            build(folder, "index", vectors=options.vectors)
        if "command" in options.sections:
            commands(folder, options.vectors)
        if "lone" in options.sections:
            lone_queries(folder, options)


if __name__ == "__main__":
    main()
