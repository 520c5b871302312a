"""Nearest neighbours in one process, as brute force would give them."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.cascade import FATES, Pruner
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.routes import Queries, Search
from swmd_spark.transport.searchable import Copies, Searchable
from swmd_spark.transport.solving import longest

__all__ = ["FATES", "Neighbors", "nearest", "ranks"]


class Neighbors(NamedTuple):
    """Sorted by query, distance and neighbour."""

    query: I64
    neighbor: I64
    distance: F64
    fates: Counter[str]  # of the pairs that the filters let meet


def ranks(sorted_keys: I64) -> I64:
    """Return each entry's place, from 0, among the entries with its key."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)


def nearest(
    metric: Metric,
    queries: Documents,
    corpus: Documents | Searchable,
    settings: SearchSettings,
    *,
    limits: F64 | None = None,
    selves: I64 | None = None,
    allowed: Mask | None = None,
    within: tuple[I64, I64] | None = None,
) -> Neighbors:
    """Find each query's neighbours, with ties going to the lower document number.

    `limits` are distances beyond which each query wants nothing. `selves` are corpus documents that each query
    must skip, or -1. Only `allowed` documents are found. `within` has a group for each query and one for each
    document, and a query meets only its own group. Equal documents on either side are solved once.
    """
    block = corpus if isinstance(corpus, Searchable) else Searchable.of(metric, corpus)
    block = block if allowed is None else block.only(allowed)
    limits = np.minimum(
        np.full(len(queries), np.inf) if limits is None else limits,
        np.inf if settings.max_distance is None else settings.max_distance,
    )
    wanted = None if settings.count is None else min(len(block), settings.count + (selves is not None))
    distinct, numbers = queries.distinct()
    query_sets, document_sets, spans = _group_spans(Copies.of(numbers), block.copies, within)
    widest = np.maximum.reduceat(limits[query_sets.members], query_sets.starts[:-1])

    cascade = Pruner(settings, wanted, max(longest(queries), block.longest))
    skipped = np.full(len(widest), -1)
    if selves is not None:
        skipped = np.where(np.diff(query_sets.starts) == 1, selves[query_sets.members[query_sets.starts[:-1]]], -1)
    distinct_queries = Queries(distinct.take(query_sets.distinct), widest, skipped)
    search = Search(metric, distinct_queries, replace(block, copies=document_sets), cascade)
    for left, right in spans:
        search.run(np.arange(left.start, left.stop), right)
        pairs = (query_sets.starts[left.stop] - query_sets.starts[left.start]) * (
            document_sets.starts[right.stop] - document_sets.starts[right.start]
        )
        cascade.fates["duplicate"] += int(pairs) - (left.stop - left.start) * (right.stop - right.start)
    query, neighbor, distance = search.found()

    neighbor, origins = document_sets.expand(neighbor, wanted)
    query, second_origins = query_sets.expand(query[origins])
    neighbor = neighbor[second_origins]
    distance = distance[origins][second_origins]
    is_wanted = distance <= limits[query]
    if selves is not None:
        is_wanted &= neighbor != selves[query]
    kept = np.flatnonzero(is_wanted)
    kept = kept[np.lexsort((neighbor[kept], distance[kept], query[kept]))]
    if settings.count is not None:
        kept = kept[ranks(query[kept]) < settings.count]
    return Neighbors(query[kept], neighbor[kept], distance[kept], cascade.fates)


def _group_spans(
    query_sets: Copies, document_sets: Copies, within: tuple[I64, I64] | None
) -> tuple[Copies, Copies, list[tuple[slice, slice]]]:
    """Return both sides' sets in the order of their groups, and the spans of them that meet."""
    if within is None:
        return query_sets, document_sets, [(slice(0, len(query_sets.distinct)), slice(0, len(document_sets.distinct)))]
    query_sets, left = query_sets.parted(within[0])
    document_sets, right = document_sets.only(np.isin(within[1], left)).parted(within[1])
    groups = np.unique(right)
    ends = [np.searchsorted(side, groups, end).tolist() for side in (left, right) for end in ("left", "right")]
    return query_sets, document_sets, [(slice(a, b), slice(c, d)) for a, b, c, d in zip(*ends, strict=True)]
