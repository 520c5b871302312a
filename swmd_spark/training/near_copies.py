"""Group the documents that are near copies of one another, or share a rare passage, as the replies of a thread do.

Each text has a sketch: the lowest hashes of its shingles (Broder, 1997). A hash that a few texts share links them, and
one that many share is boilerplate. Links are then joined, strongest first, into groups of a limited size, so that no
chain of quotations and signatures can take in the whole corpus.
"""

import math
import zlib
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import I64
from swmd_spark.columns import LONG, Batch, Columns
from swmd_spark.engine.rows import Rows
from swmd_spark.text.contents import as_text, contents_of
from swmd_spark.text.words import tokenize

_SHINGLE_WORDS = 8  # unrelated texts often share six words in a row
_SKETCH_SIZE = 64
_SHORT_TEXT = range(5, 2 * _SHINGLE_WORDS)  # the lengths at which one changed word can spoil every shingle
_MOST_SHARERS = 30  # a passage in more texts is boilerplate
_GROUP_SHARE = 0.02  # the largest group, as a share of the documents
_GROUP_LIMITS = (5, 100)  # and the bounds on that size
_MOST_LINKS = 5_000_000  # that are brought to the driver
_DOCUMENTS_A_TASK = 50_000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class NearCopies(NamedTuple):
    """The keys of the documents that are in a group, ascending, and the lowest key of each one's group."""

    keys: I64
    groups: I64

    def groups_of(self, keys: I64) -> I64:
        """Return the lowest key of each document's group. That of one with no near copy is its own."""
        groups = keys.copy()
        linked = np.isin(keys, self.keys)
        groups[linked] = self.groups[np.searchsorted(self.keys, keys[linked])]
        return groups


NO_COPIES = NearCopies(np.empty(0, np.int64), np.empty(0, np.int64))


def find_near_copies(documents: Rows, count: int) -> NearCopies:
    """Group `count` rows that have a `key` and a `content`. Neither their order nor the engine matters."""
    link = partial(_links, min(_MOST_SHARERS, _largest_group(count)))
    tasks = math.ceil(count / _DOCUMENTS_A_TASK)

    sketches = documents.select("key", "content").map(_sketches, {"key": LONG, "shingle": LONG})
    links = sketches.group("shingle", tasks, link, {"low": LONG, "high": LONG})
    totals = links.totals(["low", "high"], most=_MOST_LINKS)
    strongest_first = totals.take(np.argsort(-np.asarray(totals["rows"]), kind="stable"))
    return group_linked(strongest_first["low"].to_pylist(), strongest_first["high"].to_pylist(), count)


def group_linked(left: list[int], right: list[int], count: int) -> NearCopies:
    """Follow links between keys in order, but for those that would make a group too large a part of `count` rows."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and labelling does not need it

    largest_group = _largest_group(count)
    keys = sorted({*left, *right})
    sets = DisjointSet(keys)
    for one, other in zip(left, right, strict=True):
        if sets.subset_size(one) + sets.subset_size(other) <= largest_group:
            sets.merge(one, other)
    lowest_of_root: dict[int, int] = {}
    groups = [lowest_of_root.setdefault(sets[key], key) for key in keys]
    return NearCopies(np.array(keys, np.int64), np.array(groups, np.int64))


def _largest_group(count: int) -> int:
    return int(np.clip(_GROUP_SHARE * count, *_GROUP_LIMITS))


def _sketch(text: str) -> I64:
    """Return the lowest hashes of the shingles. A short text adds those of its bag, whole and without each word."""
    words = np.fromiter(map(zlib.crc32, " ".join(tokenize(text)).encode().split()), np.uint64)
    hashes = np.zeros(max(0, len(words) - _SHINGLE_WORDS + 1), np.uint64)
    for offset in range(_SHINGLE_WORDS):
        hashes = (hashes + words[offset : offset + len(hashes)]) * _MULTIPLIER
    if len(words) in _SHORT_TEXT:
        squares = words * words  # sums of the checksums themselves would have too few bits
        hashes = np.append(hashes, squares.sum() - np.append(squares, np.uint64(0)))
    return (np.unique(hashes)[:_SKETCH_SIZE] >> np.uint64(1)).astype(np.int64)


def _sketches(batch: Batch) -> Iterator[Columns]:
    sketches = [_sketch(as_text(content)) for content in contents_of(batch["content"])]
    sizes = [len(sketch) for sketch in sketches]
    yield {"key": np.repeat(np.asarray(batch["key"]), sizes), "shingle": np.concatenate(sketches)}


def _links(most_sharers: int, part: int, batch: Batch) -> Iterator[Columns]:
    """For each rare shingle, link the lowest key that has it to each of the others."""
    order = np.lexsort((batch["key"], batch["shingle"]))
    shingles = np.asarray(batch["shingle"])[order]
    keys = np.asarray(batch["key"])[order]
    distinct = np.append(True, (shingles[1:] != shingles[:-1]) | (keys[1:] != keys[:-1]))
    keys = keys[distinct]

    _, firsts, sharers = np.unique(shingles[distinct], return_index=True, return_counts=True)
    lowest = np.repeat(keys[firsts], sharers)
    linked = np.repeat(sharers <= most_sharers, sharers) & (keys != lowest)
    yield {"low": lowest[linked], "high": keys[linked]}
