"""`swmd demo`: the commands that a user would run, on real text that needs no download."""

import json
import random
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

from swmd_spark.app.docstrings import SUBPACKAGES, scipy_docstrings
from swmd_spark.app.explain import explain
from swmd_spark.app.job import Job
from swmd_spark.app.predict import evaluate
from swmd_spark.app.report import report
from swmd_spark.app.running import run_job
from swmd_spark.app.train import train
from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import Place
from swmd_spark.report.page import PAGE
from swmd_spark.settings.commands import DemoOptions, EvaluateOptions, ExplainOptions, JobOptions, TrainOptions
from swmd_spark.settings.distance import TextSettings
from swmd_spark.settings.explaining import ReportOptions
from swmd_spark.storage.output import SUMMARY, Draft

_TRAIN = "split = 'train'"
_TEST = "split = 'test'"
_PREDICTIONS = 4
_CLASS_WORDS = 6
_REASONS = 3
_WIDTH = 96

Row = dict[str, Any]


def _step(job: Job, title: str, command: Callable[[Job, Any], str], options: JobOptions) -> None:
    """Run a command on the demo's engine. On Spark, one session serves every step."""
    print(f"\nswmd {command.__name__}: {title}", file=sys.stderr)
    run_job(command.__name__, command, replace(options, engine=job.engine.name))


def _run_steps(job: Job, folder: Place, options: DemoOptions) -> None:
    documents = str(folder / "documents")
    training: Row = {"input": documents, "where": _TRAIN, "seed": options.seed} | asdict(options.only(TextSettings))
    baseline = training | {"method": "wmd", "context": "none", "context_weight": None}
    for name, title, settings in (("plain", "plain WMD", baseline), ("learned", "the default model", training)):
        model = str(folder / f"{name}-model")
        _step(job, title, train, TrainOptions(output=model, **settings))
        scores = str(folder / f"{name}-scores")
        _step(job, title, evaluate, EvaluateOptions(input=documents, where=_TEST, model=model, output=scores))

    test: Row = {"input": documents, "where": _TEST, "model": str(folder / "learned-model")}
    _step(job, "the reasons for each prediction", explain, ExplainOptions(output=str(folder / "reasons"), **test))
    page = ReportOptions(training_input=documents, output=str(folder / "report"), seed=options.seed, **test)
    _step(job, "one web page about the model", report, page)
    (folder / PAGE).write((folder / "report" / PAGE).read())


def _rows(folder: Place) -> list[Row]:
    return read_table([entry.place for name, entry in folder.files() if name.endswith(".parquet")]).to_pylist()


def _error(folder: Place) -> float:
    return json.loads((folder / SUMMARY).read())["metrics"]["error"]


def _describe_classes(folder: Place) -> Iterator[str]:
    words = _rows(folder / "report/class_words")
    for label in SUBPACKAGES:
        own = [row["word"] for row in words if row["label"] == label]
        yield f"  {label:12} {', '.join(own[:_CLASS_WORDS])}"


def _describe_predictions(folder: Place, seed: int) -> Iterator[str]:
    texts = {row["id"]: row["text"] for row in _rows(folder / "documents")}
    nearest = {row["query_id"]: row["neighbor_id"] for row in _rows(folder / "reasons/neighbors") if row["rank"] == 1}
    contributions = sorted(_rows(folder / "reasons/contributions"), key=lambda row: -row["contribution"])
    for row in random.Random(seed).sample(_rows(folder / "reasons/predictions"), _PREDICTIONS):
        name = row["id"]
        verdict = "right" if row["prediction"] == row["label"] else f"wrong: it is {row['label']}"
        words = [each["word"] for each in contributions if each["id"] == name and each["contribution"] > 0]
        yield ""
        yield f'  "{textwrap.shorten(texts[name], _WIDTH, placeholder=" ...")}"'
        yield f"    Predicted:  {row['prediction']}, at {row['confidence']:.0%} ({verdict})"
        if words:
            yield f"    Because of: {', '.join(words[:_REASONS])}"
        if name in nearest:
            yield f"    Most like:  {nearest[name]}"


def demo(job: Job, options: DemoOptions) -> str:
    target = job.target()
    documents = scipy_docstrings()
    with Draft(target.place) as draft:
        draft.write_table("documents", documents)
        job.engine.about()  # starts Spark, if that is the engine
        _run_steps(job, draft.place, options)
        errors = {model: _error(draft.place / f"{model}-scores") for model in ("plain", "learned")}
        classes = list(_describe_classes(draft.place))
        predictions = list(_describe_predictions(draft.place, options.seed))
        counts = {"read": len(documents), "used": len(documents), "rejected": 0}
        draft.finish({"command": "demo", "engine": job.engine.name, "counts": counts, "test_error": errors})
        target.publish(draft)

    trained = documents["split"].to_pylist().count("train")
    training = shlex.join(["--input", str(target.place / "documents"), "--where"]) + f' "{_TRAIN}" --output model'
    return "\n".join(
        [
            f"\nWhich of {len(SUBPACKAGES)} subpackages of SciPy is a docstring from?",
            f"Two models learned from {trained:,} docstrings. Their error on {len(documents) - trained:,} others:",
            f"  plain Word Mover's Distance  {errors['plain']:6.1%}",
            f"  the default model            {errors['learned']:6.1%}",
            "",
            "The words that contribute most to each class:",
            *classes,
            "",
            f"{_PREDICTIONS} predictions, drawn at random, and their reasons:",
            *predictions,
            "",
            f"Every table is Parquet, in {target.place}. To train the same model, here or on a cluster:",
            f"  swmd train {training}",
            f"  spark-submit --master URL jobs/train.py {training}",
            "",
            f"Open the report in a browser: {target.place / PAGE}",
        ]
    )
