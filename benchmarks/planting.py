"""Copies of real texts, changed in the ways that people and mail programs change them; and texts that only look so."""

import random
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from swmd_spark.arrays import I64, Mask
from swmd_spark.text.words import tokenize

_GREETINGS = ("Hi,", "Hello,", "Hi there,", "Good morning,", "Hello team,", "Hey,", "Dear all,")
_SIGNATURES = ("Thanks, {}", "Regards, {}", "Best wishes, {}", "Thank you. {}", "Sent from my phone")
_NAMES = ("Anna", "Omar", "Wei", "Lucia", "Tom", "Priya", "Jonas", "Grace")
_VERB = re.compile(r"\b(is|are|was|were|can|will|do|does|did|has|have|should|would)\b(?! ?n[o']t|'t)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_ANTONYMS = "good/bad up/down more/less before/after new/old in/out to/from high/low with/without can/can't on/off"
_SIMILAR_NAMES = ("Anna/Anne", "Jon/John", "Erik/Eric", "Katrin/Katrina", "Maria/Mario", "Philip/Phillip", "Omar/Omer")
_SYMBOLS = ("$40/€40", "+5/-5", "5%/5", "C++/C#", "👍/👎", ":)/:(", "x<3/x>3", "A+/A-", "1.5/15", "5'/5")
FOOTER = (
    "This message and its attachments are confidential, and are meant only for the person to whom they are addressed. "
    "If it has reached you in error, please tell the sender and delete it. The company accepts no liability for any "
    "damage that this message may cause, and may monitor mail for training and security."
)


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


def _swap(text: str, draw: random.Random) -> tuple[str, str]:
    words = text.split()
    places = list({word.lower(): at for at, word in enumerate(words) if word.isalpha()}.values())
    if len(places) >= 2:
        one, other = draw.sample(places, 2)
        words[one], words[other] = words[other], words[one]
    return " ".join(text.split()), " ".join(words)


def _with_either(text: str, alternatives: str, draw: random.Random) -> tuple[str, str]:
    """Put each of two words, given as `one/other`, at the same place inside a text."""
    words = text.split()
    at = draw.randrange(1, max(2, len(words)))
    one, other = (" ".join([*words[:at], word, *words[at:]]) for word in alternatives.split("/"))
    return one, other


def _number(text: str, draw: random.Random) -> tuple[str, str]:
    form = draw.choice(("{}", "XR{}", "{}mg", "{}.50"))
    number = draw.randrange(1000)
    return _with_either(text, f"{form.format(number)}/{form.format(number + 1)}", draw)


Change = Callable[[str, random.Random], tuple[str, str]]  # makes an original and another text, from a real one


def _copying(change: Callable[[str, random.Random], str]) -> Change:
    return lambda text, draw: (text, change(text, draw))


COPY_KINDS: dict[str, Change] = {
    "case": _copying(_case),
    "typos": _copying(_typos),
    "greeting": _copying(_greeting),
    "signature": _copying(_signature),
    "reordered": _copying(_reordered),
}
DISTINCT_KINDS: dict[str, Change] = {
    "a swap": _swap,
    "a number": _number,
    "a name": lambda text, draw: _with_either(text, draw.choice(_SIMILAR_NAMES), draw),
    "an antonym": lambda text, draw: _with_either(text, draw.choice(_ANTONYMS.split()), draw),
    "a symbol": lambda text, draw: _with_either(text, draw.choice(_SYMBOLS), draw),
    "a negation": lambda text, _: (text, _VERB.sub(r"\1 not", text, count=1)),
}


class Planted(NamedTuple):
    texts: list[str]  # the originals, and then the changed texts
    originals: int
    sources: list[int]  # of each changed text; no two have the same
    kinds: list[str]

    def are_merged(self, kept: I64) -> Mask:
        """Tell which changed texts have the same kept row as their source."""
        return kept[self.originals :] == kept[self.sources]


def planted(data: Path, corpus: str, originals: int, copies: int, seed: int, kinds: Mapping[str, Change]) -> Planted:
    """Draw training rows, no two with the same set of words, and change up to so many `copies` in each way."""
    draw = random.Random(seed)
    table = pq.read_table(data / f"{corpus}.parquet", filters=[("split", "=", "train")])
    drawn = draw.sample(table["text"].to_pylist(), min(len(table), 2 * originals))
    texts = list({frozenset(tokenize(text)): text for text in drawn}.values())[:originals]
    result = Planted(texts, len(texts), [], [])
    for kind, change in kinds.items():
        made = 0
        for at in sorted(set(range(result.originals)) - set(result.sources)):
            original, changed = change(texts[at], draw)
            if changed == original:
                continue
            texts[at] = original
            texts.append(changed)
            result.sources.append(at)
            result.kinds.append(kind)
            made += 1
            if made == copies:
                break
    return result
