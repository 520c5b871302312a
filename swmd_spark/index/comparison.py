"""Compare an input with the documents that an index has under the same ids."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import Mask
from swmd_spark.columns import TEXT, Batch, Columns, Types, as_mask, converted
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import (
    METADATA,
    as_metadata,
    field_for,
    fields_of,
    metadata_column,
    metadata_field_types,
)
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name


def _in_type(name: str, values: pa.Array, kind: pa.DataType, is_used: Mask) -> pa.Array:
    """Convert a column. Only the rows that are used must keep their values."""
    result = pa.nulls(len(values), kind)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        nested = pa.types.is_nested(kind) or pa.types.is_nested(values.type)
        result = values.cast(kind) if nested else converted(values, kind)
    lost = as_mask(values.is_valid()) & as_mask(result.is_null()) & is_used
    if lost.any():
        raise InputError(
            f"The {name} {values[lost.argmax()].as_py()!r} does not fit the index, whose {name}s are {kind}."
        )
    return result


def _matching_fields(stored: Types, given: Types) -> dict[str, str]:
    """Return the input's field for each field of the index's metadata. The two must have the same ones."""
    found = {name: field_for(name, given) for name in stored}
    if others := sorted({*given} - {*found.values()}):
        raise InputError(
            f"The index does not keep the column {others[0]!r}. Leave it out of {option_name('keep_columns')}, or "
            f"build the index again with {option_name('overwrite')}."
        )
    if lacking := [name for name, field in found.items() if field is None]:
        raise InputError(f"The index keeps the column {lacking[0]!r}, which the new documents lack. Add it.")
    return {name: field for name, field in found.items() if field is not None}


def in_types_of(stored: Types, source: Input) -> Input:
    """Give an input's ids, labels and metadata the index's types. Refuse one whose values that would change."""
    metadata_types = metadata_field_types(stored)
    fields = _matching_fields(metadata_types, metadata_field_types(source.rows.types))
    types = {name: stored[name] for name in ("id", "label", *metadata_column(stored))}

    def work(batch: Batch) -> Columns:
        is_used = as_mask(batch["reason"].is_null())
        columns = {name: _in_type(name, batch[name], types[name], is_used) for name in ("id", "label")}
        if fields:
            given = fields_of(batch[METADATA])
            values = {name: _in_type(name, given[fields[name]], kind, is_used) for name, kind in metadata_types.items()}
            columns[METADATA] = as_metadata(values)
        return columns

    return replace(source, rows=source.rows.add(work, **types))


def _differ(one: pa.Array, other: pa.Array) -> Mask:
    """NULL equals NULL, and NaN equals NaN."""
    if pa.types.is_nested(one.type):
        return np.array([repr(a) != repr(b) for a, b in zip(one.to_pylist(), other.to_pylist(), strict=True)], bool)
    both_null = as_mask(one.is_null(nan_is_null=True)) & as_mask(other.is_null(nan_is_null=True))
    return ~(as_mask(pc.equal(one, other)) | both_null)


def differences(rows: Rows, old: Rows, *, labels: bool) -> Rows:
    """Add each row's `old_text_hash`, if its id is known, and as `change` the name of its first column that differs.

    A row with no label has lost the old one only if the `labels` are to be taken as they are.
    """
    old = old.select("id", **{f"old_{name}": name for name in old.types if name != "id"})

    def work(batch: Batch) -> Columns:
        changes = [
            ("text", _differ(batch["text_hash"], batch["old_text_hash"])),
            ("label", _differ(batch["label"], batch["old_label"]) & (labels | as_mask(batch["label"].is_valid()))),
        ]
        if METADATA in batch.schema.names:
            before = fields_of(batch[f"old_{METADATA}"])
            changes += [(name, _differ(values, before[name])) for name, values in fields_of(batch[METADATA]).items()]
        names, masks = zip(*changes, strict=True)
        same = ~(np.any(masks, axis=0) & as_mask(batch["old_text_hash"].is_valid()))
        return {"change": pa.array(names, TEXT).take(pa.array(np.argmax(masks, axis=0), mask=same))}

    return rows.lookup(old, "id").add(work, change=TEXT)
