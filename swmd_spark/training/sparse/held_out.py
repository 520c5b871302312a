"""The held-out rows of a sparse classifier, with the models that were fitted without them."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64
from swmd_spark.documents.targets import Targets
from swmd_spark.training.sparse.corpus import KEY_LIMIT
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.sparse.problem import NumberedShard, Problem

_MOST_ROWS = 5000  # in all the folds, about; of a large corpus they are a sample


class HeldOutFold(NamedTuple):
    model: SparseModel  # fitted without the fold. Words that only the fold has have an idf of 0.
    bags: list[tuple[list[str], list[int]]]  # all the words of each row, in the vocabulary or not, and their counts
    truth: Targets
    groups: I64  # equal for near copies


class _HeldOutRow(NamedTuple):
    key: int
    fold: int
    words: list[str]
    counts: list[int]
    target: Targets
    group: int


def held_out_folds(problem: Problem, fold_weights: Mapping[int, F64]) -> list[HeldOutFold]:
    """Bring the rows of some folds to this process, in an order that does not depend on the shards."""
    if not fold_weights:
        return []
    folds = list(fold_weights)
    share = min(1.0, _MOST_ROWS / problem.counts.rows[folds].sum())
    rows = problem.shards.total(partial(_sample, folds, int(share * KEY_LIMIT) - 1))
    rows.sort(key=lambda row: row.key)
    held_out = []
    for fold, weights in fold_weights.items():
        if own := [row for row in rows if row.fold == fold]:
            bags = [(row.words, row.counts) for row in own]
            truth = np.array([row.target for row in own])
            groups = np.array([row.group for row in own])
            held_out.append(HeldOutFold(problem.model(weights, fold), bags, truth, groups))
    return held_out


def _sample(folds: list[int], highest_key: int, shard: NumberedShard) -> list[_HeldOutRow]:
    corpus = shard.corpus
    sample = []
    for row in np.flatnonzero(np.isin(corpus.folds, folds) & (corpus.keys <= highest_key)):
        entries = slice(corpus.counts.indptr[row], corpus.counts.indptr[row + 1])
        words = [corpus.words[number] for number in corpus.counts.indices[entries].tolist()]
        counts = corpus.counts.data[entries].astype(np.int64).tolist()
        key = int(corpus.keys[row])
        group = int(corpus.copy_groups[row])
        sample.append(_HeldOutRow(key, int(corpus.folds[row]), words, counts, shard.classes[row], group))
    return sample
