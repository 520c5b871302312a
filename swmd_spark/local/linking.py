"""`swmd link`, for tables in this process."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import effective_n_jobs

from swmd_spark.engine.base import Engine
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.io import headers
from swmd_spark.io.places import LocalPlace
from swmd_spark.link.learning import HeldOutPairs
from swmd_spark.link.linking import link_tables
from swmd_spark.link.model import LinkModel
from swmd_spark.link.reading import Filtered, own_name
from swmd_spark.local.arguments import Location, Table, as_column, as_settings, on_disk
from swmd_spark.options import options_of
from swmd_spark.report.links import links_page
from swmd_spark.settings.link import LinkOptions, LinkSettings
from swmd_spark.storage.output import Draft, Target
from swmd_spark.wording import in_callers_terms

_NAMES = {each.name: each.name for each in options_of(LinkOptions)} | {"output": "path"}


@dataclass(frozen=True, eq=False)
class Linked:
    links: pd.DataFrame = field(repr=False)  # each left row's candidates, the best first
    unmatched: pd.DataFrame = field(repr=False)
    rejects: pd.DataFrame = field(repr=False)  # the rows and pairs that could not be used; ids are text
    model: LinkModel = field(repr=False)  # for the `model` of a later call
    held_out: HeldOutPairs | None  # if there were known pairs
    page: str = field(repr=False)  # HTML, with the doubtful pairs side by side

    def save_model(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the model's folder, which `link` and `swmd link` read."""
        with in_callers_terms(_NAMES):
            target = Target(LocalPlace(on_disk(path)), overwrite=overwrite, inputs=())
            with Draft(target.place) as draft:
                self.model.write(draft)
                draft.finish({"command": "link"})
                target.publish(draft)


def link(
    left: Table | pa.Table,
    right: Table | pa.Table,
    *,
    pairs: Table | pa.Table | None = None,
    model: LinkModel | Location | None = None,
    only_pairs: Table | pa.Table | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    **options: Any,
) -> Linked:
    """Find the rows of two tables that describe the same thing. A table is a DataFrame, or columns by name.

    A row's id is in the column `id`, or else is its place. `pairs` has `left_id`, `right_id` and `label`. `options`
    are those of `swmd link`, such as `text_column`, `feature_columns`, `k` and `one_to_one`. Those that name columns
    take a name or a list, and `right_columns` takes a dict.
    """
    with in_callers_terms(_NAMES) as progress, LocalEngine(progress, effective_n_jobs(n_jobs)) as engine:
        settings = _settings(options)
        if isinstance(model, str | os.PathLike):
            model = LinkModel.read(LocalPlace(on_disk(model)))
        left_id = None if settings.id_column else "id"
        right_id = "id" if left_id and own_name("id", settings.right_names) == "id" else None
        found = link_tables(
            engine,
            _as_source(engine, left, "left", left_id),
            _as_source(engine, right, "right", right_id),
            settings,
            known_pairs=None if pairs is None else _as_source(engine, pairs, "pairs"),
            model=model,
            only_pairs=None if only_pairs is None else _as_source(engine, only_pairs, "only_pairs"),
            seed=seed,
        )
        rejects = [counts.rejects.collect().to_pandas().astype({"id": "string"}) for counts in found.input_counts]
        return Linked(
            links=found.links.links(engine).collect().to_pandas(),
            unmatched=found.links.unmatched().to_pandas(integer_object_nulls=True),
            rejects=pd.concat(rejects, ignore_index=True),
            model=found.model,
            held_out=found.held_out,
            page=links_page(found, "the left table", "the right"),
        )


def _settings(options: dict[str, Any]) -> LinkSettings:
    if isinstance(options.get("right_columns"), dict):
        options["right_columns"] = [f"{name}={own}" for name, own in options["right_columns"].items()]
    for name in ("text_column", "feature_columns", "keep_columns", "right_columns"):
        value = options.get(name)
        options[name] = () if value is None else (value,) if isinstance(value, str) else tuple(value)
    return as_settings(LinkSettings, options)


def _as_source(engine: Engine, table: Table | pa.Table, name: str, default_id: str | None = None) -> Filtered:
    """If the table has no column `default_id`, it gets one with the rows' places."""
    if not isinstance(table, pa.Table | pd.DataFrame | dict):
        raise InputError(
            f"{name} must be a DataFrame, an Arrow table or a dict of columns, not {type(table).__name__}."
        )
    names = table.column_names if isinstance(table, pa.Table) else list(table)
    columns = {str(each): _as_column(table[each], f"{name}[{each!r}]") for each in names}
    lengths = {len(values) for values in columns.values()}
    if len(lengths) != 1:
        raise InputError(f"{name} must have columns of one length, and has {sorted(lengths) or 'none'}.")
    if default_id and not headers.match(default_id, columns):
        columns[default_id] = pa.array(np.arange(lengths.pop()))
    return Filtered(engine.as_source(engine.table(pa.table(columns)), 0))


def _as_column(values: Any, name: str) -> pa.Array:
    """A spreadsheet's column may have both numbers and texts. It is then all text."""
    is_python = isinstance(values, pd.Series | np.ndarray | list | tuple)
    if (
        is_python
        and pd.api.types.infer_dtype(values) in ("mixed", "mixed-integer")
        and all(map(np.isscalar, pd.Series(values).dropna()))
    ):
        values = [None if pd.isna(value) is True else str(value) for value in values]
    return as_column(values, None, name)
