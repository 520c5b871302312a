"""Pairs that do not match, drawn from a corpus for those who know only their matches.

A corpus has matches that nobody listed, and they lie nearest. So a near text is drawn only from beyond the listed ones.
"""

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import DOUBLE, LONG, Batch, Columns
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.pairs import SIDES, Pairs, listed_pairs, side_of
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.training.pairs.texts import MatchGraph, nearest_texts
from swmd_spark.transport.metric import Metric

_MOST_ANCHORS = 20_000  # left texts that get partners
_NEIGHBORS = 5  # of each, from which one hard negative is drawn
_RANDOM_PARTNERS = 2


def draw_negatives(engine: Engine, metric: Shared[Metric], matches: Pairs, texts: Rows, seed: int, *more: str) -> Rows:
    """Return pairs of `distinct_texts` with the `target` 0, and with the `more` columns on each side.

    Both sides of the `matches` have their `key`.
    """
    random = np.random.default_rng(seed)
    by_key = Pairs(matches.rows.add(_keys_as_ids, left_id=LONG, right_id=LONG).drop("target"), matches.count)
    solved = listed_pairs(engine, metric, by_key, SolverSettings()).collect()
    match_left = np.asarray(solved["left_id"])
    graph = MatchGraph(match_left, np.asarray(solved["right_id"]))
    anchors = np.sort(random.permutation(np.unique(match_left))[:_MOST_ANCHORS])

    anywhere = np.asarray(at_random(texts.select("id"), _RANDOM_PARTNERS * _MOST_ANCHORS, seed)["id"])
    easy = [np.repeat(anchors, _RANDOM_PARTNERS), random.choice(anywhere, _RANDOM_PARTNERS * len(anchors))]

    near = nearest_texts(engine, metric, texts, anchors, _NEIGHBORS)
    beyond_matches = near.distances > _match_radius(match_left, np.asarray(solved["distance"]), near.left)
    allowed = random.permutation(np.flatnonzero(beyond_matches & ~graph.joins(near.left, near.right)))
    chosen = allowed[np.unique(near.left[allowed], return_index=True)[1]]
    hard = [near.left[chosen], near.right[chosen]]

    left, right = np.unique(np.hstack([hard, easy]), axis=1)
    rows = engine.table(pa.table({"left_id": left, "right_id": right}).filter(~graph.joins(left, right)))
    for side in SIDES:
        rows = rows.lookup(side_of(texts, side, *more), f"{side}_id")
    return rows.add(lambda batch: {"target": np.zeros(len(batch))}, target=DOUBLE)


def _keys_as_ids(batch: Batch) -> Columns:
    return {f"{side}_id": batch[f"{side}_key"] for side in SIDES}


def _match_radius(match_left: I64, match_distances: F64, anchors: I64) -> F64:
    """Return the distance of each anchor's farthest match, and at least that of a typical match."""
    keys, places = np.unique(match_left, return_inverse=True)
    radii = np.full(len(keys), np.median(match_distances))
    np.maximum.at(radii, places, match_distances)
    return radii[np.searchsorted(keys, anchors)]
