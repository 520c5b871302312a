"""The words that contribute most to each class, and the sentences that a sparse model keeps.

A word contributes (its mean feature in the class's rows − its mean feature in all rows) × its weight for the class.
So neither a rare word with a large weight leads, nor a common one that every class uses.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, I64
from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.columns import DOUBLE, INT, TEXT, positions
from swmd_spark.documents.sampling import at_random
from swmd_spark.documents.targets import exploded
from swmd_spark.engine.rows import Rows
from swmd_spark.report.findings import HeavyWord, Sentences, WordRanking
from swmd_spark.text.contents import Content, as_text, contents_of
from swmd_spark.text.lexicon import TEXT_RULES, TextRules
from swmd_spark.text.stop_words import of_language
from swmd_spark.training.logistic_loss import by_class
from swmd_spark.training.sparse.features import weigh
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.sparse.phrases import sentence_parts
from swmd_spark.transport.documents import Documents

_SAMPLED_ROWS = 5000
_CLOUD_WORDS = 100
_CLASS_WORDS = 10
_GROUPS = 6
_SHORTEST = 8  # a shorter sentence is ranked as if it had this many words, or single words would lead

# From a class's number, the numbers of its words and their mean features, to those words' weights for it
_Weigher = Callable[[int, I64, F64], F64]


def rank_for_linear(linear: LinearClassifier, rows: Rows, seed: int) -> WordRanking:
    """Rank by what words add to the margin of the class that each of some labelled `rows` was given."""
    model = linear.weights
    sample = at_random(rows.select("id", "prediction", "content"), _SAMPLED_ROWS, seed)
    counts = model.count(map(linear.rules.capped_bag, contents_of(sample["content"])))
    features = weigh(counts, model.features, model.idf)
    weights = by_class(model.weights, model.form)
    if not model.form.multilabel:  # a softmax ignores what all classes share
        weights = weights - weights.mean(axis=1, keepdims=True)
    return _rank(model.words, features, sample["prediction"], linear.classes, lambda at, own, _: weights[own, at])


def rank_for_distance(vote: KNNClassifier, training: Rows, seed: int) -> WordRanking:
    """Rank by how far words move a class's centroid μ_c from the centroid μ of all the `training` documents.

    A word's feature is its mass, and its weight is (x − μ) · (μ_c − μ). The contributions sum to ‖μ_c − μ‖².
    """
    metric = vote.distance.metric
    sample = at_random(training.select("id", "label", "word_ids", "counts"), _SAMPLED_ROWS, seed)
    bags = Documents.from_table(sample).bags(metric.weights)
    masses = csr_array((bags.mass, bags.words, bags.starts), shape=(len(sample), len(metric.points)))
    centre = masses.mean(axis=0).astype(np.float32) @ metric.points

    def weights(_: int, own: I64, mean_masses: F64) -> F64:
        offsets = (metric.points[own] - centre).astype(np.float64)
        return offsets @ (mean_masses @ offsets)

    return _rank(vote.distance.words, masses, sample["label"], vote.classes, weights)


def _rank(
    words: Sequence[str], features: csr_array, labels: pa.ChunkedArray, classes: pa.Array, weigher: _Weigher
) -> WordRanking:
    """`features` has a row for each of the `labels`, which may be lists."""
    owners, flat_labels, _ = exploded(labels)
    class_numbers = positions(flat_labels, classes)
    row_count = features.shape[0]
    overall_means = features.mean(axis=0)
    rows_with = np.bincount(features.indices, minlength=len(words))
    stop_words = of_language("english", TEXT_RULES)  # "of" and "a matrix" may count, but tell a reader nothing

    def ranked(at: int, label: Any) -> Iterator[HeavyWord]:
        members = features[owners[class_numbers == at]]
        size = members.shape[0]
        own, places, own_rows = np.unique(members.indices, return_inverse=True, return_counts=True)
        means = np.bincount(places, members.data) / max(size, 1)
        excess = means - overall_means[own] if size < row_count else means
        contributions = excess.clip(0) * weigher(at, own, means).clip(0)
        order = np.argsort(-contributions, kind="stable")[: np.count_nonzero(contributions)]
        listed = (place for place in order if stop_words.isdisjoint(words[own[place]].lower().split()))
        best = list(islice(listed, _CLOUD_WORDS))
        for word, contribution, inside in zip(own[best], contributions[best], own_rows[best], strict=True):
            yield HeavyWord(
                words[word],
                label,
                share=contribution / contributions.sum(),
                size=contribution / contributions[best[0]],
                in_class=inside / size,
                elsewhere=(rows_with[word] - inside) / max(row_count - size, 1),
            )

    by_label = {label: list(ranked(at, label)) for at, label in enumerate(classes.to_pylist())}
    return WordRanking({label: own[:_CLASS_WORDS] for label, own in by_label.items()}, _for_cloud(by_label.values()))


def _for_cloud(rankings: Iterable[list[HeavyWord]]) -> list[HeavyWord]:
    """Take the first word of every class, then the second, and so on. Each word stands once, and the largest first."""
    chosen: dict[str, HeavyWord] = {}
    for each in filter(None, chain.from_iterable(zip_longest(*rankings))):
        chosen.setdefault(each.word, each)
    return sorted(list(chosen.values())[:_CLOUD_WORDS], key=lambda each: -each.size)


def class_words(ranking: WordRanking, label_type: pa.DataType) -> pa.Table:
    """Return the table `class_words/`."""
    schema = pa.schema(
        {"label": label_type, "rank": INT, "word": TEXT, "share": DOUBLE, "in_class": DOUBLE, "elsewhere": DOUBLE}
    )
    rows = [each._asdict() | {"rank": rank} for own in ranking.by_class.values() for rank, each in enumerate(own, 1)]
    return pa.Table.from_pylist(rows, schema)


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
