"""The hidden folders that stand beside an output while it is made, and the removal of those that a killed run left."""

import os
import re
import socket
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

from swmd_spark.io.places import Place

_DRAFT = ".swmd-draft"
_RUN = re.compile(r"-(?P<started>\d+)-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}")
_ABANDONED_SECONDS = 7 * 86400  # after which a draft from another machine is taken to be left over


def companion(output: Place, kind: str) -> Place:
    """Return the one folder of a kind that belongs to an output."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", output.name)[:60]
    return output.sibling(f".swmd-{kind}-{readable}-{zlib.crc32(output.name.encode(errors='replace')):08x}")


def _machine() -> str:
    """Name the scope in which a process id means one process."""
    namespace = Path("/proc/self/ns/pid")
    scope = f"{socket.gethostname()} {namespace.readlink() if namespace.is_symlink() else ''}"
    return f"{zlib.crc32(scope.encode()):08x}"


def new_run() -> str:
    """Return the end of a new name, which says who gave it."""
    return f"-{int(time.time())}-{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"


def new_draft(output: Place) -> Place:
    return output.sibling(_DRAFT + new_run())


def is_this_process(run: str) -> bool:
    match = _RUN.fullmatch(run)
    return match is not None and match["machine"] == _machine() and int(match["process"]) == os.getpid()


def has_ended(run: str) -> bool:
    match = _RUN.fullmatch(run)
    if match is None:
        return False
    if match["machine"] != _machine():
        return time.time() - int(match["started"]) > _ABANDONED_SECONDS
    try:
        os.kill(int(match["process"]), 0)  # sends nothing
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def discard(folder: Place) -> None:
    """Remove a folder. Where a rename is one step, nobody can see a part of it under its name."""
    with suppress(Exception):  # another run may be at it too, and leftovers are no reason to fail
        if not folder.exists():
            return
        if not folder.renames_whole():
            folder.delete()
        elif folder.move(doomed := new_draft(folder)):
            doomed.delete()


def drafts_beside(output: Place) -> list[Place]:
    return [entry.place for entry in output.parent.children() if entry.place.name.startswith(_DRAFT)]


def sweep(output: Place) -> None:
    """Remove the drafts beside an output whose runs have died."""
    with suppress(Exception):  # the folder may be one that can be written and not listed
        for draft in drafts_beside(output):
            if has_ended(draft.name.removeprefix(_DRAFT)):
                discard(draft)
