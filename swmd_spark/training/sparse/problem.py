"""Set up the optimisation problem on analysed shards: the vocabulary, the classes, and the blocks of a fold."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.documents.targets import Targets, flags_of
from swmd_spark.engine.sharding import LocalShards, Shards
from swmd_spark.errors import InputError
from swmd_spark.settings.limits import MOST_WEIGHTS
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse.admm import State
from swmd_spark.training.sparse.block import Block, Rows
from swmd_spark.training.sparse.corpus import Census, Corpus
from swmd_spark.training.sparse.features import inverse_frequencies, weigh
from swmd_spark.training.sparse.groups import Groups
from swmd_spark.training.sparse.loss import outputs_for

FOLDS = 5


class Numbered(NamedTuple):
    """A corpus with the global number of each of its words (−1 outside the vocabulary) and of each document's class."""

    corpus: Corpus
    numbers: I64
    classes: Targets


class FoldCounts(NamedTuple):
    words: F64  # (FOLDS, words): the documents that hold each word
    classes: F64  # (FOLDS, classes)
    rows: F64  # (FOLDS,)


@dataclass(frozen=True)
class Problem:
    """The training data, of which this process holds only arrays of the vocabulary's size."""

    shards: Shards[Numbered]
    words: list[str]
    classes: list[Hashable]
    counts: FoldCounts
    features: str
    shared: Groups  # groups that belong to no document
    pooling: csr_array  # (words, added features)
    several: bool = False  # labels a row

    @classmethod
    def number(cls, corpora: Shards[Corpus], census: Census, settings: SparseSettings) -> "Problem":
        """Number the words and the classes in sorted order. Shared groups and added features come later."""
        labels: list[Any] = list(census.labels)
        several = isinstance(labels[0], tuple)
        classes = sorted(set().union(*labels) if several else labels)
        words = sorted(word for word, documents in census.words.items() if documents >= settings.min_documents)
        if not words:
            raise InputError(f"No word is in {settings.min_documents} training documents. Lower --min-documents.")
        if len(words) * outputs_for(len(classes), several) > MOST_WEIGHTS:
            raise InputError(
                f"{len(words):,} words and {len(classes):,} classes need more than {MOST_WEIGHTS:,} weights, which is "
                "the limit. Raise --min-documents, or merge classes."
            )
        shards, counts = corpora.map(partial(_number, words, classes, several))
        return cls(
            shards,
            words,
            classes,
            counts,
            settings.features,
            Groups.from_lists([]),
            csr_array((len(words), 0)),
            several,
        )

    def gathered(self) -> "Problem":
        """Return the same problem with its shards in this process."""
        return replace(self, shards=LocalShards(tuple(self.shards.total(lambda shard: [shard]))))

    def idf(self, fold: int | None = None) -> F64:
        """Return each word's idf, from the rows outside `fold`."""
        training = np.arange(FOLDS) != fold
        return inverse_frequencies(self.counts.words[training].sum(axis=0), self.counts.rows[training].sum())

    def start(self, fold: int | None = None) -> State:
        """Return ADMM's first state, with the rows of `fold` held out of the loss, the idf and the groups."""
        shape = (sum(self.pooling.shape) + 1, outputs_for(len(self.classes), self.several))
        blocks, _ = self.shards.map(partial(_block, self.features, self.idf(fold), self.pooling, fold, shape))
        return State.start(blocks, self.shared, shape)

    def word_weights(self, weights: F64) -> F64:
        """Return weights of shape (words, outputs). An added feature is a sum of words, so it folds into them."""
        return weights[: len(self.words)] + self.pooling @ weights[len(self.words) : -1]


def _targets(labels: list[Any], classes: list[Hashable], several: bool) -> Targets:
    numbers = {label: number for number, label in enumerate(classes)}
    if not several:
        return np.array([numbers[label] for label in labels], np.int32)
    flags = np.zeros((len(labels), len(classes)), bool)
    for row, own in zip(flags, labels, strict=True):
        row[[numbers[label] for label in own]] = True
    return flags


def _number(words: list[str], classes: list[Hashable], several: bool, corpus: Corpus) -> tuple[Numbered, FoldCounts]:
    word_numbers = {word: number for number, word in enumerate(words)}
    numbers = np.array([word_numbers.get(word, -1) for word in corpus.words], np.int64)
    labels = _targets(corpus.labels, classes, several)
    counts = FoldCounts(np.zeros((FOLDS, len(words))), np.zeros((FOLDS, len(classes))), np.zeros(FOLDS))
    for fold in range(FOLDS):
        rows = corpus.keys % FOLDS == fold
        counts.words[fold] = np.bincount(numbers[corpus.counts[rows].indices] + 1, minlength=len(words) + 1)[1:]
        counts.classes[fold], counts.rows[fold] = flags_of(labels[rows], len(classes)).sum(axis=0), rows.sum()
    return Numbered(corpus, numbers, labels), counts


def _block(
    kind: str, idf: F64, pooling: csr_array, fold: int | None, shape: tuple[int, int], shard: Numbered
) -> tuple[Block, int]:
    corpus, numbers, classes = shard
    known: Mask = (numbers >= 0) & (idf[numbers] > 0)
    columns = numbers[known]
    features = weigh(corpus.counts[:, known], kind, idf[columns])
    if pooling.shape[1]:
        features = hstack([features, features @ pooling[columns]], format="csr")
        columns = np.append(columns, len(idf) + np.arange(pooling.shape[1]))
    held = corpus.keys % FOLDS == fold
    groups = corpus.phrases.groups(np.where(known, np.cumsum(known) - 1, -1), ~held)
    training, held_out = Rows(features[~held], classes[~held]), Rows(features[held], classes[held])
    return Block.start(columns, training, held_out, groups, shape), 0
