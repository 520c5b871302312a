"""fastText's labelled lines, such as `__label__fruit a ripe pear`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


class LabelledLine(NamedTuple):
    text: str
    labels: list[str]


def is_labelled(text: str) -> bool:
    """Tell whether the first line of a file has a label."""
    return bool(_LABEL.search(text.lstrip().partition("\n")[0]))


def is_multilabel(lines: Iterable[str]) -> bool:
    return any(len(set(_LABEL.findall(line))) > 1 for line in lines if line.count("__label__") > 1)


def examples(lines: Iterable[str]) -> Iterator[LabelledLine]:
    for line in lines:
        if line.strip():
            yield LabelledLine(_LABEL.sub("", line).strip(), list(dict.fromkeys(_LABEL.findall(line))))
