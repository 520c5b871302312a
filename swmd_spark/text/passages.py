"""Cut a long text into passages, at the ends of paragraphs and sentences."""

import math
import re
from collections.abc import Iterator

import sentencex

Span = tuple[int, int]  # a start and an end, in characters

_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_SPACE = re.compile(r"\s")
_SHORT_SHARE = 8  # by default, a paragraph of less than this fraction of a passage is too short to stand alone


def passage_spans(text: str, longest: int, shortest: int | None = None) -> list[Span]:
    """Return passages of at most `longest` characters, which cover all but the white space between them.

    A text that fits is one passage. In any other, a paragraph ends a passage that has `shortest` characters, so a
    heading stays with what follows it. What is still too long is cut into parts of about equal length.
    """
    start, end = _stripped(text, 0, len(text))
    if end - start <= longest:
        return [(start, end)] if start < end else []
    sections = _sections(text, start, end, longest // _SHORT_SHARE if shortest is None else shortest)
    return [span for section in sections for span in _even_parts(text, *section, longest)]


def _stripped(text: str, start: int, end: int) -> Span:
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return start, end


def _sections(text: str, start: int, end: int, shortest: int) -> Iterator[Span]:
    """Split at blank lines, but leave no section that is too short."""
    for gap in _BLANK_LINE.finditer(text, start, end):
        if gap.start() - start >= max(1, shortest) and end - gap.end() >= shortest:
            yield _stripped(text, start, gap.start())
            start, _ = _stripped(text, gap.end(), end)
    yield start, end


def _even_parts(text: str, start: int, end: int, longest: int) -> Iterator[Span]:
    while end - start > longest:
        even_length = (end - start) // math.ceil((end - start) / longest)
        cut = start + _best_cut(text[start : start + longest + 1], even_length)
        yield _stripped(text, start, cut)
        start, _ = _stripped(text, cut, end)
    yield start, end


def _best_cut(window: str, wanted: int) -> int:
    """Return a place near the one that is `wanted`: the end of a sentence, or else a space, or else that place."""
    for find in (_sentence_ends, _spaces):
        if places := [place for place in find(window) if wanted / 2 <= place < len(window)]:
            return min(places, key=lambda place: abs(place - wanted))
    return wanted


def _sentence_ends(text: str) -> list[int]:
    """English rules know the stops of every script, and differ from others only in their abbreviations."""
    return [sentence["end_index"] for sentence in sentencex.get_sentence_boundaries("en", text)]


def _spaces(text: str) -> list[int]:
    return [space.start() for space in _SPACE.finditer(text)]
