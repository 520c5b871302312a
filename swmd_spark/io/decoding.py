"""Turn a file's bytes into text. Every parser and every option that names a text file comes through here."""

import gzip
import io
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from swmd_spark.errors import InputError
from swmd_spark.io.places import Place

GZIP_MAGIC = b"\x1f\x8b"
READ_ERRORS = (OSError, EOFError, zlib.error)

T = TypeVar("T")

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of every empty file


class TextFile(NamedTuple):
    """What a parser is given."""

    stream: IO[str]
    name: str
    detail: Any  # what the caller knows of this file
    whole: bool = True  # if not, it is some of the lines, whose numbers are unknown

    def line(self, number: int) -> str:
        """Name a line in a message."""
        return f"{self.name}, line {number}" if self.whole else self.name


def decode(data: bytes) -> str:
    """Return bytes as text: by their byte-order mark, or else in the first of these encodings that fits them all.

    Latin-1 fits any bytes, so the library never goes on to guess.
    """
    from bs4.dammit import UnicodeDammit  # slow to import, and Parquet does not need it

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "iso-8859-1"]).unicode_markup or ""


def unpack(content: bytes) -> bytes:
    return gzip.decompress(content) if content.startswith(GZIP_MAGIC) else content


def unpack_head(head: bytes) -> bytes:
    """Return the start of a file's content, given the start of the file."""
    if not head.startswith(GZIP_MAGIC):
        return head
    return zlib.decompressobj(wbits=16 + zlib.MAX_WBITS).decompress(head, 8 * len(head))


def parse_file(
    parse: Callable[[TextFile], Iterable[T]], content: bytes | None, name: str, detail: Any, *, whole: bool = True
) -> Iterator[T]:
    """Parse a file's content or, given None, the local file of that name."""
    try:
        utf8 = decode(unpack(Path(name).read_bytes() if content is None else content)).encode()
    except READ_ERRORS as error:
        raise InputError(f"{name} cannot be read: {error}.") from None
    stream = io.TextIOWrapper(io.BytesIO(utf8), "utf-8", newline="")  # a StringIO would take four bytes a character
    yield from parse(TextFile(stream, name, detail, whole))


def read_text(place: Place, flag: str) -> str:
    """Return the whole text of the file that an option names, with plain line feeds."""
    entry = place.entry()
    if entry is None or entry.is_folder:
        raise InputError(f"{flag} {place} is not a file. Check the path.")
    try:
        return io.StringIO(decode(unpack(place.read())), newline=None).read()
    except READ_ERRORS as error:
        raise InputError(f"{flag} {place} cannot be read: {error}.") from None
