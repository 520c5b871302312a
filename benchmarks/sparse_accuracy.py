"""Test accuracy of each penalty, and the percentage of words that it keeps, with strengths tuned on training rows."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.harness import print_header, print_row
from benchmarks.sparse_data import PAIRS, read_documents
from swmd_spark.compare.own_models import SPARSE_METHODS
from swmd_spark.engine.sharding import LocalShards
from swmd_spark.progress import Progress
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse.corpus import AnalysedShard
from swmd_spark.training.sparse.training import Supplied, train

METHODS = {name: options for name, options in SPARSE_METHODS.items() if "add_features" not in options}
METHODS["small"] = {"groups": "sentence", "keep_words": 0.05}


def measure(data: Path, name: str, settings: SparseSettings) -> str:
    training = read_documents(data, name, "train", settings.parser if settings.groups == "parse" else None)
    test, corpus = read_documents(data, name, "test"), LocalShards((AnalysedShard.analyse(training, settings, seed=0),))
    model = train(corpus, settings, Supplied(), 0, Progress()).model
    chosen = model.probabilities(model.count((row.words, row.counts) for row in test)).argmax(axis=1)
    accuracy = np.mean([model.classes[number] == row.label for number, row in zip(chosen, test, strict=True)])
    return f"{100 * accuracy:.1f} ({100 * model.words_kept / len(model.words):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", default=[*PAIRS, "sst2", "polarity2"])
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    for name in ("features", "parser"):
        parser.add_argument(f"--{name}", default=getattr(SparseSettings, name))
    options = parser.parse_args()
    print_header("Penalty", *options.corpora)
    for method in options.methods:
        settings = SparseSettings(features=options.features, parser=options.parser, **METHODS[method])
        print_row(f"`{method}`", *(measure(options.data, name, settings) for name in options.corpora))


if __name__ == "__main__":
    main()
