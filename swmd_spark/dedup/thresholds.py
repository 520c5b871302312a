"""Estimate from a sample what other thresholds for duplicates would drop."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.dedup.meaning import Matcher, Others
from swmd_spark.documents.sampling import at_random, has_id
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Corpus

_DROPPED, _KEPT = 300, 500  # rows drawn
_NEIGHBORS = 8
_STEPS = 8  # from 0 to twice the threshold


class Closest(NamedTuple):
    """A row of the sample, and the nearest document that it could be dropped for."""

    distance: float
    id: int
    is_other: bool  # whether that is of the other set
    neighbor_id: Any
    weight: float  # the rows that it stands for


class Level(NamedTuple):
    max_distance: float
    dropped: int
    added: list[Closest]  # that go here, and not at the level before


def survey(
    matcher: Matcher, own: Corpus | None, other: tuple[Corpus, Others] | None, drops: list[Rows], seed: int
) -> list[Level]:
    """Return the levels from 0 to twice the matcher's threshold, at which the count is exact.

    `own` are the documents, if they meet one another, and `other` has them as they meet another set. `drops` are the
    pairs that were found for each of the two. A row is taken to go once a row before it is near enough.
    """
    threshold, documents = matcher.max_distance or 0.0, own or (other and other[0])
    if not documents or not documents.count:
        return []
    weights, dropped = _drawn(matcher, documents, drops, seed)
    found, wider = list(dropped), replace(matcher, max_distance=2 * threshold or None)
    for is_other, side in enumerate((own and (own, Others(own)), other)):
        if side and side[1].corpus.count:
            rows = side[0].rows(matcher.engine).filter(lambda batch: has_id(batch, list(weights)))
            sample = Corpus.of(rows.collect(), True)
            pairs = wider.nearest(sample, side[1], _NEIGHBORS, exclude_self=not is_other).collect().to_pylist()
            found += (_closest(pair, is_other, weights[pair["id"]]) for pair in pairs)
    gone, nearest = {each.id for each in dropped}, dict[int, Closest]()
    for each in sorted(found):
        if (each.is_other or each.neighbor_id < each.id) and (each.id in gone or each.distance > threshold):
            nearest.setdefault(each.id, each)
    return list(_levels(list(nearest.values()), threshold))


def _closest(pair: dict[str, Any], is_other: int, weight: float) -> Closest:
    return Closest(pair["distance"], pair["id"], bool(is_other), pair["neighbor_id"], weight)


def _drawn(matcher: Matcher, documents: Corpus, drops: list[Rows], seed: int) -> tuple[dict[int, float], list[Closest]]:
    """Draw dropped and kept rows apart, since either may be rare. Return the weights of all, and the former."""
    dropped, kept = list[Closest](), documents
    for is_other, pairs in enumerate(drops):
        drawn = at_random(pairs, _DROPPED, seed).to_pylist()
        before, kept = kept.count, matcher.without(kept, pairs) if drawn else kept
        dropped += (_closest(pair, is_other, (before - kept.count) / len(drawn)) for pair in drawn)
    ids = at_random(kept.rows(matcher.engine).select("id"), _KEPT, seed)["id"].to_pylist()
    return {each.id: each.weight for each in dropped} | dict.fromkeys(ids, kept.count / max(1, len(ids))), dropped


def _levels(nearest: list[Closest], threshold: float) -> Iterator[Level]:
    """A threshold of 0 gives no scale, so the levels then reach to the median distance."""
    apart = [each.distance for each in nearest if each.distance]
    reach = 2 * threshold or (float(f"{np.median(apart):.2g}") if apart else 0.0)
    total, before = 0.0, -1.0
    for level in sorted({reach * (step / _STEPS) for step in range(_STEPS + 1)}):
        added = [each for each in nearest if before < each.distance <= level]
        total, before = total + sum(each.weight for each in added), level
        yield Level(level, round(total), added)
