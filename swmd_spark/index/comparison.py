"""Compare an input with the documents that an index has under the same ids."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import Mask
from swmd_spark.columns import TEXT, Batch, Columns, Types, as_mask, converted
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.metadata import KEPT, as_kept, field_for, fields_of, kept_column, kept_types
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError


def _in_type(name: str, values: pa.Array, kind: pa.DataType, counting: Mask) -> pa.Array:
    result = pa.nulls(len(values), kind)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        nested = pa.types.is_nested(kind) or pa.types.is_nested(values.type)
        result = values.cast(kind) if nested else converted(values, kind)
    if (lost := as_mask(values.is_valid()) & as_mask(result.is_null()) & counting).any():
        raise InputError(
            f"The {name} {values[lost.argmax()].as_py()!r} does not fit the index, whose {name}s are {kind}."
        )
    return result


def in_types_of(stored: Types, source: Input) -> Input:
    """Give an input's ids, labels and kept columns the index's types. Refuse one whose values that would change."""
    own, given = kept_types(stored), kept_types(source.rows.types)
    fields = {name: field_for(name, given) for name in own}
    if others := sorted({*given} - {*fields.values()}):
        raise InputError(
            f"The index does not keep the column {others[0]!r}. Leave it out of --keep-columns, or build the index "
            "again with --overwrite."
        )
    if lacking := [name for name, field in fields.items() if field is None]:
        raise InputError(f"The index keeps the column {lacking[0]!r}, which the new documents lack. Add it.")
    kinds = {name: stored[name] for name in ("id", "label", *kept_column(stored))}

    def work(batch: Batch) -> Columns:
        counting = as_mask(batch["reason"].is_null())
        columns = {name: _in_type(name, batch[name], kinds[name], counting) for name in ("id", "label")}
        if own:
            values = fields_of(batch[KEPT])
            columns[KEPT] = as_kept({n: _in_type(n, values[str(fields[n])], kind, counting) for n, kind in own.items()})
        return columns

    return replace(source, rows=source.rows.add(work, **kinds))


def _differ(one: pa.Array, other: pa.Array) -> Mask:
    """NULL equals NULL, and NaN equals NaN."""
    if pa.types.is_nested(one.type):
        return np.array([repr(a) != repr(b) for a, b in zip(one.to_pylist(), other.to_pylist(), strict=True)], bool)
    void = [as_mask(values.is_null(nan_is_null=True)) for values in (one, other)]
    return ~(as_mask(pc.equal(one, other)) | (void[0] & void[1]))


def differences(rows: Rows, old: Rows, *, labels: bool) -> Rows:
    """Add each row's `old_text_hash`, if its id is known, and the first thing of it that has had a `change`.

    A row with no label has lost the old one only if the `labels` are to be taken as they are.
    """
    old = old.select("id", **{f"old_{name}": name for name in old.types if name != "id"})

    def work(batch: Batch) -> Columns:
        changes = [
            ("text", _differ(batch["text_hash"], batch["old_text_hash"])),
            ("label", _differ(batch["label"], batch["old_label"]) & (labels | as_mask(batch["label"].is_valid()))),
        ]
        if KEPT in batch.schema.names:
            before = fields_of(batch[f"old_{KEPT}"])
            changes += [(name, _differ(values, before[name])) for name, values in fields_of(batch[KEPT]).items()]
        names, masks = zip(*changes, strict=True)
        same = ~(np.any(masks, axis=0) & as_mask(batch["old_text_hash"].is_valid()))
        return {"change": pa.array(names, TEXT).take(pa.array(np.argmax(masks, axis=0), mask=same))}

    return rows.lookup(old, "id").add(work, change=TEXT)
