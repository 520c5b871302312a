"""Brown clustering (Brown, deSouza, Mercer, Della Pietra and Lai 1992), with the window of Liang (2005).

Words enter in order of frequency. Whenever there is one cluster too many, the two whose union loses the least mutual
information between neighbouring clusters are merged. With h(x) = x log x, bigram counts b, unigram counts n, and r_i
the bigrams that cluster i begins or ends, that loss is proportional to

    (r_i + r_j) log(n_i + n_j) − r_i log n_i − r_j log n_j − Σ_k g(b_ik, b_jk) − Σ_k g(b_ki, b_kj) − inner terms,

where g(x, y) = h(x + y) − h(x) − h(y). As g is zero unless both counts are positive, a change to one bigram count
changes only two rows of the sums. So a merge costs about (its bigram types × clusters), not clusters².
"""

from typing import NamedTuple

import numpy as np

from swmd_spark.arrays import F64, I32, I64, Mask
from swmd_spark.kernels.compiler import inline, kernel, leaf
from swmd_spark.kernels.signatures import MatrixF64, MatrixI64

_LOGS = np.log(np.maximum(np.arange(1 << 15), 1))


class Window(NamedTuple):
    """The clusters being merged, each in a slot. A slot whose size is 0 is free."""

    follows: MatrixI64  # b_ij
    precedes: MatrixI64  # b_ji
    shared: MatrixF64  # shared[i, j] + shared[j, i] is the two sums over k
    loops: I64  # b_ii, where a scan finds it quickly
    sizes: I64  # n_i
    degrees: I64  # r_i
    bounds: F64  # every pair's loss is at least the bound of one of its two slots
    changed: Mask  # slots whose bounds are out of date


def new_window(slots: int) -> Window:
    return Window(
        follows=np.zeros((slots, slots), np.int64),
        precedes=np.zeros((slots, slots), np.int64),
        shared=np.zeros((slots, slots)),
        loops=np.zeros(slots, np.int64),
        sizes=np.zeros(slots, np.int64),
        degrees=np.zeros(slots, np.int64),
        bounds=np.full(slots, np.inf),
        changed=np.zeros(slots, np.bool_),
    )


@kernel
def merge_words(window: Window, counts: I64, starts: I64, others: I32, after: I64, before: I64) -> I64:
    """Merge all words into one cluster. Return the merges in order, each as the first words of its two clusters.

    Words are numbered by falling `counts`. Word i's neighbours j ≤ i are `others[starts[i]:starts[i + 1]]`; `after`
    counts the bigrams (i, j) and `before` the bigrams (j, i), where j ≠ i.
    """
    words = len(counts)
    slots = len(window.sizes)
    parents = np.arange(words)
    slot_of = np.zeros(words, np.int64)
    word_in = np.zeros(slots, np.int64)
    merges = np.empty((words - 1, 2), np.int64)
    done = 0
    free = 0
    for word in range(words + slots):
        if word < words:
            slot = word if word < slots else free
            slot_of[word] = slot
            word_in[slot] = word
            window.sizes[slot] = counts[word]
            window.changed[slot] = True
            for at in range(starts[word], starts[word + 1]):
                other = slot_of[_root(parents, others[at])]
                _add_bigrams(window, slot, other, after[at])
                _add_bigrams(window, other, slot, before[at])
        if word >= min(slots, words) - 1 and done < words - 1:
            keep, free = _cheapest_pair(window)
            if window.degrees[keep] < window.degrees[free]:
                keep, free = free, keep
            _merge(window, keep, free)
            first = min(word_in[keep], word_in[free])
            second = max(word_in[keep], word_in[free])
            parents[second] = first
            slot_of[first] = keep
            word_in[keep] = first
            merges[done, 0] = first  # assigning a row takes seconds to compile
            merges[done, 1] = second
            done += 1
    return merges


@inline
def _root(parents: I64, word: int) -> int:
    while parents[word] != word:
        parents[word] = parents[parents[word]]
        word = parents[word]
    return word


@inline
def _log(count: int) -> float:
    return _LOGS[np.uint64(count)] if count < len(_LOGS) else np.log(count)


@inline
def _h(count: int) -> float:
    return count * _log(count)


@leaf
def _add_bigrams(window: Window, left: int, right: int, count: int) -> None:
    if count == 0:
        return
    old = window.follows[left, right]
    _shift_sums(window.shared[left], window.precedes[right], old, old + count)
    _shift_sums(window.shared[right], window.follows[left], old, old + count)
    window.follows[left, right] = window.precedes[right, left] = old + count
    window.loops[left] = window.follows[left, left]
    window.degrees[left] += count
    window.degrees[right] += count
    window.changed[left] = window.changed[right] = True


@leaf
def _shift_sums(sums: F64, counts: I64, old: int, new: int) -> None:
    """Add g(new, counts[j]) − g(old, counts[j]) to each sum."""
    own = _h(new) - _h(old)
    for other in range(len(counts)):
        if counts[other] > 0:
            sums[other] += _h(new + counts[other]) - _h(old + counts[other]) - own


@leaf
def _merge(window: Window, keep: int, free: int) -> None:
    for other in range(len(window.sizes)):
        target = keep if other == free else other
        count = window.follows[free, other]
        _add_bigrams(window, free, other, -count)
        _add_bigrams(window, keep, target, count)
        count = window.follows[other, free]
        _add_bigrams(window, other, free, -count)
        _add_bigrams(window, target, keep, count)
    window.sizes[keep] += window.sizes[free]
    window.sizes[free] = 0
    window.bounds[free] = np.inf
    window.changed[free] = False
    window.changed[keep] = True
    for other in range(len(window.sizes)):
        window.shared[free, other] = window.shared[other, free] = 0.0


@leaf
def _cheapest_pair(window: Window) -> tuple[int, int]:
    """Refresh the bounds of changed slots, then check the least bound until one proves to be a pair's loss."""
    for slot in range(len(window.changed)):
        if window.changed[slot]:
            window.bounds[slot] = _best_partner(window, slot)[1]
            window.changed[slot] = False
    while True:
        slot = _least(window.bounds)
        partner, loss = _best_partner(window, slot)
        if loss <= window.bounds[slot]:
            return slot, partner
        window.bounds[slot] = loss


@leaf
def _least(values: F64) -> int:
    least = 0
    for at in range(len(values)):
        if values[at] < values[least]:
            least = at
    return least


@leaf
def _best_partner(window: Window, i: int) -> tuple[int, float]:
    sizes = window.sizes
    degrees = window.degrees
    shared = window.shared
    loops = window.loops
    follows = window.follows[i]
    precedes = window.precedes[i]
    best = -1
    least = np.inf
    for j in range(len(sizes)):
        if j == i or sizes[j] == 0:
            continue
        both = _log(sizes[i] + sizes[j])
        loss = degrees[i] * (both - _log(sizes[i])) + degrees[j] * (both - _log(sizes[j]))
        loss -= shared[i, j] + shared[j, i]
        ii = loops[i]
        ij = follows[j]
        ji = precedes[j]
        jj = loops[j]
        if (ii > 0) + (ij > 0) + (ji > 0) + (jj > 0) > 1:  # these four become one count, not what the sums assume
            loss += _h(ii + ij) + _h(ii + ji) + _h(jj + ij) + _h(jj + ji)
            loss -= _h(ii + ij + ji + jj) + _h(ii) + _h(ij) + _h(ji) + _h(jj)
        if loss < least:
            best = j
            least = loss
    return best, least
