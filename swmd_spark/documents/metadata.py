"""Metadata: the user's own columns, which a job carries along.

They travel as the fields of one column, so that any name is safe beside the steps' own.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from swmd_spark.columns import TEXT, Batch, Columns, Types, as_array
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.io import headers

METADATA = "kept"  # the column's name, in saved indexes too; a table without metadata lacks it
RENAMED = "input_"  # before a name that is taken
STANDARD = ("id", "label")  # a field with such a name is a copy of that column
_OWN = "_swmd_"


def metadata_column(types: Types) -> tuple[str, ...]:
    """Return the column's name, to select it, if the table has it."""
    return (METADATA,) if METADATA in types else ()


def metadata_field_types(types: Types, column: str = METADATA) -> Types:
    return {field.name: field.type for field in types.get(column, ())}


def field_for(name: str, fields: Iterable[str]) -> str | None:
    """Return the field that has a column which the user names."""
    fields = list(fields)
    renamed = headers.match(RENAMED + name, fields) if name.lower() in STANDARD else None
    return renamed or headers.match(name, fields)


def fields_of(kept: pa.Array | pa.ChunkedArray) -> dict[str, pa.Array]:
    return dict(zip((field.name for field in kept.type), as_array(kept, kept.type).flatten(), strict=True))


def as_metadata(fields: Columns) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def stacked(tables: Sequence[pa.Table]) -> dict[str, pa.Array]:
    """Return the metadata of some tables, end to end. A column whose types differ becomes text."""
    sides = [fields_of(table[METADATA]) for table in tables if METADATA in table.schema.names]
    columns = {}
    for name in sides[0] if sides else ():
        parts = [side[name] for side in sides]
        if len({part.type for part in parts}) > 1:
            parts = [pa.array([None if each is None else str(each) for each in own.to_pylist()], TEXT) for own in parts]
        columns[name] = pa.concat_arrays(parts)
    return columns


def output_names(fields: Iterable[str], taken: Iterable[str], prefix: str = "") -> dict[str, str]:
    """Return the field of each column that is to follow those `taken`. Spark tells no names apart by case."""
    used = {name.lower() for name in taken}
    names = {}
    for field in fields:
        if field.lower() in STANDARD and (prefix + field).lower() in used:
            continue
        name = field
        while (prefix + name).lower() in used:
            name = RENAMED + name
        used.add((prefix + name).lower())
        names[prefix + name] = field
    return names


def unpack_metadata(rows: Rows, column: str = METADATA, prefix: str = "", only: Sequence[str] | None = None) -> Rows:
    """Turn the metadata, or `only` some fields, into columns of their own. This is the last step before writing."""
    if column not in rows.types:
        return rows
    kinds = metadata_field_types(rows.types, column)
    types = {name: kind for name, kind in rows.types.items() if name != column}
    fields = kinds if only is None else filter(None, (field_for(name, kinds) for name in only))
    names = output_names(fields, types, prefix)

    def work(batch: Batch) -> list[Columns]:
        values = fields_of(batch[column])
        return [{name: batch[name] for name in types} | {name: values[field] for name, field in names.items()}]

    return rows.map(work, types | {name: kinds[field] for name, field in names.items()})


def filter_types(types: Types) -> Types:
    """Return the columns that a filter on stored documents may name."""
    kinds = metadata_field_types(types)
    return {name: types[name] for name in STANDARD if name not in map(str.lower, kinds)} | kinds


def filter_columns(batch: Batch) -> dict[str, pa.Array]:
    return {name: batch[name] for name in STANDARD} | (
        fields_of(batch[METADATA]) if METADATA in batch.schema.names else {}
    )


def filtered(engine: Engine, rows: Rows, where: str) -> Rows:
    """Keep the documents that meet a condition in Spark SQL, on `filter_types`."""
    own = {name: _OWN + name for name in rows.types}
    types = filter_types(rows.types) | {own[name]: kind for name, kind in rows.types.items()}
    flat = rows.map(lambda batch: [filter_columns(batch) | {own[name]: batch[name] for name in own}], types)
    return engine.as_source(flat, 0).rows(own, where, spread=False)
