"""The stages, timings and warnings of a running job. This base class only records them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Called with the work done so far and the whole of it.
Update = Callable[[int, int], None]


def no_update(done: int, total: int) -> None:
    """An `Update` that nobody watches."""


class Progress:
    def __init__(self) -> None:
        self.started = time.perf_counter()
        self.seconds: dict[str, float] = {}
        self.warnings: list[str] = []

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)

    @contextmanager
    def stage(self, name: str) -> Iterator[Update]:
        """Time a stage of the job. Stages do not nest."""
        with self.timed(name):
            yield no_update

    def warn(self, message: str) -> None:
        """A warning is given only once."""
        if message not in self.warnings:
            self.warnings.append(message)
            self._show_warning(message)

    def _show_warning(self, message: str) -> None:
        pass
