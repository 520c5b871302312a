"""Check the arguments of a call from Python: texts, labels, columns and options."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from swmd_spark.columns import TEXT, as_array, as_lists
from swmd_spark.documents.labels import as_sets
from swmd_spark.documents.metadata import KEPT, RENAMED, STANDARD, as_kept
from swmd_spark.errors import InputError, suggest
from swmd_spark.io.parquet import spark_type
from swmd_spark.io.places import scheme_of
from swmd_spark.options import options_of
from swmd_spark.text.contents import Content, excess

Texts = Iterable[Content]
Table = Mapping[str, Any]  # of columns, by name; a DataFrame will do
Location = str | os.PathLike[str]


def on_disk(path: Location) -> str:
    if scheme_of(os.fspath(path)) not in (None, "file"):
        raise InputError(f"{path} is not on the local disk. Copy the folder, or use Spark.")
    return os.fspath(path)


def _one_column(values: Any) -> Any:
    """Take a DataFrame or an array that has one column as that column."""
    shape: tuple[int, ...] = getattr(values, "shape", ())
    return np.asarray(values)[:, 0] if len(shape) == 2 and shape[1] == 1 else values


def as_contents(texts: Texts, name: str = "X") -> list[Content]:
    """Check a sequence of texts or of token lists. A missing value is an empty text."""
    texts = _one_column(texts)
    if getattr(texts, "ndim", 1) > 1:
        raise InputError(f"{name} must be one column of texts, but its shape is {np.shape(texts)}. Pick the text's.")
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"{name} must be a list or one column of texts, not {type(texts).__name__}.")
    contents: list[Content] = []
    for row, text in enumerate(texts):
        if isinstance(text, list | tuple | np.ndarray) and all(isinstance(token, str) for token in text):
            text = list(text)
        elif isinstance(text, str) or pd.isna(text) is True:
            text = text if isinstance(text, str) else ""
        else:
            raise InputError(f"{name}[{row}] must be a text or a list of tokens, not {text!r:.60}.")
        if too_long := excess(text):
            raise InputError(f"{name}[{row}] has {too_long}. Split it.")
        contents.append(text)
    return contents


def as_labels(labels: Any, rows: int) -> tuple[np.dtype, pa.Array]:
    """Return NumPy's type for the classes, and a label or a list of labels for each text."""
    labels = _one_column(labels)
    if getattr(labels, "ndim", 1) > 1:
        raise InputError(
            f"y must have one label, or one list of labels, for each text, but its shape is {labels.shape}. "
            "MultiLabelBinarizer.inverse_transform makes lists from columns of flags."
        )
    objects = list(labels) if pd.api.types.is_list_like(labels) and np.ndim(np.asarray(labels, object)) else []
    if len(objects) != rows:
        raise InputError(f"y must have one label for each of the {rows:,} texts, but it has {len(objects):,}.")
    if missing := [row for row, label in enumerate(objects) if pd.api.types.is_scalar(label) and pd.isna(label)]:
        raise InputError(f"y[{missing[0]}] is missing. Leave out the rows that have no label.")
    if not any(are_lists := list(map(pd.api.types.is_list_like, objects))):
        return _in_one_type(labels)
    if not all(are_lists):
        raise InputError(
            f"y[{are_lists.index(True)}] is a list, and y[{are_lists.index(False)}] is not. Give a list for each."
        )
    entries = [label for own in objects for label in own]
    if any(not pd.api.types.is_scalar(label) or pd.isna(label) for label in entries):
        raise InputError("A list in y has a missing value or another list in it. Give only labels.")
    kind, values = _in_one_type(entries)
    return kind, as_sets(as_lists(values, np.array(list(map(len, objects)))), values)


def _in_one_type(labels: Any) -> tuple[np.dtype, pa.Array]:
    try:
        return (values := np.asarray(labels)).dtype, pa.array(values.tolist(), None if len(values) else pa.string())
    except (pa.ArrowException, OverflowError):
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise InputError(f"y must be all texts, all numbers or all booleans, not {kinds}. Convert it.") from None


def plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def as_settings(group: Any, values: Mapping[str, Any]) -> Any:
    names = [each.name for each in options_of(group)]
    if unknown := next((name for name in values if name not in names), None):
        raise InputError(f"There is no option {unknown}.{suggest(unknown, names)}")
    return group(**{name: plain(value) for name, value in values.items()})


def as_column(values: Any, rows: int | None, name: str) -> pa.Array:
    try:
        if isinstance(values, str | bytes):
            raise TypeError("it is one text")
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
        column = as_array(column, TEXT if pa.types.is_null(column.type) else spark_type(column.type))
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{name} must be a list of values of one type, but {error}.") from None
    if rows is not None and len(column) != rows:
        raise InputError(f"{name} must have a value for each of the {rows:,} texts, and has {len(column):,}.")
    return column


def kept_columns(columns: Table | None, rows: int, what: str) -> dict[str, pa.Array]:
    names = [] if columns is None else list(columns)
    if len({str(name).lower() for name in names}) < len(names):
        raise InputError(f"Two names of {what} differ only in letter case. Rename one.")
    if columns is None or not names:
        return {}
    taken = STANDARD if what == "columns" else ()
    fields = (RENAMED * (str(name).lower() in taken) + str(name) for name in names)
    return {
        KEPT: as_kept({f: as_column(columns[n], rows, f"{what}[{n!r}]") for f, n in zip(fields, names, strict=True)})
    }
