"""Read a label, such as `card_not_working`, `cardNotWorking` or `comp.sys.mac`, as a text."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from swmd_spark.documents.classes import meaning


def name_as_text(label: Any) -> str | None:
    """Return the words of a label, or None if it is a number, a flag or a code such as `C04`."""
    if not isinstance(label, str | bytes) or not isinstance(name := meaning(label), str):
        return None
    parts = ["".join(part) for is_word, part in groupby(name, _is_in_word) if is_word]
    words = [word.lower() for part in parts for word in _split_camel_case(part)]
    return " ".join(words) if any(map(_is_word, words)) else None


def class_texts(label: Any, descriptions: Sequence[str] = ()) -> list[str]:
    """Return what is known of a class in words: each description after its name, or whichever of them there is."""
    name = name_as_text(label)
    if name is None:
        return list(descriptions)
    return [f"{name}: {description}" for description in descriptions] or [name]


def _is_in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character == "'"


def _is_word(text: str) -> bool:
    return not any(map(str.isdigit, text)) and (len(text) > 1 or not text.isascii())


def _split_camel_case(part: str) -> list[str]:
    """`ATMCardNotWorking` has four words. `iOS` and `FAQs` have one."""
    starts = [0]
    for at in range(2, len(part)):
        ends_word = part[at - 1].islower()
        ends_acronym = part[at - 1].isupper() and part[at + 1 : at + 2].islower() and part[at + 1 :] != "s"
        if part[at].isupper() and (ends_word or ends_acronym):
            starts.append(at)
    return [part[start:stop] for start, stop in zip(starts, [*starts[1:], len(part)], strict=True)]
