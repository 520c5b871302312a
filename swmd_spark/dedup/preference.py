"""Number rows in the order in which a user would rather keep them, without bringing them to one place."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import I64
from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns, Types, columns_of
from swmd_spark.documents.metadata import KEPT, RENAMED, field_for, fields_of, kept_types
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError, suggest
from swmd_spark.settings.dedup import Preference
from swmd_spark.text.contents import as_text, contents_of

_ROWS_A_RANGE, _DRAWN_A_RANGE = 1_000_000, 20
_NUMBER = r"^-?(\d{1,99}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?$"


class _Key(NamedTuple):
    values: Callable[[Batch], pa.Array]
    kind: pa.DataType
    highest: bool


def _lengths(batch: Batch) -> pa.Array:
    return pa.array([len(as_text(content)) for content in contents_of(batch["content"])], LONG)


def _as_numbers(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None).cast(DOUBLE)


def _keys(values: Callable[[Batch], pa.Array], kind: pa.DataType, highest: bool) -> list[_Key]:
    """Every column of a CSV file is text, so text that spells a number is ordered as one."""
    numbers = [_Key(lambda batch: _as_numbers(values(batch)), DOUBLE, highest)] if kind == TEXT else []
    return [*numbers, _Key(values, kind, highest)]


def _keys_of(preference: Preference, types: Types) -> list[_Key]:
    name, kinds = preference.column, kept_types(types)
    if name is None:
        return [_Key(_lengths, LONG, preference.highest)]
    if (field := field_for(name, kinds)) is None:
        nearest = suggest(name, (each.removeprefix(RENAMED) for each in kinds))
        raise InputError(f"The input has no column {name!r}.{nearest} Check --prefer.")
    if pa.types.is_nested(kinds[field]):
        raise InputError(f"--prefer needs single values, and the column {name!r} is {kinds[field]}. Name another.")
    return _keys(lambda batch: fields_of(batch[KEPT])[field], kinds[field], preference.highest)


class Order:
    """Some preferences, and then the lowest id. A missing value comes last."""

    def __init__(self, preferences: Sequence[Preference], types: Types) -> None:
        keys = [key for preference in preferences for key in _keys_of(preference, types)]
        keys += _keys(lambda batch: batch["id"], types["id"], False)
        self._keys = {f"order_{at}": key for at, key in enumerate(keys)}

    def ranks(self, rows: Rows, count: int) -> Rows:
        """Return each `id` with a `rank` that ascends in this order, with gaps."""
        keys, ranges = self._keys, math.ceil(count / _ROWS_A_RANGE)
        types = {"id": rows.types["id"]} | {name: key.kind for name, key in keys.items()}
        keyed = rows.map(lambda batch: [{"id": batch["id"]} | {n: key.values(batch) for n, key in keys.items()}], types)
        edges = pa.schema(types).empty_table()
        if ranges > 1:
            drawn = at_random(keyed, ranges * _DRAWN_A_RANGE, 0)
            edges = drawn.take(self._sorting(drawn)[_DRAWN_A_RANGE::_DRAWN_A_RANGE])

        def find_range(batch: Batch) -> Columns:
            order = self._sorting(pa.concat_tables([edges, pa.table(columns_of(batch), edges.schema)]))
            found = np.empty(len(order), np.int64)
            found[order] = np.cumsum(order < len(edges))
            return {"range": found[len(edges) :]}

        def number(own: int, batch: Batch) -> Iterator[Columns]:
            yield {"id": batch["id"].take(self._sorting(batch)), "rank": (own << 32) + np.arange(len(batch))}

        ranged = keyed.add(find_range, range=LONG) if ranges > 1 else keyed.add(_in_one_range, range=LONG)
        return ranged.group("range", max(1, ranges), number, {"id": types["id"], "rank": LONG})

    def _sorting(self, table: pa.Table | Batch) -> I64:
        by = [(name, "descending" if key.highest else "ascending") for name, key in self._keys.items()]
        return np.array(pc.sort_indices(table, by), np.int64)


def _in_one_range(batch: Batch) -> Columns:
    return {"range": np.zeros(len(batch), np.int64)}
