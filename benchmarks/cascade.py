"""Whole `train` and `predict` commands with default settings, in core-seconds, beside the peers and an earlier release.

Each model is trained once, from an empty cache of vectors. Each `predict` labels the test rows, from the cache of words
that its training left and with no text cached. Results are added to --results as each part ends, and a part that is
there already is not run again. With no --corpora, the tables and the chart are only made from that file.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.cascade_results import Results, draw_chart, print_tables
from benchmarks.harness import command_line, run_command, summary_of
from benchmarks.labelling_peers import PEERS
from swmd_spark.cache import cache_folder

MAX_ERROR = 0.05
TICKETS = 200
_ONE_TICKET = """
import json, statistics, sys, time
tickets = json.load(sys.stdin)
started = time.process_time()
from swmd_spark.local import SupervisedWMD
imported = time.process_time()
model = SupervisedWMD.load(sys.argv[1])
loaded = time.process_time()
seconds = []
for ticket in tickets:
    before = time.process_time()
    model.predict([ticket])
    seconds.append(time.process_time() - before)
print(json.dumps({"import": imported - started, "load": loaded - imported, "median": statistics.median(seconds)}))
"""


@dataclass(frozen=True)
class Workspace:
    """A corpus's files, and a cache that starts with compiled code and no vectors."""

    folder: Path
    train: pd.DataFrame
    test: pd.DataFrame

    def saved(self, name: str, rows: pd.DataFrame) -> Path:
        rows[["id", "text", "label"]].to_parquet(self.folder / f"{name}.parquet", index=False)
        return self.folder / f"{name}.parquet"

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def empty_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)
        self.cache.mkdir()
        for name in ("kernels", "graphs", "encoders", "digests", "snapshots"):
            (self.cache / name).symlink_to(cache_folder(name))

    @contextmanager
    def cache_of_words(self) -> Iterator[Path]:
        """Yield a copy of the cache without its texts. What a command adds to it is then lost."""
        copy = self.folder / "cache-copy"
        shutil.copytree(self.cache, copy, symlinks=True, ignore=shutil.ignore_patterns("texts.sqlite*"))
        yield copy
        shutil.rmtree(copy)

    def python(self, *arguments: object, cache: Path | None = None, code: Path | None = None) -> float:
        """Return the core-seconds of a new process. `code` is a folder with another version of the package."""
        environment = os.environ | {"SWMD_CACHE_DIR": str(cache or self.cache)}
        environment.pop("SWMD_VECTOR_CACHE_MB", None)
        if code:
            environment["PYTHONPATH"] = str(code)
        line = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(line, stdout=subprocess.DEVNULL, cwd=code, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"This failed: {' '.join(line)}")
        return usage.ru_utime + usage.ru_stime

    def train_model(self, name: str, rows: pd.DataFrame, code: Path | None = None, **options: object) -> float:
        line = command_line("train", self.folder / name, input=self.saved("train", rows), **options)
        return self.python("-m", "swmd_spark", *line, code=code)

    def predict(self, model: str, rows: pd.DataFrame, code: Path | None = None) -> dict[str, Any]:
        with self.cache_of_words() as cache:
            return self.predict_with(cache, model, rows, code)

    def predict_with(
        self, cache: Path, model: str, rows: pd.DataFrame, code: Path | None = None, **options: object
    ) -> dict[str, Any]:
        output = self.folder / "labels"
        line = command_line("predict", output, model=self.folder / model, input=self.saved("test", rows), **options)
        seconds = self.python("-m", "swmd_spark", *line, cache=cache, code=code)
        return scores(pd.read_parquet(output / "predictions"), len(rows)) | {"core_seconds": seconds}

    def index(self, rows: pd.DataFrame, code: Path | None = None) -> dict[str, Any]:
        """Build an index with context."""
        shutil.rmtree(self.folder / "index", ignore_errors=True)
        line = command_line("index", self.folder / "index", input=self.saved("indexed", rows), context_weight=1)
        with self.cache_of_words() as cache:
            seconds = self.python("-m", "swmd_spark", *line, cache=cache, code=code)
        return {"rows": len(rows), "core_seconds": seconds}


def scores(predictions: pd.DataFrame, rows: int) -> dict[str, Any]:
    """A row that has no prediction counts as an error."""
    right = predictions.prediction == predictions.label
    found = {"rows": rows, "error": 1 - int(right.sum()) / rows}
    if "stage" in predictions:
        found["quick_share"] = (predictions.stage == "quick").sum() / rows
    if "accepted" in predictions:
        found["accepted_share"] = predictions.accepted.sum() / rows
        found["accepted_error"] = 1 - right[predictions.accepted].mean() if predictions.accepted.any() else None
    return found


