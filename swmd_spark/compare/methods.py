"""Every method by name: how it is trained, what it needs, and which others it shares work with."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from swmd_spark.compare import linear, neighbors, own_models
from swmd_spark.compare.contest import Contest, Material, Outcome, Predictor
from swmd_spark.compare.examples import Split
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.settings.compare import METRIC_LEARNERS
from swmd_spark.training.checkpoint import Checkpoint


class Method(NamedTuple):
    fit: Callable[[Contest], Predictor]
    family: str  # the methods of a family run in one task
    needs: str | None = None  # vectors, context (with vectors), encoder, parser or topics
    multilabel: bool = True  # whether it takes several labels a row


def _methods() -> Iterator[tuple[str, Method]]:
    """Yield the slowest first, which is the order in which they start."""
    yield "swmd", Method(partial(own_models.by_transport, method="swmd"), "swmd", "context")
    yield "blend", Method(own_models.by_blend, "swmd", "context")
    yield "wmd", Method(partial(own_models.by_transport, method="wmd"), "wmd", "vectors")
    yield "swcd", Method(partial(own_models.by_transport, method="swcd"), "swcd", "context")
    yield "swcd-centroids", Method(partial(own_models.by_centroids, learned=True), "swcd", "vectors")
    for name in reversed(own_models.SPARSE_METHODS):
        need = {"parse": "parser", "lda": "topics"}.get(name.partition("-")[0])
        yield name, Method(partial(own_models.by_word_weights, name=name), name.replace("features", "groups"), need)
    for name in ("msda", "lda", "lsi", "bm25", "tfidf", "bow"):
        need = "topics" if name == "lda" else None
        yield name, Method(partial(neighbors.by_representation, name=name), name, need)
        for metric in METRIC_LEARNERS:
            fit = partial(neighbors.by_learned_metric, name=name, metric=metric)
            yield f"{name}-{metric}", Method(fit, name, need, multilabel=False)
    yield "svm-bigrams", Method(linear.svm_with_bigrams, "svm-bigrams")
    yield "svm", Method(linear.svm, "svm")
    yield "wcd", Method(partial(own_models.by_centroids, learned=False), "wcd", "vectors")
    by_encodings = partial(neighbors.by_features, read=attrgetter("encodings"), norms=["l2"])
    yield "encoder-knn", Method(by_encodings, "encoder", "encoder")
    yield "encoder-logistic", Method(linear.logistic_on_encodings, "encoder", "encoder")
    yield "majority", Method(linear.most_frequent, "svm")


METHODS = dict(_methods())


def families(names: Sequence[str]) -> list[list[str]]:
    """Group some methods into tasks, in the order in which to start them."""
    grouped: dict[str, list[str]] = {}
    for name in filter(names.__contains__, METHODS):
        grouped.setdefault(METHODS[name].family, []).append(name)
    return list(grouped.values())


def run(material: Material, split: Split, names: Sequence[str]) -> dict[str, Outcome]:
    contest = Contest(material, split)
    return {name: contest.run(METHODS[name].fit) for name in names}


def run_all(
    engine: Engine, material: Material, splits: Sequence[Split], names: Sequence[str], checkpoint: Checkpoint
) -> dict[str, list[Outcome]]:
    """Return each method's outcome on each split. A task is a family on a split, and is checkpointed as it ends."""
    outcomes: dict[tuple[int, str], Outcome] = dict(checkpoint.get("outcomes") or {})
    tasks = [
        (number, left)
        for family in families(names)
        for number in range(len(splits))
        if (left := [name for name in family if (number, name) not in outcomes])
    ]
    with engine.progress.stage("Training and scoring") as update:
        shared = engine.share(material)
        calls = [partial(_run_shared, shared, splits[number], left) for number, left in tasks]
        with closing(engine.each(calls)) as finished:
            for task, result in finished:
                outcomes |= {(tasks[task][0], name): outcome for name, outcome in result.items()}
                checkpoint.put("outcomes", dict(outcomes))
                update(len(outcomes), len(splits) * len(names))
    return {name: [outcomes[number, name] for number in range(len(splits))] for name in names}


def _run_shared(material: Shared[Material], split: Split, names: list[str]) -> dict[str, Outcome]:
    return run(material.get(), split, names)
