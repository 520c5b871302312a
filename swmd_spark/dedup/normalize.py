"""Read a text as words in order, without its case, spacing, Unicode form, markup and plain punctuation.

Whatever may change the meaning stays: signs, symbols, emoji, and punctuation inside a word or a number. Each letter
of a script without spaces is a word.

A normalized text has a space before each word. After a word come marks, which are control characters that record a
capital letter and the punctuation that was taken out.
"""

import html
import re
from typing import NamedTuple

import regex

from swmd_spark.text.spelling import fold

CAPITAL = "\x01"
PAUSE = "\x02"
SENTENCE_END = "\x03"
LINE_END = "\x04"
_MARKS = (CAPITAL + PAUSE + SENTENCE_END + LINE_END).encode()

_MOST_CHUNKS = 500_000
_LONGEST_CHUNK = 40

# <s>, <del>, <sub> and <sup> are not here, as they change what a text says.
_INLINE_TAGS = "a|b|i|u|em|strong|span|font|small|big|code|mark|img"
_BLOCK_TAGS = "p|br|hr|div|html|body|h[1-6]|ul|ol|li|table|thead|tbody|tr|td|th|pre|blockquote|center|section|article"
_ATTRIBUTES = r"""(?:\s+[\w:-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s<>"']+))*"""
_TAG = re.compile(rf"(?i)</?(?:{_INLINE_TAGS}|(?P<block>{_BLOCK_TAGS})){_ATTRIBUTES}\s*/?>")
_TARGET = re.compile(r"""(?i)\b(?:href|src)\s*=\s*["']?([^\s"'>]+)""")
_ENTITY = re.compile(r"&#?\w{1,30};")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})([^\W_](?:[^*\n]{0,200}[^\s*])?)\1(?![\w*])")
_DETACHED_MINUS = re.compile(r"(?<!\S)[-–−] (?=[\d$€£])")
_FORMULA = re.compile(r"[)\]] ?[+*/^=×÷|]|[+*/^=×÷|] ?[(\[]|[)\]] (?:-|&&|AND|OR) [\w(]\w?\b|(?:&&|AND|OR) \(")
_FORMULA_BRACKETS = str.maketrans("()[]", "⟮⟯⟦⟧")
_PLAIN_FORMS = str.maketrans("–“”″", '-"""', "\u200b\u200e\u200f\ufeff")

UNSPACED_LETTER = r"[[\p{Ideographic}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=SA}々]&&[\p{L}\p{Nl}]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED_LETTER}]"
_JOINER = r"[-.'_/@\u200c\u200d]|(?<=\d)[,:](?=\d)"
_WORD = rf"""(?:[@#]|^(?:[.!]|--)|(?<=[-+(\[$€£=<>~])\.)?{_LETTER}+(?:(?:{_JOINER}){_LETTER}+)*(?:(?<=\d)['"]+)?"""
_EMOTICON = rf"[:;=]['-]?(?:[()\[\]]+|[DdPp/|*])(?!{_LETTER}|/)"
_LOSS = r"\([$€£]?\d[\d.,]*\)"  # a negative amount, as accounts write it
_TOKEN = regex.compile(
    rf"(?V1)(?P<word>{UNSPACED_LETTER}\p{{M}}*|{_EMOTICON}|{_LOSS}|{_WORD}|!=)"
    r"|(?P<end>[.!?…。؟।॥۔։።]+)"
    r"|(?P<pause>[,;:，、،؛—―]|--+|^-$)"
    r"""|(?P<nothing>["'„«»‹›()\[\]{}¡¿•「」『』《》〈〉【】\p{Cc}\p{Cf}])"""
    r"|\S"
)
_CASED_UNIT = re.compile(r"[\d.,]*(?:m(?:W|Wh|V|Hz|Pa|J|Ω)|[kKMGT]b(?:ps|/s)?)")  # not MW, and not MB
_GAPS = {"end": SENTENCE_END, "pause": PAUSE, "nothing": ""}


class _Chunks(dict[str, str]):
    """The normalized form of each run of characters between spaces, computed on first use."""

    def __missing__(self, chunk: str) -> str:
        normalized = _normalize_chunk(chunk)
        if len(self) >= _MOST_CHUNKS:
            self.clear()
        if len(chunk) <= _LONGEST_CHUNK:
            self[chunk] = normalized
        return normalized


_chunks = _Chunks()


def _normalize_chunk(chunk: str) -> str:
    if chunk == LINE_END:
        return chunk
    if chunk.isascii() and chunk.isalnum():
        return _normalize_word(chunk)
    tokens = _TOKEN.finditer(fold(chunk.translate(_PLAIN_FORMS), keep_case=True))
    return "".join(_GAPS[each.lastgroup] if each.lastgroup in _GAPS else _normalize_word(each[0]) for each in tokens)


def _normalize_word(word: str) -> str:
    if word.islower() or _CASED_UNIT.fullmatch(word):
        return f" {word}"
    return f" {fold(word)}{CAPITAL if word[0].isupper() else ''}"


def _replace_tag(tag: re.Match[str]) -> str:
    """Return a tag's line break, and the address that it points to."""
    targets = "".join(f" {target} " for target in _TARGET.findall(tag[0]))
    return targets + ("\n" if tag["block"] else "")


def _without_markup(text: str) -> str:
    if "<" in text:
        text = _TAG.sub(_replace_tag, text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0].lower()), text)
    if "*" in text:
        text = _EMPHASIS.sub(r"\2", text)
    return text


def normalize(text: str) -> str:
    """Return a text's words and marks. A text that has only punctuation keeps that as its one word."""
    plain = _without_markup(text)
    if "- " in plain or not plain.isascii():
        plain = _DETACHED_MINUS.sub("-", plain)
    if ("(" in plain or "[" in plain) and _FORMULA.search(plain):
        plain = plain.translate(_FORMULA_BRACKETS)
    normalized = "".join(map(_chunks.__getitem__, plain.replace("\n", f" {LINE_END} ").split()))
    return normalized if " " in normalized else " " + "".join(text.split()).encode("unicode_escape").decode()


class Text(NamedTuple):
    """A text's words, and the same words with their marks."""

    words: list[str]
    marked: list[str]

    @classmethod
    def parse(cls, normalized: str) -> "Text":
        plain = normalized.encode().translate(None, _MARKS).decode()
        return cls(plain.split(" ")[1:], normalized.split(" ")[1:])

    def part(self, start: int, stop: int) -> "Text":
        return Text(self.words[start:stop], self.marked[start:stop])

    def has_gap_after(self, place: int) -> bool:
        """Tell whether punctuation or a line break follows a word."""
        return self.marked[place].endswith((PAUSE, SENTENCE_END, LINE_END))

    def is_capitalized(self, place: int) -> bool:
        return CAPITAL in self.marked[place]

    def sentences(self) -> list[tuple[str, ...]]:
        stops = [place for place, word in enumerate(self.marked[:-1], 1) if SENTENCE_END in word]
        return [tuple(self.words[start:stop]) for start, stop in zip([0, *stops], [*stops, None], strict=True)]


def words_of(text: str) -> list[str]:
    return Text.parse(normalize(text)).words
