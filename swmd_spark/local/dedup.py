"""`swmd dedup`, for texts in this process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from swmd_spark.arrays import I64
from swmd_spark.columns import in_order
from swmd_spark.dedup.deduplicate import find_duplicates
from swmd_spark.documents.inputs import Input, of_contents
from swmd_spark.engine.base import Engine
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.local.arguments import Table, Texts, as_contents, as_settings, metadata_columns, text_columns_of
from swmd_spark.options import options_of
from swmd_spark.report.thresholds import duplicates_page
from swmd_spark.settings.dedup import DuplicateSettings
from swmd_spark.text.contents import Content
from swmd_spark.wording import in_callers_terms

_NAMES = {each.name: each.name for each in options_of(DuplicateSettings)} | {"text_column": "text_column"}


@dataclass(frozen=True, eq=False)
class Deduplicated:
    kept: I64  # the places of the texts that stay
    clusters: pd.DataFrame = field(repr=False)  # a row for each text; `rejected` says why one was not compared
    review: pd.DataFrame = field(repr=False)  # close pairs that were not merged
    max_distance: float | None  # if texts were matched by meaning
    page: str = field(repr=False)  # HTML, with examples of what was dropped and what is to review


def deduplicate(
    texts: Texts,
    *,
    columns: Table | None = None,
    against: Texts | None = None,
    against_columns: Table | None = None,
    text_column: str | Sequence[str] | None = None,
    n_jobs: int = -1,
    **options: Any,
) -> Deduplicated:
    """Find the texts that repeat an earlier one, or one of those `against`. A text's id is its place.

    `options` are those of `swmd dedup`, such as `match`, `max_distance`, `prefer` and `within`. The last two name
    `columns`, which may be a DataFrame. So may the texts, if `text_column` names one or more of their columns.
    """
    with in_callers_terms(_NAMES) as progress, LocalEngine(progress, effective_n_jobs(n_jobs)) as engine:
        lists = {name: options.pop(name, None) or () for name in ("prefer", "within")}
        options |= {name: (value,) if isinstance(value, str) else tuple(value) for name, value in lists.items()}
        settings: DuplicateSettings = as_settings(DuplicateSettings, options)
        if settings.only_against and against is None:
            raise InputError("only_against needs another set of texts. Give it as against.")
        preferred = [each.column for each in settings.preferences if each.column]
        names = text_columns_of(texts, text_column)
        source = _read(
            engine, as_contents(texts, "texts", names), "texts", columns, [*settings.within_names, *preferred]
        )
        other = None
        if against is not None:
            contents = as_contents(against, "against", names)
            other = _read(engine, contents, "against", against_columns, settings.within_names)
        found = find_duplicates(engine, source, other, settings)
        verdicts = found.rows.select(
            "id", "kept_id", "distance", "cluster_size", "kept_in", reason="match", rejected="reason"
        )
        clusters = in_order(verdicts.collect(), ["id"])
        review = in_order(found.review.collect(), ["id", "distance", "other_id"])
    return Deduplicated(
        kept=np.flatnonzero(clusters["reason"].is_null()),
        clusters=clusters.to_pandas(),
        review=review.to_pandas(),
        max_distance=found.threshold.max_distance if found.threshold else None,
        page=duplicates_page(found, "the texts"),
    )


def _read(engine: Engine, contents: list[Content], name: str, columns: Table | None, needed: Any) -> Input:
    what = "columns" if name == "texts" else f"{name}_columns"
    if lacking := [each for each in needed if columns is None or each not in columns]:
        raise InputError(f"{what} has no column {lacking[0]!r}. Add it, with a value for each text.")
    chosen = None if columns is None else {each: columns[each] for each in needed}
    return of_contents(engine, contents, skip_text_checks=False, **metadata_columns(chosen, len(contents), what))
