"""Account for every input row: it was used, or it is in `rejects/` with a reason."""

import functools
import platform
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark import __version__
from swmd_spark.columns import TEXT, spelled
from swmd_spark.documents.findings import TextFindings
from swmd_spark.documents.inputs import Input
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.storage.output import Draft

_OPTION_TO_CHECK = {"no_id": "id_column", "no_label": "label_column"}  # by reason


@dataclass(frozen=True)
class RowCounts:
    """What became of one input. Every job's result has one for each, from which `summary_of` makes the summary."""

    source: str  # the input's option name
    used: int
    reasons: dict[str, int]
    rejected_rows: Rows  # id, reason, detail
    findings: TextFindings | None = None

    def __add__(self, other: "RowCounts") -> "RowCounts":
        """Return the account of two subsets of one input, with the findings of the first."""
        reasons = dict(sorted((Counter(self.reasons) + Counter(other.reasons)).items()))
        rejected_rows = self.rejected_rows.union(other.rejected_rows)
        return RowCounts(self.source, self.used + other.used, reasons, rejected_rows, self.findings)

    def with_findings(self, findings: TextFindings | None) -> "RowCounts":
        return replace(self, findings=findings)

    @property
    def rejected(self) -> int:
        return sum(self.reasons.values())

    @property
    def read(self) -> int:
        return self.used + self.rejected

    @property
    def rejects(self) -> Rows:
        """This input's rows of `rejects/`."""
        source = self.source
        rows = self.rejected_rows.add(lambda batch: {"source": pa.repeat(source, len(batch))}, source=TEXT)
        return rows.select("id", "source", "reason", "detail")

    def by_reason(self) -> str:
        return ", ".join(f"{rows:,} {reason}" for reason, rows in self.reasons.items())


def count_rows(name: str, rows: Rows, *sums: str) -> tuple[RowCounts, dict[str, Any]]:
    """Return the account of cached rows that have `id`, `reason` and `detail`, and the sums of some columns."""
    groups = rows.totals(["reason"], sums).to_pylist()
    counts = {group["reason"]: group["rows"] for group in groups}
    rejected = rows.where("reason", None, equal=False).select("id", "reason", "detail")
    used = counts.pop(None, 0)
    totals = {column: sum(group[column] for group in groups) for column in sums}
    return RowCounts(name, used, counts, rejected), totals


def check_rejected(input_counts: Sequence[RowCounts], max_rejected: float) -> None:
    """Refuse a job in which a larger share of any input's rows is rejected."""
    for counts in input_counts:
        if not counts.rejected or counts.rejected / counts.read <= max_rejected:
            continue
        reason = max(counts.reasons, key=counts.reasons.__getitem__)
        (example,) = counts.rejected_rows.where("reason", reason).first(1, ["id", "detail"]).to_pylist()
        row = "one row" if example["id"] is None else f"the id {str(example['id'])!r}"
        detail = f" ({example['detail']})" if example["detail"] else ""
        remedy = f"Check {option_name(_OPTION_TO_CHECK[reason])}" if reason in _OPTION_TO_CHECK else "Mend those rows"
        raise InputError(
            f"{counts.rejected:,} of the {counts.read:,} rows of {option_name(counts.source)} cannot be used "
            f"({counts.by_reason()}), which is more than the share of {max_rejected:g} that is allowed. For example, "
            f"{row} is rejected as {reason}{detail}. {remedy}, or raise {option_name('max_rejected')} to go on "
            "without them."
        )


def check_input(source: Input, rows: Rows) -> Input:
    """Return an input with these cached rows of it. If it is sure to be refused, do so before any long work."""
    if source.max_rejected < 1:
        check_rejected([count_rows(source.name, rows)[0]], source.max_rejected)
    return with_unique_ids(source, rows)


def with_ids(rows: Rows) -> Rows:
    """Return the rows whose ids count, be they rejected or not."""
    return rows.where("reason", "malformed", equal=False).where("id", None, equal=False)


def with_unique_ids(source: Input, rows: Rows) -> Input:
    """Return an input with these cached rows of it, having checked that no id repeats."""
    if not source.unique:
        repeated = spelled(with_ids(rows).totals(["id"], least=2, most=3)["id"]).to_pylist()
        if repeated:
            raise InputError(
                f"{option_name(source.name)} has more than one row with the id {', '.join(map(repr, repeated))}. "
                f"Make the ids unique, or name another column with {option_name('id_column')}."
            )
    return replace(source, rows=rows, unique=True)


def write_rejects(draft: Draft, input_counts: Sequence[RowCounts]) -> None:
    """Put the inputs' rejects in one table. Its ids are text if the inputs' ids differ in type."""
    if not input_counts:
        return
    parts = [row_counts.rejects for row_counts in input_counts if row_counts.rejected] or [input_counts[0].rejects]
    if len({rows.types["id"] for rows in parts}) > 1:
        parts = [rows.add(lambda batch: {"id": spelled(batch["id"])}, id=TEXT) for rows in parts]
    rejects = functools.reduce(lambda one, other: one.union(other), parts)
    if count := sum(row_counts.rejected for row_counts in input_counts):
        rejects.in_files(count, ["id", "source", "detail"], 200).write(draft.place / "rejects")
    else:
        draft.write_table("rejects", pa.schema(rejects.types).empty_table())


def account(input_counts: Sequence[RowCounts]) -> str:
    """Say what became of each input's rows."""
    lines = []
    for each in input_counts:
        rejected = f", {each.rejected:,} in rejects/ ({each.by_reason()})" if each.rejected else ""
        lines.append(f"{option_name(each.source)}: {each.read:,} rows read, {each.used:,} used{rejected}.")
    return "\n".join(lines)


def findings_of(input_counts: Sequence[RowCounts]) -> TextFindings | None:
    return next((each.findings for each in input_counts if each.findings), None)


def summary_of(
    engine: Engine,
    name: str,
    input_counts: Sequence[RowCounts],
    settings: Mapping[str, Any],
    results: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the content of summary.json. `results` has the entries that are particular to the job."""

    def totals(some: Sequence[RowCounts]) -> dict[str, Any]:
        used = sum(row_counts.used for row_counts in some)
        rejected = sum(row_counts.rejected for row_counts in some)
        return {"read": used + rejected, "used": used, "rejected": rejected}

    progress = engine.progress
    spark, master = engine.about()
    findings = findings_of(input_counts)
    inputs = {row_counts.source: totals([row_counts]) | {"reasons": row_counts.reasons} for row_counts in input_counts}
    versions = {"swmd_spark": __version__, "python": platform.python_version(), "spark": spark}
    return {
        "command": name,
        "engine": engine.name,
        "counts": totals(input_counts) | {"inputs": inputs},
        **(findings.summary() if findings else {}),
        **results,
        "warnings": progress.warnings,
        "settings": {**settings, **(findings.settings if findings else {}), "master": master},
        "versions": versions | {"numpy": np.__version__, "numba": metadata.version("numba"), "pyarrow": pa.__version__},
        "timings": {"total_seconds": round(time.perf_counter() - progress.started, 3), "stages": progress.seconds},
    }
