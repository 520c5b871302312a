"""Copies of real texts, changed in the ways that people and mail programs change them."""

import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from swmd_spark.text.words import tokenize

_GREETINGS = ("Hi,", "Hello,", "Hi there,", "Good morning,", "Hello team,", "Hey,", "Dear all,")
_SIGNATURES = ("Thanks, {}", "Regards, {}", "Best wishes, {}", "Thank you. {}", "Sent from my phone")
_NAMES = ("Anna", "Omar", "Wei", "Lucia", "Tom", "Priya", "Jonas", "Grace")
_VERB = re.compile(r"\b(is|are|was|were|can|will|do|does|did|has|have|should|would)\b(?! ?n[o']t|'t)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


def _case(text: str, draw: random.Random) -> str:
    return draw.choice([changed for changed in (text.upper(), text.lower(), text.title()) if changed != text] or [text])


def _typos(text: str, draw: random.Random) -> str:
    """Swap, drop or double a letter in one word of every 25, and in at least one."""
    words = text.split()
    places = [at for at, word in enumerate(words) if len(word) > 3 and word.isalpha()]
    for at in draw.sample(places, min(len(places), 1 + len(words) // 25)):
        word, cut = words[at], draw.randrange(1, len(words[at]) - 1)
        head, one, other, tail = word[:cut], word[cut], word[cut + 1], word[cut + 2 :]
        words[at] = head + draw.choice((other + one, other, one + one + other)) + tail
    return " ".join(words) if places else text


def _greeting(text: str, draw: random.Random) -> str:
    return f"{draw.choice(_GREETINGS)} {text}"


def _signature(text: str, draw: random.Random) -> str:
    return f"{text}\n{draw.choice(_SIGNATURES).format(draw.choice(_NAMES))}"


def _reordered(text: str, draw: random.Random) -> str:
    sentences = _SENTENCE_END.split(text.strip())
    shuffled = draw.sample(sentences, len(sentences))
    return text if len(sentences) < 2 else " ".join(sentences[::-1] if shuffled == sentences else shuffled)


def _negation(text: str, _: random.Random) -> str:
    return _VERB.sub(r"\1 not", text, count=1)


NEGATION = "negation"  # the one kind that is not a duplicate
KINDS: dict[str, Callable[[str, random.Random], str]] = {
    "case": _case,
    "typos": _typos,
    "greeting": _greeting,
    "signature": _signature,
    "reordered": _reordered,
    NEGATION: _negation,
}


class Planted(NamedTuple):
    texts: list[str]  # the originals, and then the copies
    labels: list[str]  # of the originals
    sources: list[int]  # of each copy; no two have the same
    kinds: list[str]


def planted(data: Path, corpus: str, originals: int, copies: int, seed: int) -> Planted:
    """Draw training rows, no two with the same set of words, and make up to so many `copies` of each kind."""
    draw, table = random.Random(seed), pq.read_table(data / f"{corpus}.parquet", filters=[("split", "=", "train")])
    drawn = draw.sample(table.select(["text", "label"]).to_pylist(), min(len(table), 2 * originals))
    rows = list({frozenset(tokenize(row["text"])): row for row in drawn}.values())[:originals]
    texts, unused = [row["text"] for row in rows], list(range(len(rows)))
    result = Planted(list(texts), [row["label"] for row in rows], [], [])
    for kind, change in KINDS.items():
        made = ((at, change(texts[at], draw)) for at in tuple(unused))
        for _, (at, text) in zip(range(copies), (each for each in made if each[1] != texts[each[0]]), strict=False):
            unused.remove(at)
            result.texts.append(text)
            result.sources.append(at)
            result.kinds.append(kind)
    return result
