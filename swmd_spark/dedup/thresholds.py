"""Estimate from a sample what other thresholds would drop.

Up to the threshold, the distances are those that were found. Beyond it they are of the words alone, since the rows
that were kept have not been encoded.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swmd_spark.dedup.matcher import DistanceMatcher
from swmd_spark.dedup.pairs import count
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Corpus

_DROPPED_DRAWN = 300
_KEPT_DRAWN = 500
_NEIGHBORS = 8
_STEPS = 8  # from 0 to twice the threshold


class Closest(NamedTuple):
    """A row of the sample, and the nearest row that it could be dropped for."""

    distance: float
    number: int
    other: int
    weight: float  # the rows that it stands for


class Level(NamedTuple):
    max_distance: float
    dropped: int  # of the distinct texts
    added: list[Closest]  # that go here, and not at the level before


def survey(matcher: DistanceMatcher, kept: Corpus, targets: list[Corpus], drops: Rows, seed: int) -> list[Level]:
    """Return the levels from 0 to twice the matcher's threshold, at which the count is exact.

    A kept row is taken to go once an earlier row of the `targets` is near enough.
    """
    threshold = matcher.max_distance or 0.0
    dropped = count(drops)
    drawn = at_random(drops, _DROPPED_DRAWN, seed, ["number"]).to_pylist()
    found = [Closest(pair["distance"], pair["number"], pair["other"], dropped / len(drawn)) for pair in drawn]

    sample = Corpus.of(at_random(kept.rows(matcher.engine), _KEPT_DRAWN, seed), True)
    wider = replace(matcher, max_distance=2 * threshold or None)
    beyond = math.nextafter(threshold, math.inf)
    for target in targets:
        for pair in wider.nearest(sample, target, _NEIGHBORS).collect().to_pylist():
            if pair["other"] < pair["number"]:
                distance = max(pair["distance"], beyond)
                found.append(Closest(distance, pair["number"], pair["other"], kept.count / sample.count))
    nearest = {each.number: each for each in sorted(found, reverse=True)}
    return list(_levels(sorted(nearest.values()), threshold))


def _levels(nearest: list[Closest], threshold: float) -> Iterator[Level]:
    """A threshold of 0 gives no scale, so the levels then reach to the median distance."""
    apart = [each.distance for each in nearest if each.distance]
    reach = 2 * threshold or (float(f"{np.median(apart):.2g}") if apart else 0.0)
    total = 0.0
    before = -1.0
    for level in sorted({reach * (step / _STEPS) for step in range(_STEPS + 1)}):
        added = [each for each in nearest if before < each.distance <= level]
        total += sum(each.weight for each in added)
        before = level
        yield Level(level, round(total), added)
