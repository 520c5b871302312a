"""Decode text files as people save them: gzipped or not, in UTF-8, UTF-16 or Windows-1252."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar, cast

from swmd_spark.errors import InputError
from swmd_spark.files.places import Place

GZIP_MAGIC = b"\x1f\x8b"
READ_ERRORS = (OSError, EOFError, zlib.error, UnicodeError)
_FALLBACK = "swmd-windows-1252"

T = TypeVar("T")


class TextFile(NamedTuple):
    """What a parser is given."""

    stream: IO[str]
    name: str
    detail: Any  # what the caller knows of this file
    whole: bool = True  # if not, it is some of the lines, whose numbers are unknown


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    failure = cast(UnicodeDecodeError, error)
    return failure.object[failure.start : failure.end].decode("cp1252", "replace"), failure.end


codecs.register_error(_FALLBACK, _as_windows_1252)


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0:64:2].count(0), head[1:64:2].count(0)
    if max(even, odd) > min(len(head), 64) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"


def open_text(raw: IO[bytes]) -> IO[str]:
    """Read a seekable stream as text, keeping its line ends. Bytes that are not UTF-8 are read as Windows-1252."""
    compressed = raw.read(2) == GZIP_MAGIC
    raw.seek(0)
    stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if compressed else raw
    encoding = _encoding(stream.read(64))
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, errors=_FALLBACK if encoding == "utf-8-sig" else "replace", newline="")


def decode(data: bytes) -> str:
    return open_text(io.BytesIO(data)).read()


def parse_file(
    parse: Callable[[TextFile], Iterable[T]], content: bytes | None, name: str, detail: Any, *, whole: bool = True
) -> Iterator[T]:
    """Parse a file's content or, given None, the local file of that name."""
    try:
        with Path(name).open("rb") if content is None else io.BytesIO(content) as raw:
            yield from parse(TextFile(open_text(raw), name, detail, whole))
    except READ_ERRORS as error:
        raise InputError(f"{name} cannot be read: {error}.") from None


def read_text(place: Place, flag: str) -> str:
    """Return the whole text of the file that an option names, with plain line feeds."""
    entry = place.entry()
    if entry is None or entry.is_folder:
        raise InputError(f"{flag} {place} is not a file. Check the path.")
    try:
        return io.StringIO(decode(place.read()), newline=None).read()
    except READ_ERRORS as error:
        raise InputError(f"{flag} {place} cannot be read: {error}.") from None


def unpack_head(head: bytes) -> bytes:
    """Return the start of a file's content, given the start of the file."""
    return zlib.decompressobj(31).decompress(head, 8 * len(head)) if head.startswith(GZIP_MAGIC) else head
