"""What makes the S-WMD steps pay: vary one setting at a time, and score on a quarter of the training rows.

The test split is never read. Each cell is the Brier score and the error, in percent, under the best vote.
"""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Corpus, arguments, load_corpus, print_header, print_row
from swmd_spark.engine.sharding import in_process
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.distance.fold import LearningTask
from swmd_spark.training.distance.shard import LabelledShard
from swmd_spark.training.distance.trainer import learn
from swmd_spark.training.folds import Folds
from swmd_spark.training.scores import brier_score
from swmd_spark.training.voting import MOST_VOTERS, choose_vote
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import nearest

VARIANTS = {
    "start alone": {"method": "swcd"},
    "defaults": {},
    "paper's optimiser": {"optimizer": "sgd", "projection_rate": 1.0, "weight_rate": 10.0, "temperature": 1.0},
    "no word weights": {"weight_rate": 0.0},
    "no projection steps": {"projection_rate": 0.0},
    "projection rate ÷ 4": {"projection_rate": TrainingSettings.projection_rate / 4},
    "temperature 10": {"temperature": 10.0},
    "50 candidates": {"candidates": 50},
    "twice the steps": {"steps": 2 * TrainingSettings.steps},
}


def score(corpus: Corpus, settings: TrainingSettings, pool: ThreadPoolExecutor) -> str:
    documents, labels, keys = corpus.train
    scored = np.flatnonzero(keys % 4 == 0)
    fitted = np.flatnonzero(keys % 4)
    vectors = corpus.lexicon.vectors
    classes = labels.max() + 1
    folds = Folds.of(len(fitted), settings).of_keys(keys[fitted])
    shard = LabelledShard(documents.take(fitted), labels[fitted], folds, vectors)
    learned = learn(in_process({0: shard}, pool), [0], LearningTask(len(vectors), classes), settings, Progress())
    metric = Metric.learned(vectors, learned.fit.parameters)
    queries = documents.take(scored)
    references = documents.take(fitted)
    near = nearest(metric, queries, references, SearchSettings(k=MOST_VOTERS))
    distances = near.distance.reshape(len(queries), -1)
    found = near.neighbor.reshape(len(queries), -1)
    voters = labels[fitted][found]
    truth = labels[scored]
    probabilities = choose_vote(distances, voters, truth, classes, None).probabilities(distances, voters, classes)
    error = np.mean(probabilities.argmax(axis=1) != truth)
    return f"{100 * brier_score(probabilities, truth):.1f} / {100 * error:.1f}"


def main() -> None:
    parser = arguments(__doc__, ["ohsumed10", "amazon4", "twitter"])
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    options = parser.parse_args()
    corpora = [load_corpus(options.data, name, options.vectors) for name in options.corpora]
    print_header("Variant", *options.corpora)
    with threadpool_limits(1), ThreadPoolExecutor() as pool:
        for name in options.variants:
            settings = dataclasses.replace(TrainingSettings(method="swmd", patience=0), **VARIANTS[name])
            print_row(name, *(score(corpus, settings, pool) for corpus in corpora))


if __name__ == "__main__":
    main()
