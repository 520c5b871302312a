"""The top words of LDA topics, from tomotopy's collapsed Gibbs sampler."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from swmd_spark.arrays import I64, Mask
from swmd_spark.errors import InputError
from swmd_spark.progress import Update, no_update
from swmd_spark.text.stop_words import function_words
from swmd_spark.training.sparse.corpus import KEY_LIMIT
from swmd_spark.training.sparse.problem import NumberedShard, Problem

TOP_WORDS = 10
SWEEPS = 100
# Topics are learned in one process, from a sample of documents with about this many distinct words between them.
SAMPLE_ENTRIES = 500_000


def load_sampler() -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            import tomotopy
    except ImportError:
        raise InputError("LDA topics need the extra 'lda'. Install it with: pip install \".[lda]\"") from None
    return tomotopy


def learn_topics(problem: Problem, topics: int, seed: int, update: Update = no_update) -> list[list[int]]:
    """Return the numbers of each topic's most frequent words: ten, or as many as the topic has."""
    usable = np.array([word.lower() not in function_words() for word in problem.words])  # they would head every topic
    share = min(1.0, SAMPLE_ENTRIES / max(problem.counts.words[:, usable].sum(), 1))
    sample = problem.shards.total(partial(_sample, usable, int(share * KEY_LIMIT) - 1))
    if not sample:
        return []
    model = load_sampler().LDAModel(k=topics, seed=seed)
    for _, words in sorted(sample, key=lambda document: (document[0], document[1].tobytes())):
        model.add_doc(words.astype(str).tolist())
    # More workers would make the result differ from run to run.
    model.train(SWEEPS, workers=1, callback=lambda _, done, total: update(done, total))
    return _top_words(model, topics)


def _sample(usable: Mask, highest_key: int, shard: NumberedShard) -> list[tuple[int, I64]]:
    counts = shard.corpus.counts
    sample = []
    for row in np.flatnonzero(shard.corpus.keys <= highest_key):
        entries = slice(counts.indptr[row], counts.indptr[row + 1])
        words = np.repeat(shard.numbers[counts.indices[entries]], counts.data[entries].astype(np.int64))
        words = words[(words >= 0) & usable[words]]
        if len(words):
            sample.append((int(shard.corpus.keys[row]), np.sort(words)))
    return sample


def _top_words(model: Any, topics: int) -> list[list[int]]:
    numbers = np.array(list(model.used_vocabs), np.int64)
    found = []
    for topic in range(topics):
        counts = model.get_topic_word_dist(topic, normalize=False)  # each with a prior of less than 1 added
        top = np.argsort(-counts, kind="stable")[:TOP_WORDS]
        found.append(numbers[top[counts[top] >= 1]].tolist())
    return found
