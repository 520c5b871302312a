"""`swmd compare`"""

import hashlib
from collections.abc import Callable

import numpy as np

from swmd_spark import __version__
from swmd_spark.app.job import Job
from swmd_spark.compare import results
from swmd_spark.compare.examples import Split, random_split
from swmd_spark.compare.gathering import Gathered, gather
from swmd_spark.compare.methods import METHODS, run_all
from swmd_spark.compare.standings import judge
from swmd_spark.documents.row_counts import account
from swmd_spark.documents.targets import LabelForm
from swmd_spark.encoders.encoder import find_files
from swmd_spark.errors import InputError
from swmd_spark.settings.compare import CompareOptions
from swmd_spark.training.checkpoint_folder import SavedCheckpoint, remove_checkpoints
from swmd_spark.training.sparse.parser import load_parser
from swmd_spark.training.sparse.topics import load_sampler
from swmd_spark.training.tuning import load_optuna


def compare(job: Job, options: CompareOptions) -> str:
    target = job.target()
    names = _available(job, options)
    gathered = gather(job.engine, options, {METHODS[name].needs for name in names})
    splits = _splits(gathered, options)
    if LabelForm.of_targets(gathered.material.rows.labels).multilabel:
        names = _multilabel_methods(job, names)

    checkpoint = SavedCheckpoint(job.engine, target.place, options, lambda: _run_key(gathered, splits, options))
    outcomes = run_all(job.engine, gathered.material, splits, names, checkpoint)
    standings, scores = judge(outcomes, splits, gathered.material.rows.labels, gathered.rejected_labels)

    job.facts |= {"best": standings[0].method, "methods": names, "splits": len(splits), "resumed": checkpoint.resumed}
    with job.writing(target, gathered.input_counts) as draft, job.engine.progress.stage("Writing results"):
        prepared = {name: gathered.seconds.get(METHODS[name].needs or "", 0.0) for name in names}
        results.write(draft, standings, scores, prepared)
        draft.write_table("predictions", results.predictions(gathered, splits, outcomes))
    remove_checkpoints(target.place)
    wrote = f"Wrote results/, predictions/ and {results.CHART} to {target.place}."
    return "\n".join([results.table(standings, len(splits)), wrote, account(gathered.input_counts)])


def _available(job: Job, options: CompareOptions) -> list[str]:
    """Return the methods to run. One that lacks what it needs is refused if it was named, and skipped if in a set."""
    load_optuna()
    checks: dict[str, Callable[[], object]] = {
        "topics": load_sampler,
        "parser": lambda: options.tree_column or load_parser(options.parser),
        "encoder": lambda: find_files(options.encoder.removeprefix("hf:")),
    }
    skipped: dict[str, str] = {}
    for need, check in checks.items():
        names = [name for name in options.method_names if METHODS[name].needs == need]
        try:
            if names:
                check()
        except InputError as error:
            if named := [name for name in names if name in options.named_methods]:
                raise InputError(f"The method {named[0]} cannot run. {error}") from None
            job.engine.progress.warn(f"Skipping {', '.join(names)}. {error}")
            skipped |= dict.fromkeys(names, str(error))
    job.facts["skipped"] = skipped
    return [name for name in options.method_names if name not in skipped]


def _multilabel_methods(job: Job, names: list[str]) -> list[str]:
    others = [name for name in names if not METHODS[name].multilabel]
    why = "Metric learners need one label a row."
    if others == names:
        raise InputError(f"The method {names[0]} cannot run. {why} Choose other --methods.")
    if others:
        job.engine.progress.warn(f"Skipping {', '.join(others)}. {why}")
        job.facts["skipped"] |= dict.fromkeys(others, why)
    return [name for name in names if name not in others]


def _splits(gathered: Gathered, options: CompareOptions) -> list[Split]:
    rows = gathered.material.rows
    if not options.random_splits:
        return [Split(*np.split(np.arange(len(rows)), [gathered.input_counts[0].used]))]
    splits = [random_split(rows, options.test_share, (options.seed, 1 + n)) for n in range(options.random_splits)]
    if any(not len(test) or len(np.unique(rows.labels[train])) < 2 for train, test in splits):
        raise InputError(
            f"{len(rows):,} rows are too few to test {options.test_share:.0%} of each class and train on the rest. "
            "Give more rows, another --test-share, or --test without --splits."
        )
    return splits


def _run_key(gathered: Gathered, splits: list[Split], options: CompareOptions) -> str:
    """Hash all that decides an outcome. A resumed run may list other methods, since each is kept by name."""
    material = gathered.material
    sources = material.lexicon and material.lexicon.fingerprint, options.encoder, options.tree_column
    context = material.context and (material.context.identity(), material.context_weights)
    digest = hashlib.sha256(repr((__version__, material.settings, material.rules.stored(), sources, context)).encode())
    for array in (material.rows.labels, gathered.text_hashes, *(rows for split in splits for rows in split)):
        digest.update(array.tobytes() + b"|")
    return digest.hexdigest()[:24]
