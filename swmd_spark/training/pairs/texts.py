"""The distinct texts that pairs are drawn from and searched among, and which of them the listed matches join.

A text is known here by the key of its bag of words.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.columns import LONG, TEXT, Batch, Columns, columns_of, in_order
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import DOCUMENT_COLUMNS, Corpus, Prepared
from swmd_spark.search.neighbors import as_neighbors, search
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.metric import Metric

_DOCUMENTS_A_TASK = 100_000


class NeighborPairs(NamedTuple):
    """Queries in the order of their keys, each with its neighbours from the nearest on."""

    left: I64
    right: I64
    distances: F64


class MatchGraph:
    """The connected components of the listed matches."""

    def __init__(self, left: I64, right: I64) -> None:
        self._keys, ends = np.unique([left, right], return_inverse=True)
        count = len(self._keys)
        graph = coo_array((np.ones(len(left)), tuple(ends.reshape(2, -1))), shape=(count, count))
        _, self._components = connected_components(graph, directed=False)

    def joins(self, left: I64, right: I64) -> Mask:
        """Tell which pairs a chain of matches joins. Every `left` text is in some match."""
        places = np.searchsorted(self._keys, right).clip(max=len(self._keys) - 1)
        same_component = self._components[places] == self._components[np.searchsorted(self._keys, left)]
        return (self._keys[places] == right) & same_component


def distinct_texts(texts: Sequence[Prepared], more: Sequence[str]) -> Rows:
    """Return one document for each bag of words, with its key as its id, and with the `more` columns."""

    def first_of_each(_: int, batch: Batch) -> Iterator[Columns]:
        batch = in_order(batch, ["key", "text_hash"])
        batch = batch.take(np.unique(np.asarray(batch["key"]), return_index=True)[1])
        yield columns_of(batch) | {"id": batch["key"]}

    names = [name for name in dict.fromkeys((*DOCUMENT_COLUMNS, *more)) if name not in ("id", "label")]
    usable = (each.source.rows.where("reason", None).select(*names) for each in texts)
    rows = functools.reduce(lambda one, other: one.union(other), usable)
    tasks = math.ceil(sum(each.corpus.count for each in texts) / _DOCUMENTS_A_TASK)
    return rows.group("key", tasks, first_of_each, rows.types | {"id": LONG, "label": TEXT}).cache()


def nearest_texts(
    engine: Engine, metric: Shared[Metric], texts: Rows, keys: I64, k: int, max_distance: float | None = None
) -> NeighborPairs:
    """Search `distinct_texts` for the neighbours of some of them."""
    texts = texts.select(*DOCUMENT_COLUMNS)
    queries = Corpus.measure(texts.filter(lambda batch: np.isin(batch["id"], keys)), labelled=False)
    settings = SearchSettings(k=k, max_distance=max_distance, exclude_self=True)
    found = search(engine, metric, queries, Corpus.measure(texts, labelled=False), settings)
    table = in_order(as_neighbors(found, False).collect(), ["query_id", "rank"])
    return NeighborPairs(np.asarray(table["query_id"]), np.asarray(table["neighbor_id"]), np.asarray(table["distance"]))
