"""Test error of plain WMD, the S-WCD start and S-WMD, from `swmd train` and `swmd evaluate` with default settings."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import TEST, TRAIN, arguments, print_header, print_row
from swmd_spark.app import cli
from swmd_spark.distributed.session import start_session

CORPORA = ["bbcsport", "twitter", "ohsumed10", "classic4", "r8", "amazon4", "20news"]


def run(output: Path, *line: object) -> dict:
    with contextlib.redirect_stdout(sys.stderr):
        if cli.run([*map(str, line), "--output", str(output), "--overwrite"]):
            raise SystemExit(f"swmd {line[0]} failed")
    return json.loads((output / "summary.json").read_text())


def main() -> None:
    parser = arguments(__doc__, CORPORA)
    parser.add_argument("--methods", nargs="+", default=["wmd", "swcd", "swmd"])
    parser.add_argument("--test-one-in", type=int, default=1, help="score only this share of the test rows")
    options = parser.parse_args()
    test = f"{TEST} AND pmod(hash(id), {options.test_one_in}) = 0"
    print_header("Corpus", *options.methods, "Step kept")
    with start_session("accuracy", None, {}, verbose=False), tempfile.TemporaryDirectory() as folder:
        model, scores = Path(folder, "model"), Path(folder, "scores")
        for name in options.corpora:
            documents, errors = ["--input", options.data / f"{name}.parquet", "--where"], []
            for method in options.methods:
                trained = run(model, "train", *documents, TRAIN, "--vectors", options.vectors, "--method", method)
                errors.append(
                    f"{100 * run(scores, 'evaluate', *documents, test, '--model', model)['metrics']['error']:.1f}"
                )
            print_row(name, *errors, trained["convergence"].get("kept_step", ""))


if __name__ == "__main__":
    main()
