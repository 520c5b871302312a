"""The page of `swmd dedup`: the pairs to review, some that were merged, and what other thresholds would drop."""

from typing import NamedTuple

import regex

from swmd_spark.dedup.deduplicate import Duplicates
from swmd_spark.dedup.differences import changed_spans
from swmd_spark.dedup.examples import PairExample
from swmd_spark.dedup.normalize import UNSPACED_LETTER, Text, normalize
from swmd_spark.report.markup import render

PAGE = "thresholds.html"
_MOST_PIECES = 200
_PIECES_BEFORE = 20
_LONGEST_PIECE = 200
_PIECE = regex.compile(rf"(?V1)(?:{UNSPACED_LETTER}\p{{M}}*|[\S--{UNSPACED_LETTER}]{{1,{_LONGEST_PIECE}}})\s?")


class Piece(NamedTuple):
    text: str
    differs: bool


def marked(text: str, other: str, *, in_order: bool = True) -> tuple[list[Piece], list[Piece]]:
    """Cut two texts into words, and mark those that differ. Of a long text, only the first changes are shown."""
    pieces = [_PIECE.findall(each) for each in (text, other)]
    left, right = ([" ".join(Text.parse(normalize(piece)).words) for piece in side] for side in pieces)
    if in_order:
        differs = ([False] * len(left), [False] * len(right))
        for spans in changed_spans(left, right):
            for flags, span in zip(differs, spans, strict=True):
                flags[span] = [True] * len(flags[span])
    else:
        shared = {*left} & {*right}
        differs = ([word not in shared for word in left], [word not in shared for word in right])
    return _excerpt(pieces[0], differs[0]), _excerpt(pieces[1], differs[1])


def _excerpt(texts: list[str], differs: list[bool]) -> list[Piece]:
    pieces = list(map(Piece, texts, differs))
    if len(pieces) <= _MOST_PIECES:
        return pieces
    start = max(0, differs.index(True) - _PIECES_BEFORE) if any(differs) else 0
    stop = start + _MOST_PIECES
    return [Piece("… ", False)] * (start > 0) + pieces[start:stop] + [Piece("…", False)] * (stop < len(pieces))


def _marked_example(example: PairExample) -> tuple[list[Piece], list[Piece]]:
    return marked(example.text, example.other_text, in_order=not example.is_bag)


def duplicates_page(found: Duplicates, name: str) -> str:
    return str(render(PAGE, name=name, found=found, marked=_marked_example))
