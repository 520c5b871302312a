"""Turn a file's bytes into text. Every parser and every option that names a text file comes through here."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar, cast

from swmd_spark.errors import InputError
from swmd_spark.io.places import Place

GZIP_MAGIC = b"\x1f\x8b"
READ_ERRORS = (OSError, EOFError, zlib.error, UnicodeError)

T = TypeVar("T")


class TextFile(NamedTuple):
    """What a parser is given."""

    stream: IO[str]
    name: str
    detail: Any  # what the caller knows of this file
    whole: bool = True  # if not, it is some of the lines, whose numbers are unknown

    def line(self, number: int) -> str:
        """Name a line in a message."""
        return f"{self.name}, line {number}" if self.whole else self.name


def _as_windows_1252(error: Any) -> tuple[str, int]:
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


codecs.register_error("swmd-windows-1252", _as_windows_1252)


def open_text(raw: IO[bytes]) -> IO[str]:
    """Read a seekable stream as text, keeping its line ends. In UTF-8, a byte that does not fit is Windows-1252."""
    compressed = raw.read(2) == GZIP_MAGIC
    raw.seek(0)
    stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if compressed else raw
    encoding = json.detect_encoding(stream.read(4))  # any of UTF-8, 16 and 32, with or without a byte-order mark
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, errors="swmd-windows-1252", newline="")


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
