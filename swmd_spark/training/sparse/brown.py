"""Brown hierarchies: learn one from bigrams or read one from a `paths` file, and turn it into groups.

A hierarchy maps each word to a bit string, the way from the root to the word's cluster.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, tril

from swmd_spark.arrays import I64
from swmd_spark.errors import InputError
from swmd_spark.kernels.brown import merge_words, new_window
from swmd_spark.options import option_name
from swmd_spark.settings.limits import DEEPEST_TREE
from swmd_spark.training.sparse.problem import NumberedShard, Problem


class Ngrams(NamedTuple):
    unigrams: I64
    bigrams: csr_array


def learn_paths(problem: Problem, clusters: int) -> dict[int, str]:
    """Cluster the vocabulary. The shards count bigrams, and this process merges."""
    return cluster(problem.shards.total(partial(_count, len(problem.words))), clusters)


def cluster(ngrams: Ngrams, clusters: int) -> dict[int, str]:
    """Return the bit string of each word number, in a hierarchy with at most `clusters` leaves."""
    order = np.argsort(-ngrams.unigrams, kind="stable")
    bigrams = ngrams.bigrams[order][:, order]
    # Complex entries carry both directions of a pair of words through one sparse sum.
    pairs = csr_array(tril(bigrams) + 1j * tril(bigrams.T, k=-1))
    pairs.sort_indices()
    clusters = min(clusters, len(order))
    merges = merge_words(
        new_window(clusters + 1),
        np.maximum(ngrams.unigrams[order], 1),
        pairs.indptr.astype(np.int64),
        pairs.indices.astype(np.int32),
        pairs.data.real.astype(np.int64),
        pairs.data.imag.astype(np.int64),
    )
    paths = [""] * len(order)
    for undone, (first, second) in enumerate(merges[::-1].tolist()):
        splits = undone < clusters - 1
        parent = paths[first]
        paths[first] = parent + "0" if splits else parent
        paths[second] = parent + "1" if splits else parent
    return dict(zip(order.tolist(), paths, strict=True))


def read_paths(lines: Iterable[str], name: str) -> dict[str, str]:
    """Read the lines of a `paths` file: bit string, word and, if given, count. Frequent words come first."""
    option = option_name("brown_paths")
    rows: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        fields = [field.strip(" ") for field in line.rstrip().split("\t")] if "\t" in line else line.split()
        if len(fields) == 2:
            fields.append("0")
        if flaw := _flaw(fields, rows):
            raise InputError(
                f"{option} {name}, line {number}: {flaw}. "
                "Each line is a bit string, a word and a count, with tabs between them."
            )
        rows[fields[1]] = int(fields[2]), fields[0]
    if not rows:
        raise InputError(f"{option} {name} is empty. Leave the option out to learn clusters from the corpus.")
    return {word: rows[word][1] for word in sorted(rows, key=lambda word: -rows[word][0])}


def number_paths(paths: Mapping[str, str], find: Callable[[str], int | None]) -> dict[int, str]:
    """Keep the words that `find` knows. Of several spellings of one word, the first decides its cluster."""
    numbered: dict[int, str] = {}
    for word, path in paths.items():
        if (number := find(word)) is not None:
            numbered.setdefault(number, path)
    return numbered


def nodes(paths: Mapping[int, str]) -> list[list[int]]:
    """Return the words under each node, the root and the clusters included."""
    below = defaultdict(list)
    for path, words in leaves(paths).items():
        for depth in range(len(path) + 1):
            below[path[:depth]].extend(words)
    return list(below.values())


def leaves(paths: Mapping[int, str]) -> dict[str, list[int]]:
    """Return the words of each cluster."""
    clusters = defaultdict(list)
    for word, path in sorted(paths.items()):
        clusters[path].append(word)
    return clusters


def _flaw(fields: list[str], seen: Mapping[str, tuple[int, str]]) -> str | None:
    if len(fields) != 3:
        return "it has 1 field" if len(fields) == 1 else f"it has {len(fields)} fields"
    path, word, count = fields
    if not path or path.strip("01"):
        return f"{path[:40]!r} is not a string of 0 and 1"
    if len(path) > DEEPEST_TREE:
        return f"the bit string is longer than {DEEPEST_TREE:,}, which is the limit"
    if not word:
        return "the word is missing"
    if not count.isdecimal() or len(count) > 30:
        return f"{count[:40]!r} is not a count"
    if word in seen and seen[word][1] != path:
        return f"{word!r} is already in cluster {seen[word][1]}"
    return None


def _count(size: int, shard: NumberedShard) -> Ngrams:
    """Count words and pairs of neighbours in each document. Words outside the vocabulary are passed over."""
    texts = shard.corpus.texts
    lengths = texts.ends - texts.begins
    words = shard.numbers[texts.words]
    owners = np.repeat(texts.owners, lengths)
    owners = owners[words >= 0]
    words = words[words >= 0]
    joined = owners[:-1] == owners[1:]
    bigrams = csr_array((np.ones(joined.sum(), np.int64), (words[:-1][joined], words[1:][joined])), shape=(size, size))
    return Ngrams(np.bincount(words, minlength=size), bigrams)
