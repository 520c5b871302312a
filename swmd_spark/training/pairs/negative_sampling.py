"""Pairs that do not match, drawn from a corpus for those who know only their matches.

A corpus has matches that nobody listed, and they lie nearest. So a near text is drawn only from beyond the listed ones.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns, columns_of, in_order, positions
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import DOCUMENT_COLUMNS, Corpus, Prepared
from swmd_spark.search.neighbors import as_neighbors, search
from swmd_spark.search.pairs import SIDES, Pairs, listed_pairs, side_of
from swmd_spark.settings.distance import SearchSettings, SolverSettings
from swmd_spark.transport.metric import Metric

_MOST_ANCHORS = 20_000  # left texts that get partners
_SEARCHED, _RANDOM = 5, 2  # for each: the neighbours of which one is drawn, and the partners from anywhere
_DOCUMENTS_A_TASK = 100_000


class _Matches:
    """The listed pairs, by the keys of their texts."""

    def __init__(self, left: I64, right: I64, distances: F64) -> None:
        self._keys, ends = np.unique([left, right], return_inverse=True)
        ends, count = ends.reshape(2, -1), len(self._keys)
        _, self._groups = connected_components(coo_array((np.ones(len(left)), tuple(ends)), (count, count)), False)
        self._reach = np.full(count, np.median(distances))
        np.maximum.at(self._reach, ends[0], distances)
        self.lefts = np.unique(left)

    def linked(self, anchors: I64, others: I64) -> Mask:
        """Tell which pairs a chain of matches joins."""
        own, found = (positions(pa.array(keys), pa.array(self._keys)) for keys in (anchors, others))
        return (found >= 0) & (self._groups[own] == self._groups[found])

    def reach(self, anchors: I64) -> F64:
        """Return the distance of each one's farthest match, and at least that of a typical match."""
        return self._reach[np.searchsorted(self._keys, anchors)]


def draw_others(
    engine: Engine, metric: Shared[Metric], matches: Pairs, texts: Sequence[Prepared], seed: int, *more: str
) -> Rows:
    """Return pairs with the `target` 0, and the `more` columns on each side. Those of `matches` include `key`."""
    pool, random = _distinct(texts, more), np.random.default_rng(seed)
    by_key = Pairs(matches.rows.add(_keys_as_ids, left_id=LONG, right_id=LONG).drop("target"), matches.count)
    known = _Matches(*map(np.asarray, listed_pairs(engine, metric, by_key, SolverSettings()).collect().columns))
    anchors = np.sort(random.permutation(known.lefts)[:_MOST_ANCHORS])
    anywhere = np.asarray(at_random(pool.select("id"), _RANDOM * _MOST_ANCHORS, seed)["id"])
    far = np.repeat(anchors, _RANDOM), random.choice(anywhere, _RANDOM * len(anchors))
    near = _near(engine, metric, pool.select(*DOCUMENT_COLUMNS), known, anchors, random)
    left, right = np.unique(np.hstack([near, far]), axis=1)
    rows = engine.table(pa.table({"left_id": left, "right_id": right}).filter(~known.linked(left, right)))
    for side in SIDES:
        rows = rows.lookup(side_of(pool, side, *more), f"{side}_id")
    return rows.add(lambda batch: {"target": np.zeros(len(batch))}, target=DOUBLE)


def _keys_as_ids(batch: Batch) -> Columns:
    return {f"{side}_id": batch[f"{side}_key"] for side in SIDES}


def _distinct(texts: Sequence[Prepared], more: Sequence[str]) -> Rows:
    """Return one document for each bag of words, with its key as its id."""

    def firsts(_: int, batch: Batch) -> Iterator[Columns]:
        batch = in_order(batch, ["key", "text_hash"])
        batch = batch.take(np.unique(np.asarray(batch["key"]), return_index=True)[1])
        yield columns_of(batch) | {"id": batch["key"]}

    names = [name for name in dict.fromkeys((*DOCUMENT_COLUMNS, *more)) if name not in ("id", "label")]
    usable = (each.source.rows.where("reason", None).select(*names) for each in texts)
    rows = functools.reduce(lambda one, other: one.union(other), usable)
    tasks = math.ceil(sum(each.corpus.count for each in texts) / _DOCUMENTS_A_TASK)
    return rows.group("key", tasks, firsts, rows.types | {"id": LONG, "label": TEXT}).keep()


def _near(
    engine: Engine, metric: Shared[Metric], pool: Rows, known: _Matches, anchors: I64, random: np.random.Generator
) -> tuple[I64, I64]:
    queries = Corpus.measure(pool.filter(lambda batch: np.isin(batch["id"], anchors)), False)
    found = search(engine, metric, queries, Corpus.measure(pool, False), SearchSettings(k=_SEARCHED, exclude_self=True))
    table = in_order(as_neighbors(found, False).collect(), ["query_id", "rank"])
    left, right, distances = (np.asarray(table[name]) for name in ("query_id", "neighbor_id", "distance"))
    allowed = random.permutation(np.flatnonzero((distances > known.reach(left)) & ~known.linked(left, right)))
    chosen = allowed[np.unique(left[allowed], return_index=True)[1]]
    return left[chosen], right[chosen]
