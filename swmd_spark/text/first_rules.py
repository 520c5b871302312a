"""Version 1 of the text rules. Saved models and indexes rely on it, so it never changes."""

import unicodedata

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
