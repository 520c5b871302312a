"""Time the search stage on 100,000 and a million sentences beside an earlier release, on one core and the same tokens.

The sentences are those of `scale.py`. Both sides search blocks that they build in one process, without Spark.
The shortlist is given; `recall.py` times its tuning.
"""

import math
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from benchmarks.harness import arguments, print_header, print_row, use_one_core
from benchmarks.release import Side, check_out
from benchmarks.scale import cut
from benchmarks.search import K, time_side
from swmd_spark.columns import as_lists
from swmd_spark.documents.inputs import of_contents
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.recall import Recall, Trials, neighbor_sets
from swmd_spark.settings.distance import SearchSettings, TextSettings
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric

T = TypeVar("T")
QUERIES, RESERVED = 1000, 12_000
RELEASE_BLOCK, RELEASE_OVERHEAD = 2_000_000, 8  # words in its blocks, and those that it adds for each document


def tokens(data: Path, vectors: str, count: int, kept: Path) -> tuple[Metric, Documents]:
    if not kept.exists():
        engine = LocalEngine(Progress())
        source = of_contents(engine, pa.array(cut(data, count)))
        distance, (prepared,) = Distance.plain(engine, TextSettings(vectors=vectors)).prepare(engine, [source])
        own = Documents.from_table(prepared.corpus.table)
        np.savez(kept, starts=own.starts, words=own.words, counts=own.counts, points=distance.metric.points)
    with np.load(kept) as file:
        return Metric(file["points"]), Documents(file["starts"], file["words"], file["counts"])


def as_corpus(documents: Documents) -> Corpus:
    count = len(documents)
    bags = {"word_ids": documents.words, "counts": documents.counts}
    columns = {name: as_lists(pa.array(values), documents.lengths) for name, values in bags.items()}
    blank = {"label": pa.nulls(count, pa.string()), "context": pa.nulls(count, pa.binary())}
    table = pa.table({"id": np.arange(count), "key": documents.distinct()[1], **columns, **blank})
    return Corpus.of(table, labelled=False)


def timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def measure(metric: Metric, documents: Documents, size: int, shortlist: int, release: Side, sample: int) -> None:
    own = documents.take(np.arange(RESERVED, min(len(documents), RESERVED + size)))
    asking, others = (documents.take(np.arange(first, first + QUERIES)) for first in (0, QUERIES))
    engine, corpus, queries = LocalEngine(Progress()), as_corpus(own), as_corpus(asking)
    building, _ = timed(lambda: corpus.held.blocks(metric, threads=1))
    trials = Trials(engine, engine.share(metric), corpus, SearchSettings(k=K))
    trials.run(as_corpus(others.take(np.arange(20))), None)  # loads the kernels
    trials.run(queries, shortlist)  # finds the near words, which an index stores

    exact, true = timed(lambda: trials.run(queries, None).rows.collect().sort_by("id"))
    rough, got = timed(lambda: trials.run(queries, shortlist).rows.collect())
    blocks = math.ceil((len(own.words) + RELEASE_OVERHEAD * len(own)) / RELEASE_BLOCK)
    before, expected = time_side(release, metric, asking.take(np.arange(sample)), own, blocks)
    distances = true["neighbors"][:sample].combine_chunks().flatten().field("distance")
    np.testing.assert_array_equal(distances, expected.ravel())

    cells = (f"{each / QUERIES * 1e3:.1f} ms ({before * QUERIES / each:.1f}×)" for each in (exact, rough))
    recall = Recall.of(neighbor_sets(true), neighbor_sets(got)).share
    extras = (f"{recall:.3f}", f"{building:.0f} s")
    print_row(f"{len(own):,}", f"{before * 1e3:.0f} ms", *cells, *extras)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--shortlist", type=int, default=110)
    parser.add_argument("--release", default="eb2dc57")
    parser.add_argument("--release-queries", type=int, default=QUERIES, help="to time the release on; today's has all")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the tokens and kernels, for a run with the same options"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        metric, documents = tokens(options.data, options.vectors, RESERVED + max(options.sizes), folder / "tokens.npz")
        release = Side(check_out(options.release, folder / "code"), folder, False)
        use_one_core()
        names = ("Release", "Exact", f"`--shortlist {options.shortlist}`", "Its recall", "Building")
        print_header("Documents", *names)
        for size in options.sizes:
            measure(metric, documents, size, options.shortlist, release, options.release_queries)


if __name__ == "__main__":
    main()
