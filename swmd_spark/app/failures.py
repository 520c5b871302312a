"""Turn any failure into an exit status and one plain message."""

import re

from swmd_spark.errors import InputError, SwmdError

_RAISED_IN_A_TASK = re.compile(r"^swmd_spark\.errors\.InputError: (.*)$", re.MULTILINE)
# Spark's error conditions that mean bad input, and what to do about each.
_REMEDIES = {
    "CANNOT_READ_FILE_FOOTER|FAILED_READ_FILE": "The file is damaged, or not in the format that its name says.",
    "CANNOT_MERGE_SCHEMAS|COLUMN_ALREADY_EXISTS": "Give the files the same column names and types.",
    "PARQUET_TYPE_ILLEGAL|PARQUET_TYPE_NOT_SUPPORTED": "Drop that column, or write timestamps in microseconds.",
    "CAST_INVALID_INPUT|DIVIDE_BY_ZERO": "Check the row filter.",
}


def explain_failure(error: Exception) -> tuple[int, str]:
    if isinstance(error, SwmdError):
        return 2 if isinstance(error, InputError) else 1, str(error)
    text = str(error)
    if raised := _RAISED_IN_A_TASK.search(text):
        return 2, raised[1]
    for conditions, remedy in _REMEDIES.items():
        if found := re.search(rf"\[(?:{conditions})[A-Z_.]*\] (.*?)(?: SQLSTATE.*)?$", text, re.MULTILINE):
            return 2, f"{found[1].strip()[:400]} {remedy}"
    causes = re.findall(r"^(?:Caused by: |: )?([\w.$]*(?:Error|Exception): .*)$", text, re.MULTILINE)
    cause = causes[-1] if causes else f"{type(error).__name__}: {text.strip().partition(chr(10))[0]}"
    return 1, f"{cause[:600]} (--verbose shows more)"
