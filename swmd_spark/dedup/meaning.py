"""Decide which documents repeat others.

The result is that of one pass in the order of the ids: a document is dropped for the first kept one that is within
the threshold, and kept if there is none. Documents have whole numbers as `id`, and their number of negations as
`label`. Two with different labels never match.

Where few documents are close, one search finds the close pairs, and one task makes that pass over them. Where many
are, the pairs would grow with the square of their number. The first half is then settled alone, the second meets only
what the first has kept, and the rest of it is settled alone. Any halving gives the same result.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE, LONG, Batch, Columns, in_order, lengths_of
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine, Shared
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.neighbors import search
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.search import ranks

PAIRS = {"id": LONG, "neighbor_id": LONG, "distance": DOUBLE}
# What one search may find, counting each pair from both ends: for each document, and in all.
_PAIRS_A_DOCUMENT, _MOST_PAIRS = 16, 20_000_000
_NEVER_HALVED = 64  # documents, all of whose pairs take less time than the steps of a halving
_FIRST_ASKED = 100  # neighbours. With no limit, a search must make room for every pair, and is slower.


class Others(NamedTuple):
    """Documents that stay, whatever is found. They have ids of any type."""

    corpus: Corpus
    labels: Rows | None = None  # `neighbor_id` and `neighbor_label`, if the corpus's own labels are something else


@dataclass(frozen=True, eq=False)
class Matcher:
    """Its methods return pairs as `id`, `neighbor_id` and `distance`."""

    engine: Engine
    metric: Metric
    max_distance: float | None

    def settle(self, documents: Corpus) -> Rows:
        """Pair each document that is dropped with the one that is kept for it."""
        if documents.count < 2:
            return self.none()
        if (middle := self._middle_if_crowded(documents)) is None:
            close = self._all_earlier(documents, documents)
            return self.fixed(close.group("id", 1, _in_one_pass, PAIRS))
        if documents.portable and not self.engine.holds_all:  # the halves soon take less time than a job to start
            return self.engine.table(self._here.settle(documents.gathered()).collect())
        rows = documents.rows(self.engine)
        head = self._part(documents, rows.filter(lambda batch: np.asarray(batch["id"]) < middle))
        tail = self._part(documents, rows.filter(lambda batch: np.asarray(batch["id"]) >= middle))
        early = self.settle(head)
        late = self.fixed(_firsts(self._all_earlier(tail, self.without(head, early)), ["neighbor_id"], tail))
        return early.union(late).union(self.settle(self.without(tail, late)))

    def among(self, documents: Corpus, others: Others) -> Rows:
        """Pair each document with the nearest of the others that it matches, if there is one."""
        nearest = self.fixed(self._labelled(documents, others, 1))
        blocked = nearest.filter(lambda batch: pc.invert(_agree(batch)))
        again = self._part(documents, _marked(documents.rows(self.engine), blocked).where("paired", None, equal=False))
        pairs = _matching(nearest)
        if not again.count:
            return pairs
        return pairs.union(_firsts(self.nearest(again, others, None), ["distance", "neighbor_id"], again))

    def nearest(self, documents: Corpus, others: Others, k: int | None, *, exclude_self: bool = False) -> Rows:
        """Pair each document with those of its k nearest that it matches."""
        return _matching(self._labelled(documents, others, k, exclude_self=exclude_self))

    def without(self, documents: Corpus, pairs: Rows) -> Corpus:
        """Return the documents that are the `id` of no pair."""
        return self._part(documents, _marked(documents.rows(self.engine), pairs).where("paired", None))

    def none(self) -> Rows:
        return self.engine.table(pa.schema(PAIRS).empty_table())

    def fixed(self, rows: Rows) -> Rows:
        """Compute rows now, and forget how. Each step reads earlier ones twice, which would double Spark's plan."""
        done = rows.outlasting()
        return done if isinstance(done, Rows) else self.engine.table(done)

    @cached_property
    def _shared(self) -> Shared[Metric]:
        return self.engine.share(self.metric)

    @cached_property
    def _here(self) -> "Matcher":
        return self if self.engine.holds_all else replace(self, engine=self.engine.here())

    def _part(self, whole: Corpus, rows: Rows) -> Corpus:
        return Corpus.measure(self.fixed(rows.select(*whole.types)), True).within(whole.groups)

    def _search(self, queries: Corpus, corpus: Corpus, k: int | None, *, exclude_self: bool) -> Rows:
        settings = SearchSettings(k=k, max_distance=self.max_distance, exclude_self=exclude_self)
        return search(self.engine, self._shared, queries, corpus, settings).rows

    def _labelled(self, documents: Corpus, others: Others, k: int | None, *, exclude_self: bool = False) -> Rows:
        pairs = _as_pairs(self._search(documents, others.corpus, k, exclude_self=exclude_self))
        return pairs if others.labels is None else pairs.drop("neighbor_label").lookup(others.labels, "neighbor_id")

    def _all_earlier(self, queries: Corpus, corpus: Corpus) -> Rows:
        """Pair each query with every earlier document that it matches."""
        most, found = _FIRST_ASKED, self._search(queries, corpus, _FIRST_ASKED, exclude_self=queries is corpus)
        pairs = _as_pairs(found.filter(lambda batch: lengths_of(batch["neighbors"]) < most))
        if (cut_short := self._part(queries, found.filter(lambda batch: lengths_of(batch["neighbors"]) == most))).count:
            pairs = pairs.union(_as_pairs(self._search(cut_short, corpus, None, exclude_self=False)))
        return _matching(pairs).filter(lambda batch: pc.less(batch["neighbor_id"], batch["id"]))

    def _middle_if_crowded(self, documents: Corpus) -> int | None:
        """Return about the middle id if a search would find too many pairs.

        A sample of 2√n has at most 4n pairs, and 64 close ones if the whole has 16n.
        """
        count = documents.count
        if count <= _NEVER_HALVED:
            return None
        drawn = at_random(documents.rows(self.engine), math.ceil(2 * math.sqrt(count)), 0)
        sample = Corpus.of(drawn, True).within(documents.groups)
        found = self._here._search(sample, sample, _FIRST_ASKED, exclude_self=True).select("neighbors").collect()
        pairs = lengths_of(found["neighbors"]).sum() * (count / sample.count) ** 2
        is_crowded = pairs > min(_PAIRS_A_DOCUMENT * count, _MOST_PAIRS)
        return sample.table["id"][sample.count // 2].as_py() if is_crowded else None


def _as_pairs(matches: Rows) -> Rows:
    """Give each neighbour a row, with the labels of both."""
    entry = {field.name: field.type for field in matches.types["neighbors"].value_type}
    theirs = {name: entry[name] for name in ("neighbor_id", "distance", "neighbor_label")}
    own = {name: matches.types[name] for name in ("id", "label")}

    def work(batch: Batch) -> Iterator[Columns]:
        owners, entries = np.repeat(np.arange(len(batch)), lengths_of(batch["neighbors"])), batch["neighbors"].flatten()
        yield {name: batch[name].take(owners) for name in own} | {name: entries.field(name) for name in theirs}

    return matches.select(*own, "neighbors").map(work, own | theirs)


def _agree(batch: Batch) -> pa.Array:
    return pc.equal(batch["label"], batch["neighbor_label"])


def _matching(pairs: Rows) -> Rows:
    return pairs.filter(_agree).select(*PAIRS)


def _marked(rows: Rows, pairs: Rows) -> Rows:
    return rows.lookup(pairs.select("id", paired="distance"), "id")


def _firsts(pairs: Rows, by: list[str], documents: Corpus) -> Rows:
    """Keep the pair of each of the documents that sorts first."""

    def work(_: int, batch: Batch) -> Iterator[Batch]:
        batch = in_order(batch, ["id", *by])
        yield batch.filter(ranks(np.asarray(batch["id"])) == 0)

    return pairs.group("id", documents.block_count(), work, pairs.types)


def _in_one_pass(_: int, pairs: Batch) -> Iterator[Batch]:
    """Take all the pairs of a document and an earlier one. Keep the first in which the earlier one is itself kept."""
    pairs, dropped = in_order(pairs, ["id", "neighbor_id"]), dict[int, int]()
    for at, (own, earlier) in enumerate(zip(pairs["id"].to_pylist(), pairs["neighbor_id"].to_pylist(), strict=True)):
        if own not in dropped and earlier not in dropped:
            dropped[own] = at
    yield pairs.take(list(dropped.values()))
