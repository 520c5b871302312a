"""Cut the queries and the corpus of a distributed search into blocks, and say which blocks must meet."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swmd_spark.columns import LONG, Batch, Columns
from swmd_spark.documents.metadata import METADATA
from swmd_spark.engine.base import Engine
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.searcher import Searcher, query_block_count
from swmd_spark.search.within import Grouping


@dataclass(frozen=True)
class Partitioner:
    """Gives the rows of one side their `block`. A small group lies whole in one of the first `shared` blocks."""

    grouping: Grouping | None
    shared: int
    large: dict[int, range]  # the blocks of each other group, by its hash

    @property
    def count(self) -> int:
        return self.shared + sum(map(len, self.large.values()))

    def __call__(self, batch: Batch) -> Columns:
        keys = np.asarray(batch["key"].fill_null(0))
        if self.grouping is None:
            return {"block": keys % self.shared}
        hashes = self.grouping.hashes(batch)
        blocks = hashes % self.shared
        for group in self.large.keys() & set(np.unique(hashes).tolist()):
            members = hashes == group
            blocks[members] = self.large[group].start + keys[members] % len(self.large[group])
        return {"block": blocks}


class BlockPlan(NamedTuple):
    queries: Partitioner
    corpus: Partitioner
    partners: list[range]  # the blocks of the corpus that each block of queries must meet


def plan_blocks(engine: Engine, searcher: Searcher, queries: Corpus, corpus: Corpus) -> BlockPlan:
    query_blocks = query_block_count(queries)
    corpus_blocks = corpus.block_count()
    if not searcher.within:
        partners = [range(corpus_blocks)] * query_blocks
        return BlockPlan(Partitioner(None, query_blocks, {}), Partitioner(None, corpus_blocks, {}), partners)

    query_grouping, corpus_grouping = searcher.within
    query_needs = _large_groups(engine, queries, query_grouping, query_blocks)
    corpus_needs = _large_groups(engine, corpus, corpus_grouping, corpus_blocks)
    groups = sorted({*query_needs, *corpus_needs})
    shared = max(query_blocks, corpus_blocks, engine.cores)
    query_side = Partitioner(query_grouping, shared, _ranges(groups, query_needs, shared))
    corpus_side = Partitioner(corpus_grouping, shared, _ranges(groups, corpus_needs, shared))
    partners = [range(block, block + 1) for block in range(shared)]
    partners += [corpus_side.large[group] for group in groups for _ in query_side.large[group]]
    return BlockPlan(query_side, corpus_side, partners)


def _large_groups(engine: Engine, side: Corpus, grouping: Grouping, block_count: int) -> dict[int, int]:
    """Return how many blocks each group needs that would fill half of one."""
    rows_a_block = max(1, side.count / block_count)
    hashes = side.rows(engine).select(METADATA).map(lambda batch: [{"group": grouping.hashes(batch)}], {"group": LONG})
    sizes = hashes.totals(["group"], least=math.ceil(rows_a_block / 2)).to_pylist()
    return {each["group"]: math.ceil(each["rows"] / rows_a_block) for each in sizes}


def _ranges(groups: list[int], needs: dict[int, int], first: int) -> dict[int, range]:
    """Give each group its blocks, from number `first` on. One that is large only on the other side gets one."""
    ranges = {}
    for group in groups:
        ranges[group] = range(first, first + needs.get(group, 1))
        first = ranges[group].stop
    return ranges
