"""Read a list of pairs: ids of documents, or two columns of texts."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import DOUBLE, TEXT, Batch, Columns, columns_of, spelled
from swmd_spark.documents.column_finder import ColumnFinder
from swmd_spark.documents.inputs import PAIR_COLUMNS, Input, as_documents
from swmd_spark.documents.pair_labels import with_targets
from swmd_spark.documents.reading import open_table
from swmd_spark.documents.row_counts import RowCounts, count_rows, with_ids
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM, Rows
from swmd_spark.errors import InputError
from swmd_spark.io import discovery
from swmd_spark.options import option_name
from swmd_spark.search.corpus import BAG_COLUMNS
from swmd_spark.search.pairs import SIDES, Pairs
from swmd_spark.settings.commands import PairsInput
from swmd_spark.settings.inputs import ColumnSettings

TEXT_COLUMNS = ("left_text", "right_text")


@dataclass(frozen=True)
class PairTable:
    """The rows have PAIR_COLUMNS, or `id` and TEXT_COLUMNS; `problem`; and a `target` if the table has one."""

    rows: Rows
    scored: bool  # whether the targets are scores, and not labels

    @property
    def has_texts(self) -> bool:
        return "id" in self.rows.types

    @property
    def has_targets(self) -> bool:
        return "target" in self.rows.types

    def sides(self, engine: Engine) -> list[Input]:
        """Return each column of texts as documents, whose label is the pair's target."""
        renamed = {PROBLEM: "problem"} | ({"label": "target"} if self.has_targets else {})
        source = engine.as_source(self.rows.select("id", *TEXT_COLUMNS, **renamed).cache(), 0)
        return [
            as_documents(engine, source, "pairs", ColumnSettings(text_column=(name,)), needs_labels=self.has_targets)
            for name in TEXT_COLUMNS
        ]


def read_pair_table(engine: Engine, options: PairsInput, *, targets: bool = False) -> PairTable:
    """Ids are taken if there is an `input` for them. Without one, `where` and `id_column` are about the pairs."""
    location = str(options.pairs)
    label = options.label_column or "label"
    where = None if options.input else options.where
    id_column = None if options.input else options.id_column
    expected = [*PAIR_COLUMNS, *TEXT_COLUMNS] if options.input else [*TEXT_COLUMNS]
    if targets:
        expected += [label.lower(), "score"]
    finder = ColumnFinder(open_table(engine, "pairs", location, expected), "pairs")
    has_texts = any(map(finder.has, TEXT_COLUMNS))
    if not options.input and not has_texts and any(map(finder.has, PAIR_COLUMNS)):
        raise InputError(
            f"{option_name('pairs')} has ids and no texts. Name the documents with {option_name('input')}, or add "
            "left_text and right_text."
        )
    by_ids = bool(options.input) and (all(map(finder.has, PAIR_COLUMNS)) or not has_texts)
    names = {name: name for name in (PAIR_COLUMNS if by_ids else TEXT_COLUMNS)}
    if not by_ids and (id_column or finder.has("id")):
        names["id"] = id_column or "id"
    scored = not options.label_column and not finder.has(label) and finder.has("score")
    if targets and (scored or options.label_column or finder.has(label)):
        names["target"] = "score" if scored else label

    def read(own: ColumnFinder, *, spread: bool) -> Rows:
        columns = {name: own.single(given, _remedy_for(name)) for name, given in names.items()}
        return own.rows(columns, where, spread=spread)

    if by_ids or "id" in names:
        rows = read(finder, spread=True)
    else:
        files = [
            ColumnFinder(open_table(engine, "pairs", each, expected), "pairs") for each in _files(engine, location)
        ]
        rows = _numbered(engine, [read(each, spread=False) for each in files or [finder]])
    return PairTable(with_targets(rows, scored=scored) if "target" in names else rows, scored)


def _remedy_for(column: str) -> str:
    if column == "id":
        return f"Check {option_name('id_column')}."
    if column == "target":
        return f"Check {option_name('label_column')}."
    return (
        f"A list of pairs needs the columns left_id and right_id, with {option_name('input')}; "
        "or else left_text and right_text."
    )


def _files(engine: Engine, location: str) -> list[str]:
    """Return the files of a table that has several, by name. Engines read those in orders of their own."""
    if location.startswith("table:"):
        return []
    found = discovery.discover(engine.locate(location), option_name("pairs"), TEXT_COLUMNS, engine.progress)
    return sorted(str(file.place) for file in found.files) if found.files[1:] and not found.delta else []


def _numbered(engine: Engine, files: list[Rows]) -> Rows:
    """Give rows their places as ids, which takes them through this process."""
    tables = [rows.collect() for rows in files]
    if "target" in files[0].types:  # whose type may differ between files
        tables = [pa.table(columns_of(table) | {"target": spelled(table["target"])}) for table in tables]
    table = pa.concat_tables(tables, promote_options="permissive")
    return engine.table(table.append_column("id", [np.arange(len(table))]))


def join_texts(engine: Engine, table: PairTable, left: Input, right: Input, *more: str) -> tuple[Pairs, RowCounts]:
    """Do as `resolve_pairs` does, for the prepared `sides` of a table."""
    carried = ("id", *BAG_COLUMNS, *more)
    targets = {"target": DOUBLE} if table.has_targets else {}

    def renamed(side: str) -> dict[str, str]:
        return {f"{side}_{name}": name for name in (*carried, "reason", "detail")}

    rows = left.rows.select("id", "label", **renamed("left"))
    rows = rows.lookup(with_ids(right.rows).select("id", **renamed("right")), "id")

    def judge(batch: Batch) -> Columns:
        reason = pc.coalesce(batch["left_reason"], batch["right_reason"])
        details = (pc.binary_join_element_wise(f"{side}_text", batch[f"{side}_detail"], ": ") for side in SIDES)
        of_pair = pc.is_in(reason, pa.array(["malformed", "no_id", "no_label"]))
        detail = pc.if_else(of_pair, batch["left_detail"], pc.if_else(batch["left_reason"].is_valid(), *details))
        return {"reason": reason, "detail": detail} | ({"target": batch["label"]} if targets else {})

    with engine.stage("Matching pairs"):
        rows = rows.add(judge, reason=TEXT, detail=TEXT, **targets).cache()
        row_counts, _ = count_rows("pairs", rows)
    solvable = rows.where("reason", None).select(*(f"{side}_{name}" for side in SIDES for name in carried), *targets)
    return Pairs(solvable, row_counts.used), row_counts
