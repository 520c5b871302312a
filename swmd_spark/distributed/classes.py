"""The classes of a training set."""

import pyarrow as pa
from pyspark.sql import DataFrame

from swmd_spark.errors import InputError
from swmd_spark.progress import Progress

MOST_CLASSES = 10_000


def find_classes(documents: DataFrame, progress: Progress | None = None) -> pa.Array:
    """Return the distinct values of `label` in order, having checked that a classifier can learn from them."""
    table = documents.groupBy("label").count().limit(MOST_CLASSES + 1).toArrow().sort_by("label")
    labels = table["label"].to_pylist()
    if len(labels) < 2:
        found = f"only the class {labels[0]!r}" if labels else "no usable row with a label"
        raise InputError(
            f"Training needs at least two classes, and --input has {found}. Check --label-column and --where."
        )
    if len(labels) > MOST_CLASSES:
        raise InputError(f"--input has more than {MOST_CLASSES} classes. Check that --label-column names the labels.")
    lone = [label for label, rows in zip(labels, table["count"].to_pylist(), strict=True) if rows == 1]
    if lone and progress:
        progress.warn(
            f"{len(lone)} of the classes have only one training document, and little can be learned about them: "
            f"{', '.join(map(repr, lone[:10]))}."
        )
    return table["label"].combine_chunks()
