"""Turn text into words, and words into a bag of distinct words with counts."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from importlib import resources

import regex

# Letters, digits and combining marks (the vowel signs of Indic scripts are marks). An underscore or a zero-width
# joiner continues a word, so `new_york` is one word, as in phrase vectors.
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:[_\u200c\u200d]+[\p{L}\p{M}\p{N}]+)*")
# For ASCII text, blanking separators and splitting gives the same words several times faster.
_ASCII_WORDS = bytes(ord(chr(code).lower()) if code < 128 and chr(code).isalnum() else 32 for code in range(256))


def fold(word: str) -> str:
    """Return the form under which spellings count as one word: NFKC, in lower case."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word.replace("\u00ad", "")).lower())


def tokenize(text: str) -> list[str]:
    """Split text into folded words, in order. Punctuation, apostrophes and symbols separate words."""
    if text.isascii() and "_" not in text:
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return _WORD.findall(fold(text))


def english_stop_words() -> frozenset[str]:
    """Return the built-in list of English function words."""
    return frozenset(resources.files(__package__).joinpath("english_stop_words.txt").read_text("utf-8").split())


def stop_word_list(choice: str, read_file: Callable[[str], str]) -> frozenset[str]:
    """Return the list that --stop-words names. A file's words are split as text is, and # starts a comment line."""
    if choice in ("english", "none"):
        return english_stop_words() if choice == "english" else frozenset()
    return frozenset(tokenize(" ".join(line for line in read_file(choice).splitlines() if line.lstrip()[:1] != "#")))


def count_words(tokens: Iterable[str], stop_words: frozenset[str]) -> tuple[list[str], list[int]]:
    """Return the distinct words in alphabetical order, and their counts.

    The fixed order makes every later sum independent of the order of the text and of the job's other documents.
    """
    counts = Counter(tokens)
    words = sorted(counts.keys() - stop_words)
    return words, [counts[word] for word in words]


def tie_breaker(word: str) -> int:
    """Order equally frequent words by a checksum, which favours neither the start of the alphabet nor of the text."""
    return zlib.crc32(word.encode())


def most_frequent(words: Sequence[str], counts: Sequence[int], limit: int) -> list[int]:
    """Return the positions, ascending, of the `limit` most frequent words."""
    ranked = sorted(range(len(words)), key=lambda at: (-counts[at], tie_breaker(words[at])))
    return sorted(ranked[:limit])
