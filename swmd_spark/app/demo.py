"""`swmd demo`: the commands that a user would run, on real text that needs no download."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from swmd_spark.app.docstrings import SUBPACKAGES, scipy_docstrings
from swmd_spark.app.job import Job
from swmd_spark.app.neighbors import neighbors
from swmd_spark.app.predict import evaluate
from swmd_spark.app.report import report
from swmd_spark.app.running import run_job
from swmd_spark.app.train import train
from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import Place
from swmd_spark.report.page import PAGE
from swmd_spark.settings.commands import DemoOptions, EvaluateOptions, JobOptions, NeighborsOptions, TrainOptions
from swmd_spark.settings.distance import TextSettings
from swmd_spark.settings.explaining import ReportOptions
from swmd_spark.storage.output import SUMMARY, Draft

_TRAIN = "split = 'train'"
_TEST = "split = 'test'"
_EXAMPLES = ("linalg", "signal", "optimize", "stats")


def _step(job: Job, title: str, command: Callable[[Job, Any], str], options: JobOptions) -> None:
    """Run a command on the demo's engine. On Spark, one session serves every step."""
    print(f"\n{title}", file=sys.stderr)
    run_job(command.__name__, command, replace(options, engine=job.engine.name))


def _rows(folder: Place) -> list[dict[str, Any]]:
    return read_table([entry.place for name, entry in folder.files() if name.endswith(".parquet")]).to_pylist()


def _error(folder: Place) -> float:
    return json.loads((folder / SUMMARY).read())["metrics"]["error"]


def _run_steps(job: Job, folder: Place, options: DemoOptions) -> None:
    def at(name: str) -> str:
        return str(folder / name)

    documents = at("documents")
    text = asdict(options.only(TextSettings))
    plain = text | {"context": "none", "context_weight": None}
    for method, model, title, own in (
        ("wmd", "plain", "plain WMD", plain),
        ("swmd", "learned", "the learned distance", text),
    ):
        fit = TrainOptions(
            input=documents, where=_TRAIN, output=at(f"{model}-model"), method=method, seed=options.seed, **own
        )
        _step(job, f"swmd train --method {method}", train, fit)
        score = EvaluateOptions(input=documents, where=_TEST, model=fit.output, output=at(f"{model}-scores"))
        _step(job, f"swmd evaluate, for {title}", evaluate, score)
    sides: dict[str, Any] = {"queries": documents, "queries_where": _TEST, "corpus": documents, "corpus_where": _TRAIN}
    _step(
        job, "swmd neighbors", neighbors, NeighborsOptions(model=at("learned-model"), output=at("search"), k=3, **sides)
    )
    shown = ReportOptions(
        model=at("learned-model"),
        input=documents,
        where=_TEST,
        training_input=documents,
        output=at("report"),
        seed=options.seed,
    )
    _step(job, "swmd report", report, shown)
    (folder / PAGE).write((folder / "report" / PAGE).read())


def _examples(folder: Place) -> list[str]:
    """Describe the first test document of a few classes, and the heaviest words."""
    found = _rows(folder / "search/neighbors")
    lines = ["", "Nearest neighbours under the learned distance:"]
    for label in _EXAMPLES:
        query = min(
            (row["query_id"] for row in found if row["query_id"].startswith(f"{label}.")), key=str.lower, default=""
        )
        nearest = ", ".join(
            f"{row['neighbor_id']} ({row['distance']:.2f})" for row in found if row["query_id"] == query
        )
        lines.append(f"  {query}: {nearest}")
    heaviest = sorted(_rows(folder / "learned-model/word_weights"), key=lambda row: (-row["weight"], row["word"]))[:12]
    return [*lines, "", "Heaviest words: " + ", ".join(f"{row['word']} ({row['weight']:.2f})" for row in heaviest)]


def demo(job: Job, options: DemoOptions) -> str:
    target = job.target()
    documents = scipy_docstrings()
    with Draft(target.place) as draft:
        draft.write_table("documents", documents)
        job.engine.about()  # starts Spark, if that is the engine
        _run_steps(job, draft.place, options)
        errors = {model: _error(draft.place / f"{model}-scores") for model in ("plain", "learned")}
        examples = _examples(draft.place)
        counts = {"read": len(documents), "used": len(documents), "rejected": 0}
        draft.finish({"command": "demo", "engine": job.engine.name, "counts": counts, "test_error": errors})
        target.publish(draft)
    search = str(target.place / "search/neighbors")
    files = search.replace("'", "''") + "/*.parquet"
    query = f"import pandas; print(pandas.read_parquet({json.dumps(search)}).head(9))"
    training = shlex.join(["--input", str(target.place / "documents"), "--where"]) + f' "{_TRAIN}"'
    training += " --method swmd --output model"
    return "\n".join(
        [
            f"\n{len(documents):,} SciPy docstrings in {len(SUBPACKAGES)} classes. Test error:",
            f"  plain WMD                 {errors['plain']:6.1%}",
            f"  learned distance (S-WMD)  {errors['learned']:6.1%}",
            *examples,
            "",
            f"Everything is Parquet, in {target.place}. Query it with pandas, or in DuckDB:",
            f"  {shlex.quote(sys.executable)} -c {shlex.quote(query)}",
            f"  SELECT * FROM '{files}' WHERE rank = 1 ORDER BY distance LIMIT 10;",
            "",
            f"This ran on the {job.engine.name} engine. To train the same model on Spark, here or on a cluster:",
            f"  swmd train {training} --engine spark",
            f"  spark-submit --master URL jobs/train.py {training}",
            "",
            f"Open the report in a browser: {target.place / PAGE}",
        ]
    )
