"""Tell a typing error from another word, name or code.

A typo is one edit away from a known word, and is not known itself. A word is known if it is in the dictionary of the
text's language, or is frequent in the input.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from spellchecker import SpellChecker

from swmd_spark.columns import LONG, TEXT, Batch, Columns
from swmd_spark.dedup.normalize import Text
from swmd_spark.engine.rows import Rows
from swmd_spark.text import stop_words
from swmd_spark.text.negations import is_negation

# In Arabic and Persian, which also have a dictionary, most edits give a word that it lacks.
_LANGUAGES = ("de", "en", "es", "fr", "it", "nl", "pt", "ru")
_FREQUENT = 5  # uses in the input, from which a word is taken to be real
_FAMILIAR = 20  # uses, from which a word can stand for the right spelling
_EVERYDAY = 10_000  # a count in the English dictionary, which is above that of John and Tom
_ORDINARY = 1000  # the same, below which a word may be a term with close relatives, as ethanol has ethanal
_LONGEST_ENDING = 4  # letters
_RARER = 100  # times, by which a word must be rarer than another to be a slip for it
_WORDS_A_TYPO = 4  # at least
_LONG_TEXT = 25  # words
_COVERED_SHARE = 0.6  # of a text's words, which its language's dictionary must have
_NUMERAL_OR_SIZE = re.compile(r"m{0,3}(cm|cd|d?c{0,3})(xc|xl|l?x{0,3})(ix|iv|v?i{0,3})|x+[sl]")


class Edit(Enum):
    SWAP = auto()  # of two neighbouring letters
    DOUBLE = auto()  # a letter twice for once, or once for twice
    OMIT = auto()
    INSERT = auto()
    REPLACE = auto()


_SLIPS = (Edit.SWAP, Edit.DOUBLE, Edit.OMIT)  # the edits that least often give another word


class Verdict(Enum):
    TYPO = auto()
    DOUBTFUL = auto()  # a slip in a name or a rare word, or one that gives a far rarer word
    ANOTHER_WORD = auto()


class Dictionary(NamedTuple):
    language: str | None
    counts: Mapping[str, int]


def count_uses(texts: Rows) -> dict[str, int]:
    """Return the uses of each frequent word, in texts whose `words` are joined by spaces."""

    def count(batch: Batch) -> Iterator[Columns]:
        words, uses = pc.value_counts(pc.split_pattern(batch["words"], " ").flatten()).flatten()
        is_word = pc.utf8_is_alpha(words)
        yield {"word": words.filter(is_word), "uses": uses.filter(is_word)}

    totals = texts.select("words").map(count, {"word": TEXT, "uses": LONG}).totals(["word"], ["uses"])
    frequent = totals.filter(np.asarray(totals["uses"]) >= _FREQUENT)
    return dict(zip(frequent["word"].to_pylist(), frequent["uses"].to_pylist(), strict=True))


def differ_by_typos(one: Text, other: Text, uses: Mapping[str, int]) -> bool:
    """Tell whether two texts differ only by typos. A long text may have as many doubtful ones as certain ones."""
    length = len(one.words)
    if length != len(other.words) or length < 2:
        return False
    places = [place for place in range(length) if one.words[place] != other.words[place]]
    if len(places) > 1 + length // _WORDS_A_TYPO:
        return False
    if not all(_may_be_typo(one.words[place], other.words[place]) for place in places):
        return False
    dictionary = _dictionary_for([word for word, twin in zip(one.words, other.words, strict=True) if word == twin])
    verdicts = []
    for place in places:
        is_capitalized = one.is_capitalized(place) and other.is_capitalized(place)
        verdicts.append(_judge(one.words[place], other.words[place], dictionary, uses, is_capitalized))
    allowed = verdicts.count(Verdict.TYPO) if length >= _LONG_TEXT else 0
    return Verdict.ANOTHER_WORD not in verdicts and verdicts.count(Verdict.DOUBTFUL) <= allowed


def _may_be_typo(one: str, other: str) -> bool:
    for word in (one, other):
        if len(word) < 3 or not word.replace("'", "").isalpha():
            return False
    if _NUMERAL_OR_SIZE.fullmatch(one) and _NUMERAL_OR_SIZE.fullmatch(other):
        return False
    return _edit(one, other) is not None


def _edit(right: str, wrong: str) -> tuple[Edit, int] | None:
    """Return the one edit that turns a word into another, and its place.

    A change of the first or last letter is none, unless it swaps or doubles: it may be a prefix or an ending.
    """
    shorter, longer = sorted((right, wrong), key=len)
    at = next((at for at, letter in enumerate(shorter) if letter != longer[at]), len(shorter))
    is_inside = 0 < at < len(longer) - 1
    if len(longer) > len(shorter):
        if longer[at + 1 :] != shorter[at:]:
            return None
        if at and longer[at] == longer[at - 1]:
            return Edit.DOUBLE, at
        return (Edit.OMIT if right == longer else Edit.INSERT, at) if is_inside else None
    if right[at + 1 :] == wrong[at + 1 :]:
        return (Edit.REPLACE, at) if is_inside else None
    is_swap = right[at : at + 2] == wrong[at : at + 2][::-1] and right[at + 2 :] == wrong[at + 2 :]
    return (Edit.SWAP, at) if is_swap else None


def _judge(one: str, other: str, dictionary: Dictionary, uses: Mapping[str, int], is_capitalized: bool) -> Verdict:
    counts = dictionary.counts
    wrong, right = sorted((one, other), key=lambda word: (counts.get(word, 0), uses.get(word, 0), len(word), word))
    found = _edit(right, wrong)
    if found is None or (is_negation(wrong) and not is_negation(right)):
        return Verdict.ANOTHER_WORD
    edit, at = found
    doubt = Verdict.DOUBTFUL if edit in _SLIPS else Verdict.ANOTHER_WORD
    if wrong in counts:
        return doubt if counts[right] >= _RARER * counts[wrong] else Verdict.ANOTHER_WORD
    if _RARER * uses.get(wrong, 0) > uses.get(right, 0):
        return Verdict.ANOTHER_WORD

    is_common = right in _common_words(dictionary.language)
    is_familiar = uses.get(right, 0) >= _FAMILIAR
    is_everyday = dictionary.language == "en" and counts.get(right, 0) >= _EVERYDAY
    if len(wrong) == 3 and not (is_common or is_familiar):  # it may be an abbreviation
        return doubt
    if is_capitalized:  # it may be a name
        is_certain = (edit in _SLIPS and (is_common or is_everyday)) or (edit is Edit.SWAP and is_familiar)
    elif dictionary.language == "en":
        is_ordinary = len(right) >= 5 and counts.get(right, 0) >= _ORDINARY
        is_certain = is_ordinary or (edit in _SLIPS and (right in counts or is_familiar))
    elif right in counts:  # the other dictionaries lack many inflected forms
        is_certain = edit is Edit.SWAP or (edit in _SLIPS and at < len(right) - _LONGEST_ENDING)
    else:
        is_certain = is_familiar and edit is Edit.SWAP and len(right) >= 5
    return Verdict.TYPO if is_certain else doubt


def _dictionary_for(words: list[str]) -> Dictionary:
    """Try the language that has the most stop words in a text, and then English. Its dictionary must fit the text."""
    words = [word for word in words if word.isalpha()]
    likeliest = max(_stop_words(), key=lambda code: sum(map(_stop_words()[code].__contains__, words)))
    for language in (likeliest, "en"):
        if language in _LANGUAGES:
            counts = _word_counts(language)
            if sum(map(counts.__contains__, words)) >= _COVERED_SHARE * len(words) > 0:
                return Dictionary(language, counts)
    return Dictionary(None, {})


@functools.cache
def _stop_words() -> dict[str, frozenset[str]]:
    """Return each language's, by its code. English is first, and so wins a tie."""
    codes = sorted(code for code in stop_words.languages() if len(code) == 2 and code != "en")
    return {"en": stop_words.function_words()} | {code: _common_words(code) for code in codes}


@functools.cache
def _common_words(language: str | None) -> frozenset[str]:
    return frozenset(stop_words.library_words(language) if language else ())


@functools.cache
def _word_counts(language: str) -> Mapping[str, int]:
    return SpellChecker(language=language).word_frequency.dictionary
