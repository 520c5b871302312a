"""Several labels a row: micro-F1 on the test rows in percent, beside tuned one-against-rest baselines."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import TEST, TRAIN, arguments, print_header, print_row, run_here


def with_lists(rows: pd.DataFrame) -> pd.DataFrame:
    """A corpus that has no column `labels` has a row for each label of a text, and these are joined."""
    if "labels" in rows:
        return rows
    return rows.groupby(["split", "text"], as_index=False).agg(id=("id", "min"), labels=("label", list))


def main() -> None:
    parser = arguments(__doc__, ["nlupp-banking", "ohsumed10"])
    parser.add_argument("--methods", nargs="+", default=["svm", "svm-bigrams", "encoder-logistic", "swmd", "blend"])
    parser.add_argument("--tune-trials", type=int, default=12)
    options = parser.parse_args()
    print_header("Corpus", *options.methods)
    with tempfile.TemporaryDirectory() as folder:
        documents, output = Path(folder, "documents.parquet"), Path(folder, "comparison")
        inputs = {"train": documents, "train_where": TRAIN, "test": documents, "test_where": TEST}
        given = {"methods": ",".join(options.methods), "vectors": options.vectors, "tune_trials": options.tune_trials}
        for name in options.corpora:
            with_lists(pd.read_parquet(options.data / f"{name}.parquet")).to_parquet(documents)
            run_here("compare", output, label_column="labels", **inputs, **given)
            scores = pd.read_parquet(output / "results").set_index("method")["micro_f1"]
            print_row(name, *(f"{100 * scores[method]:.1f}" for method in options.methods))


if __name__ == "__main__":
    main()
