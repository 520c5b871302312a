"""Check the arguments of a call from Python: texts, labels, columns and options."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from swmd_spark.columns import TEXT, as_array, as_lists
from swmd_spark.documents.classes import refuse_continuous
from swmd_spark.documents.column_finder import cells_as_text
from swmd_spark.documents.features import FeatureColumns, FeatureTable
from swmd_spark.documents.label_layout import LabelLayout, LabelSurvey
from swmd_spark.documents.metadata import METADATA, RENAMED, STANDARD, as_metadata
from swmd_spark.documents.text_columns import can_join, join_columns
from swmd_spark.errors import InputError, suggest
from swmd_spark.io import headers
from swmd_spark.io.parquet import spark_type
from swmd_spark.io.places import scheme_of
from swmd_spark.options import option_name, options_of
from swmd_spark.progress import Progress
from swmd_spark.settings.inputs import ColumnSettings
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


def text_columns_of(texts: Texts, text_column: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the columns that new work is to read from a DataFrame, and to remember."""
    names = as_names(text_column)
    if len(names) > 1 and not _is_wide(texts):
        raise InputError(f"{option_name('text_column')} names several columns, so give a DataFrame that has them.")
    return names


def as_names(text_column: str | Iterable[str] | None) -> tuple[str, ...]:
    given = () if text_column is None else plain(text_column)
    return ColumnSettings(text_column=given).text_column


def _is_wide(texts: Any) -> bool:
    return isinstance(texts, pd.DataFrame) and texts.shape[1] > 1


def _from_frame(frame: Any, name: str, columns: Sequence[str]) -> Any:
    """Take the text from a DataFrame's columns, as a command does from a file's."""
    chosen = [_frame_column(frame, name, column, f"Check {option_name('text_column')}.") for column in columns]
    if len(chosen) == 1:
        return chosen[0]
    return join_columns([_as_cells(values, f"{name}[{values.name!r}]") for values in chosen]).to_pylist()


def _frame_column(frame: pd.DataFrame, name: str, column: str, remedy: str) -> pd.Series:
    labels = {str(label): label for label in frame.columns}
    found = headers.match(column, labels)
    if found is None:
        raise InputError(f"{name} has no column {column!r}.{suggest(column, labels)} {remedy}")
    return frame[labels[found]]


def as_features(frame: Any, columns: FeatureColumns, progress: Progress) -> FeatureTable | None:
    """Take the feature columns of X, if any are wanted."""
    if not columns:
        return None
    if not isinstance(frame, pd.DataFrame):
        names = ", ".join(column.name for column in columns)
        raise InputError(f"X must be a DataFrame that has the text and the feature columns {names}.")
    arrays = [_as_feature(_frame_column(frame, "X", column.name, column.remedy)) for column in columns]
    return FeatureTable.of(columns, arrays, progress)


def _as_feature(values: pd.Series) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # it mixes types, as a sheet does that has `n/a` among numbers
        array = as_array([None if pd.isna(value) is True else str(value) for value in values], TEXT)
    return as_array(array, array.type).cast(spark_type(array.type), safe=False)


def as_one_row(row: Any) -> Any:
    """Return as X one text, or one row of a table: a DataFrame, a Series or a mapping."""
    if isinstance(row, pd.Series | Mapping):
        return pd.DataFrame([dict(row)])
    if isinstance(row, pd.DataFrame) and len(row) != 1:
        raise InputError(f"One row is explained at a time, and this DataFrame has {len(row):,}. Pick one.")
    return row if isinstance(row, pd.DataFrame) else [row]


def _as_cells(values: pd.Series, name: str) -> pa.Array:
    if values.dtype == object:  # which may mix texts and numbers
        values = values.map(lambda value: str(value) if isinstance(value, int | float) else value, na_action="ignore")
    cells = as_column(values, None, name)
    if not can_join(cells.type):
        raise InputError(f"{name} is {cells.type}, not text. Convert it.")
    return cells_as_text(cells)


