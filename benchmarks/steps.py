"""What makes the S-WMD steps pay: vary one setting at a time, and score on a quarter of the training rows.

The test split is never read. Each cell is the Brier score and the error, in percent, under the best vote.
"""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Corpus, arguments, load_corpus, print_header, print_row
from swmd_spark.core.learning.shard import Shard, in_process
from swmd_spark.core.learning.splitting import is_held_out
from swmd_spark.core.learning.trainer import learn
from swmd_spark.core.metric import Metric
from swmd_spark.core.search import nearest
from swmd_spark.core.voting import MOST_VOTERS, choose_vote
from swmd_spark.progress import Progress
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.settings.training import TrainingSettings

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
    scored, fitted = np.flatnonzero(keys % 4 == 0), np.flatnonzero(keys % 4)
    vectors, classes = corpus.lexicon.vectors, labels.max() + 1
    shard = Shard(documents.take(fitted), labels[fitted], is_held_out(keys[fitted], len(fitted), settings), vectors)
    metric = Metric.learned(
        vectors, learn(in_process({0: shard}, pool), [0], len(vectors), settings, Progress()).parameters
    )
    references, wanted = documents.take(fitted), SearchSettings(k=MOST_VOTERS)
    parts = list(
        pool.map(lambda rows: nearest(metric, documents.take(rows), references, wanted), np.array_split(scored, 2))
    )
    distances = np.concatenate([part.distance for part in parts]).reshape(-1, MOST_VOTERS)
    voters = labels[fitted][np.concatenate([part.neighbor for part in parts])].reshape(distances.shape)
    vote, error = choose_vote(distances, voters, labels[scored], classes, None)
    misses = vote.probabilities(distances, voters, classes) - np.eye(classes)[labels[scored]]
    return f"{100 * np.square(misses).sum(axis=1).mean():.1f} / {100 * error:.1f}"


def main() -> None:
    parser = arguments(__doc__, ["ohsumed10", "amazon4", "twitter"])
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    options = parser.parse_args()
    corpora = [load_corpus(options.data, name, options.vectors) for name in options.corpora]
    print_header("Variant", *options.corpora)
    with threadpool_limits(1), ThreadPoolExecutor() as pool:
        for name in options.variants:
            settings = dataclasses.replace(TrainingSettings(patience=0), **VARIANTS[name])
            print_row(name, *(score(corpus, settings, pool) for corpus in corpora))


if __name__ == "__main__":
    main()
