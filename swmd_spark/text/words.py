"""Turn text into words, and words into a bag of distinct words with counts."""

import functools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from swmd_spark.text.spelling import fold, parts_of, runs_on, words_in

# What a joined form such as `t-shirt` gives.
#   whole: itself. A distance falls back to its parts if the vectors lack it.
#   likely: itself, unless it runs on. This is for an encoder, which lacks nothing.
#   both: itself and its parts, so that a linear model learns from each. A number is only itself.
#   parts: as `both`, but words that a hyphen or a slash has joined are only themselves. This is for search.
Joined = Literal["whole", "likely", "both", "parts"]

_ASCII = [chr(code) if code < 128 else " " for code in range(256)]
_BLANKED = "".join(each if each.isalnum() else " " for each in _ASCII).encode()
_SIGN_SHAPES = dict.fromkeys("-./&'`_,:", ".") | dict.fromkeys("+#", "+")
_SHAPES = "".join("a" if each.isalnum() else _SIGN_SHAPES.get(each, " ") for each in _ASCII).encode()
_JOINT = re.compile(rb"\.a[^ ]*")  # in a text's shape, with the rest of its chunk
_NUMBER = re.compile(r"-?[\d.,:]+")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")  # a terminal's code, as in a pasted log
_MOST_CHUNKS = 100_000  # that are remembered
_LONGEST_CHUNK = 32


class Tokenizer(dict[str, str]):
    """Splits text into folded words, in order. It maps each chunk between spaces to its words, joined by spaces.

    Most chunks of ASCII text need only their punctuation blanked, which is many times faster.
    """

    def __init__(self, keep_case: bool, joined: Joined, kept_whole: frozenset[str]) -> None:
        self._keep_case = keep_case
        self._joined = joined
        self._kept_whole = kept_whole
        self._blanked = _BLANKED if keep_case else _BLANKED.lower()

    def split(self, text: str) -> list[str]:
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        if "'" in text:
            text = text.replace(" n't", "n't")  # treebanks write `wo n't`
        if not text.isascii():
            return " ".join(map(self.__getitem__, text.split())).split()
        data = text.encode()
        plain = data.translate(self._blanked).decode()
        shape = data.translate(_SHAPES)
        if "+" in text or "#" in text:
            shape = shape.replace(b"a+", b".a")
        if b".a" not in shape:
            return plain.split()
        pieces: list[str] = []
        done = 0
        for at, end in map(re.Match.span, _JOINT.finditer(shape)):
            start = shape.rfind(32, 0, at) + 1
            pieces += plain[done:start], self[text[start:end]]
            done = end
        return ("".join(pieces) + plain[done:]).split()

    def __missing__(self, chunk: str) -> str:
        folded = fold(chunk, keep_case=self._keep_case)
        if not (folded.isascii() and (found := folded.rstrip(".,")).isalnum()):
            words = words_in(folded)
            found = " ".join(words if self._joined == "whole" or "".join(words).isalnum() else map(self._given, words))
        if len(chunk) <= _LONGEST_CHUNK:
            if len(self) >= _MOST_CHUNKS:
                self.clear()
            self[chunk] = found
        return found

    def _given(self, word: str) -> str:
        likely = self._joined == "likely"
        if word.isalnum() or (not runs_on(word) if likely else _NUMBER.fullmatch(word)):
            return word
        if not (parts := parts_of(word)) or word.lower() in self._kept_whole:
            return word
        given = " ".join(parts if "".join(parts).isalnum() else map(self._given, parts))
        is_compound = self._joined == "parts" and word.replace("-", "").replace("/", "").isalpha()
        return given if likely or is_compound else f"{word} {given}"


@functools.lru_cache(maxsize=8)
def tokenizer(keep_case: bool = False, joined: Joined = "whole", stop_words: frozenset[str] = frozenset()) -> Tokenizer:
    """A joined form among the `stop_words` gives no parts, which would outlast it."""
    return Tokenizer(keep_case, joined, stop_words)


def tokenize(text: str) -> list[str]:
    """Split text into words in lower case, with each joined form whole."""
    return tokenizer().split(text)


def count_words(tokens: Iterable[str], stop_words: frozenset[str]) -> tuple[list[str], list[int]]:
    """Return the distinct words in alphabetical order, and their counts.

    The fixed order makes every later sum independent of the order of the text and of the job's other documents.
    """
    counts = Counter(tokens)
    words = sorted(counts.keys() - stop_words)
    return words, list(map(counts.__getitem__, words))


def tie_breaker(word: str) -> int:
    """Order equally frequent words by a checksum, which favours neither the start of the alphabet nor of the text."""
    return zlib.crc32(word.encode())


def most_frequent(words: Sequence[str], counts: Sequence[int], limit: int) -> list[int]:
    """Return the positions, ascending, of the `limit` most frequent words."""
    ranked = sorted(range(len(words)), key=lambda at: (-counts[at], tie_breaker(words[at])))
    return sorted(ranked[:limit])
