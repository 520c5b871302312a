"""What the commands that take --pairs share, and `swmd evaluate --pairs`."""

import numpy as np

from swmd_spark.app.job import Job
from swmd_spark.documents.row_counts import account
from swmd_spark.errors import InputError
from swmd_spark.kernels import warming
from swmd_spark.search.choosing import has_distance
from swmd_spark.search.distance import Distance
from swmd_spark.search.pair_tables import PairTable, read_pair_table
from swmd_spark.search.pairing import PreparedPairs, prepare_pairs
from swmd_spark.settings.commands import EvaluateOptions, PairsInput
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.storage.manifest import SavedFolder


def distance_for_pairs(job: Job, saved: SavedFolder, moved_vectors: str | None) -> Distance:
    if not has_distance(saved):
        raise InputError(
            f"--pairs asks how close documents are, and the {saved.kind.replace('_', ' ')} {saved.place} has no "
            "distance. Leave out --pairs, or give --model the output of `swmd train`."
        )
    return Distance.read(saved).reopened(job.engine, "model", moved_vectors)


def prepare_listed(job: Job, options: PairsInput, distance: Distance, table: PairTable | None = None) -> PreparedPairs:
    """Read --pairs, unless its `table` is given, and --input."""
    table = table or read_pair_table(job.engine, options)
    if table.has_texts and options.input:
        raise InputError("--pairs has its own texts, in left_text and right_text. Leave out --input.")
    return prepare_pairs(job.engine, distance, table, job.read_input(options) if options.input else None)


def describe_metrics(metrics: dict[str, float | None]) -> str:
    names = {"spearman": "Spearman", "auc": "AUC", "precision": "Precision", "recall": "Recall", "f1": "F1"}
    shown = {names[name]: value for name, value in metrics.items() if name in names}
    return " ".join(f"{name}: {'undefined' if value is None else f'{value:.4f}'}." for name, value in shown.items())


def evaluate_pairs(job: Job, options: EvaluateOptions, saved: SavedFolder) -> str:
    from swmd_spark.training.pairs import scores

    warming.prepare("exact")
    engine = job.engine
    target = job.target()
    distance = distance_for_pairs(job, saved, options.moved_vectors)
    if not (table := read_pair_table(engine, options, targets=True)).has_targets:
        raise InputError("--pairs has no label or score to evaluate by. Add one, or use `swmd distances`.")
    distance, pairs, _, input_counts = prepare_listed(job, options, distance, table)
    if not pairs.count:
        raise InputError(f"No pair is left to score. {account(input_counts[-1:])} Check --pairs.")
    with job.writing(target, input_counts) as draft, engine.stage("Solving pairs"):
        rows = distance.distances(engine, pairs, SolverSettings()).cache()
        distances, targets = map(np.asarray, rows.select("distance", "target").collect().columns)
        metrics = scores.metrics(distances, targets, table.scored, saved.details.get("threshold"))
        job.facts |= {"pairs": pairs.count, "exact": True, "metrics": metrics}
        named = {"score" if table.scored else "label": "target"}
        rows.select("left_id", "right_id", "distance", **named).write(draft.place / "distances")
    wrote = f"Wrote {pairs.count:,} distances to {target.place / 'distances'}."
    return "\n".join([describe_metrics(metrics), wrote, account(input_counts)])
