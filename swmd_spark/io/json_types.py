"""The types of the columns of JSON records."""

import functools
import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from swmd_spark.columns import DOUBLE, LONG, TEXT, Types

_HUGE = pa.decimal128(38)
_NUMBERS = [LONG, _HUGE, DOUBLE]  # each holds those before it
_DEEPEST = 30  # below this many levels of lists and objects, a value is JSON text
_SIMPLE = {str: TEXT, bool: pa.bool_(), float: DOUBLE}


def field_types(objects: Iterable[dict[str, Any]], depth: int = 0) -> Types:
    """Return the type of each key of some objects. One with no value yet has the null type."""
    values: dict[str, list[Any]] = {}
    for each in objects:
        for key, value in each.items():
            values.setdefault(str(key), []).append(value)
    return {key: _type_of(own, depth) for key, own in values.items()}


def _type_of(values: list[Any], depth: int) -> pa.DataType:
    found = []
    for kind in {type(value) for value in values if value is not None and value != ""}:
        own = [value for value in values if type(value) is kind]
        if kind is int:
            least, most = min(own), max(own)
            found.append(LONG if -(2**63) <= least <= most < 2**63 else _HUGE if max(most, -least) < 10**38 else TEXT)
        elif kind is list and depth < _DEEPEST:
            found.append(pa.list_(_type_of([entry for value in own for entry in value], depth + 1)))
        elif kind is dict and depth < _DEEPEST:
            found.append(pa.struct(field_types(own, depth + 1)))
        else:
            found.append(_SIMPLE.get(kind, TEXT))
    return functools.reduce(common_type, found, pa.null())


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Return the narrowest type that holds the values of two. Text holds any."""
    if one == other or kinds.is_null(one) or kinds.is_null(other):
        return other if kinds.is_null(one) else one
    if one in _NUMBERS and other in _NUMBERS:
        return max(one, other, key=_NUMBERS.index)
    if kinds.is_list(one) and kinds.is_list(other):
        return pa.list_(common_type(one.value_type, other.value_type))
    if kinds.is_struct(one) and kinds.is_struct(other):
        fields = {field.name: field.type for field in one}
        return pa.struct(
            fields | {each.name: common_type(fields.get(each.name, pa.null()), each.type) for each in other}
        )
    return TEXT


def settled(kind: pa.DataType) -> pa.DataType:
    """Make text of whatever never had a value, and of objects whose keys are not all distinct in any letter case."""
    if kinds.is_list(kind):
        return pa.list_(settled(kind.value_type))
    if kinds.is_struct(kind) and 0 < len(kind) == len({field.name.lower() for field in kind}):
        return pa.struct(sorted((field.name, settled(field.type)) for field in kind))
    return TEXT if kinds.is_null(kind) or kinds.is_struct(kind) else kind


def in_type(values: list[Any], kind: pa.DataType) -> list[Any]:
    """Return values as a column of the type that was found for them. Only a text can be empty and not NULL."""
    if kind == TEXT:
        return [each if each is None or isinstance(each, str) else _as_json(each) for each in values]
    values = [None if each == "" else each for each in values]
    if kinds.is_list(kind):
        return [each and in_type(each, kind.value_type) for each in values]
    if kinds.is_struct(kind):
        fields = {field.name: in_type([(each or {}).get(field.name) for each in values], field.type) for field in kind}
        return [each and {name: own[at] for name, own in fields.items()} for at, each in enumerate(values)]
    return [each and float(each) for each in values] if kind == DOUBLE else values


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)
