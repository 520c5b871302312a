"""Time and memory of both engines on growing inputs, from which the size at which `auto` goes to Spark is set.

The input is imdb's reviews, several times over. Each copy of a review has one more word, so that no two are equal.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import arguments, print_header, print_row, run_command
from benchmarks.sparse_scale import STRENGTHS

QUERIES = 20


def write_copies(reviews: pa.Table, copies: int, path: Path) -> Path:
    schema = pa.schema({"id": pa.int64(), "text": pa.string(), "label": reviews["label"].type})
    with pq.ParquetWriter(path, schema) as to:
        for copy in range(copies):
            texts = [f"{text} {copy}" for text in reviews["text"].to_pylist()]
            ids = np.arange(len(texts)) + copy * len(texts)
            to.write_table(pa.table([ids, texts, reviews["label"]], schema=schema), row_group_size=10_000)
    return path


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 3])
    options = parser.parse_args()
    reviews = pq.read_table(options.data / "imdb.parquet")
    with tempfile.TemporaryDirectory() as name:
        folder, plain = Path(name), {"vectors": options.vectors}
        queries = write_copies(reviews[:QUERIES], 1, folder / "queries.parquet")
        run_command("index", folder / "out", input=options.data / "imdb.parquet", **plain)  # encodes the words
        print_header("Input", "Job", "Local", "Its memory", "Spark", "Its memory")
        for copies in options.copies:
            path = write_copies(reviews, copies, folder / "documents.parquet")
            jobs = {
                "index": plain | {"input": path},
                "neighbors": plain | {"corpus": path, "queries": queries},
                "train-sparse": STRENGTHS | {"input": path},
            }
            for command, settings in jobs.items():
                cells = []
                for engine in ("local", "spark"):
                    run = run_command(command, folder / "out", watch_memory=True, engine=engine, **settings)
                    cells += [f"{run.seconds:.0f} s", f"{run.peak_bytes / 2**30:.1f} GiB"]
                print_row(f"{path.stat().st_size >> 20} MiB, {copies * len(reviews):,} rows", f"`{command}`", *cells)


if __name__ == "__main__":
    main()
