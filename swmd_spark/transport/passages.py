"""A block of passages as flat arrays, and the best documents in it for one query, as brute force would give them.

A passage's score is the optimum of `one_sided`, plus a weight times the cosine of the two contexts. Without the limit
Σⱼ xᵢⱼ ≤ 1 it is a plain sum over the passage's terms, which the inverted lists add up, and `sketches` bound the
cosine. Only a passage whose bound reaches the k-th best score so far is solved.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I8, I32, I64, Mask
from swmd_spark.kernels import lists
from swmd_spark.kernels.lists import Postings
from swmd_spark.kernels.pair import Bags
from swmd_spark.transport import one_sided
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.lists import lowest, postings_of
from swmd_spark.transport.one_sided import Plan, Routes
from swmd_spark.transport.searchable import Copies
from swmd_spark.transport.sketches import COSINE_A_GAP, SketchedCodes

_FIRST_STAGE = 16384  # passages, all of which are candidates; later ones must reach what these have set
_STAGE_GROWTH = 64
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
    context: SketchedCodes
    postings: Postings  # of the capacities under the block's own `mean_length`
    mean_length: float
    coded_terms: I32  # those that may be near other words
    term_codes: SketchedCodes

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
            context=SketchedCodes.of(passages.context),
            postings=postings_of(Bags(passages.starts, passages.words, capacities)),
            mean_length=mean_length,
            coded_terms=coded_terms,
            term_codes=SketchedCodes.of(term_codes),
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
        codes = self.term_codes
        widest_gap = (codes.highest_bound - one_sided.LEAST_COSINE) / COSINE_A_GAP
        for word, gaps in zip(words, codes.sketch_gaps(words, np.arange(len(self.coded_terms))), strict=True):
            candidates = np.flatnonzero(gaps <= widest_gap)
            similarities = one_sided.similarities(codes.cosines(word, candidates))
            near = np.flatnonzero(similarities)
            near = near[np.argsort(-similarities[near], kind="stable")]
            yield NearTerms(self.coded_terms[candidates[near]], similarities[near])


class PassageQuery(NamedTuple):
    """A query, as one block sees it."""

    mass: F64  # of each word
    routes: Routes
    context_weight: float
    context: I8
    gaps: F32  # between the sketches of its context and of each passage that it may meet; empty if the weight is 0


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
            best, candidates, bounds = self._solve_highest(query, best, candidates, bounds, at_once)
            bounds = self._tightened(query, candidates, bounds)
            while (bounds >= self._score_to_reach(best)).any():
                best, candidates, bounds = self._solve_highest(query, best, candidates, bounds, at_once)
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
        routes, origins = self._listed.expand(rows[listed].astype(np.int64) - 1)
        return one_sided.optimal_plan(query.routes, owners[origins], routes, capacities[origins])

    def context_scores(self, query: PassageQuery, passages: I64) -> F64:
        if not query.context_weight:
            return np.zeros(len(passages))
        return query.context_weight * self._block.context.cosines(query.context, passages)

    def _solve_highest(
        self, query: PassageQuery, best: Ranking, candidates: I64, bounds: F64, count: int
    ) -> tuple[Ranking, I64, F64]:
        """Solve the candidates that have the highest bounds. Return the new best, and those that may still beat it."""
        highest = lowest(-bounds, count)
        best = self._merged(best, candidates[highest], self._scores(query, candidates[highest]))
        is_left = bounds >= self._score_to_reach(best)
        is_left[highest] = False
        return best, candidates[is_left], bounds[is_left]

    def _tightened(self, query: PassageQuery, candidates: I64, bounds: F64) -> F64:
        """Put the cosines themselves in the place of their bounds."""
        if not query.context_weight:
            return bounds
        cosine_bounds = self._block.context.highest_bound - COSINE_A_GAP * query.gaps[candidates]
        return bounds - query.context_weight * cosine_bounds + self.context_scores(query, candidates)

    def _scores(self, query: PassageQuery, passages: I64) -> F64:
        plan = self.plan(query, passages)
        gains = query.mass[query.routes.word[plan.route]] * plan.share * query.routes.similarity[plan.route]
        return np.bincount(plan.passage, gains, len(passages)) + self.context_scores(query, passages)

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
        factor = query.context_weight * COSINE_A_GAP
        offset = query.context_weight * (self._block.context.highest_bound + _ROUNDING)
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
