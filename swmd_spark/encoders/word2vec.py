"""Vector files in the word2vec (text or binary), GloVe and fastText .vec formats, told apart by content."""

import codecs
import gzip
import io
import re
import zlib
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np

from swmd_spark.arrays import F32, I64
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.limits import MOST_DIMENSIONS
from swmd_spark.text.vector_source import Found, Matcher, VectorSource

_LONGEST_LINE = 40 * MOST_DIMENSIONS
_LONGEST_WORD = 4096
_LARGEST_UTF16 = 1 << 28  # bytes
_NUMERIC = b"0123456789.eE+- \t\r\n"
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})[ \t]*\r?\n")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_OTHER_FORMATS = {
    b"\xba\x16\x4f\x2f": "is a fastText model. Use the .vec file that comes with it",
    b"PK\x03\x04": "is a zip archive. Unpack it",
    b"\x80\x02": "is a Python pickle. With gensim, write it again with save_word2vec_format",
    b"\x80\x04": "is a Python pickle. With gensim, write it again with save_word2vec_format",
}


class _Layout(NamedTuple):
    dimensions: int
    claimed: int | None  # as the header claims; GloVe has none
    binary: bool
    offset: int  # of the first entry


class _Entry(NamedTuple):
    number: int  # of the line, or of the record in a binary file
    offset: int
    word: bytes
    values: bytes

    @property
    def spelling(self) -> str:
        try:
            return self.word.decode()
        except UnicodeDecodeError:
            return self.word.decode("cp1252", "replace")


