"""Approximate search: how long a shortlist must be, and what share of the true neighbours it found.

Both rest on exact searches for random queries. Those that choose the length are never those that measure it.
Tuning has an allowance, and its exact results are kept, so a search that finds no shortlist loses little time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swmd_spark.columns import lengths_of
from swmd_spark.documents.sampling import at_random, has_id
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.options import option_name
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.neighbors import Matches, search
from swmd_spark.search.searcher import estimated_seconds
from swmd_spark.search.stored import Stored
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.routes import longest_listed_shortlist

_MEASURED = 200  # queries, for a shortlist that was given
_LEAST_SAMPLE = 100  # queries to tune on, and as many again to check
_MOST_SAMPLE = 500
_SAMPLE_SHARE = 1 / 100  # of the queries, between those two
_LENGTHS = (1, 1.5, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32)  # of a shortlist, for each neighbour wanted
_FIRST = _LENGTHS.index(11)
_Z = 1.96  # for 95%
_ONE_SIDED_Z = 1.645

# Costs are counted, not timed, so that a search gives the same result each time.
_ALLOWANCE = 0.08  # the share of an exact search's time that tuning may take
_WORTHWHILE = 0.75  # the most that a shortlist may cost, as a share of exact search
_TYPICAL_SHARE = 0.25  # what one is expected to cost, before the sample tells
_LIST_COST = 60  # of a query and block with a shortlist, beside 1 for each place on the list
_EXACT_COST = 125  # of the same without one
_SURVIVOR_COST = 0.5  # and for each pair that survives the relaxed bound
_CONTEXT_COST = 1e-3  # of either, for each document's context term
_SURVIVOR_FATES = ("tightened_bound", "sinkhorn_bound", "simplex_bound", "solved")
_SMALL_SCAN = 1.5  # the cost of a query in a scan for a sample, whose queries share fewer costs between words
_STAGES_A_SEARCH = 3
_BUILDING_SECONDS = 1e-6  # for each word of a corpus that a cluster builds into blocks, anew for each search
_TOO_FEW_QUERIES = "tuning does not pay for so few queries"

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
        pairs = int(wanted.sum())
        if not pairs:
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
        middle = self.share + weight / 2
        half = math.sqrt(weight * spread + weight**2 / 4)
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
            exact = {"recall": 1.0, "recall_interval": [1.0, 1.0], "exact_because": self.reason}
            return {} if self.target is None else facts | exact
        measured = {"recall": self.recall.share, "recall_interval": list(self.recall.interval)}
        return facts | measured | {"recall_queries": self.recall.queries, "shortlist": self.shortlist}

    @property
    def sentence(self) -> str:
        if self.recall is None:
            return f" The search was exact, because {self.reason}." if self.reason else ""
        low, high = self.recall.interval
        length = "" if self.target is None else f" of {self.shortlist}"
        others = "" if self.target is None else " that it was not tuned on"
        return (
            f" Recall of the shortlist{length}: {self.recall.share:.1%}, measured on {self.recall.queries} "
            f"queries{others} (95% interval: {low:.1%} to {high:.1%})."
        )


def neighbor_sets(table: pa.Table) -> _Found:
    rows = table.select(["id", "neighbors"]).to_pylist()
    return {row["id"]: {entry["neighbor_id"] for entry in row["neighbors"] or ()} for row in rows}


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


class _TuningCosts:
    """What tuning may still spend, and what its searches cost. The unit is one query of an exact search."""

    def __init__(self, trials: Trials, queries: Corpus, sample: int) -> None:
        engine, metric, corpus, settings = trials
        self._context_cost = _CONTEXT_COST * corpus.count if metric.get().context_weight else 0.0
        self._corpus = corpus
        self._sample = sample
        self._uses_lists = corpus.has_lists and bool(settings.count)
        self._may_scan = not self._uses_lists or bool(corpus.groups)
        seconds = _STAGES_A_SEARCH * engine.task_overhead * engine.cores
        if not engine.is_local and not (isinstance(corpus.documents, Stored) and corpus.documents.is_mapped):
            seconds += _BUILDING_SECONDS * corpus.weight
        self._overhead = seconds * queries.count / max(estimated_seconds(queries, corpus), 1e-9)
        # The exact search of both samples is no loss, but for its overhead.
        first_search = self._overhead + (2 * sample * (_SMALL_SCAN - 1) if self._may_scan else 0)
        self.left = _ALLOWANCE * queries.count - first_search

    def share(self, length: int, survivors: float) -> float:
        """Return the cost of a query with a shortlist, if so many pairs survive an exact search's relaxed bound."""
        blocks = self._corpus.large_block_count
        if self._uses_lists and length > longest_listed_shortlist(self._corpus.count // blocks):
            return math.inf
        approximate = blocks * (_LIST_COST + length)
        exact = blocks * _EXACT_COST + _SURVIVOR_COST * survivors
        return (approximate + self._context_cost) / (exact + self._context_cost)

    def of_trial(self, share: float) -> float:
        return self._overhead + self._sample * (_SMALL_SCAN if self._may_scan else share)

    def allow(self, share: float) -> bool:
        """Tell whether there is enough left for a trial, and for its check."""
        return 2 * self.of_trial(share) <= self.left


def _shortest(reaches: Callable[[int], bool], lengths: Sequence[int]) -> int | None:
    """Walk from the likeliest length to the shortest that `reaches` the target, if any does."""
    at = min(_FIRST, len(lengths) - 1)
    if not reaches(lengths[at]):
        return next(filter(reaches, lengths[at + 1 :]), None)
    while at and reaches(lengths[at - 1]):
        at -= 1
    return lengths[at]


def _tune(trials: Trials, costs: _TuningCosts, sample: pa.Table, exact: Matches, target: float) -> Quality:
    """Choose the shortest list whose recall on half the sample passes the target with 95% confidence. Check it."""
    true = neighbor_sets(exact.rows.select("id", "neighbors").collect())
    tuning_half = sample[: len(sample) // 2]
    checking_half = sample[len(sample) // 2 :]
    if sum(len(true[query]) for query in tuning_half["id"].to_pylist()) * (1 - target) < 1:
        return Quality(target=target, reason="the sample has too few neighbours to show such a recall")

    survivors = sum(exact.fates[fate] for fate in _SURVIVOR_FATES) / len(sample)
    lengths = [math.ceil(each * (trials.settings.count or 10)) for each in _LENGTHS]
    lengths = [length for length in lengths if costs.share(length, survivors) <= _WORTHWHILE]
    if not lengths:
        return Quality(target=target, reason="no shortlist would be quicker")

    def measure(half: pa.Table, length: int) -> Recall:
        got = trials.found(half, length)
        return Recall.of({query: true[query] for query in got}, got)

    untried = []

    def reaches(length: int) -> bool:
        share = costs.share(length, survivors)
        if not costs.allow(share):
            untried.append(length)
            return False
        costs.left -= costs.of_trial(share)
        recall = measure(tuning_half, length)
        return recall.share - _ONE_SIDED_Z * recall.error >= target

    length = _shortest(reaches, lengths)
    if length is None:
        reason = _TOO_FEW_QUERIES if untried else "no shortlist that would be quicker reached that recall"
        return Quality(target=target, reason=reason)
    recall = measure(checking_half, length)
    if recall.interval[1] < target:
        return Quality(target=target, reason="the tuned shortlist fell short of that recall on other queries")
    return Quality(length, recall, target)


def _without(engine: Engine, queries: Corpus, sample: pa.Table) -> Corpus:
    ids = sample["id"].combine_chunks()
    rows = queries.rows(engine).filter(lambda batch: ~has_id(batch, ids))
    words = queries.words - int(lengths_of(sample["word_ids"]).sum())
    return replace(queries, documents=rows, count=queries.count - len(sample), words=words)


def _search_to_target(trials: Trials, queries: Corpus, target: float, seed: int) -> tuple[Matches, Quality]:
    engine = trials.engine
    size = min(max(int(_SAMPLE_SHARE * queries.count), _LEAST_SAMPLE), _MOST_SAMPLE)
    costs = _TuningCosts(trials, queries, size)
    if target == 1 or queries.count <= 2 * size or not costs.allow(_TYPICAL_SHARE):
        reason = f"{option_name('recall')} is 1" if target == 1 else _TOO_FEW_QUERIES
        with engine.stage("Searching"):
            return trials.run(queries, None), Quality(target=target, reason=reason)
    with engine.stage("Tuning recall"):
        sample = at_random(queries.rows(engine), 2 * size, seed)
        exact = trials.run(Corpus.of(sample, queries.labelled), None)
        quality = _tune(trials, costs, sample, exact, target)
    with engine.stage("Searching"):
        others = trials.run(_without(engine, queries, sample), quality.shortlist)
    rows = others.rows.union(exact.rows.map(lambda batch: [batch], others.rows.types))
    fates = {fate: count + exact.fates[fate] for fate, count in others.fates.items()}
    return Matches(rows, fates), quality


def search_with_quality(
    engine: Engine, metric: Shared[Metric], queries: Corpus, corpus: Corpus, settings: SearchSettings, seed: int
) -> tuple[Matches, Quality]:
    """Search, with a shortlist that is tuned to `settings.recall` if there is one. Measure any shortlist's recall."""
    trials = Trials(engine, metric, corpus, settings)
    if settings.recall is not None:
        return _search_to_target(trials, queries, settings.recall, seed)
    with engine.stage("Searching"):
        matches = trials.run(queries, settings.shortlist)
    if not settings.shortlist:
        return matches, Quality()
    with engine.stage("Measuring recall"):
        sample = at_random(matches.rows, _MEASURED, seed)
        true = trials.found(sample.drop_columns("neighbors"), None)
    return matches, Quality(settings.shortlist, Recall.of(true, neighbor_sets(sample)))
