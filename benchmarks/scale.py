"""Grow an index of sentences, and search it at each size: on the local engine, and with executors of their own.

The documents are real text from the corpora in the data folder: every distinct sentence of 5 to 60 words and, if
those are too few, passages of two sentences in a row. They are shuffled, and the queries are set aside first. Past a
million, they are made up, each of a random half of the words of two real ones, and are added as bags of words.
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
from swmd_spark.columns import BYTES, TEXT, as_lists
from swmd_spark.engine.local import LocalEngine
from swmd_spark.index.index import StoredIndex
from swmd_spark.index.writing import Contents, write_addition
from swmd_spark.io.places import LocalPlace
from swmd_spark.progress import Progress
from swmd_spark.search.corpus import Corpus
from swmd_spark.storage.output import Draft
from swmd_spark.transport.documents import Documents

SOURCES = ("imdb", "20news", "amazon4", "polarity2", "ohsumed10", "r8", "classic4", "bbcsport")
QUERIES, REAL = 1000, 1_000_000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?:<br />)+|\n\s*\n")


def sentences_of(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if 5 <= len(sentence.split()) <= 60]


def cut(data: Path, wanted: int) -> list[str]:
    texts = (text for name in SOURCES for text in pq.read_table(data / f"{name}.parquet")["text"].to_pylist())
    documents = [sentences_of(text) for text in texts]
    found = dict.fromkeys(sentence for sentences in documents for sentence in sentences)
    sentences = len(found)
    for passage in (" ".join(two) for sentences in documents for two in itertools.pairwise(sentences)):
        if len(found) >= wanted:
            break
        found[passage] = None
    print(f"{sentences:,} sentences and {len(found) - sentences:,} passages.")
    pool = list(found)
    return [pool[row] for row in np.random.default_rng(0).permutation(len(pool))[:wanted]]


def mixtures(real: Documents, first: int) -> Corpus:
    """Make up a million documents, with ids from `first` on."""
    random, cells, counts = np.random.default_rng(first), [], []
    for side in (real.take(random.integers(len(real), size=REAL)) for _ in range(2)):
        taken = random.random(len(side.words)) < 0.5
        taken[side.starts[:-1]] |= np.add.reduceat(taken, side.starts[:-1], dtype=np.int32) == 0
        cells.append((np.repeat(np.arange(REAL) << 32, side.lengths) + side.words)[taken])
        counts.append(side.counts[taken])
    distinct, places = np.unique(np.concatenate(cells), return_index=True)
    lengths, ids = np.bincount(distinct >> 32), first + np.arange(REAL)
    bags = {"word_ids": distinct.astype(np.int32), "counts": np.concatenate(counts)[places]}
    table = {"id": ids, "label": pa.nulls(REAL, TEXT)} | {name: as_lists(own, lengths) for name, own in bags.items()}
    return Corpus.of(pa.table(table | {"key": ids, "text_hash": ids, "context": pa.nulls(REAL, BYTES)}), labelled=False)


def add_mixtures(folder: Path) -> None:
    index = StoredIndex.open(LocalPlace(folder))
    fresh = mixtures(Documents.from_table(index.segments[0].saved.table("documents")), REAL * len(index.segments))
    with Draft(index.next_place) as draft:
        write_addition(LocalEngine(Progress()), draft, index, Contents(index.distance, fresh), pa.array([]))
        draft.finish({})
        index.commit(draft)


def write(path: Path, texts: list[str]) -> Path:
    pq.write_table(pa.table({"id": np.arange(len(texts)), "text": texts}), path, row_group_size=50_000)
    return path


def write_texts(data: Path, folder: Path, documents: int) -> None:
    if not (folder / "corpus.parquet").exists():
        folder.mkdir(parents=True, exist_ok=True)
        texts = cut(data, QUERIES + documents)
        write(folder / "queries.parquet", texts[:QUERIES])
        write(folder / "corpus.parquet", texts[QUERIES:])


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
    parser.add_argument("--millions", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--executors", nargs="+", type=int, default=[0, 2], help="0 is the local engine")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the texts and the index for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        index, queries = folder / "growing", folder / "queries.parquet"
        if not index.exists():
            write_texts(options.data, folder, REAL)
            run_command("index", index, input=folder / "corpus.parquet", vectors=options.vectors)
        print_header("Documents", "Size", "Searched by", "Command", "Core-seconds", "Search stage", "Shuffled", "Peak")
        for millions in sorted(options.millions):
            while len(StoredIndex.open(LocalPlace(index)).segments) < millions:
                add_mixtures(index)
            for executors in options.executors:
                run, shuffled = search(folder, executors, queries=queries, index=index)
                print_row(
                    f"{StoredIndex.open(LocalPlace(index)).count:,}",
                    f"{size_of(index) / 1e6:,.0f} MB",
                    f"{executors} executors" if executors else "Local engine",
                    f"{run.seconds:.1f} s",
                    f"{run.core_seconds:.0f}",
                    f"{run.summary['timings']['stages']['Searching']:.1f} s",
                    f"{shuffled / 1e6:,.1f} MB" if executors else "",
                    f"{run.peak_bytes / 2**30:.2f} GiB",
                )


if __name__ == "__main__":
    main()
