"""Read the two tables and the lists of pairs, and account for each of their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64
from swmd_spark.columns import TEXT, Batch, Columns, as_array, in_order, positions, spelled
from swmd_spark.documents.cell_values import CATEGORY, PLAIN_FORMS
from swmd_spark.documents.column_finder import ColumnFinder, blanks_to_null
from swmd_spark.documents.content_ids import with_content_ids
from swmd_spark.documents.inputs import PAIR_COLUMNS, Input
from swmd_spark.documents.metadata import METADATA, fields_of
from swmd_spark.documents.pair_labels import with_targets
from swmd_spark.documents.row_counts import RowCounts, check_rejected, count_rows, with_unique_ids
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM, Source
from swmd_spark.errors import InputError
from swmd_spark.io import headers
from swmd_spark.link.pairs import pair_keys
from swmd_spark.link.records import Feature, LinkColumns, Records
from swmd_spark.link.tokens import LONGEST_CELL, normalize
from swmd_spark.options import option_name
from swmd_spark.settings.inputs import column_names
from swmd_spark.settings.link import LinkSettings

_MOST_COLUMNS = 50
_SAMPLED_CELLS = 2000  # of a column, to tell whether it is text


class Filtered(NamedTuple):
    """A user's table, and a filter on its rows."""

    source: Source
    where: str | None = None


@dataclass(frozen=True, eq=False)
class RecordTable:
    """The usable rows of the left or the right table, in the order of their ids."""

    ids: pa.Array
    cells: dict[str, pa.Array]  # as text, by the left table's names
    kept: dict[str, pa.Array]
    row_counts: RowCounts

    def records(self, engine: Engine, columns: LinkColumns) -> Records:
        features = [Feature.of(self.cells[name]) for name in columns.features]
        for name, feature in zip(columns.features, features, strict=True):
            if feature.ambiguity:
                engine.progress.warn(
                    f"The column {name!r} of {option_name(self.row_counts.source)} has {feature.ambiguity}. It was "
                    f"read with the {feature.notation}. {PLAIN_FORMS}, if that is wrong."
                )
        return Records([normalize(self.cells[name]) for name in columns.texts], features)


def read_tables(
    engine: Engine, left: Filtered, right: Filtered, settings: LinkSettings, learned: LinkColumns | None
) -> tuple[RecordTable, RecordTable, LinkColumns]:
    """Read the columns that the settings name, or else those that a model has `learned`, or else all shared ones."""
    named = _named_columns(settings, learned)
    renames = settings.right_names
    for name in renames:
        if headers.match(name, [*left.source.types, *named.names, "id"]) is None:
            raise InputError(f"{option_name('right_columns')} names {name!r}, which {option_name('left')} lacks.")
    for name in column_names(settings.keep_columns):
        if not (headers.match(name, left.source.types) or headers.match(own_name(name, renames), right.source.types)):
            raise InputError(f"Neither table has a column {name!r}. Check {option_name('keep_columns')}.")
    unsorted = () if named.texts else _shared_columns(left.source, right.source, settings, named.features)
    names = (*unsorted, *named.names)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"At most {_MOST_COLUMNS} columns are compared. Name fewer with {option_name('text_column')}.")
    left_table = _read_table(engine, "left", left, names, {}, settings)
    right_table = _read_table(engine, "right", right, names, renames, settings)
    found = _by_content(unsorted, [left_table, right_table])
    return left_table, right_table, LinkColumns(named.texts + found.texts, named.features + found.features)


def _named_columns(settings: LinkSettings, learned: LinkColumns | None) -> LinkColumns:
    named = LinkColumns(tuple(dict.fromkeys(settings.text_column)), column_names(settings.feature_columns))
    options = f"{option_name('text_column')} and {option_name('feature_columns')}"
    if twice := next((name for name in named.texts if headers.match(name, named.features)), None):
        raise InputError(f"Both {options} name {twice!r}. Leave it out of one.")
    if not learned:
        return named
    for given, known in zip(named, learned, strict=True):
        if given and {*map(headers.name_key, given)} != {*map(headers.name_key, known)}:
            raise InputError(
                f"The model compares {', '.join(learned.names)}. Leave out {options}, and give the left table's "
                "columns those names."
            )
    return learned


