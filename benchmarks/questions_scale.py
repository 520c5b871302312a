"""Time a query of `search` among a million passages, beside bm25s and a flat FAISS index, on one core.

A passage is two random sentences of imdb, and a query is eight words from a sentence that is in no passage. The index
is built with the static model that is distilled from the encoder, whose codes are as wide, so the transformer's time
for a query is measured apart. FAISS searches random vectors of that width, since a flat index takes as long for any.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bm25s
import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import arguments, print_header, print_row, time_command, use_one_core
from benchmarks.questions import stems
from benchmarks.scale import sentences_of
from swmd_spark.encoders.encoder import EncoderVectors, embed
from swmd_spark.local import Index

QUERY_WORDS = 8
SINGLE_QUERIES = 40
Search = Callable[[list[str]], Any]


def made_texts(data: Path, passages: int, queries: int) -> tuple[list[str], list[str]]:
    random = np.random.default_rng(0)
    reviews = pq.read_table(data / "imdb.parquet")["text"].to_pylist()
    pool = list(dict.fromkeys(sentence for review in reviews for sentence in sentences_of(review)))
    random.shuffle(pool)
    held_out = (sentence.split() for sentence in pool[: 3 * queries])
    asked = [" ".join(words[-QUERY_WORDS:]) for words in held_out if len(words) >= QUERY_WORDS][:queries]
    pairs = random.integers(3 * queries, len(pool), (passages, 2)).tolist()
    return [f"{pool[first]} {pool[second]}" for first, second in pairs], asked


def milliseconds(search: Search, queries: list[str]) -> np.ndarray:
    """Return the processor time of a query that comes alone, and of one in a batch."""
    search(queries[-1:])
    started = time.process_time()
    for query in queries[:SINGLE_QUERIES]:
        search([query])
    between = time.process_time()
    search(queries)
    return 1000 * np.array([(between - started) / SINGLE_QUERIES, (time.process_time() - between) / len(queries)])


def bm25_search(passages: list[str]) -> Search:
    index = bm25s.BM25(backend="numba")
    index.index(stems(passages), show_progress=False)
    return lambda queries: index.retrieve(stems(queries, return_ids=False), k=10, show_progress=False, n_threads=1)


def flat_search(count: int, width: int) -> Search:
    random = np.random.default_rng(0)
    index = faiss.IndexFlatIP(width)
    index.add(random.random((count, width), np.float32))
    return lambda queries: index.search(random.random((len(queries), width), np.float32), 10)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--passages", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the index, or in which it was left")
    options = parser.parse_args()
    passages, queries = made_texts(options.data, options.passages, options.queries)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if not (folder / "index").exists():
            pq.write_table(pa.table({"id": np.arange(len(passages)), "text": passages}), folder / "passages.parquet")
            building = {"vectors": f"{options.vectors}+static", "passages": True, "engine": "local"}
            seconds, _ = time_command("index", folder / "index", input=folder / "passages.parquet", **building)
            print(f"Indexing took {seconds:.0f} core-seconds.", flush=True)
        use_one_core()
        own = milliseconds(Index.open(folder / "index", n_jobs=1).ask, queries)

    encoder = EncoderVectors.open(options.vectors)
    encoding = milliseconds(lambda some: embed(encoder.encoder_files, some, role="query"), queries)
    flat = milliseconds(flat_search(len(passages), encoder.dimensions), queries)
    bm25 = milliseconds(bm25_search(passages), queries)
    print_header("Milliseconds a query", "Alone", f"In a batch of {len(queries):,}")
    rows = {"`Index.ask`": own, "The transformer": encoding, "bm25s": bm25, "Flat FAISS": flat}
    for name, times in rows.items():
        print_row(name, *(f"{each:.1f}" for each in times))
    ratios = {"the peers' search": bm25 + flat, "the peers and their encoding": bm25 + flat + encoding}
    for name, peers in ratios.items():
        print_row(f"`ask` and the transformer, over {name}", *(f"{each:.2f}" for each in (own + encoding) / peers))


if __name__ == "__main__":
    main()
