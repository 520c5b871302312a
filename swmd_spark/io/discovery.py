"""Find the files that an input names, and tell their format."""

import fnmatch
import itertools
import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import unquote

from swmd_spark.errors import InputError
from swmd_spark.io import fasttext, headers, logs
from swmd_spark.io.decoding import GZIP_MAGIC, READ_ERRORS, decode, unpack_head
from swmd_spark.io.delta import NULL_PARTITION, DeltaSelection
from swmd_spark.io.places import Entry, Place
from swmd_spark.progress import Progress
from swmd_spark.settings import limits

PARQUET = "Parquet"
DELIMITED = "CSV or TSV"
JSON = "JSON"
WORKBOOK = "Excel"
FASTTEXT = "fastText"
TEXTS = "text"
_SUFFIXES = {
    PARQUET: "parquet parq pq",
    DELIMITED: "csv tsv tab",
    JSON: "jsonl ndjson json",
    WORKBOOK: "xlsx xlsm xlsb xls ods",
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BOOKKEEPING = re.compile(
    r"(^|/)((_temporary|_spark_metadata|__MACOSX)/|(_SUCCESS|_started_|_committed_|~\$)[^/]*$|_(common_)?metadata$)"
)
_GLOB = re.compile(r"[*?\[{]")


class DataFile(NamedTuple):
    place: Place
    relative: str  # its path under the folder that was named, or under the fixed start of a glob
    size: int

    @property
    def partitions(self) -> dict[str, str | None]:
        """The `column=value` folders that it lies in."""
        parts = (part.partition("=") for part in self.relative.split("/")[:-1])
        return {
            unquote(column): None if value in ("", NULL_PARTITION) else unquote(value)
            for column, equals, value in parts
            if column and equals
        }

    @property
    def folder(self) -> str:
        """The relative path of the folder that it lies in."""
        return self.relative.rpartition("/")[0]

    @property
    def hadoop_reads(self) -> bool:
        """Whether Spark's readers see a file of this name. They skip some in silence, and fail on others."""
        name = self.place.name
        return not (name.startswith(("_", ".")) or name.endswith("._COPYING_") or ":" in self.relative)

    @property
    def may_be_cut(self) -> bool:
        """Whether it is large, and Hadoop would find its lines. That unpacks by the name, and knows no UTF-16."""
        return (
            self.size > limits.LARGEST_UNCUT
            and self.hadoop_reads
            and (self.place.read(2) == GZIP_MAGIC) == self.place.name.endswith(".gz")
            and b"\0" not in self.head()[:1024]
        )

    @property
    def unpacked_size(self) -> int:
        """At least how many bytes its content has. A gzip file ends with its last member's size, modulo 4 GiB."""
        if self.place.read(2) != GZIP_MAGIC:
            return self.size
        return max(self.size, int.from_bytes(self.place.tail(4), "little"))

    def head(self, size: int = 1 << 17) -> bytes:
        """Return the start of the content, unpacked."""
        try:
            return unpack_head(self.place.read(size))
        except READ_ERRORS as error:
            raise InputError(f"{self.place} cannot be read: {error}.") from None


class InputFiles(NamedTuple):
    """The data that an input's path names."""

    root: Place  # as it was named
    format: str
    files: list[DataFile]
    delta: DeltaSelection | None = None  # in place of files


class _Listing(NamedTuple):
    files: list[DataFile]
    hidden: list[DataFile]  # by Spark's rules, and not for being bookkeeping such as _SUCCESS


def _format_by_name(file: DataFile) -> str | None:
    name = re.sub(r"\.(gz|gzip|snappy|zstd)$", "", file.place.name.lower())
    return _BY_SUFFIX.get(name.rpartition(".")[2])


def _format_by_content(head: bytes) -> str | None:
    if head.startswith(b"PAR1"):
        return PARQUET
    text = decode(head)
    if head.startswith(b"PK\x03\x04") or "\0" in text[:1024]:
        return None
    if re.match(r"\s*(\{|\[\s*\{)", text):
        return JSON
    return FASTTEXT if fasttext.is_labelled(text) else DELIMITED


def _format(file: DataFile) -> str:
    if kind := _format_by_name(file) or _format_by_content(file.head()):
        return kind
    raise InputError(
        f"{file.place} is not Parquet, an Excel workbook, or CSV, TSV or JSON in UTF-8. Save it as one of those."
    )


def _base(place: Place) -> Place:
    """Return the folder under which a glob's matches have their relative paths. It takes in no partition."""
    fixed = (above for above in logs.lineage(place) if not _GLOB.search(above.uri) and "=" not in above.name)
    return next(fixed, place)


def _expand(entry: Entry, relative: str) -> list[DataFile]:
    if not entry.is_folder:
        return [DataFile(entry.place, relative or entry.place.name, entry.size)]
    return [DataFile(file.place, path, file.size) for path, file in entry.place.files(relative and f"{relative}/")]


def _list(place: Place) -> _Listing | None:
    """List the committed files of a file, folder or glob. None is a missing place."""
    glob_parts: list[str] = []
    if entry := place.entry():
        files = _expand(entry, "")
        if not entry.is_folder:
            return _Listing(files, [])
    elif entries := place.matches():
        base = _base(place).uri.rstrip("/") + "/"
        glob_parts = place.uri.removeprefix(base).split("/")
        matched = (file for each in entries for file in _expand(each, each.place.uri.removeprefix(base)))
        files = list({file.place.uri: file for file in matched}.values())
    else:
        return None
    asked_for = [part for part in glob_parts if _is_hidden(part)]
    listing = _Listing([], [])
    for file in _without_uncommitted(files):
        if _BOOKKEEPING.search(file.relative):
            continue
        hidden = (part for part in file.relative.split("/") if _is_hidden(part))
        if all(any(fnmatch.fnmatchcase(part, pattern) for pattern in asked_for) for part in hidden):
            listing.files.append(file)
        else:
            listing.hidden.append(file)
    return listing


def _is_hidden(name: str) -> bool:
    """Tell whether Spark would leave a file or folder out of a listing."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


def _without_uncommitted(files: list[DataFile]) -> list[DataFile]:
    """Honour Databricks' commit markers, in the folders that are not hidden."""
    marked = {file.folder: file for file in files if logs.is_from_databricks(file.place.name)}
    stale = {
        folder: logs.uncommitted_by_databricks(file.place.parent)
        for folder, file in marked.items()
        if not any(map(_is_hidden, folder.split("/")))
    }
    return [file for file in files if file.place.name not in stale.get(file.folder, ())]


def _folders_between(files: list[DataFile]) -> list[Place]:
    """Return the folders in the files' relative paths, but for partitions."""
    folders: dict[str, Place] = {}
    for file in {file.folder: file for file in files}.values():
        above = itertools.islice(logs.lineage(file.place), 1, 1 + file.relative.count("/"))
        folders |= {folder.uri: folder for folder in above if "=" not in folder.name}
    return list(folders.values())


def _live(files: list[DataFile], place: Place, flag: str) -> list[DataFile]:
    """Leave out what a stream has not committed, and refuse the files of any other table that has a log."""
    for log in filter(None, [logs.log_around(place.resolved()), *map(logs.log_of, _folders_between(files))]):
        inside = [file for file in files if log.folder.holds(file.place)]
        if log.kind == logs.STREAM:
            stale = _uncommitted_by_stream(inside, log.folder)
            files = [file for file in files if file not in stale]
        elif place.holds(log.folder) or any(_format_by_name(file) == PARQUET for file in inside):
            raise log.refusal(flag, place)
    return files


def _uncommitted_by_stream(files: list[DataFile], sink: Place) -> set[DataFile]:
    committed = logs.committed_by_stream(sink)
    root = sink.resolved().uri
    parts = (file for file in files if re.match(r"(/[^/]*=[^/]*)*/part-", file.place.resolved().uri.removeprefix(root)))
    return {file for file in parts if file.place.name not in committed}


def delta_selection(place: Place) -> DeltaSelection | None:
    """Return what a path names, if that is a Delta table or partitions of one."""
    log = logs.log_around(place.resolved())
    return DeltaSelection.of(log.folder, place.resolved()) if log and log.kind == logs.DELTA else None


def has_no_files(place: Place, flag: str) -> bool:
    """Tell whether a place has no data, or is not there yet. A path into a missing folder is more likely a mistake."""
    listing = _list(place)
    has_data = any(file.size for file in _live(listing.files if listing else [], place, flag))
    return place.parent.exists() if listing is None else not has_data


def _is_table(file: DataFile, expected: headers.Expected) -> bool:
    head = file.head()
    names = re.split(r"[,\t;|]", decode(head).lstrip().partition("\n")[0].replace('"', ""))
    return _format_by_content(head) not in (DELIMITED, None) or bool(headers.match(expected[0], names))


def _are_text_files(nested: list[DataFile], place: Place, expected: headers.Expected) -> bool:
    """Tell whether the files in subfolders are each one document."""
    texts = [file for file in nested if not _format_by_name(file) and not file.partitions]
    if 2 * len(texts) <= len(nested):
        return False
    if place.exists():
        return not texts[0].head().startswith(b"PAR1")
    return not _is_table(texts[0], expected)


def _by_format(files: list[DataFile], place: Place, expected: headers.Expected) -> dict[str, list[DataFile]]:
    """Group the files that hold data. Names decide where they can, and content where they cannot."""
    nested = [file for file in files if file.folder]
    if _are_text_files(nested, place, expected):
        return {TEXTS: nested}
    named = [file for file in files if _format_by_name(file)]
    not_empty = [file for file in files if file.size]
    grouped = defaultdict(list)
    for file in named or not_empty or files:
        grouped[_format(file)].append(file)
    if len(files) == 1 and PARQUET not in grouped and files[0].head(8).startswith(b"PAR1\x15"):
        return {PARQUET: files}
    return grouped


def discover(place: Place, flag: str, expected: headers.Expected, progress: Progress) -> InputFiles:
    """List the data files of a file, folder or glob. They must share one format."""
    if selection := delta_selection(place):
        return InputFiles(place, PARQUET, [], selection)
    listing = _list(place)
    if listing is None:
        raise InputError(f"{flag} {place} does not exist. Check the path.")
    files = _live(listing.files, place, flag)
    formats = _by_format(files, place, expected)
    if not formats:
        hidden = f" Names that start with _, as in {listing.hidden[0].relative}, are hidden." if listing.hidden else ""
        raise InputError(f"{flag} {place} holds no data files.{hidden} Check the path.")
    if len(formats) > 1:
        held = " and ".join(f"{name} ({some[0].relative})" for name, some in formats.items())
        raise InputError(f"{flag} {place} holds {held}. Name files of one format, with a glob if need be.")
    file_format, chosen = formats.popitem()
    if file_format == TEXTS:  # a document's own name may start with _
        folders = {file.folder for file in chosen}
        chosen += [file for file in listing.hidden if file.folder in folders and file.place.name.startswith("_")]
    if others := sorted(file.relative for file in {*files, *listing.hidden} - set(chosen) if file.size):
        progress.warn(f"{len(others)} other files in {place} were not read, such as {others[0]}.")
    return InputFiles(place, file_format, chosen)