def own_name(name: str, renames: Mapping[str, str]) -> str:
    """Return a table's own name for a column."""
    return renames.get(headers.match(name, renames) or "", name)


def _shared_columns(left: Source, right: Source, settings: LinkSettings, features: Sequence[str]) -> tuple[str, ...]:
    """Return the columns that both tables have, but for the ids and the `features`."""
    left_names, right_names = (
        [name for name, kind in source.types.items() if name != PROBLEM and not pa.types.is_nested(kind)]
        for source in (left, right)
    )
    taken = {headers.match(name, left_names) for name in (settings.id_column or "id", *features)}
    shared = [
        name
        for name in left_names
        if name not in taken and headers.match(own_name(name, settings.right_names), right_names)
    ]
    if not shared:
        listed = [", ".join(names[:20]) or "none" for names in (left_names, right_names)]
        raise InputError(
            f"The tables share no column to compare as text: {option_name('left')} has {listed[0]}, and "
            f"{option_name('right')} has {listed[1]}. Pair them with {option_name('right_columns')}."
        )
    return tuple(shared)


def _by_content(names: Sequence[str], tables: Sequence[RecordTable]) -> LinkColumns:
    """Take numbers and dates as features. Their types are not asked, so a CSV file gives what Parquet does."""
    features = tuple(name for name in names if any(_has_sizes(table.cells[name]) for table in tables))
    texts = tuple(name for name in names if name not in features)
    return LinkColumns(texts, features) if texts else LinkColumns(features, ())


