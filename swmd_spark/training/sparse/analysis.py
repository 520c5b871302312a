"""A sparse classifier's documents: parse them, and deal them into shards."""

import math
import pickle
from collections.abc import Iterable
from functools import partial

import pyarrow as pa

from swmd_spark.columns import LONG, Batch, Columns, in_order
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.engine.sharding import Shards
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.text.contents import contents_of, without_blanks
from swmd_spark.text.lexicon import TextRules
from swmd_spark.training.near_copies import NearCopies, find_near_copies
from swmd_spark.training.sparse.corpus import AnalysedShard, Document
from swmd_spark.training.sparse.parser import parse
from swmd_spark.training.sparse.phrases import constituents

SHARD_WORDS = 3_000_000  # distinct words of each document, summed
LOCAL_SHARDS = 3  # on one machine, this many shards' worth stays in one


def shard_count(engine: Engine, words: int, classes: int) -> int:
    """Return as few shards as memory allows, since each slows ADMM a little, but in whole waves over the cores."""
    needed = math.ceil(words * max(1, classes / 4) / SHARD_WORDS)
    if needed <= (LOCAL_SHARDS if engine.in_process else 1):
        return 1
    return engine.cores * math.ceil(needed / engine.cores)


def form_shards(
    engine: Engine, documents: Rows, count: int, settings: SparseSettings, rules: TextRules, seed: int
) -> Shards[AnalysedShard]:
    """Analyse the documents of `read_bags`, and deal them into folds and `count` shards."""
    sizes = documents.select("key").map(lambda batch: [{"rows": [len(batch)]}], {"rows": LONG}).collect()
    copies = find_near_copies(documents, sum(sizes["rows"].to_pylist()))
    if "parse" in settings.group_kinds and "constituents" not in documents.types:
        documents = with_constituents(documents, settings.parser, rules, engine.cores * math.ceil(count / engine.cores))
    wanted = ("id", "key", "label", "words", "counts", "content", "constituents")
    documents = documents.select(*(name for name in wanted if name in documents.types))
    return engine.shards(documents, count, partial(_analyse, settings, rules, seed, copies))


def with_constituents(documents: Rows, parser: str, rules: TextRules, tasks: int) -> Rows:
    """Add each document's pickled `constituents`, from the column `tree` if there is one, or else from the parser."""

    def work(batch: Batch) -> Columns:
        contents = list(map(without_blanks, contents_of(batch["content"])))
        if "tree" in batch.schema.names:
            rows = zip(batch["tree"].to_pylist(), batch["id"].to_pylist(), contents, strict=True)
            found = [
                constituents(tree or "", row, rules, are_tokens=not isinstance(own, str)) for tree, row, own in rows
            ]
        else:
            found = parse(contents, parser, rules)
        return {"constituents": list(map(pickle.dumps, found))}

    dealt = documents.group("key", tasks, lambda _, batch: [batch], documents.types)
    return dealt.add(work, constituents=pa.binary())


def _analyse(settings: SparseSettings, rules: TextRules, seed: int, copies: NearCopies, batch: Batch) -> AnalysedShard:
    batch = in_order(batch, ["id"])  # sums then do not depend on the order of the input
    labels = (tuple(label) if isinstance(label, list) else label for label in batch["label"].to_pylist())
    contents = map(without_blanks, contents_of(batch["content"]))
    fields: list[Iterable] = [labels, batch["words"].to_pylist(), batch["counts"].to_pylist(), contents]
    if "constituents" in batch.schema.names:
        fields.append(map(pickle.loads, batch["constituents"].to_pylist()))
    return AnalysedShard.analyse([Document(*row) for row in zip(*fields, strict=True)], settings, seed, rules, copies)
