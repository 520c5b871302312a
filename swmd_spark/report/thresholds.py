"""The page for choosing the threshold of `swmd dedup`."""

import re
from typing import NamedTuple

from swmd_spark.dedup.deduplicate import Duplicates
from swmd_spark.report.markup import render, shorten
from swmd_spark.text.words import tokenize

PAGE = "thresholds.html"
_MOST_CHARACTERS, _WORDS_BEFORE = 1200, 20


class Piece(NamedTuple):
    text: str
    differs: bool


def marked(text: str, other: str) -> list[Piece]:
    """Cut a text at its spaces. A piece differs if it has a word that the other text lacks.

    Of a long text, only some words are given: from the start, or from shortly before the first that differs.
    """
    known, words = set(tokenize(other)), text.split()
    first = next((at for at, word in enumerate(words) if not known.issuperset(tokenize(word))), 0)
    start = first - _WORDS_BEFORE if len(text) > _MOST_CHARACTERS and first > _WORDS_BEFORE else 0
    line = shorten(" ".join(["…"] * bool(start) + words[start:]), _MOST_CHARACTERS)
    return [Piece(piece, not known.issuperset(tokenize(piece))) for piece in re.split("( )", line)]


def threshold_page(found: Duplicates, name: str) -> str:
    return str(render(PAGE, name=name, facts=found.facts, choices=found.choices, marked=marked))
