"""Decide which documents are within a distance of others.

The result is that of one pass in the order of the ids: a document is dropped for the first kept one that is within
the threshold, and kept if there is none. A document's `id` is its number.

Where few documents are close, one search finds the close pairs, and one task makes that pass over them. Where many
are, the pairs would grow with the square of their number. The first half is then settled alone, the second meets only
what the first has kept, and the rest of it is settled alone. Any halving gives the same result.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from swmd_spark.columns import Batch, Columns, lengths_of
from swmd_spark.dedup.pairs import CLOSE_TYPES, computed, first_pairs, in_one_pass, no_rows, without
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine, Held, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.neighbors import search
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.metric import Metric

# What one search may find, counting each pair from both ends: for each document, and in all.
_PAIRS_A_DOCUMENT = 16
_MOST_PAIRS = 20_000_000
_NEVER_HALVED = 64  # documents, all of whose pairs take less time than the steps of a halving
_FIRST_ASKED = 100  # neighbours. With no limit, a search must make room for every pair, and is slower.


@dataclass(frozen=True, eq=False)
class DistanceMatcher:
    """Its methods return pairs as `number`, `other` and `distance`. Documents with no context meet by words alone."""

    engine: Engine
    metric: Metric
    shared_metric: Shared[Metric]
    max_distance: float | None

    def settle(self, documents: Corpus) -> Rows:
        """Pair each document that is dropped with the one that is kept for it."""
        if documents.count < 2:
            return no_rows(self.engine, CLOSE_TYPES)
        if (middle := self._middle_if_crowded(documents)) is None:
            return computed(self.engine, in_one_pass(self._all_earlier(documents, documents)))
        if documents.portable and not self.engine.is_local:  # the halves soon take less time than a job to start
            return self.engine.table(self._here().settle(documents.gathered()).collect())
        rows = documents.rows(self.engine)
        head = self.subset(documents, rows.filter(lambda batch: np.asarray(batch["id"]) < middle))
        tail = self.subset(documents, rows.filter(lambda batch: np.asarray(batch["id"]) >= middle))
        early = self.settle(head)
        crossing = self._all_earlier(tail, self.without(head, early))
        late = computed(self.engine, first_pairs(crossing, ["other"], tail.block_count()))
        return early.union(late).union(self.settle(self.without(tail, late)))

    def nearest(self, queries: Corpus, corpus: Corpus, k: int = 1, shortlist: int | None = None) -> Rows:
        """Pair each query with its k nearest within the threshold, other than itself."""
        if not queries.count or not corpus.count:
            return no_rows(self.engine, CLOSE_TYPES)
        return computed(self.engine, _as_pairs(self._search(queries, corpus, k, shortlist)))

    def without(self, documents: Corpus, pairs: Rows) -> Corpus:
        """Return the documents that are the `number` of no pair."""
        return self.subset(documents, without(documents.rows(self.engine), "id", pairs))

    def subset(self, whole: Corpus, rows: Rows) -> Corpus:
        """Return some rows of a corpus as another, with the same groups."""
        return Corpus.measure(computed(self.engine, rows.select(*whole.types)), True).within(whole.groups)

    def _here(self) -> "DistanceMatcher":
        return replace(self, engine=self.engine.driver(), shared_metric=Held(self.metric))

    def _search(self, queries: Corpus, corpus: Corpus, k: int | None, shortlist: int | None = None) -> Rows:
        settings = SearchSettings(k=k, max_distance=self.max_distance, exclude_self=True, shortlist=shortlist)
        return search(self.engine, self.shared_metric, queries, corpus, settings).rows

    def _all_earlier(self, queries: Corpus, corpus: Corpus) -> Rows:
        """Pair each query with every earlier document that it matches."""
        most = _FIRST_ASKED
        found = self._search(queries, corpus, most)
        pairs = _as_pairs(found.filter(lambda batch: lengths_of(batch["neighbors"]) < most))
        cut_short = self.subset(queries, found.filter(lambda batch: lengths_of(batch["neighbors"]) == most))
        if cut_short.count:
            pairs = pairs.union(_as_pairs(self._search(cut_short, corpus, None)))
        return pairs.filter(lambda batch: pc.less(batch["other"], batch["number"]))

    def _middle_if_crowded(self, documents: Corpus) -> int | None:
        """Return about the middle id if a search would find too many pairs.

        A sample of 2√n has at most 4n pairs, and 64 close ones if the whole has 16n.
        """
        count = documents.count
        if count <= _NEVER_HALVED:
            return None
        drawn = at_random(documents.rows(self.engine), math.ceil(2 * math.sqrt(count)), 0)
        sample = Corpus.of(drawn, True).within(documents.groups)
        found = self._here()._search(sample, sample, _FIRST_ASKED).select("neighbors").collect()
        pairs = lengths_of(found["neighbors"]).sum() * (count / sample.count) ** 2
        is_crowded = pairs > min(_PAIRS_A_DOCUMENT * count, _MOST_PAIRS)
        return sample.table["id"][sample.count // 2].as_py() if is_crowded else None


def _as_pairs(matches: Rows) -> Rows:
    """Give each neighbour a row."""

    def work(batch: Batch) -> Iterator[Columns]:
        owners = np.repeat(np.arange(len(batch)), lengths_of(batch["neighbors"]))
        entries = batch["neighbors"].flatten()
        yield {
            "number": batch["id"].take(owners),
            "other": entries.field("neighbor_id"),
            "distance": entries.field("distance"),
        }

    return matches.select("id", "neighbors").map(work, CLOSE_TYPES)