def as_contents(texts: Texts, name: str = "X", columns: Sequence[str] = ()) -> list[Content]:
    """Check a sequence of texts or of token lists, or take the `columns` of a DataFrame. A missing value is empty."""
    if columns and _is_wide(texts):
        texts = _from_frame(texts, name, columns)
    texts = _one_column(texts)
    if getattr(texts, "ndim", 1) > 1:
        raise InputError(
            f"{name} must be one column of texts, but its shape is {np.shape(texts)}. Pick the text's, or name "
            f"the columns of a DataFrame with {option_name('text_column')}."
        )
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"{name} must be a list or one column of texts, not {type(texts).__name__}.")
    contents: list[Content] = []
    for row, text in enumerate(texts):
        if isinstance(text, list | tuple | np.ndarray) and all(isinstance(token, str) for token in text):
            text = list(text)
        elif not isinstance(text, str) and pd.isna(text) is True:
            text = ""
        elif not isinstance(text, str):
            raise InputError(f"{name}[{row}] must be a text or a list of tokens, not {text!r:.60}.")
        if too_long := excess(text):
            raise InputError(f"{name}[{row}] has {too_long}. Split it.")
        contents.append(text)
    return contents


def as_labels(labels: Any, rows: int) -> tuple[np.dtype, pa.Array]:
    """Return NumPy's type for the classes, and a label or a list of labels for each text."""
    labels = _one_column(labels.toarray() if hasattr(labels, "toarray") else labels)
    if getattr(labels, "ndim", 1) > 1:
        labels = _indicator_rows(np.asarray(labels))
    objects = list(labels) if pd.api.types.is_list_like(labels) and np.ndim(np.asarray(labels, object)) else []
    if len(objects) != rows:
        raise InputError(f"y must have one label for each of the {rows:,} texts, but it has {len(objects):,}.")
    if missing := [row for row, label in enumerate(objects) if pd.api.types.is_scalar(label) and pd.isna(label)]:
        raise InputError(f"y[{missing[0]}] is missing. Leave out the rows that have no label.")
    has_lists = any(map(pd.api.types.is_list_like, objects))
    kind, column = _as_label_lists(objects) if has_lists else _in_one_type(labels)
    refuse_continuous((column.flatten() if has_lists else column).unique().to_pylist())
    if not has_lists and column.type != TEXT:
        return kind, column
    layout = LabelLayout.detect([LabelSurvey.of(column, None)], column.type, None, refuse_as="y")
    return np.dtype(np.int64) if layout.flags else kind, layout.convert(column)


def _indicator_rows(matrix: np.ndarray) -> list[list[int]]:
    """Return the rows of an indicator matrix as lists of flags."""
    if matrix.ndim > 2 or not np.isin(matrix, (0, 1)).all():
        raise InputError(
            f"y must have one label, one list of labels, or a 0 or 1 for every class, but its shape is {matrix.shape} "
            "and it has other values. Pick the labels' column."
        )
    return matrix.astype(np.int64).tolist()


def _as_label_lists(rows: list[Any]) -> tuple[np.dtype, pa.Array]:
    are_lists = list(map(pd.api.types.is_list_like, rows))
    if not all(are_lists):
        raise InputError(
            f"y[{are_lists.index(True)}] is a list, and y[{are_lists.index(False)}] is not. Give a list for each."
        )
    entries = [label for row in rows for label in row]
    if any(not pd.api.types.is_scalar(label) or pd.isna(label) for label in entries):
        raise InputError("A list in y has a missing value or another list in it. Give only labels.")
    kind, values = _in_one_type(entries)
    return kind, as_lists(values, np.array(list(map(len, rows))))


def _in_one_type(labels: Any) -> tuple[np.dtype, pa.Array]:
    try:
        values = np.asarray(labels)
        return values.dtype, pa.array(values.tolist(), None if len(values) else TEXT)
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


def metadata_columns(columns: Table | None, rows: int, what: str) -> dict[str, pa.Array]:
    """Return a caller's columns as the one column of metadata, if there are any. `what` is the argument's name."""
    if columns is None or not list(columns):
        return {}
    if len({str(name).lower() for name in columns}) < len(list(columns)):
        raise InputError(f"Two names of {what} differ only in letter case. Rename one.")
    fields = {}
    for name in columns:
        is_taken = what == "columns" and str(name).lower() in STANDARD
        field = f"{RENAMED}{name}" if is_taken else str(name)
        fields[field] = as_column(columns[name], rows, f"{what}[{name!r}]")
    return {METADATA: as_metadata(fields)}
