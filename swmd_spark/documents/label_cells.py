"""Read a list of labels that a tool has written into one cell of text."""

import ast
import enum
import json
import re
from typing import NamedTuple

_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_NUMBER = r"(?>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[Tt]rue|[Ff]alse)"

# NumPy puts no commas between the items, and Python's own parser would join them.
_QUOTED_LIST = re.compile(rf"[\[({{]\s*(?:{_QUOTED}\s*,?\s*)++[\])}}]")
_NUMBER_LIST = re.compile(rf"\[\s*(?:{_NUMBER}(?:\s*,\s*|\s+|(?=\])))*+\]|\(\)")
_UNQUOTED_LIST = re.compile(r"""\[[^\[\]{}"']*\]""")
_WRAPPED_LIST = re.compile(rf"\{{\s*{_QUOTED}\s*:\s*(\[.*\])\s*\}}", re.DOTALL)
_LITERAL_START = re.compile(r"""[\[{]\s*["'{]""")


class Notation(enum.Enum):
    """How a cell is written."""

    TEXT = enum.auto()  # billing
    NUMBER = enum.auto()  # 3
    QUOTED_LIST = enum.auto()  # ['billing', 'refund'], or Label Studio's {"choices": ["billing"]}
    UNQUOTED_LIST = enum.auto()  # [billing, refund], [0 1 1] or []; but among other texts, [10, 20] is a band
    BRACKETED = enum.auto()  # [deleted], which is a list only among other lists
    OTHER_LITERAL = enum.auto()  # an object, or a list that was cut short


class Cell(NamedTuple):
    notation: Notation
    items: list[str] | None = None  # if it can be read as a list


def parse_cell(text: str) -> Cell:
    text = text.strip()
    wrapped = _WRAPPED_LIST.fullmatch(text)
    if wrapped and (items := parse_cell(wrapped[1]).items) is not None:
        return Cell(Notation.QUOTED_LIST, items)
    if _QUOTED_LIST.fullmatch(text):
        try:
            return Cell(Notation.QUOTED_LIST, [_unquoted(item) for item in re.findall(_QUOTED, text)])
        except (ValueError, SyntaxError):
            return Cell(Notation.OTHER_LITERAL)
    if _NUMBER_LIST.fullmatch(text):
        return Cell(Notation.UNQUOTED_LIST, re.findall(_NUMBER, text))
    if _UNQUOTED_LIST.fullmatch(text):
        return Cell(Notation.UNQUOTED_LIST if "," in text else Notation.BRACKETED, text[1:-1].split(","))
    if _LITERAL_START.match(text):
        return Cell(Notation.OTHER_LITERAL)
    return Cell(Notation.NUMBER if re.fullmatch(_NUMBER, text) else Notation.TEXT)


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1]
    return json.loads(item) if item.startswith('"') else ast.literal_eval(item)
