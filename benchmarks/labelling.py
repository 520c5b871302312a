"""Labelling with default settings, beside a tuned SVM and the same sentence encoder with logistic regression.

A task is a corpus, `banking77-10` (ten rows a class) or `off-topic` (that, with 20 classes left out of training).
The caches of vectors are turned off, so that each method's time has all its encoding.

With --only-acceptance there are no peers, and only what a `max_error` accepts is measured. The task `few-classes` is
for that: four of banking77's classes, and a batch that also has its other classes and sentences of film reviews.
It trains on 30 rows a class, and `few-classes-all` on all their rows.
"""

import os
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.harness import arguments, print_header, print_row
from benchmarks.labelling_peers import fit_logistic, fit_svm
from swmd_spark.arrays import F32, F64, Mask
from swmd_spark.encoders.encoder import embed, find_files
from swmd_spark.engine.threads import usable_cores
from swmd_spark.local import GroupLassoClassifier, SupervisedWMD
from swmd_spark.settings.distance import DEFAULT_VECTORS

FEW = ("banking77-10", "off-topic")
CORPORA = (
    "banking77",
    "bbcsport",
    "twitter",
    "sst2",
    "r8",
    "classic4",
    "amazon4",
    "ohsumed10",
    "20news",
    "thucnews-zh",
)
MULTILINGUAL = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_ERROR = 0.05
UNSEEN_CLASSES = 20
FEW_CLASSES = 4
ROWS_A_CLASS = {"few-classes": 30, "few-classes-all": None}


class Answers(NamedTuple):
    predictions: np.ndarray
    confidences: F64 | None = None
    accepted: Mask | None = None
    novelty: F64 | None = None


