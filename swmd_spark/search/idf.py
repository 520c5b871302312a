"""A distance that needs no labels: rare words carry more mass, and the context counts beside the words.

Nothing but the masses comes from the corpus. A word's cost is the squared gap between its own vectors and letters, and
the context is the encoder's own embedding, so that a distance means the same in every corpus.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from swmd_spark.arrays import F32
from swmd_spark.columns import INT, LONG, Batch, Columns
from swmd_spark.engine.base import Engine
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.transport.metric import Parameters

CONTEXT_WEIGHT = 3.0
SPELLING = 0.7  # its share of a cost. Only an encoder has it, since a file has no vector for a misspelt word.
_ANY_WORD = -1  # stands in every document, and so counts them


def learn_idf(engine: Engine, plain: Distance, *corpora: Corpus, context_weight: float | None = None) -> Distance:
    """Take the distance that `prepare` returned with some corpora. They need no new preparation for the result."""
    plain = plain.whole()
    words, dimensions = plain.lexicon.vectors.shape
    spelling = SPELLING if plain.source and plain.source.knows_every_word else 0.0
    projection = (1 - spelling) ** 0.5 * np.eye(dimensions, dtype=np.float32)
    with engine.stage("Weighing words"):
        parameters = Parameters(projection, _rarities(engine, corpora, words), spelling)
    context = plain.context and replace(plain.context, weight=context_weight or CONTEXT_WEIGHT)
    return Distance(plain.lexicon, parameters, plain.source, context=context)


def _rarities(engine: Engine, corpora: tuple[Corpus, ...], words: int) -> F32:
    """Return 1 + log((1 + documents) / (1 + those with the word)), over its value for a word that is in none.

    Equal bags of words count once, so that a much-copied text does not make its words common.
    """

    def count(_: int, batch: Batch) -> Iterator[Columns]:
        firsts = np.unique(np.asarray(batch["key"]), return_index=True)[1]
        found, documents = np.unique(np.asarray(batch["word_ids"].take(firsts).flatten()), return_counts=True)
        yield {"word": np.append(found, _ANY_WORD).astype(np.int32), "documents": np.append(documents, len(firsts))}

    bags = (corpus.rows(engine).select("key", "word_ids") for corpus in corpora)
    rows = functools.reduce(lambda one, other: one.union(other), bags)
    parts = sum(corpus.block_count() for corpus in corpora)
    table = rows.group("key", parts, count, {"word": INT, "documents": LONG}).totals(["word"], ["documents"])
    frequencies = np.zeros(words + 1)
    frequencies[np.asarray(table["word"])] = np.asarray(table["documents"])
    rarest = 1 + np.log1p(frequencies[_ANY_WORD])
    return (1 - np.log1p(frequencies[:words]) / rarest).astype(np.float32)
