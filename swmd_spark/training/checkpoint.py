"""Where training leaves what a later run needs to go on from. This base class keeps nothing."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Checkpoint:
    """Values by name. All of them may be saved during any `put`, so together they must always describe one moment."""

    resumed = False  # whether the values of an interrupted run were found

    def get(self, name: str) -> Any:
        """Return what this run or the interrupted one left under a name, or None."""
        return None

    def put(self, name: str, value: object) -> None:
        """Leave a value, in place of the last under its name."""

    def drop(self, name: str) -> None:
        """Forget a value that is of no more use."""

    def once(self, name: str, compute: Callable[[], T]) -> T:
        """Return a stage's result, without computing it again if it was left here."""
        value = self.get(name)
        if value is None:
            value = compute()
            self.put(name, value)
        return value

    def within(self, prefix: str) -> "Checkpoint":
        """Return a part of this checkpoint, for one of several runs that use the same names."""
        return _Prefixed(self, prefix)


class _Prefixed(Checkpoint):
    def __init__(self, whole: Checkpoint, prefix: str) -> None:
        self._whole = whole
        self._prefix = prefix

    def get(self, name: str) -> Any:
        return self._whole.get(f"{self._prefix}/{name}")

    def put(self, name: str, value: object) -> None:
        self._whole.put(f"{self._prefix}/{name}", value)

    def drop(self, name: str) -> None:
        self._whole.drop(f"{self._prefix}/{name}")


NO_CHECKPOINT = Checkpoint()
