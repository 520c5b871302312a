"""Time `swmd neighbors --recall` beside exact search, as whole commands, on sentences of imdb."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import arguments, print_header, print_row, time_command
from benchmarks.scale import sentences_of


def write_sentences(data: Path, queries: int, documents: int, folder: Path) -> None:
    texts = pq.read_table(data / "imdb.parquet")["text"].to_pylist()
    pool = list(dict.fromkeys(sentence for text in texts for sentence in sentences_of(text)))[: queries + documents]
    table = pa.table({"id": np.arange(len(pool)), "text": pool}).take(np.random.default_rng(0).permutation(len(pool)))
    pq.write_table(table[:queries], folder / "queries.parquet")
    pq.write_table(table[queries:], folder / "corpus.parquet")


def found_pairs(output: Path) -> set[tuple[int, int]]:
    table = pq.read_table(output / "neighbors")
    return set(zip(table["query_id"].to_pylist(), table["neighbor_id"].to_pylist(), strict=True))


def compare(name: str, folder: Path, target: float, **source: object) -> None:
    queries = folder / "queries.parquet"
    exact_seconds, _ = time_command("neighbors", folder / "exact", queries=queries, **source)
    seconds, summary = time_command("neighbors", folder / "approximate", queries=queries, recall=target, **source)
    true = found_pairs(folder / "exact")
    recall = len(true & found_pairs(folder / "approximate")) / len(true)
    print_row(
        name,
        f"{exact_seconds:.1f}",
        f"{seconds:.1f} ({exact_seconds / seconds:.2f}×)",
        summary["search"].get("shortlist") or summary["search"]["exact_because"],
        f"{summary['search']['recall']:.3f}",
        f"{recall:.3f}",
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--queries", type=int, default=3000)
    parser.add_argument("--documents", type=int, default=300_000)
    parser.add_argument("--recall", type=float, default=0.98)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the sentences, the index and the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        write_sentences(options.data, options.queries, options.documents, folder)
        corpus = folder / "corpus.parquet"
        time_command("index", folder / "index", input=corpus, vectors=options.vectors)
        columns = ("Exact, core-seconds", f"`--recall {options.recall}`", "Shortlist", "Reported recall", "True recall")
        print_header("Searched", *columns)
        compare("`--index`", folder, options.recall, index=folder / "index")
        compare("`--corpus`", folder, options.recall, corpus=corpus, vectors=options.vectors)


if __name__ == "__main__":
    main()
