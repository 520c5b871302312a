"""Approximate search: how long a shortlist must be, and what share of the true neighbours it found.

Both rest on exact searches for random queries. Those that choose the length are never those that measure it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.neighbors import Matches, search
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.metric import Metric

_MEASURED = 200  # queries, for a shortlist that was given
_SAMPLE = 100  # queries to tune on, and as many again to check
_FEWEST = 4 * _SAMPLE  # with fewer queries, tuning would cost more than it saves
_LENGTHS = (1, 1.5, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32)  # of a shortlist, for each neighbour wanted
_FIRST = _LENGTHS.index(5)
_Z, _ONE_SIDED_Z = 1.96, 1.645  # for 95%

_Found = dict[Any, set[Any]]  # each query's neighbours


class Recall(NamedTuple):
    """A share of the true neighbours. Those of one query tend to be missed together, which the `error` allows for."""

    share: float
    error: float  # standard
    queries: int
    pairs: int

    @classmethod
    def of(cls, true: _Found, got: _Found) -> "Recall":
        wanted = np.array([len(own) for own in true.values()])
        found = np.array([len(own & got[query]) for query, own in true.items()])
        if not (pairs := int(wanted.sum())):
            return cls(1.0, 0.0, len(true), 0)
        share = int(found.sum()) / pairs
        variance = float(np.square(found - share * wanted).sum()) * len(true) / max(1, len(true) - 1)
        return cls(share, math.sqrt(variance) / pairs, len(true), pairs)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, for as many independent pairs as would give this error, and no more than there are."""
        spread = self.share * (1 - self.share)
        size = min(self.pairs, spread / self.error**2 if self.error else self.queries)
        if not size:
            return 0.0, 1.0
        weight = _Z**2 / size
        middle, half = self.share + weight / 2, math.sqrt(weight * spread + weight**2 / 4)
        return max(0.0, (middle - half) / (1 + weight)), min(1.0, (middle + half) / (1 + weight))


class Quality(NamedTuple):
    """What can be said of a search's result."""

    shortlist: int | None = None  # if one was used
    recall: Recall | None = None  # of it
    target: float | None = None
    reason: str | None = None  # why the search was exact in spite of a target

    @property
    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {} if self.target is None else {"recall_target": self.target}
        if self.recall is None:
            return facts and facts | {"recall": 1.0, "recall_interval": [1.0, 1.0], "exact_because": self.reason}
        measured = {"recall": self.recall.share, "recall_interval": list(self.recall.interval)}
        return facts | measured | {"recall_queries": self.recall.queries, "shortlist": self.shortlist}

    @property
    def sentence(self) -> str:
        if self.recall is None:
            return f" The search was exact, because {self.reason}." if self.reason else ""
        low, high = self.recall.interval
        length, others = ("", "") if self.target is None else (f" of {self.shortlist}", " that it was not tuned on")
        return (
            f" Recall of the shortlist{length}: {self.recall.share:.1%}, measured on {self.recall.queries} "
            f"queries{others} (95% interval: {low:.1%} to {high:.1%})."
        )


def neighbor_sets(table: pa.Table) -> _Found:
    rows = table.select(["id", "neighbors"]).to_pylist()
    return {row["id"]: {entry["neighbor_id"] for entry in row["neighbors"] or ()} for row in rows}


def _shortest(reaches: Callable[[int], bool], lengths: list[int]) -> int | None:
    """Walk from the likeliest length to the shortest that `reaches` the target, if any does."""
    if not reaches(lengths[_FIRST]):
        return next(filter(reaches, lengths[_FIRST + 1 :]), None)
    at = _FIRST
    while at and reaches(lengths[at - 1]):
        at -= 1
    return lengths[at]


class Trials(NamedTuple):
    """Searches of one corpus, which differ in their queries and shortlists."""

    engine: Engine
    metric: Shared[Metric]
    corpus: Corpus
    settings: SearchSettings

    def run(self, queries: Corpus, shortlist: int | None) -> Matches:
        settings = replace(self.settings, shortlist=shortlist, recall=None)
        return search(self.engine, self.metric, queries, self.corpus, settings)

    def found(self, sample: pa.Table, shortlist: int | None) -> _Found:
        return neighbor_sets(self.run(Corpus.of(sample, labelled=False), shortlist).rows.collect())

    def tune(self, queries: Corpus, target: float, seed: int) -> Quality:
        """Choose the shortest list whose recall is above the target with 95% confidence, and check it."""
        if target == 1 or queries.count < _FEWEST:
            reason = "--recall is 1" if target == 1 else f"tuning does not pay for fewer than {_FEWEST} queries"
            return Quality(target=target, reason=reason)
        sample = at_random(queries.rows(self.engine), 2 * _SAMPLE, seed)
        true, halves = self.found(sample, None), (sample[:_SAMPLE], sample[_SAMPLE:])

        def measure(half: pa.Table, length: int) -> Recall:
            got = self.found(half, length)
            return Recall.of({query: true[query] for query in got}, got)

        def reaches(length: int) -> bool:
            return (recall := measure(halves[0], length)).share - _ONE_SIDED_Z * recall.error >= target

        if sum(len(true[query]) for query in halves[0]["id"].to_pylist()) * (1 - target) < 1:
            return Quality(target=target, reason="the sample has too few neighbours to show such a recall")
        length = _shortest(reaches, [math.ceil(each * (self.settings.count or 10)) for each in _LENGTHS])
        if length is None:
            return Quality(target=target, reason="no shortlist reached that recall")
        if (recall := measure(halves[1], length)).interval[1] < target:
            return Quality(target=target, reason="the tuned shortlist fell short of that recall on other queries")
        return Quality(length, recall, target)


def search_with_quality(
    engine: Engine, metric: Shared[Metric], queries: Corpus, corpus: Corpus, settings: SearchSettings, seed: int
) -> tuple[Matches, Quality]:
    """Search, with a shortlist that is tuned to `settings.recall` if there is one. Measure any shortlist's recall."""
    trials, quality = Trials(engine, metric, corpus, settings), Quality(settings.shortlist)
    if settings.recall is not None:
        with engine.stage("Tuning recall"):
            quality = trials.tune(queries, settings.recall, seed)
    with engine.stage("Searching"):
        matches = trials.run(queries, quality.shortlist)
    if settings.shortlist:
        with engine.stage("Measuring recall"):
            sample = at_random(matches.rows, _MEASURED, seed)
            true = trials.found(sample.drop_columns("neighbors"), None)
            quality = quality._replace(recall=Recall.of(true, neighbor_sets(sample)))
    return matches, quality
