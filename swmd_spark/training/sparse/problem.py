"""Set up the optimisation problem on analysed shards: the vocabulary, the classes, and the blocks of a fold."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.documents.targets import SINGLE_LABEL, LabelForm, Targets
from swmd_spark.engine.sharding import LocalShards, Shards
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.training.sparse.admm import ADMMState
from swmd_spark.training.sparse.block import ConsensusBlock, LabelledRows
from swmd_spark.training.sparse.corpus import FOLDS, AnalysedShard, CorpusCounts
from swmd_spark.training.sparse.features import inverse_frequencies, weigh
from swmd_spark.training.sparse.groups import Groups
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.vocabulary import check_weight_count


class NumberedShard(NamedTuple):
    """A corpus with the global number of each of its words (−1 outside the vocabulary) and of each document's class."""

    corpus: AnalysedShard
    numbers: I64
    classes: Targets


class FoldCounts(NamedTuple):
    words: F64  # (FOLDS, words): the documents that hold each word
    classes: F64  # (FOLDS, classes)
    rows: F64  # (FOLDS,)


@dataclass(frozen=True)
class Problem:
    """The training data, of which this process holds only arrays of the vocabulary's size."""

    shards: Shards[NumberedShard]
    words: list[str]
    classes: list[Hashable]
    counts: FoldCounts
    features: str
    shared: Groups  # groups that belong to no document
    pooling: csr_array  # (words, added features)
    form: LabelForm = SINGLE_LABEL

    @classmethod
    def number(cls, corpora: Shards[AnalysedShard], corpus_counts: CorpusCounts, settings: SparseSettings) -> "Problem":
        """Number the words and the classes in sorted order. Shared groups and added features come later."""
        labels: list[Any] = list(corpus_counts.labels)
        form = LabelForm.of(isinstance(labels[0], tuple))
        classes = sorted(set().union(*labels) if form.multilabel else labels)
        words = sorted(word for word, documents in corpus_counts.words.items() if documents >= settings.min_documents)
        option = option_name("min_documents")
        if not words:
            raise InputError(f"No word is in {settings.min_documents} training documents. Lower {option}.")
        check_weight_count(len(words), outputs_for(len(classes), form), f"Raise {option}, or merge classes.")
        shards, counts = corpora.map(partial(_number, words, classes, form))
        no_pooling = csr_array((len(words), 0))
        return cls(shards, words, classes, counts, settings.features, Groups.from_lists([]), no_pooling, form)

    def gathered(self) -> "Problem":
        """Return the same problem with its shards in this process."""
        return replace(self, shards=LocalShards(tuple(self.shards.total(lambda shard: [shard]))))

    def idf(self, fold: int | None = None) -> F64:
        """Return each word's idf, from the rows outside `fold`."""
        training = np.arange(FOLDS) != fold
        return inverse_frequencies(self.counts.words[training].sum(axis=0), self.counts.rows[training].sum())

    def start(self, fold: int | None = None) -> ADMMState:
        """Return ADMM's first state, with the rows of `fold` held out of the loss, the idf and the groups."""
        shape = (sum(self.pooling.shape) + 1, outputs_for(len(self.classes), self.form))
        blocks, _ = self.shards.map(partial(_block, self.features, self.idf(fold), self.pooling, fold, shape))
        return ADMMState.start(blocks, self.shared, shape)

    def word_weights(self, weights: F64) -> F64:
        """Return weights of shape (words, outputs). An added feature is a sum of words, so it folds into them."""
        return weights[: len(self.words)] + self.pooling @ weights[len(self.words) : -1]

    def model(self, weights: F64, fold: int | None = None) -> SparseModel:
        """Return the classifier that has the weights of a fit without `fold`."""
        intercepts = weights[-1]
        if len(intercepts) > 1 and not self.form.multilabel:
            intercepts = intercepts - intercepts.mean()  # softmax leaves their mean open
        word_weights = self.word_weights(weights)
        idf = self.idf(fold)
        return SparseModel(self.classes, self.words, self.features, idf, word_weights, intercepts, self.form.multilabel)


def outputs_for(classes: int, form: LabelForm = SINGLE_LABEL) -> int:
    """Two classes that exclude each other share one output."""
    return 1 if classes == 2 and not form.multilabel else classes


def _targets(labels: list[Any], classes: list[Hashable], form: LabelForm) -> Targets:
    numbers = {label: number for number, label in enumerate(classes)}
    if not form.multilabel:
        return np.array([numbers[label] for label in labels], np.int32)
    flags = np.zeros((len(labels), len(classes)), bool)
    for row, own in zip(flags, labels, strict=True):
        row[[numbers[label] for label in own]] = True
    return flags


def _number(
    words: list[str], classes: list[Hashable], form: LabelForm, corpus: AnalysedShard
) -> tuple[NumberedShard, FoldCounts]:
    word_numbers = {word: number for number, word in enumerate(words)}
    numbers = np.array([word_numbers.get(word, -1) for word in corpus.words], np.int64)
    labels = _targets(corpus.labels, classes, form)
    counts = FoldCounts(np.zeros((FOLDS, len(words))), np.zeros((FOLDS, len(classes))), np.zeros(FOLDS))
    for fold in range(FOLDS):
        rows = corpus.folds == fold
        counts.words[fold] = np.bincount(numbers[corpus.counts[rows].indices] + 1, minlength=len(words) + 1)[1:]
        counts.classes[fold] = form.indicators(labels[rows], len(classes)).sum(axis=0)
        counts.rows[fold] = rows.sum()
    return NumberedShard(corpus, numbers, labels), counts


def _block(
    kind: str, idf: F64, pooling: csr_array, fold: int | None, shape: tuple[int, int], shard: NumberedShard
) -> tuple[ConsensusBlock, int]:
    corpus, numbers, classes = shard
    known: Mask = (numbers >= 0) & (idf[numbers] > 0)
    columns = numbers[known]
    features = weigh(corpus.counts[:, known], kind, idf[columns])
    if pooling.shape[1]:
        features = hstack([features, features @ pooling[columns]], format="csr")
        columns = np.append(columns, len(idf) + np.arange(pooling.shape[1]))
    held = corpus.folds == fold
    groups = corpus.phrases.groups(np.where(known, np.cumsum(known) - 1, -1), ~held)
    training = LabelledRows(features[~held], classes[~held])
    held_out = LabelledRows(features[held], classes[held])
    return ConsensusBlock.start(columns, training, held_out, groups, shape), 0
