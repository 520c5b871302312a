"""Groups of rows that have equal values in some metadata columns. A search may stay within each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from pyarrow import types as kinds

from swmd_spark.arrays import I64
from swmd_spark.columns import TEXT, Batch, Types, positions, spelled
from swmd_spark.documents.metadata import METADATA, field_for, fields_of, metadata_field_types
from swmd_spark.errors import InputError, suggest
from swmd_spark.options import option_name

# How the spellings of two types are brought together, if either is of a kind: 7.0 is 7, and midnight is its day.
_NUMBERS = ((r"^(-?\d+\.\d*?)0+$", r"\1"), (r"^(-?\d+)\.$", r"\1"))
_TIMES = ((r"^(\d{4}-\d\d-\d\d)T(\d)", r"\1 \2"), (r"(:\d\d(\.\d+)?)(Z|\+00(:?00)?)$", r"\1"), (r" 00:00:00$", ""))
_TRUTHS = ((r"^(?i)(true|1)$", "true"), (r"^(?i)(false|0)$", "false"))
Rules = tuple[tuple[str, str], ...]


def _rules(one: pa.DataType, other: pa.DataType) -> Rules:
    if one == other:
        return ()
    both = (one, other)
    rules: Rules = ()
    if any(kinds.is_integer(kind) or kinds.is_floating(kind) or kinds.is_decimal(kind) for kind in both):
        rules += _NUMBERS
    if any(map(kinds.is_temporal, both)):
        rules += _TIMES
    if any(map(kinds.is_boolean, both)):
        rules += _TRUTHS
    return rules


def _spelling(values: pa.Array, rules: Rules) -> pa.Array:
    """Spell values so that several can be joined: NULL is empty, and any other has its length first."""
    if kinds.is_floating(values.type):  # −0 is 0, and 0.1 is 0.1 in any precision
        values = pc.add(values.cast(TEXT).cast(pa.float64()), 0.0)
    coded = pc.dictionary_encode(values)
    if kinds.is_binary(values.type):
        texts = pa.array([each.decode(errors="backslashreplace") for each in coded.dictionary.to_pylist()], TEXT)
    else:
        texts = spelled(coded.dictionary)
    for pattern, replacement in rules:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return pc.binary_join_element_wise(pc.binary_length(texts).cast(TEXT), texts, ":").take(coded.indices).fill_null("")


class Grouping(NamedTuple):
    """How the rows of one side of a search get the names of their groups."""

    fields: tuple[tuple[str, Rules], ...]

    @classmethod
    def of_sides(cls, names: Sequence[str], queries: Types, corpus: Types) -> "tuple[Grouping, Grouping]":
        query_fields = []
        corpus_fields = []
        for name in names:
            query_field, query_type = _field(name, metadata_field_types(queries))
            corpus_field, corpus_type = _field(name, metadata_field_types(corpus))
            rules = _rules(query_type, corpus_type)
            query_fields.append((query_field, rules))
            corpus_fields.append((corpus_field, rules))
        return cls(tuple(query_fields)), cls(tuple(corpus_fields))

    def names(self, batch: Batch) -> pa.Array:
        values = fields_of(batch[METADATA])
        return pc.binary_join_element_wise(*(_spelling(values[field], rules) for field, rules in self.fields), ",")

    def hashes(self, batch: Batch) -> I64:
        """Return numbers that only say where a group's rows go, so it does no harm if two groups have the same."""
        coded = pc.dictionary_encode(self.names(batch))
        hashes = [xxhash.xxh3_64_intdigest(name.encode()) >> 2 for name in coded.dictionary.to_pylist()]
        return np.array(hashes, np.int64)[np.asarray(coded.indices)]


def _field(name: str, types: Types) -> tuple[str, pa.DataType]:
    field = field_for(name, types)
    within = option_name("within")
    if field is None:
        raise InputError(
            f"{within} names the column {name!r}, which the index did not keep.{suggest(name, types)} Build the "
            f"index with {option_name('keep_columns')}."
        )
    if kinds.is_nested(types[field]):
        raise InputError(f"{within} needs single values, and the column {name!r} is {types[field]}. Name another.")
    return field, types[field]


def numbered(queries: pa.Array, documents: pa.DictionaryArray) -> tuple[I64, I64]:
    """Number the groups of both sides alike, from their names. A query whose group has no documents has its own."""
    asked = pc.dictionary_encode(queries)  # the few are hashed, and the many only looked up
    places = positions(documents.dictionary, asked.dictionary)
    numbers = np.full(len(asked.dictionary), -1)
    numbers[places[places >= 0]] = np.flatnonzero(places >= 0)
    numbers[numbers < 0] = len(documents.dictionary)
    return numbers[np.asarray(asked.indices)], np.array(documents.indices, np.int64)
