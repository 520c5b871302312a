"""A block of passages as flat arrays, and the best documents in it for one query, as brute force would give them.

A passage's score is the optimum of `one_sided`, plus a weight times the cosine of the two contexts. Without the limit
Σⱼ xᵢⱼ ≤ 1 it is a plain sum over the passage's terms, which the inverted lists add up. That bounds the score from
above, and only a passage whose bound reaches the k-th best score so far is solved.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I8, I32, I64, Mask
from swmd_spark.kernels import codes, lists
from swmd_spark.kernels.codes import Codes
from swmd_spark.kernels.lists import Postings
from swmd_spark.kernels.pair import Bags
from swmd_spark.transport import one_sided
from swmd_spark.transport.context import squared_length
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.lists import lowest, postings_of
from swmd_spark.transport.one_sided import Plan, Routes
from swmd_spark.transport.searchable import Copies

_GAP_CELLS = 1 << 24  # that are computed together: 64 MiB
_FIRST_STAGE = 8192  # passages, all of which are candidates; later ones must reach what these have set
_STAGE_GROWTH = 16
_FIRST_SOLVED = 64  # candidates of a stage that are solved before the others are looked at again, beyond k
_SOLVED_GROWTH = 4
_ROUNDING = 1e-3  # the share of a bound that its sum in float32 may lose, over the few thousand terms of a passage


class NearTerms(NamedTuple):
    """A block's terms that are similar to one word, in the order of filling."""

    terms: I32
    similarities: F64


class PassageArrays(NamedTuple):
    """The passages of a document are neighbours. Terms are numbered in alphabetical order."""

    documents: I32  # of each passage, ascending
    starts: I64  # passage p has terms[starts[p] : starts[p + 1]]
    terms: I32
    counts: I32
    lengths: I32  # the sum of each passage's counts
    context: Codes
    postings: Postings  # of the capacities under the block's own `mean_length`
    mean_length: float
    coded_terms: I32  # those that may be near other words
    term_codes: Codes

    @classmethod
    def of(cls, documents: I32, passages: Documents, coded_terms: I32, term_codes: I8) -> "PassageArrays":
        lengths = np.add.reduceat(passages.counts, passages.starts[:-1]).astype(np.int32)
        mean_length = float(lengths.mean())
        capacities = one_sided.capacities(passages.counts, np.repeat(lengths, passages.lengths), mean_length)
        return cls(
            documents=documents,
            starts=passages.starts,
            terms=passages.words,
            counts=passages.counts,
            lengths=lengths,
            context=Codes.of(passages.context),
            postings=postings_of(Bags(passages.starts, passages.words, capacities)),
            mean_length=mean_length,
            coded_terms=coded_terms,
            term_codes=Codes.of(term_codes),
        )

    def frequencies(self, terms: I64, allowed: Mask) -> I64:
        """Return how many of the allowed passages have each of some terms."""
        starts, entries, bits = self.postings
        if allowed.all():
            return starts[terms + 1] - starts[terms]
        own_entries = (entries[starts[term] : starts[term + 1]] for term in terms)
        return np.array([np.count_nonzero(allowed[own >> bits]) for own in own_entries], np.int64)

    def near_terms(self, words: I8) -> Iterator[NearTerms]:
        """Yield the terms that are similar to each of some words, which are given by their codes."""
        width = words.shape[1]
        widest_gap = 2 * squared_length(width) * (1 - one_sided.LEAST_COSINE)
        for gaps in gaps_from(words, self.term_codes, np.arange(len(self.coded_terms))):
            near = np.flatnonzero(gaps < widest_gap)
            near = near[np.argsort(gaps[near], kind="stable")]
            yield NearTerms(self.coded_terms[near], one_sided.similarities(cosines_of(gaps[near], width)))


