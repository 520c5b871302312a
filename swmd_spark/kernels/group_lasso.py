"""Passes over groups of words. Group g is `members[starts[g]:starts[g + 1]]`, and occurs `counts[g]` times."""

import numpy as np

from swmd_spark.arrays import F64, I32, I64
from swmd_spark.kernels.compiler import inline, kernel
from swmd_spark.kernels.signatures import MatrixF32, MatrixF64


@kernel
def distinct_sets(words: I32, begins: I64, ends: I64) -> tuple[I64, I32, F64]:
    """Turn the spans `words[begins[i]:ends[i]]` into distinct sorted sets.

    Negative words are left out, and so are empty sets. Returns (starts, members, counts) in order of first occurrence.
    """
    total = 0
    for span in range(len(begins)):  # here and in `_equal`, NumPy's function is far slower to compile than a loop
        total += ends[span] - begins[span]
    members = np.empty(total, np.int32)
    starts = np.zeros(len(begins) + 1, np.int64)
    counts = np.zeros(len(begins))
    table = np.full(2 * len(begins) + 1, -1, np.int64)  # open addressing, from a set's hash to its number
    found = 0
    for span in range(len(begins)):
        first = starts[found]
        last = first + _sorted_distinct(words[begins[span] : ends[span]], members[first:])
        if last == first:
            continue
        slot = _hash(members[first:last], len(table))
        while table[slot] >= 0:
            other = table[slot]
            if _equal(members[starts[other] : starts[other + 1]], members[first:last]):
                break
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot] = found
            found += 1
            starts[found] = last
        counts[table[slot]] += 1.0
    return starts[: found + 1].copy(), members[: starts[found]].copy(), counts[:found].copy()


@inline
def _sorted_distinct(words: I32, out: I32) -> int:
    size = 0
    for word in np.sort(words):
        if word >= 0 and (size == 0 or out[size - 1] != word):
            out[size] = word
            size += 1
    return size


@inline
def _equal(words: I32, others: I32) -> bool:
    if len(words) != len(others):
        return False
    at = 0
    while at < len(words) and words[at] == others[at]:
        at += 1
    return at == len(words)


@inline
def _hash(words: I32, slots: int) -> int:
    value = np.uint64(0)
    for word in words:
        value = (value + np.uint64(word) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        value ^= value >> np.uint64(29)
    return int(np.int64(value % np.uint64(slots)))


@kernel
def sum_by_group(starts: I64, members: I32, values: F64) -> F64:
    """Return Σ_{j ∈ g} values[j] for each group."""
    sums = np.empty(len(starts) - 1)
    for group in range(len(sums)):
        total = 0.0
        for at in range(starts[group], starts[group + 1]):
            total += values[np.uint32(members[at])]
        sums[group] = total
    return sums


@kernel
def sum_by_word(starts: I64, members: I32, values: F64, words: int) -> F64:
    """Return Σ_{g ∋ j} values[g] for each word."""
    sums = np.zeros(words)
    for group in range(len(values)):
        if values[group] != 0.0:
            for at in range(starts[group], starts[group + 1]):
                sums[np.uint32(members[at])] += values[group]
    return sums


@kernel
def shrink_groups(
    starts: I64, members: I32, limits: F64, w: MatrixF64, pulls: MatrixF32, old_rho: F64, rho: F64, relaxation: float
) -> tuple[MatrixF32, MatrixF64, F64, float]:
    """Take one ADMM step on each group's copy v_g of the weights `w` (words × outputs).

    A group's whole state is its pull on the weights, p_g = ρ_g v_g + u_g (memberships × outputs):

        u_g = p_g − old_ρ_g w_g,    z = w_g − u_g / ρ_g,    v_g = max(0, 1 − limit_g / (ρ_g ‖z‖)) z

    Returns the new pulls, their sums by word, each group's shrinking factor, and Σ_g ⟨q_g, w_g⟩, where
    q_g = ρ_g (z − v_g) is the subgradient of the group's penalty at v_g.
    """
    new_pulls = np.empty_like(pulls)
    totals = np.zeros_like(w)
    factors = np.empty(len(rho))
    tangent = 0.0
    for group in range(len(rho)):
        first = np.uint64(starts[group])
        last = np.uint64(starts[group + 1])
        both = rho[group] + old_rho[group]  # ρ z = both · w − p
        square = 0.0
        product = 0.0
        for at in range(first, last):
            word = np.uint32(members[at])
            for k in range(w.shape[1]):
                scaled = both * w[word, k] - pulls[at, k]
                square += scaled * scaled
                product += scaled * w[word, k]
        factor = 1.0 - limits[group] / np.sqrt(square) if square > limits[group] ** 2 else 0.0
        for at in range(first, last):
            word = np.uint32(members[at])
            for k in range(w.shape[1]):
                gap = factor * (both * w[word, k] - pulls[at, k]) - rho[group] * w[word, k]  # ρ (v − w)
                new_pulls[at, k] = pulls[at, k] + (rho[group] - old_rho[group]) * w[word, k] + relaxation * gap
                totals[word, k] += new_pulls[at, k]
        factors[group] = factor
        tangent += (1.0 - factor) * product
    return new_pulls, totals, factors, tangent
