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
from swmd_spark.kernels.passages import ContextTerm, Knapsacks, Leaders, PassageBags, fill, solve
from swmd_spark.transport import one_sided
from swmd_spark.transport.context import squared_length
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.lists import postings_of
from swmd_spark.transport.one_sided import Routes
from swmd_spark.transport.searchable import Copies
from swmd_spark.transport.sketches import COSINE_A_GAP, SketchedCodes

_FIRST_STAGE = 4096  # passages that are sifted before the score to reach is looked at again
_STAGE_GROWTH = 4
_ROUNDING = 1e-3  # the share of a bound that its sum in float32 may lose, over the few thousand terms of a passage


class NearTerms(NamedTuple):
    """A block's terms that are similar to one word, in the order of filling."""

    terms: I32
    similarities: F64


class PassageArrays(NamedTuple):
    """Terms are numbered in alphabetical order."""

    bags: PassageBags
    context: SketchedCodes
    postings: Postings  # of the capacities under the block's own `mean_length`
    mean_length: float
    coded_terms: I32  # those that may be near other words
    term_codes: SketchedCodes

    @classmethod
    def of(cls, documents: I32, passages: Documents, coded_terms: I32, term_codes: I8) -> "PassageArrays":
        lengths = np.add.reduceat(passages.counts, passages.starts[:-1]).astype(np.int32)
        mean_length = float(lengths.mean())
        base, slope = one_sided.saturation(mean_length)
        capacities = passages.counts / (passages.counts + np.repeat(base + slope * lengths, passages.lengths))
        return cls(
            bags=PassageBags(documents, passages.starts, passages.words, passages.counts, lengths),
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


class Plans(NamedTuple):
    """The optimal shares x that are not 0."""

    place: I64  # of the passage, among those that were asked for
    route: I64
    share: F64


class PassageRanker:
    """Ranks a block for one query at a time. The `mean_length` is that of the whole corpus."""

    def __init__(self, block: PassageArrays, mean_length: float, count: int) -> None:
        self._block = block
        self._mean_length = mean_length
        term_count = len(block.postings.starts)
        self._buffers = lists.new_buffers(term_count, 1, term_count)
        self._buffers.active[:] = np.arange(len(self._buffers.active))
        self._buffers.cap[:] = np.inf
        self._listed_terms = np.empty(0, np.int64)
        size = len(block.bags.lengths)
        self._candidates = np.empty(size, np.int64)
        self._bounds = np.empty(size, np.float32)
        self._leaders = Leaders(np.empty(min(count, size)), np.empty(size, np.int64), np.empty(size))

    def rank(self, query: PassageQuery, allowed: Mask, rows: I64) -> Ranking:
        """Rank the `allowed` passages, whose numbers are the `rows`. A score must be above 0."""
        block = self._block
        knapsacks = self._knapsacks(query)
        context = self._context_term(query)
        self._open_lists(knapsacks)
        leaders = self._leaders
        leaders.heap[:] = 0
        count = 0
        for first, stop in _stages(rows):
            found = self._sift(context, allowed, first, stop)
            count = solve(block.bags, knapsacks, context, self._candidates[:found], self._bounds, leaders, count)
        order = np.argsort(-leaders.scores[:count], kind="stable")
        _, firsts = np.unique(block.bags.documents[leaders.passages[order]], return_index=True)
        best = order[np.sort(firsts)[: len(leaders.heap)]]
        return Ranking(leaders.passages[best], leaders.scores[best])

    def plans(self, query: PassageQuery, passages: I64) -> Plans:
        knapsacks = self._knapsacks(query)
        plans = [Plans(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        for place, passage in enumerate(passages.tolist()):
            opened = fill(self._block.bags, passage, knapsacks)
            used = np.flatnonzero(knapsacks.shares[:opened])
            plans.append(Plans(np.full(len(used), place), knapsacks.routes[used], knapsacks.shares[used]))
        return Plans(*map(np.concatenate, zip(*plans, strict=True)))

    def context_scores(self, query: PassageQuery, passages: I64) -> F64:
        if not query.context_weight:
            return np.zeros(len(passages))
        return query.context_weight * self._block.context.cosines(query.context, passages)

    def _knapsacks(self, query: PassageQuery) -> Knapsacks:
        """Make a query the current one."""
        routes = query.routes
        by_term = Copies.of(routes.term.astype(np.int64))
        rows = self._buffers.rows
        rows[self._listed_terms] = 0
        self._listed_terms = by_term.distinct
        rows[self._listed_terms] = np.arange(1, len(self._listed_terms) + 1)
        base, slope = one_sided.saturation(self._mean_length)
        return Knapsacks(
            word=routes.word,
            gain=query.mass[routes.word] * routes.similarity,
            rows=rows,
            starts=by_term.starts,
            members=by_term.members,
            base=base,
            slope=slope,
            routes=np.empty(len(routes.word), np.int64),
            shares=np.empty(len(routes.word)),
        )

    def _context_term(self, query: PassageQuery) -> ContextTerm:
        weight = query.context_weight
        return ContextTerm(
            query=query.context,
            codes=self._block.context.whole,
            weight=weight,
            factor=weight / (2 * squared_length(len(query.context))),
            sketch_gaps=query.gaps,
            highest=weight * (self._block.context.highest_bound + _ROUNDING),
            fall=weight * COSINE_A_GAP,
            rounding=weight * _ROUNDING,
        )

    def _open_lists(self, knapsacks: Knapsacks) -> None:
        """Open the list of each term that has a route. A capacity grows at most in proportion to the mean length."""
        postings = self._block.postings
        buffers = self._buffers
        terms = self._listed_terms
        gains = np.add.reduceat(knapsacks.gain[knapsacks.members], knapsacks.starts[:-1])
        allowance = (1 + _ROUNDING) * max(1.0, self._mean_length / self._block.mean_length)
        buffers.slope[: len(terms)] = gains * allowance / ((1 << postings.bits) - 1)
        buffers.cursor[: len(terms)] = postings.starts[terms]
        buffers.end[: len(terms)] = postings.starts[terms + 1]

    def _sift(self, context: ContextTerm, allowed: Mask, first: int, stop: int) -> int:
        """Write the passages from `first` to `stop` that may beat the leaders, and return their number."""
        return lists.sift(
            self._block.postings,
            self._buffers,
            len(self._listed_terms),
            context.sketch_gaps,
            context.fall,
            allowed,
            first,
            stop,
            float(self._leaders.heap[0]) - context.highest,
            self._candidates,
            self._bounds,
        )


def _stages(rows: I64) -> Iterator[tuple[int, int]]:
    """Yield ranges of passages, from the block's first on, that hold ever more of the rows."""
    first = 0
    reach = _FIRST_STAGE
    while first <= rows[-1]:
        stop = int(rows[min(reach, len(rows)) - 1]) + 1
        yield first, stop
        first = stop
        reach *= _STAGE_GROWTH
