"""The columns that `column=value` folders give their files."""

import datetime
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from swmd_spark.columns import DOUBLE, INT, LONG, TEXT, Types
from swmd_spark.files.discovery import DataFile

_NULL = "__HIVE_DEFAULT_PARTITION__"
# The types that Spark infers, narrowest first, each with the form of its values and how they are read.
_KINDS: dict[pa.DataType, tuple[str, Callable[[str], Any]]] = {
    INT: (r"[+-]?\d+", int),
    LONG: (r"[+-]?\d+", int),
    pa.decimal128(38): (r"[+-]?\d+", Decimal),
    DOUBLE: (r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", float),
    pa.date32(): (r"\d{4}-\d\d-\d\d", datetime.date.fromisoformat),
    pa.timestamp("us", "UTC"): (
        r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d)?)?",
        lambda text: datetime.datetime.fromisoformat(text).astimezone(),
    ),
    TEXT: (r"(?s).*", str),
}


def partition_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(None if text in (None, _NULL) else _KINDS[kind][1](text), kind)


def _fits(text: str, kind: pa.DataType) -> bool:
    try:
        return text == _NULL or bool(
            re.fullmatch(_KINDS[kind][0], text, re.ASCII) and partition_value(text, kind).is_valid
        )
    except (ValueError, OverflowError):
        return False


def partition_types(files: Sequence[DataFile]) -> Types:
    """Give each column the narrowest type that all its values have."""
    values: dict[str, set[str]] = {}
    for file in files:
        for name, text in file.partitions.items():
            values.setdefault(name, set()).add(text)
    return {
        name: next(kind for kind in _KINDS if all(_fits(each, kind) for each in own)) for name, own in values.items()
    }