def rows_of(data: Path, task: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Seed 0 takes the published ten rows a class, and any other draws them."""
    few = task in FEW
    random = np.random.default_rng(seed)
    table = pd.read_parquet(data / f"{'banking77' if few else task}.parquet")
    train, test = (table[table.split == name] for name in ("train", "test"))
    if few and seed:
        train = train.groupby("label").sample(10, random_state=seed)
    elif few:
        train = pd.read_parquet(data / "banking77-shot10.parquet")
    if task == "off-topic":
        train = train[~train.label.isin(random.permutation(sorted(set(train.label)))[:UNSEEN_CLASSES])]
    return train, test


def by_svm(train: pd.DataFrame, test: pd.DataFrame, by_characters: bool) -> Answers:
    return Answers(fit_svm(train.text, train.label, by_characters=by_characters).predict(test.text))


def by_encoder(train: pd.DataFrame, embeddings: F32, queries: F32) -> Answers:
    model = fit_logistic(embeddings, train.text, train.label)
    confidences = model.predict_proba(queries).max(axis=1)
    return Answers(model.predict(queries), confidences, novelty=-(queries @ embeddings.T).max(axis=1))


def by_model(model: SupervisedWMD, test: pd.DataFrame) -> Answers:
    found = model.predict_frame(test.text, max_error=MAX_ERROR)
    return Answers(*(found[name].to_numpy() for name in ("prediction", "confidence", "accepted", "novelty")))


def choices(summary: dict[str, Any]) -> dict[str, Any]:
    """Return what a training chose on its held-out rows."""
    chosen = {"λ": summary["context_weight"], "step": summary["convergence"].get("kept_step")}
    weights = {name: value for name, value in summary.get("blend", {}).items() if not name.startswith("held_out")}
    return chosen | summary["vote"] | {"shortlist": summary["shortlist"]} | weights


def calibration_gap(confidences: F64, right: Mask) -> float:
    """Return the mean gap between confidence and accuracy, over ten bins of equal width."""
    return np.abs(np.bincount((confidences * 10).astype(int).clip(max=9), confidences - right)).sum() / len(right)


def figures(found: Answers, truth: np.ndarray, seen: Mask) -> list[str]:
    right = (found.predictions == truth)[seen]
    cells = ["", "", ""]
    if found.confidences is not None:
        own = found.confidences[seen]
        draws = np.random.default_rng(0).random((200, len(own))) < own  # of a model that is perfectly calibrated
        by_chance = np.mean([calibration_gap(own, each) for each in draws])
        cells[0] = f"{100 * calibration_gap(own, right):.1f} ({100 * by_chance:.1f})"
    if found.accepted is not None and (taken := found.accepted[seen]).any():
        cells[1] = f"{100 * taken.mean():.1f} at {100 - 100 * right[taken].mean():.1f}"
    if found.novelty is not None and not seen.all():
        cells[2] = f"{roc_auc_score(~seen, found.novelty):.3f}"
    return [f"{100 - 100 * right.mean():.2f}", *cells]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def run(task: str, seed: int, train: pd.DataFrame, test: pd.DataFrame, vectors: str, options: Namespace) -> None:
    def report(method: str, found: Answers, seconds: float, notes: Any = "") -> None:
        cells = figures(found, test.label.to_numpy(), test.label.isin(train.label).to_numpy())
        print_row(task, seed, method, *cells, f"{seconds:.0f}", notes)

    for method in options.methods:
        model = SupervisedWMD(vectors=vectors, method=method, seed=seed)
        with warnings.catch_warnings(action="ignore"):
            seconds, _ = timed(partial(model.fit, train.text, train.label))
            report(method, by_model(model, test), seconds, choices(model.summary_))
    if options.no_peers:
        return
    seconds, found = timed(lambda: by_svm(train, test, task == "thucnews-zh"))
    report("SVM", found, seconds)
    encode = partial(embed, find_files(vectors.removeprefix("hf:")), threads=usable_cores())
    queries = encode(list(test.text))
    seconds, found = timed(lambda: by_encoder(train, encode(list(train.text)), queries))
    report("encoder", found, seconds)


def few_classes(data: Path, seed: int, rows_a_class: int | None) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Return training rows, and batches of on-topic and off-topic ones."""
    banking = pd.read_parquet(data / "banking77.parquet")
    chosen = banking.label.isin(np.random.default_rng(seed).permutation(sorted(set(banking.label)))[:FEW_CLASSES])
    train = banking[chosen & (banking.split == "train")]
    if rows_a_class:
        train = train.groupby("label").sample(rows_a_class, random_state=seed)
    on_topic = banking[chosen & (banking.split == "test")]
    return train, {
        "on-topic": on_topic,
        "other classes": banking[~chosen].sample(len(on_topic), random_state=seed),
        "film reviews": pd.read_parquet(data / "sst2.parquet").sample(len(on_topic), random_state=seed),
    }


def run_acceptance(
    task: str, seed: int, train: pd.DataFrame, batches: dict[str, pd.DataFrame], vectors: str, method: str
) -> None:
    """Print the share of each batch that is accepted, and the error among those rows."""
    model = (
        GroupLassoClassifier(seed=seed)
        if method == "sparse"
        else SupervisedWMD(vectors=vectors, method=method, seed=seed)
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(train.text, train.label)
        for name, batch in batches.items():
            found = model.predict_frame(batch.text, max_error=MAX_ERROR)
            wrong = found.prediction != batch.label
            error = f"{100 * wrong[found.accepted].mean():.1f}" if found.accepted.any() else ""
            print_row(
                task, seed, method, name, f"{100 * wrong.mean():.1f}", f"{100 * found.accepted.mean():.1f}", error
            )


def main() -> None:
    parser = arguments(__doc__, [*FEW, *CORPORA])
    parser.add_argument("--seeds", type=int, default=3, help="for the tasks whose training rows are drawn")
    parser.add_argument("--test-rows", type=int, help="score only the first so many, of rows in random order")
    parser.add_argument("--only-acceptance", action="store_true")
    parser.add_argument("--methods", nargs="+", default=["blend"], help="blend, swmd or, for --only-acceptance, sparse")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if options.only_acceptance:
        print_header("Task", "Seed", "Method", "Rows", "Error", "Accepted", "Error among them")
    elif ROWS_A_CLASS.keys() & options.corpora:
        parser.error("few-classes needs --only-acceptance")
    else:
        os.environ["SWMD_VECTOR_CACHE_MB"] = "0"
        print_header("Task", "Seed", "Method", "Error", "Gap", "Accepted", "Novelty AUC", "CPU s to train", "Chosen")
    for task in options.corpora:
        vectors = MULTILINGUAL if task == "thucnews-zh" else options.vectors or DEFAULT_VECTORS
        for seed in range(options.seeds if task in (*FEW, *ROWS_A_CLASS) else 1):
            if task in ROWS_A_CLASS:
                train, batches = few_classes(options.data, seed, ROWS_A_CLASS[task])
            else:
                train, test = rows_of(options.data, task, seed)
                batches = {"test": test[: options.test_rows]}
            if options.only_acceptance:
                for method in options.methods:
                    run_acceptance(task, seed, train, batches, vectors, method)
            else:
                run(task, seed, train, batches["test"], vectors, options)


if __name__ == "__main__":
    main()