class VectorFile(VectorSource):
    """The first look-up checks every line, and converts the wanted ones. Later ones go straight to theirs."""

    def __init__(self, spec: str, path: Path) -> None:
        super().__init__(spec, [path])
        try:
            with self._open() as stream:
                self._layout = self._detect(stream.read(2 * _LONGEST_LINE))
        except (OSError, EOFError, zlib.error, UnicodeError) as error:
            raise self._damaged(f"cannot be read: {error}") from None

    def lookup(self, words: Sequence[str], progress: Progress) -> Found:
        matcher = Matcher(words, self.fold)
        numbers = self._catalogued(words)
        places = array("q")  # each entry's number and offset
        undecodable = 0
        for entry in self._entries() if numbers is None else self._entries_at(numbers):
            word = entry.spelling
            places.extend(entry[:2])
            undecodable += not word.isascii() and word.encode() != entry.word
            if takers := matcher.takers(word):
                matcher.give(word, takers, self._vector(entry))
        if numbers is None:
            self.memo |= {"places": places, "catalogue": matcher.catalogue}
            if undecodable:
                progress.warn(f"{undecodable} words in {self.spec} are not UTF-8, and were read as Windows-1252.")
        return matcher.found(self._layout.dimensions)

    def _damaged(self, problem: str) -> InputError:
        return InputError(f"The vector file {self.spec} {problem}. Mend it, or download it again.")

    def _open(self) -> IO[bytes]:
        (path,) = self.files
        with path.open("rb") as raw:
            opener = gzip.open if raw.read(2) == b"\x1f\x8b" else open
        with opener(path, "rb") as stream:
            if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # saved by an editor, so it is small
                if stream.seek(_LARGEST_UTF16) and stream.read(1):
                    raise InputError(f"{self.spec} is UTF-16, and over {_LARGEST_UTF16 >> 20} MiB. Save it as UTF-8.")
                stream.seek(0)
                return io.BytesIO(stream.read().decode("utf-16").encode())
        return cast(IO[bytes], opener(path, "rb"))

    def _detect(self, head: bytes) -> _Layout:
        for magic, advice in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise InputError(f"{self.spec} {advice}.")
        if b"\r" in head.rstrip() and b"\n" not in head and not _CONTROL.search(head):
            raise InputError(f"The lines of {self.spec} end in carriage returns alone. Save it with line feeds.")
        offset = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        header = _HEADER.match(head, offset)
        offset = header.end() if header else offset
        values = head[offset:].lstrip().partition(b"\n")[0].split()[1:]
        dimensions = int(header[2]) if header else len(values)
        numeric = bool(values) and all(map(_is_number, values))
        if not header and not numeric:
            raise InputError(
                f"{self.spec} is not a vector file: line 1 is neither a header (words, dimensions) nor a word "
                "followed by numbers. Give word2vec, GloVe, fastText .vec or Parquet vectors."
            )
        if not 0 < dimensions <= MOST_DIMENSIONS:
            raise self._damaged(f"has {dimensions} dimensions on line 1, and the limits are 1 and {MOST_DIMENSIONS}")
        textual = b"".join(values).isascii() and not _CONTROL.search(head, offset, offset + 4096)
        binary = bool(header) and not (textual or (numeric and len(values) == dimensions))
        return _Layout(dimensions, int(header[1]) if header else None, binary, offset)

    def _entries(self) -> Iterator[_Entry]:
        claimed = self._layout.claimed
        count = 0
        last = 1
        try:
            with self._open() as stream:
                first = 1 if self._layout.binary or claimed is None else 2
                for entry in self._read(stream, first, self._layout.offset):
                    count += 1
                    last = entry.number
                    yield entry
        except (OSError, EOFError, zlib.error) as error:
            raise self._damaged(f"cannot be read past {self._place(last)}: {error}") from None
        if claimed is not None and count != claimed:
            raise self._damaged(f"claims {claimed} words on line 1, but has {count} and ends at {self._place(last)}")

    def _entries_at(self, numbers: I64) -> Iterator[_Entry]:
        with self._open() as stream:
            for number in numbers:
                yield next(self._read(stream, *self.memo["places"][2 * number : 2 * number + 2]))

    def _read(self, stream: IO[bytes], number: int, offset: int) -> Iterator[_Entry]:
        stream.seek(offset)
        return (self._records if self._layout.binary else self._lines)(stream, number, offset)

    def _place(self, number: int) -> str:
        return f"{'record' if self._layout.binary else 'line'} {number}"

    def _lines(self, stream: IO[bytes], first: int, offset: int) -> Iterator[_Entry]:
        dimensions = self._layout.dimensions
        lines = iter(lambda: stream.readline(_LONGEST_LINE), b"")
        for number, line in enumerate(lines, first):
            word, _, values = line.rstrip().partition(b" ")
            regular = values and values.count(b" ") == dimensions - 1 and b"  " not in line
            if regular and not values.translate(None, _NUMERIC):
                yield _Entry(number, offset, word, values)
            elif fields := line.split():
                yield self._irregular_line(number, offset, fields)
            offset += len(line)

    def _irregular_line(self, number: int, offset: int, fields: list[bytes]) -> _Entry:
        """Read a line with other spacing, or whose word holds spaces, as a few of GloVe's do."""
        dimensions = self._layout.dimensions
        word = fields[:-dimensions]
        values = fields[-dimensions:]
        if not word or (len(word) > 1 and any(map(_is_number, word[1:]))):
            raise self._damaged(f"has {len(fields) - 1} numbers on line {number}, where {dimensions} are expected")
        entry = _Entry(number, offset, b" ".join(word), b" ".join(values))
        self._vector(entry)
        return entry

    def _records(self, stream: IO[bytes], first: int, offset: int) -> Iterator[_Entry]:
        size = 4 * self._layout.dimensions
        buffer = b""
        at = 0
        number = first - 1
        while True:
            if len(buffer) - at < size + _LONGEST_WORD:
                buffer = buffer[at:] + stream.read(1 << 17)
                at = 0
                if len(buffer) < size and not buffer.strip():
                    return
            space = buffer.find(b" ", at, at + _LONGEST_WORD)
            number += 1
            if space < 0 or space + size >= len(buffer):
                raise self._damaged(f"is cut short or out of step at record {number}")
            end = space + 1 + size
            yield _Entry(number, offset, buffer[at:space].lstrip(b"\n"), buffer[space + 1 : end])
            offset += end - at
            at = end

    def _vector(self, entry: _Entry) -> F32:
        try:
            with np.errstate(over="ignore"):
                binary = self._layout.binary
                vector = np.frombuffer(entry.values, "<f4") if binary else np.array(entry.values.split(), np.float32)
            if len(vector) == self._layout.dimensions and np.isfinite(vector).all():
                return vector
        except ValueError:
            pass
        raise self._damaged(f"has a value that is not a finite number on {self._place(entry.number)}")


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
