"""The report of a dry run."""

from collections.abc import Mapping
from typing import Any

from rich.filesize import decimal

from swmd_spark.display import duration


def describe_estimate(estimate: Mapping[str, Any]) -> str:
    return (
        f"Dry run: nothing was written. Estimated from {estimate['sampled_pairs']:,} pairs:\n"
        f"  pairs:  {estimate['pairs']:,}\n"
        f"  output: {estimate['output_rows']:,} rows, about {decimal(estimate['output_bytes'])}\n"
        f"  time:   about {duration(estimate['seconds'])} on {estimate['cores']} cores like the driver's, "
        "besides starting, reading and writing"
    )
