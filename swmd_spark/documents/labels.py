"""Steps on a column of labels, which has one a row or a list of them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import LONG, Batch, Columns, as_array, as_lists, as_mask, lengths_of
from swmd_spark.documents.targets import LabelForm, Targets, class_type, exploded
from swmd_spark.engine.rows import Rows
from swmd_spark.settings.limits import MOST_CLASSES


def as_sets(lists: pa.Array, values: pa.Array) -> pa.Array:
    """Put other values in place of those of some lists, in order and without NULL or repeats."""
    entries = pa.table({"row": np.repeat(np.arange(len(lists)), lengths_of(lists)), "label": values}).drop_null()
    entries = entries.sort_by([("row", "ascending"), ("label", "ascending")])
    rows = np.asarray(entries["row"])
    labels = as_array(entries["label"], values.type)
    new = np.diff(rows, prepend=-1) > 0
    new[1:] |= as_mask(pc.not_equal(labels[1:], labels[: max(0, len(labels) - 1)]))
    sets = as_lists(labels.filter(new), np.bincount(rows[new], minlength=len(lists)))
    return sets.take(pa.array(np.arange(len(lists)), mask=as_mask(lists.is_null())))


def class_sizes(documents: Rows) -> tuple[pa.Array, I64, int]:
    """Return the classes in order, the rows that have each, and all rows. It stops just past the limit on classes."""

    def work(batch: Batch) -> Iterator[Columns]:
        _, labels, firsts = exploded(batch["label"])
        yield {"label": labels, "documents": firsts.astype(np.int64)}

    kind = class_type(documents.types["label"])
    entries = documents.select("label").map(work, {"label": kind, "documents": LONG})
    table = entries.totals(["label"], ["documents"], most=MOST_CLASSES + 2)
    classes = table.drop_null()
    return as_array(classes["label"], kind), np.asarray(classes["rows"]), sum(table["documents"].to_pylist())


def voters(neighbors: pa.Array | pa.ChunkedArray, classes: pa.Array) -> tuple[F64, Targets]:
    """Return lists of neighbours as a matrix of distances, padded with infinity, and the targets of each."""
    lengths = lengths_of(neighbors)
    entries = as_array(neighbors, neighbors.type).flatten()
    labels = entries.field("neighbor_label")
    flat_targets = LabelForm.of_column(labels.type).encode(labels, classes)
    filled = np.arange(lengths.max(initial=1)) < lengths[:, None]
    distances = np.full(filled.shape, np.inf)
    distances[filled] = entries.field("distance")
    targets = np.zeros(filled.shape + flat_targets.shape[1:], flat_targets.dtype)
    targets[filled] = flat_targets
    return distances, targets
