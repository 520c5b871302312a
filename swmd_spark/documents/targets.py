"""One label a row, or several, in the forms that the code passes them in.

A column of labels has single values, or lists. As *targets* they are class numbers of shape (rows,), or flags of shape
(rows, classes). What takes either form from here need not know which it has.
"""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import I64, Mask
from swmd_spark.columns import as_array, as_lists, lengths_of, positions

Targets: TypeAlias = np.ndarray
Labels: TypeAlias = pa.Array | pa.ChunkedArray


def are_lists(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind)


def are_flags(targets: Targets) -> bool:
    return targets.ndim == 2


def class_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if are_lists(kind) else kind


def listed(label: Any) -> list[Any]:
    """Return the labels of one row."""
    return label if isinstance(label, list) else [] if label is None else [label]


def exploded(labels: Labels) -> tuple[I64, pa.Array, Mask]:
    """Return each label's row, the label, and whether it is the row's first. A row that has none gives one NULL."""
    labels, rows = as_array(labels, labels.type), np.arange(len(labels))
    if not are_lists(labels.type):
        return rows, labels, np.ones(len(rows), bool)
    lengths = lengths_of(labels)
    owners = np.repeat(rows, lengths.clip(1))
    there = lengths[owners] > 0
    return owners, labels.flatten().take(pa.array(np.cumsum(there) - 1, mask=~there)), np.diff(owners, prepend=-1) > 0


def distinct(labels: Labels) -> tuple[pa.Array, I64]:
    """Number the values of a column, taking each list as a whole."""
    numbers: dict[Any, int] = {}
    own = np.array([numbers.setdefault(tuple(listed(each)), len(numbers)) for each in labels.to_pylist()], np.int64)
    return as_array(labels, labels.type).take(np.unique(own, return_index=True)[1]), own


def targets_of(labels: Labels, classes: pa.Array) -> Targets:
    """A label that is not among the classes has the number −1, or no flag."""
    if not are_lists(labels.type):
        return positions(labels, classes)
    owners, values, _ = exploded(labels)
    flags, numbers = np.zeros((len(labels), len(classes)), bool), positions(values, classes)
    flags[owners[numbers >= 0], numbers[numbers >= 0]] = True
    return flags


def labels_of(targets: Targets, classes: pa.Array, missing: Mask | None = None) -> pa.Array:
    if not are_flags(targets):
        return classes.take(pa.array(targets, mask=missing))
    rows, numbers = np.nonzero(targets)
    lists = as_lists(classes.take(numbers), np.bincount(rows, minlength=len(targets)))
    return lists.take(pa.array(np.arange(len(targets)), mask=missing))


def flags_of(targets: Targets, classes: int) -> Mask:
    return targets if are_flags(targets) else targets[:, None] == np.arange(classes)


def differ(one: Targets, other: Targets) -> Mask:
    return (one != other).any(axis=1) if are_flags(one) else one != other


def likeness(left: Targets, right: Targets) -> np.ndarray:
    """Return, from each left row to each right one, the share of their labels that both have. Two with none have 1."""
    if not are_flags(left):
        return left[:, None] == right
    one, other = left.astype(np.float32), right.astype(np.float32)
    both = one @ other.T
    either = one.sum(axis=1)[:, None] + other.sum(axis=1) - both
    return np.divide(both, either, out=np.ones_like(both), where=either > 0)


def chance_of(targets: Targets, probabilities: np.ndarray) -> np.ndarray:
    """Return the probability of each row's label, or of just its labels if they are taken as independent."""
    if are_flags(targets):
        return np.where(targets, probabilities, 1 - probabilities).prod(axis=1)
    return probabilities[np.arange(len(targets)), targets]
