"""Sets of words, their penalty Ω(w) = Σ_g m_g √|g| ‖w_g‖₂, and the copies of the weights that ADMM gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from swmd_spark.arrays import F32, F64, I32, I64
from swmd_spark.kernels.group_lasso import distinct_sets, shrink_groups, sum_by_group, sum_by_word

# ρ_g is this share of the curvature that a group's norm has at the present weights.
RHO_SHARE = 0.5


@dataclass(frozen=True)
class Groups:
    """Distinct sets of word numbers. Set g is `members[starts[g]:starts[g + 1]]`, and occurs `counts[g]` times."""

    starts: I64
    members: I32
    counts: F64

    @classmethod
    def from_spans(cls, words: ArrayLike, begins: ArrayLike, ends: ArrayLike) -> "Groups":
        """Make a group of each `words[begins[i]:ends[i]]`. Negative words and empty groups are left out."""
        return cls(*distinct_sets(np.array(words, np.int32), np.array(begins, np.int64), np.array(ends, np.int64)))

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> "Groups":
        edges = np.cumsum([0, *map(len, lists)])
        return cls.from_spans([word for words in lists for word in words], edges[:-1], edges[1:])

    @property
    def sizes(self) -> I64:
        return np.diff(self.starts)

    @property
    def multipliers(self) -> F64:
        """m_g √|g|, the factor of each group's norm in the penalty."""
        return self.counts * np.sqrt(self.sizes)

    def norms(self, w: F64) -> F64:
        """Return ‖w_g‖₂ for weights of shape (words, outputs). A group spans all outputs."""
        return np.sqrt(sum_by_group(self.starts, self.members, np.einsum("jk,jk->j", w, w)))

    def assess(self, w: F64) -> tuple[float, float, float]:
        """Return Ω(w), the number of groups, and the number of them that have a weight other than zero."""
        norms = self.norms(w)
        return float(self.multipliers @ norms), float(self.counts.sum()), float(self.counts @ (norms > 0))

    def by_word(self, values: F64, words: int) -> F64:
        """Return, for each word, the sum of `values` over the groups that hold it."""
        return sum_by_word(self.starts, self.members, values, words)

    def pooling(self, words: int) -> csr_array:
        """Return the (words, groups) matrix whose columns add up each group's words, scaled to unit length."""
        entries = np.repeat(1 / np.sqrt(self.sizes), self.sizes)
        return csr_array((entries, self.members, self.starts), shape=(len(self.counts), words)).T.tocsr()


class GroupReport(NamedTuple):
    """What a step of some groups tells the w update, for a strength of 1. The arrays have a row for each word."""

    pull: F64  # Σ_g ρ_g v_g + u_g
    stiffness: F64  # Σ_g ρ_g
    switched_off: F64  # how many groups with v_g = 0 hold the word
    penalty: float  # Ω(w)
    tangent: float  # Ω at w, by its linear model at the copies

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "GroupReport":
        return cls(np.zeros(shape), np.zeros(shape[0]), np.zeros(shape[0]), 0.0, 0.0)


@dataclass(frozen=True)
class GroupCopies:
    """The ADMM state of some groups. It is kept for a strength of 1, so it is a warm start for any other strength."""

    groups: Groups
    pulls: F32
    rho: F64

    @classmethod
    def start(cls, groups: Groups, outputs: int) -> "GroupCopies":
        return cls(groups, np.zeros((len(groups.members), outputs), np.float32), np.zeros(len(groups.counts)))

    def step(self, w: F64, floor: float | None, relaxation: float) -> tuple["GroupCopies", GroupReport]:
        """Update each u_g and v_g for the weights `w`, of shape (words, outputs).

        Each group gets its own ρ_g = RHO_SHARE · m_g / max(‖w_g‖ / √|g|, floor), or keeps it if `floor` is None.
        """
        groups = self.groups
        rho = self.rho
        norms = groups.norms(w)
        multipliers = groups.multipliers
        if floor is not None:
            rho = RHO_SHARE * groups.counts / np.maximum(norms / np.sqrt(groups.sizes), floor)
        pulls, totals, factors, tangent = shrink_groups(
            groups.starts, groups.members, multipliers, w, self.pulls, self.rho, rho, relaxation
        )
        switched_off = groups.by_word((factors == 0).astype(np.float64), len(w))
        report = GroupReport(totals, groups.by_word(rho, len(w)), switched_off, float(multipliers @ norms), tangent)
        return GroupCopies(groups, pulls, rho), report
