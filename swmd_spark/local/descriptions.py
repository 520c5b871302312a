"""The arguments of an estimator whose classes are described: the descriptions, and labels that may be missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from swmd_spark.columns import TEXT
from swmd_spark.documents.class_table import ClassTable
from swmd_spark.errors import InputError
from swmd_spark.local.arguments import as_labels, plain


def as_class_table(classes: Mapping[Any, Any]) -> ClassTable:
    """A label may have a description, a list of them, or None."""
    rows = []
    for label, given in classes.items():
        descriptions = list(given) if pd.api.types.is_list_like(given) else [given]
        texts = [None if _is_missing(each) else each for each in descriptions]
        if not all(isinstance(text, str | None) for text in texts):
            raise InputError(f"classes[{label!r}] must be a text or a list of texts, not {given!r}.")
        rows += [(plain(label), text) for text in texts or [None]]
    return ClassTable.of(rows)


def as_partial_labels(labels: Any, rows: int) -> pa.Array:
    """Do as `as_labels` does, with NULL for each label that is missing, or for all of them."""
    if labels is None:
        return pa.nulls(rows, TEXT)
    if getattr(labels, "ndim", 1) > 1 or not pd.api.types.is_list_like(labels) or len(labels := list(labels)) != rows:
        return as_labels(labels, rows)[1]
    is_missing = np.array(list(map(_is_missing, labels)), bool)
    present = [label for label in labels if not _is_missing(label)]
    if not present:
        return pa.nulls(rows, TEXT)
    return as_labels(present, len(present))[1].take(pa.array(np.cumsum(~is_missing) - 1, mask=is_missing))


def _is_missing(value: Any) -> bool:
    return bool(pd.api.types.is_scalar(value) and pd.isna(value))
