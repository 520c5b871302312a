"""Turn a manifest of any earlier format into today's. No other module knows of format versions.

Each step takes the `details` of one version to the next, in memory. The folder on disk never changes.
"""

from typing import Any

import numpy as np

from swmd_spark.io.parquet import read_table
from swmd_spark.io.places import Place
from swmd_spark.storage.output import read_summary

FORMAT_VERSION = 3
_USUAL_HELD_OUT_ROWS = 1500  # of a format 2 model, where its summary is not to be had

Details = dict[str, Any]


def upgrade(manifest: dict[str, Any], folder: Place) -> dict[str, Any]:
    """Return the manifest of a folder as this release would have written it."""
    kind = manifest["kind"]
    details = manifest["details"]
    if "compacted" in details:  # it only points to a later folder of its index
        return manifest | {"format_version": FORMAT_VERSION}
    if manifest["format_version"] < 2:
        details = _from_format_1(kind, details, folder)
    if manifest["format_version"] < 3:
        details = _from_format_2(kind, details, manifest["sha256"])
        details = _with_held_out_rows(kind, details, folder)
    return manifest | {"format_version": FORMAT_VERSION, "details": details}


def _from_format_1(kind: str, details: Details, folder: Place) -> Details:
    details = dict(details)
    if "text" in details:
        details["text"] = {"version": 1, "normalize": False, "keep_case": False, "joined": "whole"} | details["text"]
    if "vectors" in details:
        details["vectors"] = {"origin": None} | details["vectors"]
    if kind == "sparse_model":
        details["language"] = read_summary(folder).get("settings", {}).get("language", "en")
        details["prior"] = _prior_from_intercepts(folder)
    return details


def _prior_from_intercepts(folder: Place) -> list[float]:
    """Format 1 has no class sizes. Its answer for a text with no known word stands in for them."""
    margins = np.array(read_table([folder / "intercepts/part-00000.parquet"])["intercept"], np.float64)
    if len(margins) == 1:  # of two classes, only the second has an intercept
        margins = np.append(0.0, margins)
    odds = np.exp(margins - margins.max())
    return (odds / odds.sum()).tolist()


def _from_format_2(kind: str, details: Details, fingerprint: str) -> Details:
    """Format 2 left out the keys that had their usual values."""
    details = dict(details)
    if "text" in details:
        details["text"] = {"pairs": False} | details["text"]
    if "vectors" in details:
        details = {"spelling": 0.0, "context": None} | details
    if kind in ("distance_model", "blend_model"):
        details = {"shortlist": None, "trust": None} | details
    if kind == "blend_model":
        details = {"pooled_trust": None, "cascade": None} | details
    if kind == "sparse_model":
        details = {"several_labels": False, "trust": None} | details
    if kind in ("index", "index_addition"):
        details = _index_from_format_2(kind, details, fingerprint)
    return details


def _index_from_format_2(kind: str, details: Details, fingerprint: str) -> Details:
    details = {"batch": None, "removed": 0, "layout": None, "checksums": False, "commit_marker": False} | details
    details = {"batches": [details["batch"] or ""]} | details
    if kind == "index":
        voting = details.pop("extra", {}).get("voting", {})
        details = {"schema": None, "voting": voting, "build": fingerprint, "model": None} | details
    return details


def _with_held_out_rows(kind: str, details: Details, folder: Place) -> Details:
    """Say from how many rows each calibration was measured. Format 2 has that only in a model's summary."""
    if kind == "index":
        return details | {"voting": _with_row_count(details["voting"], _USUAL_HELD_OUT_ROWS)}
    if not details.get("trust") and not details.get("pooled_trust"):
        return details
    training = read_summary(folder).get("tuning" if kind == "sparse_model" else "convergence") or {}
    return _with_row_count(details, training.get("held_out_rows", _USUAL_HELD_OUT_ROWS))


def _with_row_count(details: Details, rows: int) -> Details:
    names = [name for name in ("trust", "pooled_trust") if details.get(name)]
    return details | {name: details[name] | {"held_out_rows": rows} for name in names}
