"""The types of the columns of JSON records. pyarrow infers them, and a column that has no one type is JSON text."""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from swmd_spark.columns import TEXT, as_array

_DEEPEST = 30  # levels of lists and objects; Arrow's streams stop at 64


def infer(values: list[Any]) -> pa.DataType:
    """Return the type of some of a column's values. An empty text counts as NULL."""
    if any(isinstance(value, str) and value for value in values):
        return TEXT
    if {bool, float} <= set(map(type, values)):  # pyarrow would read true as 1.0
        return TEXT
    try:
        kind = as_array(_without_blanks(values), None).type
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError, RecursionError):
        return TEXT
    return kind if _is_shallow(kind, _DEEPEST) else TEXT


def unify(inferred: Iterable[pa.DataType]) -> pa.DataType:
    """Return the type of a column, given those of its parts."""
    try:
        schemas = [pa.schema({"column": kind}) for kind in inferred]
        return _storable(pa.unify_schemas(schemas, promote_options="permissive").types[0])
    except (pa.ArrowInvalid, pa.ArrowTypeError, _NotStorable):
        return TEXT


def as_column(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Return values in the type that was found for their column."""
    if kind == TEXT:
        return as_array(
            [value if value is None or isinstance(value, str) else _as_json(value) for value in values], kind
        )
    return as_array(_without_blanks(values), kind)


def _without_blanks(values: list[Any]) -> list[Any]:
    return [None if value == "" else value for value in values]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)


def _is_shallow(kind: pa.DataType, levels: int) -> bool:
    return levels >= 0 and all(_is_shallow(kind.field(at).type, levels - 1) for at in range(kind.num_fields))


class _NotStorable(Exception):
    """Parquet has no object without keys, and Spark none whose keys differ only in letter case."""


def _storable(kind: pa.DataType) -> pa.DataType:
    """Make text of whatever never had a value."""
    if kinds.is_list(kind):
        return pa.list_(_storable(kind.value_type))
    if kinds.is_struct(kind):
        if not len(kind) or len(kind) > len({field.name.lower() for field in kind}):
            raise _NotStorable
        return pa.struct({field.name: _storable(field.type) for field in kind})
    return TEXT if kinds.is_null(kind) else kind
