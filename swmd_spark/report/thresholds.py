"""The page for choosing the threshold of `swmd dedup`."""

import re
from typing import NamedTuple

from swmd_spark.models.duplicates import Duplicates
from swmd_spark.report.markup import render, shorten
from swmd_spark.text.words import tokenize

PAGE = "thresholds.html"
_MOST_CHARACTERS = 1200  # of a text


class Piece(NamedTuple):
    text: str
    differs: bool


def marked(text: str, other: str) -> list[Piece]:
    """Cut the start of a text at its spaces. A piece differs if it has a word that the other text lacks."""
    known = set(tokenize(other))
    pieces = re.split("( )", shorten(text, _MOST_CHARACTERS))
    return [Piece(piece, not known.issuperset(tokenize(piece))) for piece in pieces]


def threshold_page(found: Duplicates, name: str) -> str:
    return str(render(PAGE, name=name, facts=found.facts, choices=found.choices, marked=marked))
