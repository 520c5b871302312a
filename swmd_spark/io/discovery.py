"""Find the files that an input names, and tell their format."""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import unquote

from swmd_spark.errors import InputError
from swmd_spark.io import fasttext, headers, logs
from swmd_spark.io.decoding import GZIP_MAGIC, READ_ERRORS, decode, unpack_head
from swmd_spark.io.delta import NULL_PARTITION, Selection
from swmd_spark.io.places import Entry, Place
from swmd_spark.progress import Progress
from swmd_spark.settings import limits

PARQUET, DELIMITED, JSON, WORKBOOK, FASTTEXT, TEXTS = "Parquet", "CSV or TSV", "JSON", "Excel", "fastText", "text"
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

    def head(self, size: int = 1 << 17) -> bytes:
        try:
            return unpack_head(self.place.read(size))
        except READ_ERRORS as error:
            raise InputError(f"{self.place} cannot be read: {error}.") from None


class Found(NamedTuple):
    root: Place  # as it was named
    format: str
    files: list[DataFile]
    delta: Selection | None = None  # in place of files


def _format_by_name(file: DataFile) -> str | None:
    return _BY_SUFFIX.get(re.sub(r"\.(gz|gzip|snappy|zstd)$", "", file.place.name.lower()).rpartition(".")[2])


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
    raise InputError(f"{file.place} is not Parquet, CSV, TSV, JSON or an Excel workbook. Save it as one of those.")


def _base(place: Place) -> Place:
    """Return the folder under which a glob's matches have their relative paths. It takes in no partition."""
    return next(
        (above for above in logs.lineage(place) if not _GLOB.search(above.uri) and "=" not in above.name), place
    )


def _expand(entry: Entry, relative: str) -> list[DataFile]:
    if not entry.is_folder:
        return [DataFile(entry.place, relative or entry.place.name, entry.size)]
    return [DataFile(file.place, path, file.size) for path, file in entry.place.files(relative and f"{relative}/")]


def _list(place: Place) -> list[DataFile] | None:
    """List the files of a file, folder or glob, without bookkeeping such as _SUCCESS. None is a missing place."""
    if entry := place.entry():
        files = _expand(entry, "")
    elif entries := place.matches():
        base = _base(place).uri.rstrip("/") + "/"
        found = (file for each in entries for file in _expand(each, each.place.uri.removeprefix(base)))
        files = list({file.place.uri: file for file in found}.values())
    else:
        return None
    return [file for file in files if (entry and not entry.is_folder) or not _BOOKKEEPING.search(file.relative)]


def _folders_between(files: list[DataFile]) -> list[Place]:
    """Return the folders in the files' relative paths, but for partitions."""
    folders: dict[str, Place] = {}
    for file in {file.relative.rpartition("/")[0]: file for file in files}.values():
        above = itertools.islice(logs.lineage(file.place), 1, 1 + file.relative.count("/"))
        folders |= {folder.uri: folder for folder in above if "=" not in folder.name}
    return list(folders.values())


def _live(files: list[DataFile], place: Place, flag: str) -> list[DataFile]:
    """Leave out what a stream has not committed, and refuse the files of any other table that has a log."""
    for log in filter(None, [logs.log_around(place.resolved()), *map(logs.log_of, _folders_between(files))]):
        own = [file for file in files if log.folder.holds(file.place)]
        if log.kind == logs.STREAM:
            names, start = logs.committed(log.folder), len(log.folder.resolved().uri)
            parts = (file for file in own if re.match(r"(/[^/]*=[^/]*)*/part-", file.place.resolved().uri[start:]))
            stale = {file.relative for file in parts if file.place.name not in names}
            files = [file for file in files if file.relative not in stale]
        elif place.holds(log.folder) or any(_format_by_name(file) == PARQUET for file in own):
            raise log.refusal(flag, place)
    return files


def delta_selection(place: Place) -> Selection | None:
    """Return what a path names, if that is a Delta table or partitions of one."""
    log = logs.log_around(place.resolved())
    return Selection.of(log.folder, place.resolved()) if log and log.kind == logs.DELTA else None


def has_no_files(place: Place, flag: str) -> bool:
    """Tell whether a place has no data, or is not there yet. A path into a missing folder is more likely a mistake."""
    files = _list(place)
    vacant = not any(file.size for file in _live(files or [], place, flag))
    return place.parent.exists() if files is None else vacant


def _is_table(file: DataFile, expected: headers.Expected) -> bool:
    head = file.head()
    names = re.split(r"[,\t;|]", decode(head).lstrip().partition("\n")[0].replace('"', ""))
    return _format_by_content(head) not in (DELIMITED, None) or bool(headers.match(expected[0], names))


def _by_format(files: list[DataFile], place: Place, expected: headers.Expected) -> dict[str, list[DataFile]]:
    """Group the files that hold data. Names decide where they can, and content where they cannot."""
    nested = [file for file in files if "/" in file.relative]
    texts = [file for file in nested if not _format_by_name(file) and not file.partitions]
    if 2 * len(texts) > len(nested) and not (
        texts[0].head().startswith(b"PAR1") if place.exists() else _is_table(texts[0], expected)
    ):
        return {TEXTS: nested}
    grouped = defaultdict(list)
    for file in [file for file in files if _format_by_name(file)] or [file for file in files if file.size] or files:
        grouped[_format(file)].append(file)
    if len(files) == 1 and PARQUET not in grouped and files[0].head(8).startswith(b"PAR1\x15"):
        return {PARQUET: files}
    return grouped


def discover(place: Place, flag: str, expected: headers.Expected, progress: Progress) -> Found:
    """List the data files of a file, folder or glob. They must share one format."""
    if selection := delta_selection(place):
        return Found(place, PARQUET, [], selection)
    if (listed := _list(place)) is None:
        raise InputError(f"{flag} {place} does not exist. Check the path.")
    files = _live(listed, place, flag)
    formats = _by_format(files, place, expected)
    if len(formats) != 1:
        held = " and ".join(f"{name} ({some[0].relative})" for name, some in formats.items()) or "no data files"
        raise InputError(f"{flag} {place} holds {held}. Name files of one format, with a glob if need be.")
    found = Found(place, *formats.popitem())
    if others := sorted(file.relative for file in set(files) - set(found.files) if file.size):
        progress.warn(f"{len(others)} other files in {place} were not read, such as {others[0]}.")
    return found
