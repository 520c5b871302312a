"""Warnings and refusals as a caller in Python expects them: in the names of its own parameters."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from swmd_spark.display import Display
from swmd_spark.options import spelled_as
from swmd_spark.progress import Progress


class _Warner(Progress):
    def _show_warning(self, message: str) -> None:
        warnings.warn(message, stacklevel=3)


class _ShownWarner(_Warner, Display):
    pass


@contextmanager
def in_callers_terms(names: Mapping[str, str], *, verbose: bool = False) -> Iterator[Progress]:
    """Yield a `Progress` that issues Python's warnings. `names` has the caller's spelling of each option.

    If `verbose`, it shows its stages as a command does.
    """
    with spelled_as(names):
        yield _ShownWarner() if verbose else _Warner()
