"""The folders of an index: the first segment at the top, and a numbered folder in `appends/` for each change.

A change is written aside, and counts from the moment that it stands whole under the next number. Only one writer can
take a number, so another that lost the race reads the index again and tries the next. The writer then leaves a marker
in `_commits/`, by which readers notice if the newest folder goes missing.

A compaction is such a change too: its folder is a whole index, and those before it no longer count. It then rewrites
the top manifest, and only after that removes them. So a job that finds that manifest as it was has lost no file, and
any other can start again. No two builds have the same top manifest, since each has a random `build` in it.
"""

import itertools
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from swmd_spark.errors import InputError
from swmd_spark.io.places import Place
from swmd_spark.search.segment import Segment
from swmd_spark.storage.manifest import MANIFEST, SavedFolder
from swmd_spark.storage.output import COMMITS, standing

T = TypeVar("T")

APPENDS = "appends"
INDEX = "index"  # the kind of a folder that is a whole index
ADDITION = "index_addition"
_MOST_ATTEMPTS = 10


def top_manifest(place: Place) -> bytes:
    """Return what changes before any file of an index goes."""
    manifest = standing(place) / MANIFEST
    return manifest.read() if manifest.exists() else b""


def origin_of(manifest: bytes) -> str | None:
    """Return the fingerprint that an index was built with, unless its top manifest is just being rewritten."""
    with suppress(ValueError, KeyError, TypeError):
        content = json.loads(manifest)
        return content["details"].get("origin", content["sha256"])
    return None


def steadily(place: Place, work: Callable[[], T]) -> T:
    """Do work that opens an index, and again if it fails while another run compacts or replaces the index."""
    for _ in range(_MOST_ATTEMPTS - 1):
        before = top_manifest(place)
        try:
            return work()
        except Exception:
            with suppress(Exception):  # the store may be down, and the first failure says more
                if top_manifest(place) != before:
                    continue
            raise
    return work()


def _names_in(folder: Place) -> list[str]:
    return [entry.place.name for entry in folder.children()] if folder.exists() else []


def segment_numbers(place: Place) -> list[int]:
    return sorted(int(name) for name in _names_in(place / APPENDS) if name.isdecimal())


def segment_place(place: Place, number: int) -> Place:
    return place / f"{APPENDS}/{number:06d}" if number else place


def commit_marker(place: Place, build: str, number: int) -> Place:
    return place / f"{COMMITS}/{number:06d}-{build}"


def commits_of(place: Place) -> list[tuple[str, int]]:
    """Return the build and the segment's number of each marker."""
    names = (name.partition("-") for name in _names_in(place / COMMITS))
    return [(build, int(number)) for number, _, build in names if number.isdecimal()]


def open_segments(place: Place, known: Sequence[Segment]) -> list[Segment]:
    """Open the folders from the last whole index on, and check that none is missing."""
    commits = commits_of(place)  # first, since a marker is written after its folder
    opened = {segment.number: segment for segment in known}
    segments: list[Segment] = []
    for number in [*reversed(segment_numbers(place)), 0]:
        if number not in opened:
            folder = segment_place(place, number)
            if number and not standing(folder).exists():  # it has only begun to arrive
                continue
            opened[number] = Segment(SavedFolder(folder, "index", quickly=True), number)
        segments.insert(0, opened[number])
        if segments[0].saved.kind == INDEX:
            break

    first = segments[0].saved
    if first.kind != INDEX:
        raise InputError(f"{place} is not an index; its kind is {first.kind}. Build one with `swmd index`.")
    if "compacted" in first.details:
        raise first.damaged(f"{APPENDS}/{first.details['compacted']:06d} is missing")
    for before, segment in itertools.pairwise(segments):
        if segment.details.get("follows") != before.saved.fingerprint:
            raise first.damaged(f"the addition before {APPENDS}/{segment.number:06d} is missing")
    newest = max((number for build, number in commits if build == first.details["build"]), default=0)
    if newest > segments[-1].number:
        raise first.damaged(f"{APPENDS}/{newest:06d} is missing")
    return segments
