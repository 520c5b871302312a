"""Search growing corpora with executors in their own processes, and compare one executor with two.

The documents are real text from the corpora in the data folder: every distinct sentence of 5 to 60 words and, if
those are too few, passages of two sentences in a row. They are shuffled, and the queries are set aside first.
"""

import itertools
import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Run, arguments, print_header, print_row, run_command

SOURCES = ("imdb", "20news", "amazon4", "polarity2", "ohsumed10", "r8", "classic4", "bbcsport")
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


def write(path: Path, texts: list[str]) -> Path:
    pq.write_table(pa.table({"id": np.arange(len(texts)), "text": texts}), path, row_group_size=50_000)
    return path


def shuffled_bytes(events: Path) -> int:
    """Add up the tasks' shuffle writes in Spark's event log."""
    lines = (line for path in events.rglob("*") if path.is_file() and path.name[0] != "." for line in path.open())
    metrics = (json.loads(line).get("Task Metrics", {}) for line in lines if "SparkListenerTaskEnd" in line[:40])
    return sum(each.get("Shuffle Write Metrics", {}).get("Shuffle Bytes Written", 0) for each in metrics)


def search(folder: Path, executors: int, **options: object) -> tuple[Run, int]:
    events = Path(tempfile.mkdtemp(dir=folder))
    conf = ["spark.eventLog.enabled=true", "spark.eventLog.compress=false", f"spark.eventLog.dir={events}"]
    conf += ["spark.executor.memory=2g", "spark.driver.memory=1g"]
    master = f"local-cluster[{executors},1,2048]"
    return run_command("neighbors", folder / "found", master=master, conf=conf, **options), shuffled_bytes(events)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--long-job", nargs=2, type=int, default=[12_000, 100_000], metavar=("QUERIES", "DOCUMENTS"))
    options = parser.parse_args()
    long_queries, long_corpus = options.long_job
    reserved = max(1000, long_queries)
    texts = cut(options.data, reserved + max([*options.sizes, long_corpus]))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def inputs(queries: int, documents: int) -> dict[str, object]:
            corpus = write(folder / "corpus.parquet", texts[reserved : reserved + documents])
            return {
                "queries": write(folder / "queries.parquet", texts[:queries]),
                "corpus": corpus,
                "vectors": options.vectors,
            }

        print_header(
            "Documents", "Whole command", "Search stage", "Queries a second", "Shuffled", "Driver's peak", "Total peak"
        )
        for size in options.sizes:
            run, shuffled = search(folder, 2, watch_memory=True, **inputs(1000, size))
            stage = run.summary["timings"]["stages"]["Searching"]
            memory = (f"{peak / 2**30:.2f} GiB" for peak in (run.driver_peak_bytes, run.peak_bytes))
            print_row(
                f"{size:,}",
                f"{run.seconds:.0f} s",
                f"{stage:.1f} s",
                f"{1000 / stage:.0f}",
                f"{shuffled / 1e6:,.0f} MB",
                *memory,
            )
        if long_queries:
            print_header("Executors", "Whole command", "Search stage")
            for executors in (2, 1):
                run, _ = search(folder, executors, **inputs(long_queries, long_corpus))
                print_row(executors, f"{run.seconds:.0f} s", f"{run.summary['timings']['stages']['Searching']:.0f} s")


if __name__ == "__main__":
    main()