def _has_sizes(cells: pa.Array) -> bool:
    filled = cells.drop_null()
    sample = filled.take(np.arange(0, len(filled), 1 + len(filled) // _SAMPLED_CELLS))
    return Feature.of(sample).kind != CATEGORY


def _as_text(values: pa.Array, *, whole: bool = False) -> pa.Array:
    """pandas writes 7 as `7.0` in a column that has a blank. That is 7 among floats, or texts that are `whole`."""
    texts = spelled(blanks_to_null(values))
    if whole or pa.types.is_floating(values.type):
        texts = pc.replace_substring_regex(texts, r"\.0$", "")
    return pc.utf8_slice_codeunits(texts, 0, LONGEST_CELL)


def _read_table(
    engine: Engine, side: str, given: Filtered, names: Sequence[str], renames: Mapping[str, str], settings: LinkSettings
) -> RecordTable:
    finder = ColumnFinder(given.source, side)
    remedy = f"Check {option_name('text_column')}, {option_name('feature_columns')} and {option_name('right_columns')}."
    columns = {f"cell_{at}": finder.single(own_name(name, renames), remedy) for at, name in enumerate(names)}
    cell_names = list(columns)
    # Ids that are made from the cells must not depend on the order in which the columns were named.
    by_name = [cell for _, cell in sorted(zip(map(headers.name_key, names), cell_names, strict=True))]
    id_name = own_name(settings.id_column or "id", renames)
    if settings.id_column or id_name != "id" or finder.has(id_name):
        columns["id"] = finder.single(id_name, f"Check {option_name('id_column')} and {option_name('right_columns')}.")
    metadata_names = [name for name in column_names(settings.keep_columns) if name.lower() != "id"]
    found = {name: headers.match(own_name(name, renames), given.source.types) for name in metadata_names}
    kept = {name: own for name, own in found.items() if own}

    def check(batch: Batch) -> Columns:
        cells = {name: _as_text(batch[name]) for name in by_name}
        content = pc.binary_join_element_wise(*cells.values(), "\n", null_handling="replace")
        reason = pc.if_else(pc.match_substring_regex(content, r"[\pL\pN]"), None, "empty")
        if "id" in columns:
            reason = pc.if_else(batch["id"].is_null(), "no_id", reason)
        reason = pc.if_else(batch["problem"].is_valid(), "malformed", reason)
        detail = pc.if_else(pc.equal(reason, "no_id"), pc.utf8_slice_codeunits(content, 0, 200), batch["problem"])
        return cells | {"content": content, "reason": reason, "detail": detail}

    with engine.stage(f"Reading the {side} table"):
        rows = finder.rows(columns, given.where, metadata=kept)
        rows = rows.add(check, **dict.fromkeys([*cell_names, "content", "label", "reason", "detail"], TEXT))
        if "id" not in columns:
            rows = with_content_ids(rows, given.source.size, engine.cores)
        rows = rows.drop("content", "label", "problem").cache()
        row_counts, _ = count_rows(side, rows)
        check_rejected([row_counts], settings.max_rejected)
        with_unique_ids(Input(side, rows, labelled=False, unique="id" not in columns), rows)
        table = in_order(rows.where("reason", None).drop("reason", "detail").collect(), ["id"])
    return RecordTable(
        ids=as_array(table["id"], table["id"].type),
        cells={name: as_array(table[cell], TEXT) for name, cell in zip(names, cell_names, strict=True)},
        kept=fields_of(table[METADATA]) if kept else {},
        row_counts=row_counts,
    )


class ListedPairs(NamedTuple):
    """The usable rows of a list of pairs, in order."""

    keys: I64  # as `pair_keys` makes them
    labels: F64
    row_counts: RowCounts


def read_pairs(
    engine: Engine, name: str, given: Filtered, tables: Sequence[RecordTable], settings: LinkSettings, *, labelled: bool
) -> ListedPairs:
    """Read the pairs of option `name`. A table that has only their ids lists matches."""
    finder = ColumnFinder(given.source, name)
    remedy = "A list of pairs needs the columns left_id and right_id."
    columns = {column: finder.single(column, remedy) for column in PAIR_COLUMNS}
    has_more = bool(given.source.types.keys() - {PROBLEM, *columns.values()})
    if labelled and (settings.label_column or has_more):
        remedy = f"Name the labels with {option_name('label_column')}. If all the pairs match, give only their ids."
        columns["target"] = finder.single(settings.label_column or "label", remedy)
    rows = finder.rows(columns, given.where)
    listed = (with_targets(rows, scored=False) if "target" in columns else rows).collect()
    labels = listed["target"].to_numpy() if "target" in columns else np.ones(len(listed))
    ids = [as_array(listed[column], listed[column].type) for column in PAIR_COLUMNS]
    left_rows, left_reasons = _find_rows(ids[0], tables[0])
    right_rows, right_reasons = _find_rows(ids[1], tables[1])
    reasons = pc.coalesce(
        pc.if_else(listed["problem"].is_valid(), "malformed", None),
        pc.if_else(np.isnan(labels), "no_label", None),
        left_reasons,
        right_reasons,
    )
    left_names, right_names = (spelled(each).fill_null("NULL") for each in ids)
    place = pc.binary_join_element_wise("in the pair (", left_names, ", ", right_names, ")", "")
    verdicts = {
        "id": pc.if_else(left_reasons.is_valid(), left_names, right_names),
        "reason": reasons,
        "detail": pc.coalesce(listed["problem"], place),
    }
    row_counts, _ = count_rows(name, engine.table(pa.table(verdicts)))
    check_rejected([row_counts], settings.max_rejected)
    is_used = np.asarray(reasons.is_null())
    keys = pair_keys(left_rows, right_rows)[is_used]
    order = np.argsort(keys, kind="stable")
    return ListedPairs(keys[order], labels[is_used][order], row_counts)


def _find_rows(given: pa.Array, table: RecordTable) -> tuple[I64, pa.Array]:
    """Return the row that has each id, or −1 and the reason."""
    rows = positions(given, table.ids)
    if (rows < 0).any():
        rows = np.where(rows < 0, positions(_as_text(given, whole=True), _as_text(table.ids)), rows)
    reasons = pc.if_else(rows < 0, "unknown_id", None)
    if table.row_counts.reasons.get("empty"):
        empty_ids = table.row_counts.rejected_rows.where("reason", "empty").collect()["id"]
        reasons = pc.if_else(positions(given, as_array(empty_ids, empty_ids.type)) >= 0, "empty", reasons)
    return rows, reasons
