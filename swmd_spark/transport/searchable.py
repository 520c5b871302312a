"""A block of documents in the form that search reads: flat arrays, which an index stores and maps."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from swmd_spark.arrays import F32, I64, Mask
from swmd_spark.kernels import costs
from swmd_spark.kernels.codes import Codes
from swmd_spark.kernels.pair import Bags
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.lists import Lists
from swmd_spark.transport.metric import Metric
from swmd_spark.transport.near_words import NearWordCache


class Copies(NamedTuple):
    """Sets of equal documents. Set s has members[starts[s] : starts[s + 1]], in ascending order."""

    distinct: I64  # of each set: its number among the distinct documents
    starts: I64
    members: I64

    @classmethod
    def of(cls, numbers: I64) -> "Copies":
        """Gather the documents by their `numbers` among the distinct ones."""
        members = np.argsort(numbers, kind="stable")
        return cls._of_runs(members, numbers[members])

    @classmethod
    def _of_runs(cls, members: I64, numbers: I64, breaks: Mask | bool = False) -> "Copies":
        firsts = np.flatnonzero((np.diff(numbers, prepend=-1) != 0) | breaks)
        return cls(numbers[firsts], np.append(firsts, len(members)), members)

    def sizes(self, sets: I64) -> I64:
        return self.starts[sets + 1] - self.starts[sets]

    def only(self, allowed: Mask) -> "Copies":
        retained = allowed[self.members]
        return self._of_runs(self.members[retained], np.repeat(self.distinct, np.diff(self.starts))[retained])

    def parted(self, groups: I64) -> tuple["Copies", I64]:
        """Split the sets by each document's group. Return them in the order of the groups, and the group of each."""
        order = np.argsort(groups[self.members], kind="stable")
        members = self.members[order]
        numbers = np.repeat(self.distinct, np.diff(self.starts))[order]
        parts = self._of_runs(members, numbers, np.diff(groups[members], prepend=0) != 0)
        return parts, groups[members[parts.starts[:-1]]]

    def expand(self, sets: I64, most: int | None = None) -> tuple[I64, I64]:
        """Return the first `most` members of each listed set, and the place in the list that each came from."""
        sizes = self.sizes(sets) if most is None else np.minimum(self.sizes(sets), most)
        origins = np.repeat(np.arange(len(sets)), sizes)
        offsets = np.arange(len(origins)) - (np.cumsum(sizes) - sizes)[origins]
        return self.members[self.starts[sets][origins] + offsets], origins


@dataclass(frozen=True, eq=False)
class Searchable:
    """Documents under one metric, which may since have gained more words. Equal documents are held once."""

    count: int
    longest: int  # the most distinct words in a document
    bags: Bags  # of the distinct documents
    context: Codes  # theirs
    copies: Copies  # the documents that may be found
    lists: Lists | None  # if they pay
    near_word_cache: NearWordCache = field(default_factory=dict, repr=False)
    _cache: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, metric: Metric, documents: Documents, *, lasting: bool = False) -> "Searchable":
        """A `lasting` block, which an index stores, lists the near words of its common words in advance."""
        distinct, numbers = documents.distinct()
        bags = distinct.bags(metric.weights)
        longest = int(distinct.lengths.max(initial=1))
        lists = Lists.of(metric, bags, lasting) if Lists.suit(bags) else None
        return cls(len(documents), longest, bags, Codes.of(distinct.context), Copies.of(numbers), lists)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Searchable":
        """Take what `arrays` gave, without reading it. The arrays must be writable, as copy-on-write maps are."""
        has_lists = any(name.startswith("lists_") for name in arrays)
        return cls(
            count=rebuilt(int, "count", arrays),
            longest=rebuilt(int, "longest", arrays),
            bags=rebuilt(Bags, "bags", arrays),
            context=rebuilt(Codes, "context", arrays),
            copies=rebuilt(Copies, "copies", arrays),
            lists=rebuilt(Lists, "lists", arrays) if has_lists else None,
        )

    def arrays(self) -> dict[str, np.ndarray]:
        names = ("count", "longest", "bags", "context", "copies", "lists")
        return dict(pair for name in names for pair in flattened(getattr(self, name), name))

    def __len__(self) -> int:
        return self.count

    def only(self, allowed: Mask) -> "Searchable":
        """Return the block in which only the `allowed` documents can be found. All keep their numbers."""
        return replace(self, copies=self.copies.only(allowed))

    def centroids(self, metric: Metric) -> F32:
        """Return those of the distinct documents."""
        if "centroids" not in self._cache:
            self._cache["centroids"] = costs.centroids(metric.points, self.bags)
        return self._cache["centroids"]


def flattened(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the arrays and numbers of nested named tuples, under names such as `bags_starts`."""
    if isinstance(value, tuple):
        for inner, part in cast(NamedTuple, value)._asdict().items():
            yield from flattened(part, f"{name}_{inner}")
    elif value is not None:
        yield name, np.atleast_1d(value)


def rebuilt(kind: Any, name: str, arrays: Mapping[str, np.ndarray]) -> Any:
    """Undo `flattened`, for a value of a given type."""
    if hasattr(kind, "_fields"):
        return kind(*(rebuilt(part, f"{name}_{inner}", arrays) for inner, part in kind.__annotations__.items()))
    return kind(arrays[name][0]) if kind in (int, float) else np.asarray(arrays[name])
