"""fastText's labelled lines, such as `__label__fruit a ripe pear`."""

import re
from collections.abc import Iterator

from swmd_spark.io.decoding import TextFile

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def is_labelled(text: str) -> bool:
    """Tell whether the first line of a file has a label."""
    return bool(_LABEL.search(text.lstrip().partition("\n")[0]))


def rows(file: TextFile) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each line's text, label and problem."""
    for number, line in enumerate(file.stream, 1):
        labels = list(dict.fromkeys(_LABEL.findall(line)))
        if line.strip():
            problem = f"{file.line(number)}: {len(labels)} labels, not one: {line.strip()[:200]}"
            yield _LABEL.sub("", line).strip(), labels[0] if labels else None, problem if len(labels) > 1 else None
