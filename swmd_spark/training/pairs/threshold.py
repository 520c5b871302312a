"""Choose the distance up to which two texts match, against the non-matches that a search meets.

A table of pairs has a few non-matches for each match, while a search compares a text with every other. So the held-out
texts that have a match are searched for, and a neighbour that no chain of listed matches reaches is a non-match.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.training.pairs.objective import SolvedPairs
from swmd_spark.training.pairs.scores import best_threshold
from swmd_spark.training.pairs.texts import MatchGraph, NeighborPairs

_MOST_QUERIES = 500
_NEIGHBORS = 50
_CROWD = 10  # unlisted texts that are nearer than a listed match

# Given the keys of some texts, a number of neighbours and a greatest distance.
TextSearch = Callable[[I64, int, float], NeighborPairs]


class Threshold(NamedTuple):
    """The distance with the best F1, and the pairs that it was chosen on."""

    value: float
    distances: F64
    matches: Mask
    searched_texts: int  # 0 if the pairs are only the listed ones


def choose_threshold(listed: SolvedPairs, lowest_match: float, graph: MatchGraph, search: TextSearch) -> Threshold:
    """The `graph` has all the listed matches, held out or not.

    A match may also mean something broad, such as one topic. The table then lists a small sample of each text's
    matches, and most of those lie behind a crowd of unlisted ones. Only the listed pairs can be counted then.
    """
    matches = listed.targets >= lowest_match
    on_listed = Threshold(best_threshold(listed.distances, matches), listed.distances, matches, searched_texts=0)
    if not matches.any():
        return on_listed
    anchors = np.unique(listed.left[matches])  # keys are hashes, so the lowest are a random sample
    queries = anchors[:_MOST_QUERIES]
    sampled = listed.left <= (queries[-1] if len(queries) < len(anchors) else listed.left.max())

    found = search(queries, _NEIGHBORS, on_listed.value)  # more non-matches can only lower the threshold
    known = set(zip(listed.left.tolist(), listed.right.tolist(), strict=True))
    is_known = np.array([pair in known for pair in zip(found.left.tolist(), found.right.tolist(), strict=True)], bool)
    unlisted = ~is_known & ~graph.joins(found.left, found.right)

    reached = sampled & matches & (listed.distances <= on_listed.value)
    crowded = [
        np.count_nonzero(unlisted & (found.left == key) & (found.distances < distance)) >= _CROWD
        for key, distance in zip(listed.left[reached], listed.distances[reached], strict=True)
    ]
    if sum(crowded) > len(crowded) / 2:
        return on_listed

    distances = np.concatenate([listed.distances[sampled], found.distances[unlisted]])
    matches = np.concatenate([matches[sampled], np.zeros(unlisted.sum(), bool)])
    value = best_threshold(distances, matches, at_most=on_listed.value)
    return Threshold(value, distances, matches, searched_texts=len(queries))