def measure_own(space: Workspace) -> dict[str, Any]:
    space.empty_cache()
    train_seconds = space.train_model("model", space.train)
    summary = summary_of(space.folder / "model")
    found = {
        "train": {"rows": len(space.train), "core_seconds": train_seconds, "stages": summary["timings"]["stages"]},
        "held_out": summary["cascade"],
        "cascade": space.predict("model", space.test),
    }
    with space.cache_of_words() as cache:
        found["no cascade"] = space.predict_with(cache, "model", space.test, no_cascade=True)
        found["accepting"] = space.predict_with(cache, "model", space.test, max_error=MAX_ERROR)
        del found["accepting"]["core_seconds"]  # its texts were cached
    with space.cache_of_words() as cache:
        done = subprocess.run(
            [sys.executable, "-c", _ONE_TICKET, space.folder / "model"],
            input=json.dumps(list(space.test.text[:TICKETS])),
            env=os.environ | {"SWMD_CACHE_DIR": str(cache)},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return found | {"ticket": json.loads(done.stdout)}


def measure_peer(space: Workspace, peer: str) -> dict[str, Any]:
    """Its training is not timed, and takes the embeddings that are cached."""
    module = ("-m", "benchmarks.labelling_peers")
    model = space.folder / "peer"
    output = space.folder / "peer.parquet"
    space.python(*module, "train", peer, space.saved("train", space.train), model)
    with space.cache_of_words() as cache:
        seconds = space.python(*module, "predict", peer, space.saved("test", space.test), model, output, cache=cache)
    return {peer: scores(pd.read_parquet(output), len(space.test)) | {"core_seconds": seconds}}


def measure_release(space: Workspace, options: argparse.Namespace) -> dict[str, Any]:
    """With fewer test rows, the time for all is that of one row, and the further rows' at the measured rate."""
    code = options.release.absolute()
    few = space.train.groupby("label").head(2)[:20]
    space.train_model("release", few, code, method="blend")  # these two compile its kernels
    space.predict("release", few, code)
    shutil.rmtree(space.cache / "words", ignore_errors=True)  # its cache of vectors
    train = space.train[: options.release_train_rows]
    test = space.test[: options.release_test_rows]
    train_seconds = space.train_model("release", train, code, method="blend")
    found = space.predict("release", test, code) | {"train_rows": len(train), "timed_rows": len(test)}
    if len(test) < len(space.test):
        start = space.predict("release", test[:1], code)["core_seconds"]
        seconds_a_row = (found["core_seconds"] - start) / (len(test) - 1)
        found |= {"rows": len(space.test), "core_seconds": start + seconds_a_row * (len(space.test) - 1)}
    return {"release": found, "release train": {"rows": len(train), "core_seconds": train_seconds}}


def measure_index(space: Workspace, options: argparse.Namespace) -> dict[str, Any]:
    """The rows are some that both versions were trained on, so that both have their words cached."""
    rows = space.train[: options.release_train_rows][: options.index_rows]
    versions = {"index": None} | ({"release index": options.release.absolute()} if options.release else {})
    for code in versions.values():
        space.index(rows[:20], code)  # compiles its kernels
    return {part: space.index(rows, code) for part, code in versions.items()}


def measure_many_rows(space: Workspace, count: int, engine: str) -> dict[str, Any]:
    """The rows are test rows, each made distinct by a number. Memory is that of all processes, sampled."""
    rows = space.test.sample(count, replace=True, random_state=0).assign(id=np.arange(count))
    rows["text"] += " " + rows.id.astype(str)
    output = space.folder / "labels"
    given = {"model": space.folder / "model", "input": space.saved("many", rows), "engine": engine}
    with space.cache_of_words() as cache, mock.patch.dict(os.environ, SWMD_CACHE_DIR=str(cache)):
        run = run_command("predict", output, watch_memory=True, **given)
    found = scores(pd.read_parquet(output / "predictions", columns=["prediction", "label", "stage"]), count)
    usage = {"core_seconds": run.core_seconds, "seconds": run.seconds, "peak_bytes": run.peak_bytes}
    return {f"predict {count} rows, {engine}": found | usage}


def measure_corpus(name: str, options: argparse.Namespace, found: dict[str, Any], save: Callable[[], None]) -> None:
    table = pd.read_parquet(options.data / f"{name}.parquet").sample(frac=1, random_state=0)
    table["label"] = table.label.astype(str).str.replace(r"\s", "_", regex=True)  # for fastText
    train = table[table.split == "train"][: options.train_rows]
    test = table[table.split == "test"][: options.test_rows]
    with tempfile.TemporaryDirectory() as temporary:
        space = Workspace((options.models / name if options.models else Path(temporary)).absolute(), train, test)
        space.folder.mkdir(parents=True, exist_ok=True)
        if not space.cache.exists():
            space.empty_cache()
        parts: dict[str, Callable[[], dict[str, Any]]] = {"cascade": lambda: measure_own(space)}
        for engine in options.engines if options.many_rows else ():
            parts[f"predict {options.many_rows} rows, {engine}"] = partial(
                measure_many_rows, space, options.many_rows, engine
            )
        parts |= {peer: partial(measure_peer, space, peer) for peer in options.peers}
        if options.release:
            parts["release"] = lambda: measure_release(space, options)
        if options.index_rows:
            parts["index"] = lambda: measure_index(space, options)
        for part, measure in parts.items():
            if part not in found:
                found |= measure()
                save()
                print(f"{time.strftime('%X')} {name}, {part}: {found[part]}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.parquet files, with id, text, label and split")
    parser.add_argument("--corpora", nargs="+", default=[])
    parser.add_argument("--results", type=Path, default=Path("cascade.json"))
    parser.add_argument("--chart", type=Path, help="an image to draw, of error against texts a second")
    parser.add_argument("--models", type=Path, help="a folder that keeps the models and caches, for later parts")
    parser.add_argument("--train-rows", type=int, help="a random sample")
    parser.add_argument("--test-rows", type=int, default=10_000)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=[])
    parser.add_argument("--release", type=Path, help="a checkout of the earlier release")
    parser.add_argument("--release-train-rows", type=int, help="fewer make its search quicker and its error higher")
    parser.add_argument("--release-test-rows", type=int)
    parser.add_argument("--index-rows", type=int, help="also index so many training rows, with context")
    parser.add_argument("--many-rows", type=int, help="also label so many rows, such as a million")
    parser.add_argument("--engines", nargs="+", choices=("local", "spark"), default=["local"], help="for --many-rows")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

    results: Results = json.loads(options.results.read_text()) if options.results.exists() else {}

    def save() -> None:
        options.results.write_text(json.dumps(results, indent=1))

    for name in options.corpora:
        measure_corpus(name, options, results.setdefault(name, {}), save)
    print_tables(results)
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