def gaps_from(queries: I8, others: Codes, rows: I64) -> Iterator[F32]:
    """Yield the squared gaps from each query to some rows of other codes. Each result may overwrite the last."""
    if not len(rows) or not queries.size:
        yield from np.empty((len(queries), 0), np.float32)
        return
    width = codes.gap_width(len(rows))
    at_once = min(len(queries), max(1, _GAP_CELLS // width))
    room = np.empty(at_once * width, np.float32)
    for first in range(0, len(queries), at_once):
        yield from codes.squared_gaps(queries[first : first + at_once], others, rows, room)


def cosines_of(gaps: F32, width: int) -> F64:
    return 1 - gaps.astype(np.float64) / (2 * squared_length(width))


class PassageQuery(NamedTuple):
    """A query, as one block sees it."""

    mass: F64  # of each word
    routes: Routes
    context_weight: float
    context_width: int
    gaps: F32  # from its context to that of each passage that it may meet; empty if there is no context

    def context_scores(self, passages: I64) -> F64:
        if not len(self.gaps):
            return np.zeros(len(passages))
        return self.context_weight * cosines_of(self.gaps[passages], self.context_width)


class Ranking(NamedTuple):
    """The best passage of each of the best documents. Ties go to the lower number."""

    passages: I64
    scores: F64


class PassageRanker:
    """Ranks a block for one query at a time. The `mean_length` is that of the whole corpus."""

    def __init__(self, block: PassageArrays, mean_length: float, count: int) -> None:
        self._block = block
        self._mean_length = mean_length
        self._count = count
        term_count = len(block.postings.starts)
        self._buffers = lists.new_buffers(term_count, 1, term_count)
        self._buffers.active[:] = np.arange(len(self._buffers.active))
        self._buffers.cap[:] = np.inf
        self._candidates = np.empty(len(block.lengths), np.int64)
        self._bounds = np.empty(len(block.lengths), np.float32)
        self._listed = Copies.of(np.empty(0, np.int64))

    def rank(self, query: PassageQuery, allowed: Mask, rows: I64) -> Ranking:
        """Rank the `allowed` passages, whose numbers are the `rows`. A score must be above 0."""
        self._open_lists(query)
        best = Ranking(np.empty(0, np.int64), np.empty(0))
        for first, stop in _stages(rows):
            candidates, bounds = self._sift(query, allowed, first, stop, self._score_to_reach(best))
            at_once = self._count + _FIRST_SOLVED
            while len(candidates):
                highest = lowest(-bounds, at_once)
                best = self._merged(best, candidates[highest], self._scores(query, candidates[highest]))
                is_left = bounds >= self._score_to_reach(best)
                is_left[highest] = False
                candidates = candidates[is_left]
                bounds = bounds[is_left]
                at_once *= _SOLVED_GROWTH
        return best

    def plan(self, query: PassageQuery, passages: I64) -> Plan:
        """Return the optimal plans of the query that was ranked last. Passages are numbered as they are given."""
        block = self._block
        sizes = block.starts[passages + 1] - block.starts[passages]
        ends = np.cumsum(sizes)
        entries = np.repeat(block.starts[passages + 1] - ends, sizes) + np.arange(sizes.sum())
        rows = self._buffers.rows[block.terms[entries]]
        listed = np.flatnonzero(rows)
        owners = np.searchsorted(ends, listed, "right")
        lengths = block.lengths[passages[owners]]
        capacities = one_sided.capacities(block.counts[entries[listed]], lengths, self._mean_length)
        routes, origins = self._listed.expand(rows[listed] - 1)
        return one_sided.optimal_plan(query.routes, owners[origins], routes, capacities[origins])

    def _scores(self, query: PassageQuery, passages: I64) -> F64:
        plan = self.plan(query, passages)
        gains = query.mass[query.routes.word[plan.route]] * plan.share * query.routes.similarity[plan.route]
        return np.bincount(plan.passage, gains, len(passages)) + query.context_scores(passages)

    def _open_lists(self, query: PassageQuery) -> None:
        """Open the list of each term that has a route. A capacity grows at most in proportion to the mean length."""
        postings = self._block.postings
        buffers = self._buffers
        routes = query.routes
        buffers.rows[self._listed.distinct] = 0
        self._listed = Copies.of(routes.term.astype(np.int64))
        terms = self._listed.distinct
        buffers.rows[terms] = np.arange(1, len(terms) + 1)
        gains = np.bincount(buffers.rows[routes.term] - 1, query.mass[routes.word] * routes.similarity, len(terms))
        allowance = (1 + _ROUNDING) * max(1.0, self._mean_length / self._block.mean_length)
        buffers.slope[: len(terms)] = gains * allowance / ((1 << postings.bits) - 1)
        buffers.cursor[: len(terms)] = postings.starts[terms]
        buffers.end[: len(terms)] = postings.starts[terms + 1]

    def _sift(self, query: PassageQuery, allowed: Mask, first: int, stop: int, score: float) -> tuple[I64, F64]:
        """Return the passages from `first` to `stop` whose bounds are above a score, and those bounds."""
        factor = query.context_weight / (2 * squared_length(query.context_width))
        offset = (1 + _ROUNDING) * query.context_weight
        opened = len(self._listed.distinct)
        found = lists.sift(
            self._block.postings,
            self._buffers,
            opened,
            query.gaps,
            factor,
            allowed,
            first,
            stop,
            score - offset,
            self._candidates,
            self._bounds,
        )
        return self._candidates[:found], self._bounds[:found].astype(np.float64) + offset

    def _score_to_reach(self, best: Ranking) -> float:
        return float(best.scores[-1]) if len(best.scores) == self._count else 0.0

    def _merged(self, best: Ranking, passages: I64, scores: F64) -> Ranking:
        passages = np.append(best.passages, passages[scores > 0])
        scores = np.append(best.scores, scores[scores > 0])
        order = np.lexsort((passages, -scores))
        _, firsts = np.unique(self._block.documents[passages[order]], return_index=True)
        chosen = order[np.sort(firsts)[: self._count]]
        return Ranking(passages[chosen], scores[chosen])


def _stages(rows: I64) -> Iterator[tuple[int, int]]:
    """Yield ranges of passages, from the block's first on, that hold ever more of the rows."""
    first = 0
    reach = _FIRST_STAGE
    while first <= rows[-1]:
        stop = int(rows[min(reach, len(rows)) - 1]) + 1
        yield first, stop
        first = stop
        reach *= _STAGE_GROWTH
