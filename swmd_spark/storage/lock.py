"""Runs take turns at publishing one output, on a store that has no rename to decide between them.

A run writes a note beside the output, and then lists the notes. If it sees no other, the turn is its own: of two that
overlap, at least one sees the other. It keeps its note growing, so that the others can tell if it has died.
"""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from swmd_spark.io.places import Entry, Place
from swmd_spark.storage import scratch

SILENT_SECONDS = 60.0  # after which a run on another machine is taken to have died
_BEATS = 6  # in that time
_LONGEST_PAUSE = 2.0  # seconds

_written: set[str] = set()  # the notes of this process that are in use


@contextmanager
def turn(output: Place) -> Iterator[None]:
    prefix, done = scratch.companion(output, "turn").name, threading.Event()
    note = output.sibling(prefix + scratch.new_run())
    beating = threading.Thread(target=_beat, args=(note, done), daemon=True)
    _written.add(note.name)
    try:
        _wait(note, prefix)
        beating.start()
        yield
    finally:
        done.set()
        if beating.is_alive():
            beating.join()
        _written.discard(note.name)
        with suppress(Exception):  # the store may be down; the next run then does this
            note.delete()


def _wait(note: Place, prefix: str) -> None:
    seen: dict[tuple[str, int], float] = {}

    def is_alive(other: Entry) -> bool:
        name, run = other.place.name, other.place.name.removeprefix(prefix)
        if scratch.is_this_process(run):
            return name in _written
        silence = time.monotonic() - seen.setdefault((name, other.size), time.monotonic())
        return silence < SILENT_SECONDS and not scratch.has_ended(run)

    pause = 0.05
    while True:
        note.write(b"")
        others = [e for e in note.parent.children() if e.place.name.startswith(prefix) and e.place.name != note.name]
        dead = [other for other in others if not is_alive(other)]
        for other in dead:
            other.place.delete()
        if len(dead) == len(others):
            return
        note.delete()
        time.sleep(random.uniform(0, pause := min(2 * pause, _LONGEST_PAUSE)))


def _beat(note: Place, done: threading.Event) -> None:
    beats = 0
    while not done.wait(SILENT_SECONDS / _BEATS):
        with suppress(Exception):  # the run itself meets a store that is down
            note.write(b"." * (beats := beats + 1))
