"""Arrow columns, as the steps pass them to one another."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F32, F64, I64, Mask

Batch: TypeAlias = pa.RecordBatch
Types = dict[str, pa.DataType]  # of a table's columns, by name
Columns = Mapping[str, Any]  # lists or arrays of one length, by name

TEXT = pa.string()
INT = pa.int32()
LONG = pa.int64()
DOUBLE = pa.float64()
BYTES = pa.binary()
TEXTS = pa.list_(TEXT)
INTS = pa.list_(INT)
DOUBLES = pa.list_(DOUBLE)


def types_of(table: pa.Table | Batch) -> Types:
    return dict(zip(table.schema.names, table.schema.types, strict=True))


def columns_of(table: pa.Table | Batch) -> dict[str, Any]:
    return dict(zip(table.schema.names, table.columns, strict=True))


def as_array(values: Any, kind: pa.DataType) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(values, pa.Array):
        return values if values.type == kind else values.cast(kind)
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array(_encodable(values), kind)


def _encodable(value: Any) -> Any:
    """Replace lone surrogates, which Python's texts may hold and Arrow's may not."""
    if isinstance(value, dict):
        return {name: _encodable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encodable, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def as_batch(columns: Columns | pa.Table | Batch, types: Types) -> Batch:
    """Take the columns that `types` names, in those types. Those that are left out are NULL."""
    given = columns if isinstance(columns, Mapping) else columns_of(columns)
    rows = len(next(iter(given.values()), ()))
    arrays = [as_array(given[name], kind) if name in given else pa.nulls(rows, kind) for name, kind in types.items()]
    return pa.RecordBatch.from_arrays(arrays, list(types))


def joined(batches: Sequence[Batch], types: Types) -> Batch:
    return batches[0] if len(batches) == 1 else as_batch(pa.Table.from_batches(batches, pa.schema(types)), types)


def in_order(table: pa.Table | Batch, by: Sequence[str]) -> Any:
    """Sort as Spark does: ascending, with NULL first."""
    keys: dict[str, Any] = {}
    for name in by:
        keys |= {f"has {name}": table[name].is_valid()} if table[name].null_count else {}
        keys[name] = table[name]
    return table.take(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]))


def as_mask(values: pa.Array | pa.ChunkedArray) -> Mask:
    """Return a boolean column as an array, in which NULL is false."""
    return np.asarray(values.fill_null(False))


def positions(values: pa.Array | pa.ChunkedArray, among: pa.Array) -> I64:
    """Return where each value first stands among others, or −1. Values of two types are compared as text."""
    if values.type != among.type:
        values = spelled(values)
        among = spelled(among)
    if len(among) > 8 * len(values) + 10_000:  # a look at each is far cheaper than a hash table of them all
        wanted = np.flatnonzero(as_mask(pc.is_in(among, as_array(values, values.type))))
        return np.append(wanted, -1)[_first_places(values, among.take(wanted))]
    return _first_places(values, among)


def _first_places(values: pa.Array | pa.ChunkedArray, among: pa.Array) -> I64:
    return np.array(pc.index_in(values, among, skip_nulls=True).fill_null(-1), np.int64)


def lengths_of(lists: pa.Array | pa.ChunkedArray) -> I64:
    return np.array(pc.list_value_length(lists).fill_null(0), np.int64)


def as_lists(values: Any, lengths: I64) -> pa.ListArray:
    """Cut values into lists of the given lengths."""
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), values)


def matrix_to_lists(matrix: F32 | F64) -> pa.Array:
    """Return a matrix's rows as a column."""
    rows, width = matrix.shape
    return pa.LargeListArray.from_arrays(np.arange(rows + 1) * width, matrix.ravel())


def lists_to_matrix(lists: pa.Array | pa.ChunkedArray, kind: type = np.float32) -> Any:
    """Return a column of equally long lists as a writable matrix."""
    values: np.ndarray = np.array(pc.list_flatten(lists), kind)
    return values.reshape(len(lists), len(values) // max(1, len(lists)))


def matrix_to_bytes(matrix: np.ndarray) -> pa.Array:
    """Return a matrix's rows as a binary column, which Spark and Parquet move far faster than lists."""
    kind = pa.binary(matrix.shape[1] * matrix.itemsize)
    return pa.Array.from_buffers(kind, len(matrix), [None, pa.py_buffer(np.ascontiguousarray(matrix))]).cast(BYTES)


def bytes_to_matrix(values: pa.Array | pa.ChunkedArray, kind: type) -> Any:
    """Return a column of equally long values as a writable matrix. If all are NULL, it has no columns."""
    if values.null_count == len(values):
        return np.empty((len(values), 0), kind)
    values = as_array(values, pa.large_binary())
    _, offsets, content = values.buffers()
    first, stop = np.frombuffer(offsets, np.int64)[[values.offset, values.offset + len(values)]]
    return np.frombuffer(content, np.uint8)[first:stop].copy().view(kind).reshape(len(values), -1)


def spelled(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return ids or labels as text, as a user would type them."""
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    if pa.types.is_floating(values.type) or pa.types.is_timestamp(values.type):
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], TEXT)
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        return pa.array([value and value.decode(errors="backslashreplace") for value in values.to_pylist()], TEXT)
    return as_array(values, TEXT)


def converted(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return values as another type, or NULL where that would change one: `7` is 7, but `007` and 7.5 are not."""
    if values.type == kind:
        return values
    if _is_number(values.type) and _is_number(kind):
        result = _cast_or_null(values, kind)
        same = pc.equal(_cast_or_null(result, values.type), values)
    else:
        route = [pa.timestamp(kind.unit), kind] if pa.types.is_timestamp(kind) else [kind]
        result = functools.reduce(_cast_or_null, route, spelled(values))
        same = pc.equal(spelled(result), spelled(values))
    return pc.if_else(same, result, None)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _cast_or_null(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow's cast fails as a whole, so the values that it refuses are found by halving."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values.cast(kind)
    if len(values) <= 1:
        return pa.nulls(len(values), kind)
    half = len(values) // 2
    return pa.concat_arrays([_cast_or_null(values[:half], kind), _cast_or_null(values[half:], kind)])
