"""Require two outputs to be the same: equal tables, and equal summaries, up to the rounding of numbers."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# What may depend on the engine, the clock, or how queries were dealt to tasks.
_OWN_KEYS = {"engine", "versions", "timings", "settings", "gradients", "fates"}


def _tables(folder):
    folders = {path.parent for path in folder.rglob("*.parquet")}
    return {str(each.relative_to(folder)): pq.read_table(each, partitioning=None) for each in folders}


def _rows(table):
    names = [name for name in table.column_names if not name.endswith("_seconds")]
    keys = [
        name
        for name in names
        if not pa.types.is_floating(table[name].type) and not pa.types.is_nested(table[name].type)
    ]
    return sorted(table.select(names).to_pylist(), key=lambda row: repr([row[key] for key in keys]))


def _assert_close(one, other, place):
    if isinstance(one, dict):
        assert one.keys() == other.keys(), place
        for key in one.keys() - _OWN_KEYS:
            _assert_close(one[key], other[key], f"{place}/{key}")
    elif isinstance(one, list | tuple):
        assert len(one) == len(other), place
        for at, pair in enumerate(zip(one, other, strict=True)):
            _assert_close(*pair, f"{place}/{at}")
    else:
        assert one == (pytest.approx(other, rel=1e-6, abs=1e-9) if isinstance(one, float) else other), place


def assert_same_output(one, other):
    assert one.exists() == other.exists()
    tables, others = _tables(one), _tables(other)
    assert tables.keys() == others.keys()
    for name, table in tables.items():
        assert [(field.name, _plain(field.type)) for field in table.schema] == [
            (field.name, _plain(field.type)) for field in others[name].schema
        ], name
        _assert_close(_rows(table), _rows(others[name]), name)
    for path in one.rglob("summary.json"):
        summaries = (json.loads((folder / path.relative_to(one)).read_text()) for folder in (one, other))
        _assert_close(*summaries, "summary")


def _plain(kind):
    """Spark marks a list's entries as never NULL where it knows that."""
    return ("list", kind.value_type) if pa.types.is_list(kind) else kind
