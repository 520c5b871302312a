"""The words that matter most to a model, and the sentences that a sparse one keeps."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64
from swmd_spark.report.findings import HeavyWord, Sentences
from swmd_spark.text.contents import Content, as_text
from swmd_spark.text.lexicon import TextRules
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.sparse.phrases import sentence_parts
from swmd_spark.transport.metric import Metric

_CLOUD_WORDS = 100
_CLASS_WORDS = 10
_GROUPS = 6
_SHORTEST = 8  # a shorter sentence is ranked as if it had this many words, or single words would lead


def is_weighted(metric: Metric) -> bool:
    return metric.weights is not None and bool(np.ptp(metric.weights))


def heaviest_of_distance(metric: Metric, words: Sequence[str], uses: pa.Table) -> list[HeavyWord]:
    """Rank the words of `surveying.word_uses` by weight, and equal ones by how well they mark their class.

    That is the class's documents with the word × their share of all with it × its squared distance from the mean word.
    """
    numbers, own, documents = (uses[name].to_numpy() for name in ("word_id", "own_documents", "documents"))
    points = metric.points[numbers]
    points -= (documents / documents.sum()).astype(np.float32) @ points
    marks = own * (own / documents) * np.einsum("ij,ij->i", points, points)
    weights = np.ones(len(numbers)) if metric.weights is None else metric.weights[numbers]
    sizes = weights if is_weighted(metric) else np.sqrt(marks)
    top = np.lexsort((-marks, -weights))[:_CLOUD_WORDS]
    return [
        HeavyWord(words[row["word_id"]], row["label"], weights[at], sizes[at], row["uses"], row["own_uses"])
        for at, row in zip(top, uses.take(top).to_pylist(), strict=True)
    ]


def heaviest_of_sparse(model: SparseModel) -> tuple[list[HeavyWord], dict[Any, list[HeavyWord]]]:
    """Return the words with the largest weights for any class, and for each. Of two classes, the first has −weight."""
    weights = np.hstack([-model.weights, model.weights]) if model.weights.shape[1] == 1 else model.weights

    def top(values: F64, classes: I64, count: int) -> list[HeavyWord]:
        best = np.argsort(-values, kind="stable")[:count]
        return [
            HeavyWord(model.words[at], model.classes[classes[at]], values[at], values[at])
            for at in best
            if values[at] > 0
        ]

    by_class = {
        label: top(weights[:, number], np.full(len(weights), number), _CLASS_WORDS)
        for number, label in enumerate(model.classes)
    }
    return top(weights.max(axis=1), weights.argmax(axis=1), _CLOUD_WORDS), by_class


def sentences_as_groups(model: SparseModel, rules: TextRules, contents: Iterable[Content], language: str) -> Sentences:
    """Judge sentences as training does its groups: by ‖w_g‖₂ / √|g| over their known words, if they have any."""
    parts = [part for content in contents for part in sentence_parts(content, language)]
    members = model.count(map(rules.bag, parts)).sign()
    sizes = members.sum(axis=1)
    squares = members @ np.square(model.weights).sum(axis=1)
    dropped = np.flatnonzero((sizes > 0) & (squares == 0))
    ranked = np.argsort(-squares / np.maximum(sizes, _SHORTEST), kind="stable")

    def texts(order: I64) -> list[str]:
        return list(dict.fromkeys(as_text(parts[at]) for at in order))[:_GROUPS]

    longest = dropped[np.argsort(-sizes[dropped], kind="stable")]
    return Sentences(int(np.count_nonzero(sizes)), len(dropped), texts(ranked[squares[ranked] > 0]), texts(longest))
