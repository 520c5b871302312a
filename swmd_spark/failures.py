"""Turn any failure into an exit status and one plain message."""

import os
import re
import sys
import threading

from swmd_spark.errors import InputError, SwmdError
from swmd_spark.options import option_name

_RAISED_IN_A_TASK = re.compile(r"^swmd_spark\.errors\.InputError: (.*)$", re.MULTILINE)
# Spark's error conditions that mean bad input, and what to do about each.
_REMEDIES = {
    "FAILED_READ_FILE.FILE_NOT_EXIST": "It was removed meanwhile, or is on a disk that the executors do not share.",
    "CANNOT_READ_FILE_FOOTER|FAILED_READ_FILE": "The file is damaged, or not in the format that its name says.",
    "CANNOT_MERGE_SCHEMAS|COLUMN_ALREADY_EXISTS": "Give the files the same column names and types.",
    "PARQUET_TYPE_ILLEGAL|PARQUET_TYPE_NOT_SUPPORTED": "Drop that column, or write timestamps in microseconds.",
    "CAST_INVALID_INPUT|DIVIDE_BY_ZERO": "Check the row filter.",
}
# Signs of trouble with the machines, the more telling first.
_BREAKDOWNS = {
    "No space left on device|Disk quota exceeded|QuotaExceededException": (
        "A disk is full: the output's, or Spark's temporary one. Free some space, and run the command again."
    ),
    "java.lang.OutOfMemoryError": "A JVM ran out of memory. Raise spark.driver.memory or spark.executor.memory.",
    "MemoryError|std::bad_alloc": (
        "The job ran out of memory. Give it more memory or fewer threads, or run it on Spark, which spills to disk."
    ),
    "Python worker exited unexpectedly": (
        "A Python worker died, most often for lack of memory. Raise spark.executor.memoryOverhead, or use fewer cores."
    ),
    r"DirectByteBuffer.<init>\(long, int\) not available": (
        "Spark 3.5 does not run on Java 21 or later. Set JAVA_HOME to Java 17 or 11."
    ),
    "ExecutorLostFailure": "Executors were lost too often. See their logs, and run the command again.",
    "No module named .swmd_spark.": "The executors lack this package. Ship it with `swmd pack` and --archives.",
    "Py4JNetworkError|ConnectionRefusedError|SparkContext was shut down|stopped SparkContext": (
        "Spark stopped before the job was done. Run the command again, with more spark.driver.memory if it ran out."
    ),
}


def explain_failure(error: Exception) -> tuple[int, str]:
    """Return the exit status and the message. Spark passes on a task's exception only as text."""
    if isinstance(error, SwmdError):
        return 2 if isinstance(error, InputError) else 1, str(error)
    try:
        text = str(error)
    except Exception as lost:  # py4j asks the JVM for the text of its exception
        return explain_failure(lost)
    hint = f"({option_name('verbose')} shows more)"
    if raised := _RAISED_IN_A_TASK.search(text):
        return 2, raised[1]
    for signs, message in _BREAKDOWNS.items():
        if re.search(signs, f"{type(error).__name__}: {text}"):
            return 1, f"{message} {hint}"
    for conditions, remedy in _REMEDIES.items():
        if found := re.search(rf"\[(?:{conditions})[A-Z_.]*\] (.*?)(?: SQLSTATE.*)?$", text, re.MULTILINE):
            return 2, f"{found[1].strip()[:400]} {remedy}"
    causes = re.findall(r"^(?:Caused by: |: )?([\w.$]*(?:Error|Exception): .*)$", text, re.MULTILINE)
    cause = causes[-1] if causes else f"{type(error).__name__}: {text.strip().partition(chr(10))[0]}"
    return 1, f"{cause[:600]} {hint}"


def abandon_tasks_at_exit(status: int) -> None:
    """Let a failed or stopped command's process end without waiting for threads, which may be deep in compiled code.

    Nothing happens until the interpreter exits, so a notebook that ran the command lives on.
    """

    def leave() -> None:
        if any(thread.name.startswith("ThreadPoolExecutor") for thread in threading.enumerate()):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    threading._register_atexit(leave)  # type: ignore[attr-defined]  # `atexit` runs only after threads are joined
