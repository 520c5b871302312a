"""A block's inverted lists, and how one query draws its candidates from them. `kernels.lists` has the bound."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64, Mask
from swmd_spark.kernels import lists
from swmd_spark.kernels.lists import Postings, Query
from swmd_spark.kernels.pair import Bags, new_pair
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.near_words import NearWordCache, NearWords, QuantizedWords

FEWEST_DOCUMENTS = 8192  # under this, a scan is cheaper
LONGEST_MEAN = 32  # and so it is for documents with more words than this, on average
_MOST_DOCUMENTS = 1 << 26  # an entry must keep some bits for the mass
_STORED_WORDS = 1 << 15  # near words are stored for at most so many words
_STORED_USES = 4  # each of them in at least so many documents
_WORD_STAGES = 8  # in which the near words of other words are found
_LEAST_STAGE_WORDS = 96  # fewer do not pay for a pass over the vocabulary
_ENOUGH = 1.25  # times its limit is the bound at which a query does without the rest of its words
_COMMON = 1e-3  # the share of all entries from which a word rules out too few documents to count in that bound
_FIRST_STAGE = 4096  # documents that are sifted before the plan is looked at again
_STAGE_GROWTH = 6
_ENTRIES_A_SURVIVOR = 30  # that take as long to read as one survivor takes to check
_SHALLOW = 16  # near words that serve a query whose limit is under half of their bound
_MOST_SURVIVORS = 0.5  # the share of survivors at which the lists are given up


def postings_of(bags: Bags) -> Postings:
    starts = np.append(0, np.cumsum(np.bincount(bags.words)))
    bits = min(16, 32 - len(bags.starts).bit_length())
    postings = Postings(starts, np.empty(len(bags.words), np.uint32), bits)
    lists.fill_postings(bags, postings, starts.copy())
    return postings


class Lists(NamedTuple):
    postings: Postings
    vocabulary: QuantizedWords
    stored: NearWords

    @staticmethod
    def suit(bags: Bags) -> bool:
        count = len(bags.starts) - 1
        return FEWEST_DOCUMENTS <= count < _MOST_DOCUMENTS and len(bags.words) <= LONGEST_MEAN * count

    @classmethod
    def of(cls, metric: Metric, bags: Bags, lasting: bool) -> "Lists":
        postings = postings_of(bags)
        uses = np.diff(postings.starts)
        vocabulary = QuantizedWords.of(metric, np.flatnonzero(uses).astype(np.int32))
        count = min(_STORED_WORDS, np.count_nonzero(uses >= _STORED_USES)) if lasting else 0
        common = np.sort(np.argsort(-uses, kind="stable")[:count]).astype(np.int32)
        return cls(postings, vocabulary, vocabulary.near(metric, common))

    def near_words(self, metric: Metric, queries: Bags, limits: F64, cache: NearWordCache) -> NearWords:
        """List the near words of as many of the queries' words as their limits need, those that many share first."""
        words, rows, uses = np.unique(queries.words, return_inverse=True, return_counts=True)
        near, is_missing = self.stored.of(words)
        missing = np.flatnonzero(is_missing)
        missing = missing[np.argsort(-uses[missing], kind="stable")]
        stages = min(_WORD_STAGES, len(missing) // _LEAST_STAGE_WORDS) if np.isfinite(limits).any() else 1
        selective = queries._replace(mass=queries.mass * ~self._is_common(words)[rows])
        for stage in np.array_split(missing, max(1, stages)):
            needs_more = _ENOUGH * limits >= near.bounds(selective, _SHALLOW)
            is_wanted = np.zeros(len(words), bool)
            is_wanted[rows[np.repeat(needs_more, np.diff(queries.starts))]] = True
            self.vocabulary.fill(metric, near, stage[is_wanted[stage]], cache)
        return near

    def _is_common(self, words: I32) -> Mask:
        starts = self.postings.starts
        entries = starts.take(words + 1, mode="clip") - starts.take(words, mode="clip")
        return entries > _COMMON * len(self.postings.entries)


class ListReader:
    """Draws candidates for one query at a time, from the `allowed` distinct documents of a block.

    `gaps` are those of the query's context to every document, at a `factor` each. If they are empty, the bounds leave
    out the context term.
    """

    def __init__(
        self, postings: Postings, bags: Bags, near: NearWords, allowed: Mask, factor: float, longest: tuple[int, int]
    ) -> None:
        """`longest` are the most words in a query and in a document."""
        self._postings = postings
        self._bags = bags
        self._near = near
        self.allowed = allowed
        self._factor = factor
        self._buffers = lists.new_buffers(len(postings.starts), longest[0], near.near.shape[1])
        self._pair = new_pair(max(longest))
        self._rounding = (sum(longest) + 16) * 2.0**-22
        self._documents = np.empty(len(allowed), np.int64)
        self._savings = np.empty(len(allowed), np.float32)
        self._query = Query(np.empty(0), near.near[:0], near.costs[:0])

    def begin(self, words: I32, mass: F64, limit: float, *, guess: bool = False) -> float:
        """Make a query the current one. Return the bound of a document that has none of its near words.

        A `guess` charges more for the words that are not listed, as most cost. It ranks better, but is no bound.
        """
        self._buffers.rows[self._query.words] = 0
        rows = np.searchsorted(self._near.words, words)
        depth = _SHALLOW if 2 * limit < mass @ self._near.costs[rows, :_SHALLOW][:, -1] else None
        self._query = Query(mass, self._near.near[rows, :depth], self._near.costs[rows, :depth])
        if guess:
            costs = self._query.costs
            costs[:, -1] += costs[:, -1] - costs[:, costs.shape[1] // 4]
        lists.begin(self._postings, self._query, self._buffers)
        return float(mass @ self._query.costs[:, -1])

    def likeliest(self, gaps: F32, count: int, entries: float) -> tuple[I64, F64]:
        """Return about `count` documents that save most on lists of so many `entries`, and a bound for each.

        The documents so far say what the later ones must save.
        """
        lists.plan(self._query, self._buffers, entries)
        opened = lists.open_lists(self._postings, self._query, self._buffers, 0)
        kept = 0
        needed = -np.inf if len(gaps) else 0.0
        total = len(self.allowed)
        for first, stop in self._stages(max(_FIRST_STAGE, total // _STAGE_GROWTH**2 + 1)):
            kept += self._sift(opened, gaps, first, stop, needed, kept)
            rank = min(count, 32 + 2 * count * stop // total)
            if kept > rank:
                needed = float(np.partition(self._savings[:kept], kept - rank)[kept - rank])
        documents = self._documents[np.sort(lowest(-self._savings[:kept], count))]
        return documents, self._deepened(gaps, documents, -np.inf)

    def within(self, gaps: F32, limit: float) -> tuple[I64, F64] | None:
        """Return the documents whose bound is within the `limit`, and those bounds, or None if that is most of them.

        The lists start short, and grow for as long as the survivors would cost more than they do.
        """
        query = self._query
        buffers = self._buffers
        count = len(self.allowed)
        slack = self._rounding * (limit + float(query.costs[:, -1].max())) + 1e-30
        depth = query.words.shape[1]
        limit += slack
        everything = float(buffers.totals[depth - 1 : query.words.size : depth].sum())
        entries = count / (8 if len(gaps) else 128)
        kept = 0
        opened = None
        for first, stop in self._stages(_FIRST_STAGE):
            while True:
                while opened is None:
                    base = lists.plan(query, buffers, entries)
                    if base > limit or len(gaps) or entries >= everything:
                        opened = lists.open_lists(self._postings, query, buffers, first)
                    else:
                        entries *= 2
                found = self._sift(opened, gaps, first, stop, base - limit, kept)
                if (found - 4) * _ENTRIES_A_SURVIVOR * count <= entries * (stop - first) or entries >= everything:
                    break
                entries = 2 * entries
                opened = None
            kept += found
            if kept > _MOST_SURVIVORS * max(stop, _FIRST_STAGE):
                return None
        documents = self._documents[:kept]
        bounds = self._deepened(gaps, documents, limit)
        return documents[bounds <= limit], bounds[bounds <= limit] - slack

    def _stages(self, size: int) -> Iterator[tuple[int, int]]:
        first = 0
        count = len(self.allowed)
        while first < count:
            yield first, min(size, count)
            first = size
            size = size * _STAGE_GROWTH

    def _sift(self, opened: int, gaps: F32, first: int, stop: int, needed: float, kept: int) -> int:
        out = self._documents[kept:], self._savings[kept:]
        return lists.sift(
            self._postings, self._buffers, opened, gaps, self._factor, self.allowed, first, stop, needed, *out
        )

    def _deepened(self, gaps: F32, documents: I64, limit: float) -> F64:
        bounds = np.multiply(gaps[documents], self._factor, dtype=np.float64) if len(gaps) else np.zeros(len(documents))
        lists.deepen(self._query, self._buffers, self._bags, documents, limit, self._pair, bounds)
        return bounds


def lowest(values: F32 | F64, count: int) -> I64:
    """Return the places of the `count` lowest values, with ties to the first."""
    if count >= len(values):
        return np.arange(len(values))
    last = np.partition(values, count - 1)[count - 1]
    under = np.flatnonzero(values < last)
    return np.concatenate([under, np.flatnonzero(values == last)[: count - len(under)]])
