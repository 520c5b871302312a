"""Test accuracy and size of each penalty, with strengths tuned on training rows.

python -m benchmarks.sparse_accuracy DATA_FOLDER [--corpora NAME ...] [--methods NAME ...] [--parser PIPELINE]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sparse_data import PAIRS, read_documents
from swmd_spark.core.sparse import brown, topics
from swmd_spark.core.sparse.corpus import Corpus, Document
from swmd_spark.core.sparse.problem import Problem
from swmd_spark.core.sparse.shards import LocalShards
from swmd_spark.core.sparse.training import Supplied, train
from swmd_spark.progress import Progress
from swmd_spark.settings.sparse import SparseSettings

METHODS: dict[str, dict[str, Any]] = {
    "lasso": {"groups": "none", "l2": 0},
    "ridge": {"groups": "none", "l1": 0},
    "elastic-net": {"groups": "none"},
    "sentence": {"groups": "sentence"},
    "sentence-small": {"groups": "sentence", "keep_words": 0.05},
    "parse": {"groups": "parse"},
    "brown": {"groups": "brown"},
    "lda": {"groups": "lda"},
}


def learn_once(corpus: Corpus, settings: SparseSettings) -> tuple[SparseSettings, Supplied]:
    """Learn the clusters or topics ahead of training, so that both kinds of feature share them."""
    problem = Problem.number(LocalShards((corpus,)), corpus.census(), settings)
    if settings.groups == "brown":
        paths = brown.learn_paths(problem, settings.brown_clusters)
        return settings, Supplied(paths={problem.words[word]: path for word, path in paths.items()})
    if settings.groups == "lda":
        groups = [[problem.words[word] for word in top] for top in topics.learn_topics(problem, settings.topics, 0)]
        return replace(settings, groups="none"), Supplied(groups=groups)
    return settings, Supplied()


def measure(data: Path, name: str, test: list[Document], settings: SparseSettings) -> Iterator[str]:
    began = time.perf_counter()
    training = read_documents(data, name, "train", settings.parser if settings.groups == "parse" else None)
    corpus = Corpus.analyse(training, settings, seed=0)
    settings, supplied = learn_once(corpus, settings)
    prepared = time.perf_counter() - began
    for features in ("log-tfidf", "counts"):
        began = time.perf_counter()
        trained = train(LocalShards((corpus,)), replace(settings, features=features), supplied, 0, Progress())
        seconds, model = time.perf_counter() - began, trained.model
        chosen = model.probabilities(model.count((row.words, row.counts) for row in test)).argmax(axis=1)
        accuracy = np.mean([model.classes[number] == row.label for number, row in zip(chosen, test, strict=True)])
        strengths = " ".join(f"{value:.2g}" for value in trained.strengths)
        size = model.words_kept / len(model.words)
        yield f"{features} | {accuracy:.2%} | {size:.1%} | {strengths} | {prepared:.1f} | {seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", default=[*PAIRS, "sst2", "polarity2"])
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--parser", default="en_core_web_sm")
    arguments = parser.parse_args()
    print("corpus | method | features | accuracy | words kept | l1 l2 group | s to make groups | s to tune and fit")
    for name in arguments.corpora:
        training, test = (read_documents(arguments.data, name, split) for split in ("train", "test"))
        ((frequent, _),) = Counter(row.label for row in training).most_common(1)
        print(f"{name} | most-frequent | | {np.mean([row.label == frequent for row in test]):.2%}")
        for method in arguments.methods:
            for line in measure(arguments.data, name, test, SparseSettings(parser=arguments.parser, **METHODS[method])):
                print(f"{name} | {method} | {line}", flush=True)


if __name__ == "__main__":
    main()
