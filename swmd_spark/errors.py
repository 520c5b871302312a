"""The exceptions that this package raises on purpose."""

import difflib
from collections.abc import Iterable


class SwmdError(Exception):
    """A failure whose message is complete without a traceback. The command exits with status 1."""


class InputError(SwmdError, ValueError):
    """A wrong call or bad input. The message names the cause and the remedy; the command exits with status 2."""


class NeedsSpark(Exception):
    """The local engine was tried, and has met something that only Spark can do. The job starts again there."""


class Skipped(Exception):
    """A job has nothing to do, for the reason given. The command exits with status 0."""


class Drifted(Exception):
    """A job has published its output, and was asked to fail if its input had drifted. The status is 3."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message  # all that the job has to say


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that names the nearest known spelling; or nothing if none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
