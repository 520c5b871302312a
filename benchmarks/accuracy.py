"""Test error in percent, from `swmd train` and `swmd evaluate` with default settings."""

import contextlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import TEST, TRAIN, arguments, command_line, print_header, print_row, summary_of
from swmd_spark.app import cli

CORPORA = ["bbcsport", "twitter", "ohsumed10", "classic4", "r8", "amazon4", "20news"]


def run(command: str, output: Path, **options: object) -> dict[str, Any]:
    with contextlib.redirect_stdout(sys.stderr):
        if cli.run(command_line(command, output, **options)):
            raise SystemExit(f"swmd {command} failed")
    return summary_of(output)


def calibration_error(predictions: Path) -> float:
    """Return the mean gap between confidence and accuracy, over tenths of the rows in order of confidence."""
    rows = pd.read_parquet(predictions).sort_values("confidence")
    gaps = (rows.confidence - (rows.prediction == rows.label)).to_numpy()
    return sum(abs(tenth.sum()) for tenth in np.array_split(gaps, 10)) / len(gaps)


def main() -> None:
    parser = arguments(__doc__, CORPORA)
    parser.add_argument("--methods", nargs="+", default=["wmd", "swcd", "swmd"])
    parser.add_argument("--test-one-in", type=int, default=1, help="score only this share of the test rows")
    parser.add_argument("--calibration", action="store_true", help="add the calibration error, in brackets")
    options = parser.parse_args()
    test = TEST + f" AND pmod(hash(id), {options.test_one_in}) = 0" * (options.test_one_in > 1)
    print_header("Corpus", *options.methods, "Step kept")
    with tempfile.TemporaryDirectory() as folder:
        model, scores = Path(folder, "model"), Path(folder, "scores")
        for name in options.corpora:
            documents, cells = options.data / f"{name}.parquet", []
            for method in options.methods:
                trained = run("train", model, input=documents, where=TRAIN, vectors=options.vectors, method=method)
                error = run("evaluate", scores, input=documents, where=test, model=model)["metrics"]["error"]
                gap = f" ({100 * calibration_error(scores / 'predictions'):.1f})" if options.calibration else ""
                cells.append(f"{100 * error:.1f}{gap}")
            print_row(name, *cells, trained["convergence"].get("kept_step", ""))


if __name__ == "__main__":
    main()
