"""A lock that stops two runs from publishing to one output, on a store that has no rename to decide between them.

A run writes a lock file beside the output, and then lists the lock files. If it sees no other, it holds the lock: of
two runs that overlap, at least one sees the other. The file grows with each heartbeat, which shows that the run lives.
"""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from swmd_spark.io.places import Entry, Place
from swmd_spark.storage import scratch

SILENT_SECONDS = 60.0  # after which a run on another machine is taken to have died
_HEARTBEATS = 6  # in that time
_FIRST_PAUSE = 0.1  # seconds
_LONGEST_PAUSE = 2.0

_own_files: set[str] = set()  # the lock files of this process that are in use


@contextmanager
def locked(output: Place) -> Iterator[None]:
    prefix = scratch.companion(output, "lock").name
    file = output.sibling(prefix + scratch.new_run())
    released = threading.Event()
    heartbeat = threading.Thread(target=_beat, args=(file, released), daemon=True)
    _own_files.add(file.name)
    try:
        _acquire(file, prefix)
        heartbeat.start()
        yield
    finally:
        released.set()
        if heartbeat.is_alive():
            heartbeat.join()
        _own_files.discard(file.name)
        with suppress(Exception):  # the store may be down; the next run then does this
            file.delete()


def _acquire(file: Place, prefix: str) -> None:
    first_seen: dict[tuple[str, int], float] = {}  # by a lock file's name and size

    def is_alive(other: Entry) -> bool:
        name = other.place.name
        run = name.removeprefix(prefix)
        if scratch.is_this_process(run):
            return name in _own_files
        silence = time.monotonic() - first_seen.setdefault((name, other.size), time.monotonic())
        return silence < SILENT_SECONDS and not scratch.has_ended(run)

    pause = _FIRST_PAUSE
    while True:
        file.write(b"")
        locks = [entry for entry in file.parent.children() if entry.place.name.startswith(prefix)]
        others = [entry for entry in locks if entry.place.name != file.name]
        dead = [other for other in others if not is_alive(other)]
        for other in dead:
            other.place.delete()
        if len(dead) == len(others):
            return
        file.delete()
        time.sleep(random.uniform(0, pause))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _beat(file: Place, released: threading.Event) -> None:
    beats = 0
    while not released.wait(SILENT_SECONDS / _HEARTBEATS):
        beats += 1
        with suppress(Exception):  # the run itself meets a store that is down
            file.write(b"." * beats)
