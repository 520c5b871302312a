"""The presets of `swmd train`, from quick to best, beside SetFit: whole commands on one thread, in core-seconds.

It needs the extra `tune`, and the package setfit for that preset. Each model is trained from an empty cache of vectors,
and labels the test rows with no text cached. With --warm, all use the ordinary cache, which flatters their times.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.cascade import Workspace, scores
from benchmarks.harness import command_line, print_header, print_row, summary_of
from swmd_spark.cache import cache_folder

FEW_ROWS = "banking77-shot10"
_MPNET = "hf:sentence-transformers/all-mpnet-base-v2"
PRESETS: dict[str, dict[str, object]] = {
    "static": {"context": "static"},
    "default": {},
    "tuned": {"fine_tune": True},
    "mpnet": {"context": _MPNET},
    "mpnet-tuned": {"context": _MPNET, "fine_tune": True},
}
SETFIT = "setfit"
_MAX_ERROR = 0.05


def read_split(data: Path, corpus: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = pd.read_parquet(data / f"{corpus.removesuffix('-shot10')}.parquet")
    train = pd.read_parquet(data / f"{corpus}.parquet") if corpus == FEW_ROWS else rows[rows.split == "train"]
    return train, rows[rows.split == "test"]


def measure_preset(space: Workspace, preset: str, options: argparse.Namespace) -> dict[str, Any]:
    settings = PRESETS[preset] | {"threads": 1}
    if options.seconds and "fine_tune" in settings:
        settings["fine_tune_seconds"] = options.seconds
    if options.context_tokens:
        settings["context_tokens"] = options.context_tokens
    space.empty_cache()
    cache = cache_folder() if options.warm else space.cache
    model = space.folder / "model"
    line = command_line("train", model, input=space.saved("train", space.train), **settings)
    found: dict[str, Any] = {"train_seconds": space.python("-m", "swmd_spark", *line, cache=cache)}
    found |= {name: summary_of(model).get(name) for name in ("fine_tuning", "blend", "cascade", "timings")}

    output = space.folder / "labels"
    line = command_line("predict", output, model=model, input=space.saved("test", space.test), threads=1)
    found["predict_seconds"] = space.python("-m", "swmd_spark", *line, cache=cache)
    predictions = pd.read_parquet(output / "predictions")
    found |= scores(predictions, len(space.test)) | {"confidence": predictions.confidence.mean()}
    if options.accepting:
        space.python("-m", "swmd_spark", *line, "--max-error", _MAX_ERROR, cache=cache)
        found["accepting"] = scores(pd.read_parquet(output / "predictions"), len(space.test))
    return found


def measure_setfit(space: Workspace, options: argparse.Namespace) -> dict[str, Any]:
    files = (space.saved("train", space.train), space.saved("test", space.test), space.folder / "setfit.json")
    seconds = space.python("-m", "benchmarks.setfit_side", *files, options.setfit_iterations)
    found = json.loads(files[-1].read_text())
    return found | {"train_seconds": seconds - found["predict_seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.parquet files, with id, text, label and split")
    parser.add_argument("--corpora", nargs="+", default=["sst2", "twitter", FEW_ROWS])
    parser.add_argument("--presets", nargs="+", default=[*PRESETS, SETFIT], choices=[*PRESETS, SETFIT])
    parser.add_argument("--seconds", type=float, help="for --fine-tune-seconds")
    parser.add_argument("--context-tokens", type=int, help="for the option of that name")
    parser.add_argument("--setfit-iterations", type=int, default=20, help="SetFit's num_iterations; its paper has 20")
    parser.add_argument("--warm", action="store_true", help="use the ordinary cache of embeddings")
    parser.add_argument("--accepting", action="store_true", help=f"also label under --max-error {_MAX_ERROR}")
    parser.add_argument("--results", type=Path, help="a JSON Lines file, to which every detail is added")
    parser.add_argument("--folder", type=Path, help="where the models are left. Default: nowhere.")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"

    print_header("Corpus", "Preset", "Accuracy, %", "Mean confidence, %", "Tuning kept", "train, s", "predict, s")
    with tempfile.TemporaryDirectory() as temporary:
        for corpus in options.corpora:
            for preset in options.presets:
                space = Workspace(Path(options.folder or temporary, corpus, preset), *read_split(options.data, corpus))
                space.folder.mkdir(parents=True, exist_ok=True)
                found = measure_setfit(space, options) if preset == SETFIT else measure_preset(space, preset, options)
                figures = (f"{100 * share:.1f}" for share in (1 - found["error"], found["confidence"]))
                times = (f"{found[name]:.0f}" for name in ("train_seconds", "predict_seconds"))
                print_row(corpus, preset, *figures, (found.get("fine_tuning") or {}).get("kept", ""), *times)
                if options.results:
                    with options.results.open("a") as stream:
                        print(json.dumps({"corpus": corpus, "preset": preset} | found), file=stream)


if __name__ == "__main__":
    main()
