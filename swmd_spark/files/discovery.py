"""Find the files that an input names, and tell their format."""

from collections import defaultdict
from typing import NamedTuple
from urllib.parse import unquote

from swmd_spark.errors import InputError
from swmd_spark.files.decoding import READ_ERRORS, decode, unpack_head
from swmd_spark.files.places import Entry, Place
from swmd_spark.progress import Progress

PARQUET, DELIMITED, JSON_LINES, TEXTS = "Parquet", "CSV or TSV", "JSON Lines", "text"
_BY_SUFFIX = {
    "parquet": PARQUET,
    "pq": PARQUET,
    "csv": DELIMITED,
    "tsv": DELIMITED,
    "tab": DELIMITED,
    "jsonl": JSON_LINES,
    "ndjson": JSON_LINES,
    "json": JSON_LINES,
}


class DataFile(NamedTuple):
    place: Place
    relative: str  # its path under the folder that was named
    size: int

    @property
    def partitions(self) -> dict[str, str]:
        """The `column=value` folders that it lies in."""
        parts = (part.partition("=") for part in self.relative.split("/")[:-1])
        return {column: unquote(value) for column, equals, value in parts if equals}

    def head(self) -> bytes:
        try:
            return unpack_head(self.place.read(1 << 17))
        except READ_ERRORS as error:
            raise InputError(f"{self.place} cannot be read: {error}.") from None


class Found(NamedTuple):
    root: Place  # as it was named
    format: str
    files: list[DataFile]


def _format_by_name(file: DataFile) -> str | None:
    return _BY_SUFFIX.get(file.place.name.lower().removesuffix(".gz").rpartition(".")[2])


def _format_by_content(file: DataFile) -> str:
    head = file.head()
    if head.startswith(b"PAR1"):
        return PARQUET
    text = decode(head)
    if head.startswith(b"PK\x03\x04") or "\0" in text[:1024]:
        raise InputError(f"{file.place} is not Parquet, CSV, TSV or JSON Lines. Save it as one of those.")
    return JSON_LINES if text.lstrip().startswith("{") else DELIMITED


def _expand(entry: Entry) -> list[DataFile]:
    """List a folder's files, without bookkeeping such as _SUCCESS and _temporary/."""
    if not entry.is_folder:
        return [DataFile(entry.place, entry.place.name, entry.size)]
    return [
        DataFile(file.place, relative, file.size)
        for relative, file in entry.place.files()
        if not relative.startswith(("_temporary/", "_spark_metadata/"))
    ]


def _is_bookkeeping(file: DataFile) -> bool:
    return file.place.name.startswith(("_SUCCESS", "_metadata", "_common_metadata", "_started_", "_committed_"))


def _list(place: Place, flag: str) -> list[DataFile]:
    entry = place.entry()
    if entry and not entry.is_folder:
        return _expand(entry)
    if entry and (place / "_delta_log").exists():
        raise InputError(f"{place} is a Delta table, whose files include deleted rows. Give it as table:NAME.")
    entries = [entry] if entry else place.matches()
    if not entries:
        raise InputError(f"{flag} {place} does not exist. Check the path.")
    files = {file.place.uri: file for found in entries for file in _expand(found)}
    return [file for file in files.values() if not _is_bookkeeping(file)]


def is_vacant(place: Place) -> bool:
    """Tell whether a place has no data, or is not there yet. A path into a missing folder is more likely a mistake."""
    entries = [entry] if (entry := place.entry()) else place.matches()
    if not entries:
        return place.parent.exists()
    return not any(file.size for found in entries for file in _expand(found) if not _is_bookkeeping(file))


def _by_format(files: list[DataFile]) -> dict[str, list[DataFile]]:
    """Group the files that hold data. Names decide where they can, and content where they cannot."""
    nested = [file for file in files if "/" in file.relative]
    texts = [file for file in nested if not _format_by_name(file) and not file.partitions]
    if 2 * len(texts) > len(nested) and not texts[0].head().startswith(b"PAR1"):
        return {TEXTS: nested}
    grouped = defaultdict(list)
    named = [file for file in files if _format_by_name(file)]
    for file in named or files:
        grouped[_format_by_name(file) or _format_by_content(file)].append(file)
    return grouped


def discover(place: Place, flag: str, progress: Progress) -> Found:
    """List the data files of a file, folder or glob. They must share one format."""
    files = _list(place, flag)
    formats = _by_format(files)
    if len(formats) != 1:
        held = " and ".join(f"{name} ({some[0].relative})" for name, some in formats.items()) or "no data files"
        raise InputError(f"{flag} {place} holds {held}. Name files of one format, with a glob if need be.")
    found = Found(place, *formats.popitem())
    if others := sorted(file.relative for file in set(files) - set(found.files)):
        progress.warn(f"{len(others)} other files in {place} were not read, such as {others[0]}.")
    return found
