"""`swmd evaluate` from a model's shortlist, beside exact search, which is how the release labels, on its tokens.

Exact search is too slow for all the test rows, so it gets the first few.
"""

import resource
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import TRAIN, arguments, print_header, print_row, start_command, summary_of


def run(command: str, output: Path, **options: object) -> tuple[float, dict[str, Any]]:
    """Return the processor time of a command, and its summary."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    if start_command(command, output, **options).wait():
        raise SystemExit(f"swmd {command} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, summary_of(output)


def main() -> None:
    parser = arguments(__doc__, ["20news"])
    parser.add_argument("--exact-rows", type=int, default=1500)
    options = parser.parse_args()
    print_header("Corpus", "Search", "Rows", "Core-ms a row", "Error", "Error on the first rows")
    for name in options.corpora:
        with tempfile.TemporaryDirectory() as scratch:
            folder, table = Path(scratch), pd.read_parquet(documents := options.data / f"{name}.parquet")
            test, model = table[table.split == "test"], folder / "model"
            given = {"input": documents, "where": TRAIN, "vectors": options.vectors}
            shortlist = run("train", model, context="none", **given)[1]["shortlist"]
            for title, rows, exact in ((shortlist, test, {}), ("Exact", test[: options.exact_rows], {"exact": True})):
                rows.to_parquet(queries := folder / "queries.parquet")
                seconds, summary = run("evaluate", scores := folder / str(title), input=queries, model=model, **exact)
                found = pd.read_parquet(scores / "predictions")
                found = found[found.id.isin(test.id[: options.exact_rows])]
                errors = summary["metrics"]["error"], (found.prediction != found.label).mean()
                print_row(
                    name, title, len(rows), f"{1000 * seconds / len(rows):.1f}", *(f"{100 * e:.2f}" for e in errors)
                )


if __name__ == "__main__":
    main()
