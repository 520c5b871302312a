"""`swmd report`"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark import __version__
from swmd_spark.app.job import Job
from swmd_spark.app.predict import describe_scores, open_model, read_grouped
from swmd_spark.classify.breakdown import Breakdown
from swmd_spark.classify.evaluation import Evaluation
from swmd_spark.classify.feature_training import with_features_used
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.classify.model import Model
from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import DOUBLE, LONG, Batch, Columns, in_order, spelled
from swmd_spark.documents.bags import read_bags
from swmd_spark.documents.classes import as_class
from swmd_spark.documents.inputs import Input, read_documents
from swmd_spark.documents.row_counts import RowCounts, account
from swmd_spark.documents.sampling import at_random, draws, has_id
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.kernels import warming
from swmd_spark.options import options_of
from swmd_spark.report import words
from swmd_spark.report.acceptance_survey import survey_acceptance
from swmd_spark.report.distance_survey import DistanceSurvey, affordable_rows
from swmd_spark.report.explanations import explain_rows
from swmd_spark.report.findings import Example, Findings, Sample, SparseFindings
from swmd_spark.report.page import PAGE, report_files
from swmd_spark.settings.commands import InputOptions
from swmd_spark.settings.explaining import ReportOptions
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import read_summary
from swmd_spark.text.contents import as_text

_MISTAKES = 6
_RANDOM_EXAMPLES = 2
_REJECTS = 10
_SENTENCE_DOCUMENTS = 200
_SENTENCE_CHARACTERS = 10_000


class _Scored(NamedTuple):
    """The rows of the input that the model has labelled."""

    result: Classified
    sample: Sample
    row_counts: RowCounts  # of the whole input


def _label_sample(engine: Engine, options: ReportOptions, model: Model, source: Input) -> _Scored:
    """Label all rows or a random sample, and those of --show. The rest are only checked and counted."""
    shown = list(map(str, options.show))
    seed = options.seed
    size = options.sample or (model.vote and affordable_rows(model.vote))

    def drawn(batch: Batch) -> Columns:
        return {"draw": np.where(has_id(batch, shown), -1, draws(batch, seed, ("id", "detail")))}

    with engine.stage("Drawing a sample"):
        rows = source.rows.add(drawn, draw=LONG).cache() if size else source.rows
        firsts = rows.select("draw").first(size + len(shown) + 1, ["draw"])["draw"].to_pylist() if size else []
    if not size or len(firsts) <= size + len(shown):
        result = model.classify(engine, replace(source, rows=rows.drop("draw")), explained=True)
        return _Scored(result, Sample(*[result.row_counts.used + result.row_counts.rejected] * 2), result.row_counts)

    last = [draw for draw in firsts if draw >= 0][size - 1]
    taken = rows.filter(lambda batch: np.asarray(batch["draw"]) <= last).drop("draw")
    rest = rows.filter(lambda batch: np.asarray(batch["draw"]) > last).drop("draw")
    result = model.classify(engine, source.subset(taken), explained=True)
    rules = (model.linear or model.first).rules
    others = source.subset(rest)
    of_texts = read_bags(engine, others, rules, "Checking the other rows").row_counts
    row_counts = result.row_counts + with_features_used(of_texts, others)
    return _Scored(result, Sample(size, row_counts.used + row_counts.rejected), row_counts)


def _earlier_metrics(job: Job, options: ReportOptions, saved: SavedFolder) -> dict[str, Any]:
    """Return the metrics of --scores, having checked that they are of this model and input."""
    summary = read_summary(job.engine.locate(str(options.scores)))
    remedy = "Run `swmd evaluate` with the same options."
    if summary.get("command") != "evaluate":
        raise InputError(f"--scores {options.scores} is not an output of `swmd evaluate`. {remedy}")
    if summary.get("model", {}).get("fingerprint") != saved.fingerprint:
        raise InputError(f"--scores {options.scores} is of another model. {remedy}")
    for each in (each for each in options_of(InputOptions) if each.name != "keep_columns"):
        if (other := summary["settings"].get(each.name)) != job.settings[each.name]:
            raise InputError(f"--scores {options.scores} was made with another {each.flag}: {other!r}. {remedy}")
    if options.by and options.by != summary["settings"].get("by"):
        raise InputError(f"--scores {options.scores} was made without --by {options.by}. {remedy}")
    return summary["metrics"]


def _mistakes(evaluation: Evaluation) -> list[Any]:
    """Return the ids of the most confident mistakes."""

    def ranked(batch: Batch) -> list[Columns]:
        wrong = batch.filter(batch["wrong"])
        return [{"id": wrong["id"], "doubt": -np.round(wrong["confidence"], 6), "draw": draws(wrong, 0)}]

    rows = evaluation.rows.where("reason", None).select("id", "wrong", "confidence")
    types = {"id": rows.types["id"], "doubt": DOUBLE, "draw": LONG}
    return rows.map(ranked, types).first(_MISTAKES, ["doubt", "draw"])["id"].to_pylist()


def _chosen(result: Classified, names: list[str]) -> list[Any]:
    """Return the ids that --show names."""
    table = result.rows.select("id", "reason").filter(lambda batch: has_id(batch, names)).collect()
    found = dict(zip(spelled(table["id"]).to_pylist(), table.to_pylist(), strict=True))
    for name in names:
        if name not in found or found[name]["reason"]:
            problem = (
                f"that row is rejected as {found[name]['reason']}"
                if name in found
                else "--input has no row with that id"
            )
            raise InputError(f"--show {name} cannot be explained: {problem}. Check the id and --where.")
    return [found[name]["id"] for name in names]


def _examples(
    engine: Engine, options: ReportOptions, result: Classified, evaluation: Evaluation, survey: DistanceSurvey | None
) -> dict[str, list[Example]]:
    names = list(dict.fromkeys(map(str, options.show)))
    used = result.used
    featured = {"chosen": _chosen(result, names) if names else [], "mistakes": _mistakes(evaluation), "others": []}
    if not names:
        drawn = at_random(used.select("id"), _RANDOM_EXAMPLES + _MISTAKES, options.seed + 1)["id"].to_pylist()
        featured["others"] = [each for each in drawn if each not in featured["mistakes"]][:_RANDOM_EXAMPLES]
    ids = pa.array([each for own in featured.values() for each in own], used.types["id"])
    table = in_order(used.filter(lambda batch: has_id(batch, ids)).collect(), ["id"])
    explanations = explain_rows(engine, result, table, *[survey.with_texts] if survey else [])
    classes = result.model.classes.to_pylist()
    cases = zip(table["id"].to_pylist(), table["label"].to_pylist(), explanations, strict=True)
    examples = {name: Example(name, as_class(label, classes), explanation) for name, label, explanation in cases}
    return {kind: [examples[each] for each in own] for kind, own in featured.items()}


def _of_sparse(linear: LinearClassifier, saved: SavedFolder, rows: Rows, seed: int) -> SparseFindings:
    model = linear.weights
    training = read_summary(saved.place)
    sentences = None
    if {"sentence", "parse"} & set(training.get("group_kinds", ())):
        short = rows.select("id", "content").filter(
            lambda batch: [len(as_text(each)) <= _SENTENCE_CHARACTERS for each in batch["content"].to_pylist()]
        )
        contents = at_random(short, _SENTENCE_DOCUMENTS, seed)["content"].to_pylist()
        sentences = words.sentences_as_groups(model, linear.rules, contents, linear.language)
    kept = Sample(model.words_kept, len(model.words))
    return SparseFindings(training, kept, words.rank_for_linear(linear, rows, seed), sentences)


def _findings(
    job: Job,
    options: ReportOptions,
    saved: SavedFolder,
    scored: _Scored,
    survey: DistanceSurvey | None,
    breakdown: Breakdown | None,
) -> Findings:
    engine = job.engine
    result, sample, row_counts = scored
    drawn = result.rows
    if sample.partial and options.show:  # a chosen row is not random
        shown = list(map(str, options.show))
        drawn = drawn.filter(lambda batch: ~has_id(batch, shown))
    with engine.stage("Choosing examples"):
        evaluation = Evaluation.of(engine, result._replace(rows=drawn))
        if options.scores is None and (metrics := evaluation.metrics(engine, breakdown)):
            job.facts["metrics"] = metrics
        examples = _examples(engine, options, result, evaluation, survey)
        acceptance = survey_acceptance(result._replace(rows=drawn), evaluation)
        rejects = row_counts.rejects.first(_REJECTS, ["id", "detail"]).to_pylist() if row_counts.rejected else []
    text_findings = row_counts.findings.summary() if row_counts.findings else {}
    return Findings(
        version=__version__,
        model=saved.place.name,
        input=options.input.rstrip("/").rpartition("/")[2],
        where=options.where,
        classes=result.model.classes.to_pylist(),
        cutoff=result.model.calibrator.rule.cutoff,
        scored=sample,
        evaluated=options.scores is not None,
        reasons=row_counts.reasons,
        rejects=rejects,
        examples=examples,
        training_rows=evaluation.training_rows.rows,
        acceptance=acceptance,
        distance=survey.findings(saved, result.used) if survey else None,
        sparse=_of_sparse(result.model.linear, saved, result.used, options.seed) if result.model.linear else None,
        summary=text_findings | job.facts | {"warnings": engine.progress.warnings},
    )


def report(job: Job, options: ReportOptions) -> str:
    engine = job.engine
    target = job.target()
    saved, model = open_model(job, options)
    if model.vote:
        warming.prepare("flows", "centroids")
    source, breakdown = read_grouped(job, options, features=model.feature_columns)
    texts = source
    if options.scores:
        job.facts["metrics"] = _earlier_metrics(job, options, saved)
    if options.training_input:
        texts = read_documents(
            engine, "training_input", options.training_input, None, options, remembered=model.text_columns, spread=False
        )
    scored = _label_sample(engine, options, model, source)
    result = scored.result
    sample = scored.sample
    input_counts = [scored.row_counts]
    if not result.row_counts.used:
        raise InputError(f"There is nothing to report on. {account(input_counts)} Check --input and --where.")
    job.facts |= result.summary()
    job.facts["sample"] = {"rows": sample.size, "of": sample.total} if sample.partial else None

    survey = DistanceSurvey(engine, options, result.model, texts) if result.model.vote else None
    findings = _findings(job, options, saved, scored, survey, breakdown)

    with job.writing(target, input_counts) as draft, engine.progress.stage("Drawing"):
        if survey:
            survey.label_check.table.write(draft.place / "label_errors")
        draft.write_table("class_words", words.class_words(findings.words, result.model.classes.type))
        for name, content in report_files(findings).items():
            (draft.place / name).write(content)
    sampled = f" It is of a random {sample.size:,} of the {sample.total:,} rows (--sample)." if sample.partial else ""
    scores = [describe_scores(job.facts["metrics"])] if "metrics" in job.facts else []
    if findings.training_rows and not scores:
        scores = ["There are no scores, because every labelled row was in training."]
    return "\n".join([*scores, f"Wrote {target.place / PAGE}.{sampled}", account(input_counts)])
