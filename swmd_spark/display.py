"""Progress on standard error: bars with the time left on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from swmd_spark.progress import Progress, Update

_SECONDS_BETWEEN_LINES = 15


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.1f} s"


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextmanager
def _bar(name: str) -> Iterator[Update]:
    from rich import progress as bars  # slow to import, and a log has no use for it
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("left:"),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as display:
        task = display.add_task(name, total=None)
        yield lambda done, total: display.update(task, completed=done, total=total)


@contextmanager
def _lines(name: str) -> Iterator[Update]:
    started = said = time.monotonic()
    before = 0

    def update(done: int, total: int) -> None:
        nonlocal started, said, before
        if done < before:  # the stage has gone on to other tasks
            started = said = time.monotonic()
        before = done
        if time.monotonic() - said >= _SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            left = f", about {duration((said - started) * (total - done) / done)} left" if done else ""
            _say(f"{name}: {done:,} of {total:,}{left}")

    yield update


class Display(Progress):
    @contextmanager
    def stage(self, name: str) -> Iterator[Update]:
        started = time.monotonic()
        with super().stage(name), _bar(name) if sys.stderr.isatty() else _lines(name) as update:
            yield update
        _say(f"{name}: done in {duration(time.monotonic() - started)}")

    def _show_warning(self, message: str) -> None:
        _say(f"swmd: warning: {message}")
