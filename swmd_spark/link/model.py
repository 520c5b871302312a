"""What `link` learns, and its saved form: two small Parquet tables and a manifest."""

import itertools
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32, F64
from swmd_spark.columns import DOUBLE, DOUBLES, INT, TEXT
from swmd_spark.errors import InputError
from swmd_spark.io.places import Place
from swmd_spark.link.comparisons import comparisons_of
from swmd_spark.link.records import LinkColumns
from swmd_spark.link.rivals import Tolerance
from swmd_spark.link.trees import Tree, TreeLevel, add_steps
from swmd_spark.options import option_name
from swmd_spark.storage.manifest import MANIFEST, SavedFolder, write_manifest
from swmd_spark.storage.output import Draft, standing

KIND = "link_model"
FOLDER = "model"  # in the output
_WEIGHTS = pa.schema({"column": TEXT, "comparison": TEXT, "weight": DOUBLE})
_LEVELS = pa.schema({"tree": INT, "comparison": INT, "threshold": DOUBLE, "steps": DOUBLES})


@dataclass(frozen=True, eq=False)
class LinkModel:
    """Scores a pair by its comparisons: the log odds of a match, among the candidates of the tables it learned on."""

    columns: LinkColumns
    intercept: float
    weights: F64  # of the comparisons; none is negative
    trees: list[Tree]
    tolerance: Tolerance
    match_rate: float  # the share of the left rows that had a match

    def score(self, values: F32) -> tuple[F64, F64]:
        """Return the pairs' scores, and what each column adds to them (pairs × columns).

        The sums run in a fixed order, so a pair's score does not depend on the pairs that come with it.
        """
        whole_row = len(self.columns.names)
        part_of = np.array([whole_row if each.column is None else each.column for each in comparisons_of(self.columns)])
        parts = np.zeros((whole_row + 1, len(values)))
        for at in np.flatnonzero(self.weights):
            parts[part_of[at]] += self.weights[at] * values[:, at]
        add_steps(self.trees, values, parts, part_of)
        return sum(parts, np.full(len(values), self.intercept)), parts[:whole_row].T

    def write(self, draft: Draft) -> None:
        weights = [
            {"column": column, "comparison": name, "weight": weight}
            for (column, name), weight in zip(_comparison_names(self.columns), self.weights.tolist(), strict=True)
        ]
        levels = [{"tree": number, **level._asdict()} for number, tree in enumerate(self.trees) for level in tree]
        draft.write_table("weights", pa.Table.from_pylist(weights, _WEIGHTS))
        draft.write_table("trees", pa.Table.from_pylist(levels, _LEVELS))
        details = {
            "text_columns": self.columns.texts,
            "feature_columns": self.columns.features,
            "intercept": self.intercept,
            "tolerance": self.tolerance._asdict(),
            "match_rate": self.match_rate,
        }
        write_manifest(draft, KIND, details)

    @classmethod
    def read(cls, place: Place) -> "LinkModel":
        """Open a model's folder, or the output that has it."""
        inner = standing(place) / FOLDER
        saved = SavedFolder(inner if (inner / MANIFEST).exists() else place, "model")
        if saved.kind != KIND:
            raise InputError(
                f"{saved.place} does not link tables; its kind is {saved.kind}. Give {option_name('model')} the "
                "output of `swmd link`."
            )
        details = saved.details
        columns = LinkColumns(tuple(details["text_columns"]), tuple(details["feature_columns"]))
        weights = saved.table("weights").to_pydict()
        if list(zip(weights["column"], weights["comparison"], strict=True)) != _comparison_names(columns):
            raise saved.damaged("its comparisons are not those of its columns")
        trees = [
            [TreeLevel(row["comparison"], row["threshold"], row["steps"]) for row in rows]
            for _, rows in itertools.groupby(saved.table("trees").to_pylist(), itemgetter("tree"))
        ]
        tolerance = Tolerance(**details["tolerance"])
        return cls(columns, details["intercept"], np.array(weights["weight"]), trees, tolerance, details["match_rate"])


def _comparison_names(columns: LinkColumns) -> list[tuple[str | None, str]]:
    return [(None if column is None else columns.names[column], name) for column, name in comparisons_of(columns)]
