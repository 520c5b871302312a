"""Grow an index of sentences, and search it at each size: on the local engine, and with executors of their own.

The documents are real text from the corpora in the data folder: every distinct sentence of 5 to 60 words and, if
those are too few, passages of two sentences in a row. They are shuffled, and the queries are set aside first. Past a
million, they are made up: the first half of one of those, and the second half of another.
"""

import itertools
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Run, arguments, print_header, print_row, run_command

SOURCES = ("imdb", "20news", "amazon4", "polarity2", "ohsumed10", "r8", "classic4", "bbcsport")
QUERIES, REAL = 1000, 1_000_000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?:<br />)+|\n\s*\n")


def cut(data: Path, wanted: int) -> list[str]:
    texts = (text for name in SOURCES for text in pq.read_table(data / f"{name}.parquet")["text"].to_pylist())
    documents = [[s for s in _SENTENCE_END.split(text) if 5 <= len(s.split()) <= 60] for text in texts]
    found = dict.fromkeys(sentence for sentences in documents for sentence in sentences)
    sentences = len(found)
    for passage in (" ".join(two) for sentences in documents for two in itertools.pairwise(sentences)):
        if len(found) >= wanted:
            break
        found[passage] = None
    print(f"{sentences:,} sentences and {len(found) - sentences:,} passages.")
    pool = list(found)
    return [pool[row] for row in np.random.default_rng(0).permutation(len(pool))[:wanted]]


def mixtures(texts: list[str], count: int, seed: int) -> list[str]:
    def halves(row: int) -> tuple[str, str]:
        head, _, tail = (text := texts[row])[len(text) // 2 :].partition(" ")
        return text[: len(text) // 2] + head, tail

    pairs = np.random.default_rng(seed).integers(len(texts), size=(count, 2)).tolist()
    return [f"{halves(one)[0]} {halves(other)[1]}" for one, other in pairs]


def write(path: Path, texts: list[str], first: int = 0) -> Path:
    pq.write_table(pa.table({"id": first + np.arange(len(texts)), "text": texts}), path, row_group_size=50_000)
    return path


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def shuffled_bytes(events: Path) -> int:
    """Add up the tasks' shuffle writes in Spark's event log."""
    lines = (line for path in events.rglob("*") if path.is_file() and path.name[0] != "." for line in path.open())
    metrics = (json.loads(line).get("Task Metrics", {}) for line in lines if "SparkListenerTaskEnd" in line[:40])
    return sum(each.get("Shuffle Write Metrics", {}).get("Shuffle Bytes Written", 0) for each in metrics)


def search(folder: Path, executors: int, **options: Any) -> tuple[Run, int]:
    """With no executors, the job runs on the local engine."""
    events = Path(tempfile.mkdtemp(dir=folder))
    if executors:
        conf = ["spark.eventLog.enabled=true", "spark.eventLog.compress=false", f"spark.eventLog.dir={events}"]
        conf += ["spark.executor.memory=2g", "spark.driver.memory=1g"]
        options |= {"master": f"local-cluster[{executors},1,2048]", "conf": conf}
    return run_command("neighbors", folder / "found", watch_memory=True, **options), shuffled_bytes(events)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--cluster-sizes", nargs="*", type=int, default=[1_000_000], help="to search on Spark as well")
    parser.add_argument("--executors", nargs="+", type=int, default=[2])
    options = parser.parse_args()
    texts = cut(options.data, QUERIES + min(REAL, max(options.sizes)))
    with tempfile.TemporaryDirectory() as name:
        folder, documents, builds = Path(name), 0, []
        index, queries = folder / "index", write(folder / "queries.parquet", texts[:QUERIES])
        del texts[:QUERIES]
        run_command("neighbors", folder / "found", queries=queries, corpus=queries, vectors=options.vectors)  # compiles
        print_header("Documents", "Built in", "Size", "Searched by", "Command", "Search stage", "Shuffled", "Peak")
        for size in sorted(options.sizes):
            while documents < size:
                count = min(size - documents, REAL - documents % REAL)
                more = texts[documents:][:count] if documents < REAL else mixtures(texts, count, documents)
                added = {"input": write(folder / "more.parquet", more, documents), "vectors": options.vectors}
                builds.append(run_command("index", index, append=True, **added).core_seconds)
                documents += count
            for executors in [0, *(options.executors if size in options.cluster_sizes else ())]:
                run, shuffled = search(folder, executors, queries=queries, index=index)
                print_row(
                    f"{size:,}",
                    f"{sum(builds):.0f} core-s",
                    f"{size_of(index) / 1e6:,.0f} MB",
                    f"{executors} executors" if executors else "Local engine",
                    f"{run.seconds:.1f} s, {run.core_seconds:.0f} core-s",
                    f"{run.summary['timings']['stages']['Searching']:.1f} s",
                    f"{shuffled / 1e6:,.1f} MB" if executors else "",
                    f"{run.peak_bytes / 2**30:.2f} GiB",
                )


if __name__ == "__main__":
    main()
