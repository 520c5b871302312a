"""The columns that `column=value` folders give their files."""

import datetime
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from swmd_spark.columns import DOUBLE, INT, LONG, TEXT, Types
from swmd_spark.io.discovery import DataFile

_WHOLE = r"0|-?[1-9]\d*"
# The types that Spark infers, narrowest first, each with how its values are written when nothing is lost, and read.
_KINDS: dict[pa.DataType, tuple[str, Callable[[str], Any]]] = {
    INT: (_WHOLE, int),
    LONG: (_WHOLE, int),
    pa.decimal128(38): (_WHOLE, Decimal),
    DOUBLE: (r"(?=.{,16}$)-?(0|[1-9]\d*)(\.0|\.\d*[1-9])?", float),
    pa.date32(): (r"\d{4}-\d\d-\d\d", datetime.date.fromisoformat),
    pa.timestamp("us", "UTC"): (
        r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d)?",
        lambda text: datetime.datetime.fromisoformat(text).astimezone(),
    ),
    TEXT: (r"(?s).*", str),
}


def partition_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(None if text is None else _KINDS[kind][1](text), kind)


def _holds(kind: pa.DataType, texts: set[str]) -> bool:
    try:
        written = all(re.fullmatch(_KINDS[kind][0], text, re.ASCII) for text in texts)
        return written and len({partition_value(text, kind).as_py() for text in texts}) == len(texts)
    except (ValueError, OverflowError):
        return False


def partition_types(files: Sequence[DataFile]) -> Types:
    """Give each column the narrowest type that loses nothing: `007`, and `1.10` beside `1.1`, stay text."""
    values: dict[str, set[str]] = {}
    for file in files:
        for name, text in file.partitions.items():
            values.setdefault(name, set()).update(filter(None, [text]))
    return {name: _narrowest(texts) for name, texts in values.items()}


def _narrowest(texts: set[str]) -> pa.DataType:
    return next(kind for kind in _KINDS if _holds(kind, texts)) if texts else TEXT
