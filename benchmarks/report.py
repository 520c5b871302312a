"""Time `swmd report` on each corpus's test rows, for both kinds of model, with Spark's start.

Kernels and encoded words are taken from the cache, so run this twice on a new machine.
"""

import tempfile
from pathlib import Path

from benchmarks.harness import TEST, TRAIN, arguments, print_header, print_row, run_command


def main() -> None:
    parser = arguments(__doc__, ["20news"])
    parser.add_argument("--models", type=Path, help="a folder in which to keep the models for the next run")
    options = parser.parse_args()
    print_header("Corpus", "Model", "Rows scored", "Time", "report.html")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.corpora:
            path = options.data / f"{name}.parquet"
            for command, settings in (("train", {"vectors": options.vectors, "method": "swmd"}), ("train-sparse", {})):
                model, output = Path(options.models or folder, f"{name}-{command}"), Path(folder, "report")
                if not model.exists():
                    run_command(command, model, input=path, where=TRAIN, **settings)
                run = run_command("report", output, model=model, input=path, where=TEST, training_input=path)
                rows = f"{run.summary['metrics']['rows']:,} of {run.summary['counts']['read']:,}"
                size = (output / "report.html").stat().st_size / 1e6
                print_row(name, f"`{command}`", rows, f"{run.seconds:.0f} s", f"{size:.2f} MB")


if __name__ == "__main__":
    main()
