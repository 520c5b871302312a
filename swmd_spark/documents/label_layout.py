"""Bring a column of labels, as a tool has exported it, into one of the two forms: single values, or lists of them.

No single row shows how a column is laid out. So all its parts are surveyed first, and then each is converted alike.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import BYTES, LONG, TEXT, TEXTS, Batch, Columns, as_array, as_mask, lengths_of, spelled
from swmd_spark.documents.classes import meaning
from swmd_spark.documents.column_finder import blanks_to_null
from swmd_spark.documents.label_cells import Notation, parse_cell
from swmd_spark.documents.labels import as_sets
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError


class LabelSurvey(NamedTuple):
    """What one part of a column holds."""

    examples: dict[Notation, str]  # a cell of each notation
    lengths: set[int]  # of the lists that are not empty
    only_flags: bool  # whether all the entries are 0 or 1

    @classmethod
    def of(cls, labels: pa.Array, separator: str | None) -> "LabelSurvey":
        examples = {}
        if not pa.types.is_list(labels.type):
            cells = spelled(labels.unique().drop_null())
            examples = {parse_cell(cell).notation: cell for cell in sorted(cells.to_pylist(), reverse=True)}
            labels = _split(cells, separator, parse_lists=True)
        entries = labels.flatten().unique().drop_null().to_pylist()
        lengths = set(np.unique(lengths_of(labels)).tolist()) - {0}
        return cls(examples, lengths, all(meaning(entry) in (0, 1) for entry in entries))


@dataclass(frozen=True)
class LabelLayout:
    separator: str | None = None
    lists_in_cells: bool = False  # such as the text ['billing', 'refund']
    flags: bool = False  # whether each list has a 0 or 1 for every class; the classes are then the positions

    @classmethod
    def detect(
        cls, surveys: Iterable[LabelSurvey], given: pa.DataType, separator: str | None, refuse_as: str | None
    ) -> "LabelLayout":
        """With `refuse_as`, the input's name, refuse a column that would be misread. Without, labels only pass by."""
        surveys = list(surveys)
        notations = {notation for survey in surveys for notation in survey.examples}
        if refuse_as and Notation.OTHER_LITERAL in notations:
            cell = min(filter(None, (survey.examples.get(Notation.OTHER_LITERAL) for survey in surveys)))
            raise InputError(
                f"{refuse_as} has the label {cell[:100]}, which is neither one label nor a list of labels. "
                'Write it as billing, or as ["billing", "refund"].'
            )
        lists_in_cells = Notation.QUOTED_LIST in notations or (
            Notation.UNQUOTED_LIST in notations and Notation.TEXT not in notations
        )
        has_lists = bool(lists_in_cells or separator or pa.types.is_list(given))
        if not has_lists or not all(survey.only_flags for survey in surveys):
            return cls(separator, lists_in_cells)
        lengths = sorted({length for survey in surveys for length in survey.lengths})
        if refuse_as and len(lengths) > 1 and lengths[-1] > 2:
            raise InputError(
                f"The labels of {refuse_as} are flags of 0 and 1, but some rows have {lengths[0]} of them and others "
                f"{lengths[-1]}. Give every row one flag for each class."
            )
        return cls(separator, lists_in_cells, flags=len(lengths) == 1 and lengths[0] > 1)

    def column_type(self, given: pa.DataType) -> pa.DataType:
        """Return the type that `convert` gives."""
        if self.flags:
            return pa.list_(LONG)
        if pa.types.is_list(given):
            return TEXTS if pa.types.is_null(given.value_type) else given
        return TEXTS if self.separator or self.lists_in_cells else given

    def convert(self, labels: pa.Array) -> pa.Array:
        """Return single labels as they are, or else each row's distinct labels in order."""
        if not pa.types.is_list(self.column_type(labels.type)):
            return labels
        if not pa.types.is_list(labels.type):
            cells = spelled(labels).dictionary_encode()
            labels = _split(cells.dictionary, self.separator, parse_lists=self.lists_in_cells).take(cells.indices)
        return as_sets(labels, _positions_of_ones(labels) if self.flags else blanks_to_null(labels.flatten()))


def _split(cells: pa.Array, separator: str | None, *, parse_lists: bool) -> pa.Array:
    """Return the labels in each of some cells of text."""

    def labels_in(cell: str) -> list[str]:
        items = parse_cell(cell).items if parse_lists else None
        if items is None:
            items = cell.split(separator) if separator else [cell]
        return [item.strip() for item in items if item.strip()]

    return as_array([labels_in(cell) for cell in cells.to_pylist()], TEXTS)


def _positions_of_ones(flags: pa.Array) -> pa.Array:
    """Return, for each entry of some lists, its position in its list if it is 1, and else NULL."""
    entries = flags.flatten().dictionary_encode()
    is_one = pa.array([meaning(value) == 1 for value in entries.dictionary.to_pylist()], pa.bool_())
    lengths = lengths_of(flags)
    positions = np.arange(len(entries)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return pa.array(positions, LONG, mask=~as_mask(is_one.take(entries.indices)))


def detect_layout(labels: Rows, separator: str | None, refuse_as: str | None) -> LabelLayout:
    """Survey rows that have `label` and `problem`. Only a column of text or of lists needs to be read."""
    given = labels.types["label"]
    if given != TEXT and not pa.types.is_list(given):
        return LabelLayout(separator)

    def survey(batch: Batch) -> Iterator[Columns]:
        yield {"survey": [pickle.dumps(LabelSurvey.of(batch["label"], separator))]}

    surveys = labels.where("problem", None).map(survey, {"survey": BYTES}).collect()["survey"].to_pylist()
    return LabelLayout.detect(map(pickle.loads, surveys), given, separator, refuse_as)


def with_standard_labels(rows: Rows, layout: LabelLayout) -> Rows:
    """Convert the `label` of rows that also have `problem`. With a separator, an empty cell is an empty list."""
    kind = layout.column_type(rows.types["label"])
    if not pa.types.is_list(kind):
        return rows

    def convert(batch: Batch) -> Columns:
        labels = batch["label"]
        if layout.separator and not pa.types.is_list(labels.type):
            texts = spelled(labels)
            labels = pc.if_else(batch["problem"].is_null(), texts.fill_null(""), texts)
        return {"label": layout.convert(labels)}

    return rows.add(convert, label=kind)
