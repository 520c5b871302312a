"""Take the greeting and the sign-off, with the signer's name, off the ends of a text.

The name of the person who is addressed stays: letters to two people are two letters.
"""

import functools
from collections import defaultdict
from importlib import resources

from swmd_spark.dedup.normalize import CAPITAL, LINE_END, PAUSE, SENTENCE_END, Text, words_of
from swmd_spark.text.negations import is_negation
from swmd_spark.text.stop_words import function_words

_FEWEST_WORDS_LEFT = 2  # "No, thanks" is not "No"
_LONGEST_NAME = 3
_LONGEST_SIGN_OFF = 14  # words, with the name
_MOST_PHRASES = 3  # at each end, as in "Thanks. Regards, Anna. Sent from my phone"
_SIGN_OFFS = ("thanks", "closing", "device")


class _Phrases:
    """Phrases, by their first word, with the longest first."""

    def __init__(self, phrases: list[list[str]]) -> None:
        self.by_first_word: dict[str, list[list[str]]] = {}
        for phrase in sorted(phrases, key=len, reverse=True):
            self.by_first_word.setdefault(phrase[0], []).append(phrase)

    def length_at(self, words: list[str], place: int) -> int:
        """Return the length of the phrase that starts at a place, or 0."""
        for phrase in self.by_first_word.get(words[place], ()) if place < len(words) else ():
            if words[place : place + len(phrase)] == phrase:
                return len(phrase)
        return 0


@functools.cache
def _phrases() -> dict[str, _Phrases]:
    """Return the phrases of each kind, in all languages, since a table may mix them."""
    lists = defaultdict[str, list[list[str]]](list)
    for line in resources.files(__package__).joinpath("courtesy.txt").read_text("utf-8").splitlines():
        kind, _, phrases = line.partition(": ")
        lists[kind] += map(words_of, phrases.split(", "))
    lists["sign-off"] = [phrase for kind in _SIGN_OFFS for phrase in lists[kind]]
    return {kind: _Phrases(phrases) for kind, phrases in lists.items()}


def without_courtesy(text: Text) -> Text:
    for _ in range(_MOST_PHRASES):
        start = _greeting_end(text)
        stop = _sign_off_start(text, start + _FEWEST_WORDS_LEFT)
        if stop - start == len(text.words):
            break
        text = text.part(start, stop)
    return text


def _greeting_end(text: Text) -> int:
    """Return the number of words in the greeting. It must stand apart, or "Hello Kitty" would have one."""
    phrases = _phrases()
    if not (length := phrases["greeting"].length_at(text.words, 0)):
        return 0
    with_addressee = length + phrases["addressee"].length_at(text.words, length)
    for end in (with_addressee, length):
        if len(text.words) - end < _FEWEST_WORDS_LEFT:
            continue
        if text.has_gap_after(end - 1) or phrases["opening"].length_at(text.words, end):
            return end
    return 0


def _sign_off_start(text: Text, earliest: int) -> int:
    """Return the place of the last sign-off, or else the number of words."""
    sign_offs = _phrases()["sign-off"]
    count = len(text.words)
    first = max(earliest, count - _LONGEST_SIGN_OFF)
    if sign_offs.by_first_word.keys().isdisjoint(text.words[first:]):
        return count
    for start in range(first, count):
        length = sign_offs.length_at(text.words, start)
        if length and _is_sign_off(text, start, start + length):
            return start
    return count


def _is_sign_off(text: Text, start: int, stop: int) -> bool:
    """Tell whether a phrase ends a message, and is no part of a sentence such as "give them my regards"."""
    phrases = _phrases()
    is_device = bool(phrases["device"].length_at(text.words, start))
    starts_anew = text.is_capitalized(start) and not text.is_capitalized(start - 1)
    if stop == len(text.words):
        is_rating = text.words[start:] == ["best"]
        # As in "Greeting Card, Thank You"
        is_in_title = text.marked[start - 1].endswith(CAPITAL + PAUSE) and text.is_capitalized(start)
        return (text.has_gap_after(start - 1) and not (is_rating or is_in_title)) or (is_device and starts_anew)
    if is_device or not (text.has_gap_after(start - 1) or starts_anew):
        return False
    is_closing = bool(phrases["closing"].length_at(text.words, start))
    if not (is_closing or text.has_gap_after(stop - 1)):
        return False
    on_own_line = LINE_END in text.marked[start - 1] or LINE_END in text.marked[stop - 1]
    after_comma = PAUSE in text.marked[stop - 1]
    return _is_name(text.part(stop, len(text.words)), in_any_case=is_closing or (on_own_line and after_comma))


def _is_name(name: Text, *, in_any_case: bool) -> bool:
    """A name has capitals. One word may do without, where little else could stand."""
    count = len(name.words)
    if count > _LONGEST_NAME or any(LINE_END in word or PAUSE in word for word in name.marked[:-1]):
        return False
    if any(
        SENTENCE_END in marked and len(word) > 1 for word, marked in zip(name.words, name.marked[:-1], strict=False)
    ):
        return False
    if not all(map(_may_be_name, name.words)):
        return False
    return all(map(name.is_capitalized, range(count))) or (in_any_case and count == 1)


def _may_be_name(word: str) -> bool:
    if not word.replace("-", "").replace("'", "").isalpha() or is_negation(word):
        return False
    is_initial = len(word) == 1
    return is_initial or not (word in function_words() or word in _phrases()["not a name"].by_first_word)
