"""The documents of a comparison, and how they are split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from swmd_spark.arrays import F32, F64, I64
from swmd_spark.documents.targets import LabelForm, Targets

FOLDS = 5
Content = str | list[str]  # a text, or its tokens


@dataclass(frozen=True)
class Examples:
    """Documents in each form that some method reads. The last three are there only if one does."""

    contents: Sequence[Content]
    labels: Targets
    keys: I64  # equal for equal bags of words
    counts: csr_array  # documents × words, stop words included
    encodings: F32 | None = None
    constituents: Sequence[bytes] | None = None  # pickled
    embeddings: np.ndarray | None = None  # for the context, as in the column `embedding`

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: I64) -> "Examples":
        return Examples(
            [self.contents[row] for row in rows],
            self.labels[rows],
            self.keys[rows],
            self.counts[rows],
            None if self.encodings is None else self.encodings[rows],
            None if self.constituents is None else [self.constituents[row] for row in rows],
            None if self.embeddings is None else self.embeddings[rows],
        )


class Split(NamedTuple):
    """Row numbers."""

    train: I64
    test: I64


def random_split(rows: Examples, test_share: float, seed: tuple[int, ...]) -> Split:
    """Test about the same share of each class. Equal documents stay on one side."""
    tested = _places(rows, seed) < test_share
    return Split(np.flatnonzero(~tested), np.flatnonzero(tested))


def folds(rows: Examples, enough: int, seed: int) -> Iterator[Split]:
    """Hold out a fifth of each class at a time, until `enough` rows have been. Equal documents stay on one side."""
    numbers = (_places(rows, (seed,)) * FOLDS).astype(np.int64)
    for number in range(FOLDS):
        fold = Split(np.flatnonzero(numbers != number), np.flatnonzero(numbers == number))
        if enough > 0 and len(fold.test) and len(np.unique(rows.labels[fold.train])) > 1:
            enough -= len(fold.test)
            yield fold


def _places(rows: Examples, seed: tuple[int, ...]) -> F64:
    """Spread each class's distinct documents evenly between 0 and 1, in a random order.

    Rows with several labels are spread as one class.
    """
    _, firsts, copies = np.unique(rows.keys, return_index=True, return_inverse=True)
    labels = LabelForm.of_targets(rows.labels).strata(rows.labels[firsts])
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    sizes = np.bincount(labels)
    ranks = np.argsort(order) - (np.cumsum(sizes) - sizes)[labels]
    return ((ranks + 0.5) / sizes[labels])[copies]
