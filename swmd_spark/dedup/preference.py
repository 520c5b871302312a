"""Number rows in the order in which a user would rather keep them, without bringing them to one place."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import I64
from swmd_spark.columns import DOUBLE, LONG, TEXT, Batch, Columns, columns_of
from swmd_spark.documents.cell_values import CATEGORY, PLAIN_FORMS, ValueSurvey, read_values
from swmd_spark.documents.metadata import METADATA, RENAMED, field_for, fields_of, metadata_field_types
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError, suggest
from swmd_spark.options import option_name
from swmd_spark.settings.dedup import Preference

_PART_BYTES = 8 << 20
_ROW_BYTES = 100  # what a row costs beyond its text
_DRAWN_A_PART = 20
_NUMBER = r"^-?(\d{1,99}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?$"


class _Key(NamedTuple):
    values: Callable[[Batch], pa.Array]
    kind: pa.DataType
    highest: bool


class Numbered(NamedTuple):
    rows: Rows  # with a `number`, which has gaps
    parts: int  # into which work on these rows should be cut


def number_rows(rows: Rows, preferences: Sequence[Preference], first: int = 0) -> Numbered:
    """Number kept rows that have an `id` and a `text`: by the preferences, and then from the lowest id.

    A missing value comes last.
    """
    listed = [key for preference in preferences for key in _keys_of(preference, rows)] + _id_keys(rows.types["id"])
    keys = {f"order_{at}": key for at, key in enumerate(listed)}
    key_types = {name: key.kind for name, key in keys.items()}
    by = [(name, "descending" if key.highest else "ascending") for name, key in keys.items()]
    keyed = rows.add(lambda batch: {name: key.values(batch) for name, key in keys.items()}, **key_types)

    parts = _count_parts(rows)
    edges = pa.schema(key_types).empty_table()
    if parts > 1:
        keyed = keyed.cache()
        drawn = at_random(keyed.select("id", *keys), parts * _DRAWN_A_PART, 0).drop_columns("id")
        edges = drawn.sort_by(by).take(np.arange(_DRAWN_A_PART, len(drawn), _DRAWN_A_PART))

    def find_range(batch: Batch) -> Columns:
        own = pa.table(columns_of(batch.select(list(keys))), edges.schema)
        order = np.asarray(pc.sort_indices(pa.concat_tables([edges, own]), by))
        ranges = np.empty(len(order), np.int64)
        ranges[order] = np.cumsum(order < len(edges))
        return {"range": ranges[len(edges) :]}

    def number(own_range: int, batch: Batch) -> Iterator[Columns]:
        table = pa.table(columns_of(batch.select(list(keys))) | {"repeat": _spell_repeats(batch)})
        order = np.asarray(pc.sort_indices(table, [*by, ("repeat", "ascending")]))
        places: I64 = np.empty(len(batch), np.int64)
        places[order] = np.arange(len(batch))
        yield columns_of(batch) | {"number": first + (own_range << 32) + places}

    numbered = keyed.add(find_range, range=LONG).group("range", parts, number, rows.types | {"number": LONG})
    return Numbered(numbered.cache(), parts)


def _count_parts(rows: Rows) -> int:
    def size(batch: Batch) -> Iterator[Columns]:
        yield {"bytes": [(pc.sum(pc.binary_length(batch["text"])).as_py() or 0) + _ROW_BYTES * len(batch)]}

    total = sum(rows.select("text").map(size, {"bytes": LONG}).collect()["bytes"].to_pylist())
    return max(1, math.ceil(total / _PART_BYTES))


def _spell_repeats(batch: Batch) -> pa.Array:
    """Spell out the rows that share an id, so that their order does not depend on the input's."""
    firsts = np.asarray(pc.index_in(batch["id"], batch["id"]))
    repeated = np.flatnonzero(np.bincount(firsts)[firsts] > 1)
    spellings = np.full(len(batch), None, object)
    columns = [name for name in ("text", METADATA) if name in batch.schema.names]
    spellings[repeated] = list(map(repr, batch.select(columns).take(repeated).to_pylist()))
    return pa.array(spellings, TEXT)


def _id_keys(kind: pa.DataType) -> list[_Key]:
    """Ids that spell a number are ordered as one, before the others."""

    def as_numbers(batch: Batch) -> pa.Array:
        return pc.if_else(pc.match_substring_regex(batch["id"], _NUMBER), batch["id"], None).cast(DOUBLE)

    as_given = _Key(lambda batch: batch["id"], kind, False)
    return [_Key(as_numbers, DOUBLE, False), as_given] if kind == TEXT else [as_given]


def _keys_of(preference: Preference, rows: Rows) -> list[_Key]:
    name = preference.column
    if name is None:
        return [_Key(lambda batch: pc.utf8_length(batch["text"]), LONG, preference.highest)]
    kinds = metadata_field_types(rows.types)
    if (field := field_for(name, kinds)) is None:
        nearest = suggest(name, (each.removeprefix(RENAMED) for each in kinds))
        raise InputError(f"The input has no column {name!r}.{nearest} Check {option_name('prefer')}.")
    if pa.types.is_nested(kinds[field]):
        raise InputError(
            f"{option_name('prefer')} needs single values, and the column {name!r} is {kinds[field]}. Name another."
        )

    def values(batch: Batch) -> pa.Array:
        return fields_of(batch[METADATA])[field]

    as_given = _Key(values, kinds[field], preference.highest)
    if kinds[field] != TEXT:
        return [as_given]
    column = rows.where("reason", None).select(METADATA).map(lambda batch: [{"value": values(batch)}], {"value": TEXT})
    notation = _notation_of(ValueSurvey.of_columns(column)["value"], name)
    if notation is None:
        return [as_given]

    def sizes(batch: Batch) -> pa.Array:
        return pa.array(read_values(values(batch), notation), from_pandas=True)

    return [_Key(sizes, DOUBLE, preference.highest), as_given]


def _notation_of(survey: ValueSurvey, column: str) -> str | None:
    """Return the one notation that fits a column, or None if it is plain text. Refuse if none is clear.

    A value with no digit, such as "n/a", counts as missing.
    """
    if survey.are_codes and survey.kind(least_readable=survey.with_digits // 2 + 1) == CATEGORY:
        return None
    kind = survey.kind(least_readable=survey.with_digits)
    if kind == CATEGORY:
        fault = "values that are not all numbers, or all dates, of one form"
    elif ambiguity := survey.ambiguity(kind):
        fault = ambiguity
    else:
        return survey.best_notations(kind)[0]
    raise InputError(
        f"{option_name('prefer')} cannot order the column {column!r}: it has {fault}. {PLAIN_FORMS}, or name another "
        "column."
    )
