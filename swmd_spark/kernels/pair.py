"""The layout that the transport kernels share.

One query meets many candidates. A *table* has a row for each word of the candidates and a column for each word of
the query, padded to whole vectors. A `Pair` picks one candidate's rows from it, so no cost matrix is ever copied.
Throughout, i and f belong to the query's n words, and j and g to the candidate's m words.
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F32, F64, I32, I64
from swmd_spark.kernels.compiler import inline_leaf, loop
from swmd_spark.kernels.simd import LANES, aligned, item

FAR = 1e30  # f is -FAR in the padding, which puts those lanes out of every minimum


class Bags(NamedTuple):
    """Documents as compressed rows: document d has words[starts[d] : starts[d + 1]], whose masses sum to 1."""

    starts: I64
    words: I32
    mass: F64


def gather(bags: Bags, documents: I64, renumbered: I32) -> tuple[Bags, I32]:
    """Return some of the documents with their words numbered from 0, and the old number of each word.

    `renumbered` has an entry for each old number. It is −1 throughout, before and after.
    """
    total = (bags.starts[1:][documents] - bags.starts[documents]).sum()
    some = Bags(np.empty(documents.size + 1, np.int64), np.empty(total, np.int32), np.empty(total))
    vocabulary = np.empty(total, np.int32)
    return some, vocabulary[: _gather(bags, documents, renumbered, some, vocabulary)]


@loop
def _gather(bags: Bags, documents: I64, renumbered: I32, out: Bags, vocabulary: I32) -> int:
    size = place = out.starts[0] = 0
    for at in range(documents.size):
        for source in range(bags.starts[documents[at]], bags.starts[documents[at] + 1]):
            word = bags.words[source]
            if renumbered[word] < 0:
                renumbered[word] = size
                vocabulary[size] = word
                size += 1
            out.words[place] = renumbered[word]
            out.mass[place] = bags.mass[source]
            place += 1
        out.starts[at + 1] = place
    for at in range(size):
        renumbered[vocabulary[at]] = -1
    return size


class Pair(NamedTuple):
    """Scratch arrays for one transport problem."""

    rows: I64  # where each of the candidate's words starts in the table
    a: F32  # the query's mass, padded with zeros
    b: F32  # the candidate's
    u: F32  # Sinkhorn's scalings
    v: F32
    sums: F32
    f: F32  # dual potentials
    g: F32


def new_pair(longest: int) -> Pair:
    """Allocate scratch arrays for documents of up to `longest` words."""
    return Pair(
        rows=aligned(longest, np.int64),
        a=aligned(longest, np.float32),
        b=aligned(longest, np.float32),
        u=aligned(longest, np.float32),
        v=aligned(longest, np.float32),
        sums=aligned(longest, np.float32),
        f=aligned(longest, np.float32),
        g=aligned(longest, np.float32),
    )


@inline_leaf
def width_of(count: int) -> int:
    """Round a count up to whole vectors."""
    return (count + LANES - 1) & -LANES


@inline_leaf
def set_query(pair: Pair, mass: F64) -> None:
    for i in range(width_of(mass.size)):
        pair.a[i] = mass[i] if i < mass.size else 0.0


@inline_leaf
def set_candidate(pair: Pair, bags: Bags, candidate: int, width: int) -> tuple[int, int]:
    """Select a document whose words number the rows of a table. Return where they start in `bags`, and how many.

    Padding repeats a row, without mass.
    """
    first = bags.starts[candidate]
    m = bags.starts[candidate + 1] - first
    for j in range(m):
        pair.rows[j] = item(bags.words, first + j) * width
        pair.b[j] = item(bags.mass, first + j)
    for j in range(m, width_of(m)):
        pair.rows[j] = pair.rows[0]
        pair.b[j] = 0.0
    return first, m


@inline_leaf
def eight(array: np.ndarray, at: int) -> tuple:
    """Read eight neighbouring elements, for loops that keep eight rows in registers."""
    return (
        item(array, at),
        item(array, at + 1),
        item(array, at + 2),
        item(array, at + 3),
        item(array, at + 4),
        item(array, at + 5),
        item(array, at + 6),
        item(array, at + 7),
    )
