"""Why a sparse model gave a document its label: the part of each word, and of each sentence."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swmd_spark.arrays import F64, I64
from swmd_spark.text.contents import Content, as_text
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.words import tie_breaker
from swmd_spark.training.logistic_loss import by_class
from swmd_spark.training.sparse.features import weigh
from swmd_spark.training.sparse.model import SparseModel
from swmd_spark.training.sparse.phrases import sentence_parts

_CELLS = 1 << 20  # sentences × distinct words that are scored at once
_LARGEST_LOG = 700.0  # past this, a ratio would be infinite or 0


class Contributions(NamedTuple):
    """The known words of a document, from the most to the least in favour of its class.

    With the difference of the two intercepts, the values sum to log p(class) − log p(against).
    """

    words: list[str]
    counts: I64
    values: F64
    against: int | None  # the likeliest other class; with several labels a row, it is the class's absence


class Ratios(NamedTuple):
    """p(class | document) / p(class | document without the sentence), as in Yogatama and Smith (ACL 2014)."""

    sentences: list[str]
    values: F64


def word_contributions(model: SparseModel, rules: TextRules, content: Content, chosen: int) -> Contributions:
    """Split the log odds of class number `chosen` over the words: each has its feature × its difference in weight."""
    counts = model.count([rules.capped_bag(content)])
    weights = by_class(model.weights[counts.indices], model.form)
    differences = weights[:, chosen]
    against = None
    if not model.form.multilabel:
        margins = by_class(model.margins(counts), model.form)[0]
        margins[chosen] = -np.inf
        against = int(margins.argmax())
        differences = differences - weights[:, against]
    values = weigh(counts, model.features, model.idf).data * differences
    order = np.argsort(-values, kind="stable")
    words = [model.words[column] for column in counts.indices[order]]
    return Contributions(words, counts.data[order].astype(np.int64), values[order], against)


def sentence_ratios(model: SparseModel, rules: TextRules, content: Content, chosen: int, language: str) -> Ratios:
    """Score the document again without each sentence. With no known word left, it is scored by the intercepts."""
    parts = sentence_parts(content, language)
    bag = dict(zip(*rules.bag(content), strict=True))
    words = sorted(bag, key=tie_breaker)
    places = {word: at for at, word in enumerate(words)}
    whole = np.array([bag[word] for word in words], np.int64)
    columns = model.columns(words)

    removals = ["", *parts]
    logs = []
    size = max(1, _CELLS // max(1, len(words)))
    for some in (removals[first : first + size] for first in range(0, len(removals), size)):
        removed = np.zeros((len(some), len(words)), np.int64)
        for row, part in zip(removed, some, strict=True):
            own = {places[word]: count for word, count in zip(*rules.bag(part), strict=True) if word in places}
            row[list(own)] = list(own.values())
        rest = _capped(np.maximum(whole - removed, 0), rules.max_words)
        logs.append(_log_probabilities(model, rest, columns)[:, chosen])
    scores = np.concatenate(logs)
    ratios = np.exp(np.clip(scores[0] - scores[1:], -_LARGEST_LOG, _LARGEST_LOG))
    return Ratios(list(map(as_text, parts)), ratios)


def _capped(counts: I64, limit: int) -> I64:
    """Keep the `limit` largest counts of each row, and of equal ones the first, as `TextRules.cap` does."""
    size = counts.shape[1]
    if size <= limit:
        return counts
    ranks = counts * size - np.arange(size)
    return counts * (ranks >= np.partition(ranks, size - limit, axis=1)[:, size - limit, None])


def _log_probabilities(model: SparseModel, counts: I64, columns: I64) -> F64:
    """Score dense rows of counts, whose words have the given numbers in the model."""
    known = csr_array(counts[:, columns >= 0])
    spread = csr_array(
        (known.data, columns[columns >= 0][known.indices], known.indptr), shape=(len(counts), len(model.words))
    )
    return model.form.log_probabilities(by_class(model.margins(spread), model.form))
