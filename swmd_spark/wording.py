"""Messages name options by their flags. A caller in Python is told the names of its own parameters instead."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from swmd_spark.display import Display
from swmd_spark.errors import InputError
from swmd_spark.options import spelled_as
from swmd_spark.progress import Progress

_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")


class _Warner(Progress):
    def __init__(self, names: Mapping[str, str]) -> None:
        super().__init__()
        self._names = names

    def reword(self, message: str) -> str:
        return _FLAG.sub(lambda flag: self._names.get(flag[0], flag[0]), message.replace(" and --where", ""))

    def warn(self, message: str) -> None:
        super().warn(self.reword(message))

    def _show_warning(self, message: str) -> None:
        warnings.warn(message, stacklevel=3)


class _ShownWarner(_Warner, Display):
    pass


@contextmanager
def in_callers_terms(names: Mapping[str, str], *, verbose: bool = False) -> Iterator[Progress]:
    """Yield a `Progress` that issues Python's warnings. In those and in refusals, each flag in `names` is replaced.

    If `verbose`, it shows its stages as a command does.
    """
    progress = (_ShownWarner if verbose else _Warner)(names)
    try:
        with spelled_as(names):
            yield progress
    except InputError as error:
        raise InputError(progress.reword(str(error))) from None
