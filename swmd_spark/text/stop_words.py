"""Lists of stop words: the built-in English one, a library's for other languages, and a user's own."""

import functools
from collections.abc import Iterable
from importlib import resources

from swmd_spark.text import first_rules
from swmd_spark.text.spelling import fold, words_in

# Function words that version 1 of the rules drops, and that are kept since.
_KEPT_IN_ENGLISH = """
    no nor not neither without what when where which who whom whose why how
    t d m aren couldn didn doesn don hadn hasn haven isn mustn shouldn wasn weren wouldn
"""


def packaged_lines(name: str) -> list[list[str]]:
    return [line.split() for line in resources.files(__package__).joinpath(name).read_text("utf-8").splitlines()]


@functools.cache
def function_words() -> frozenset[str]:
    """Return the English function words, negations and question words included."""
    return frozenset(word for line in packaged_lines("english_stop_words.txt") for word in line)


def languages() -> dict[str, str]:
    """Return the name of each language that has a list, by its code and by that name."""
    from stop_words import LANGUAGE_MAPPING

    return LANGUAGE_MAPPING | {name: name for name in LANGUAGE_MAPPING.values()}


def library_words(language: str) -> list[str]:
    """Return the library's list for a language, less its phrases, whose words may well mean something."""
    from stop_words import get_stop_words

    return [entry for entry in get_stop_words(language) if " " not in entry]


def of_language(language: str, version: int) -> frozenset[str]:
    if language == "english":
        return function_words().difference(_KEPT_IN_ENGLISH.split() if version > 1 else ())
    negations = [word for name, *words in packaged_lines("negations.txt") if name == language for word in words]
    return of_entries(library_words(language), version) - of_entries(negations, version)


def of_entries(entries: Iterable[str], version: int) -> frozenset[str]:
    """Split entries as text is, so `won't` stands for `will` and `not`. A Chinese word stays whole."""
    text = " ".join(entries)
    return frozenset(words_in(fold(text), segment=False) if version > 1 else first_rules.tokenize(text))


def of_file(text: str, version: int) -> frozenset[str]:
    """A # starts a comment line."""
    return of_entries((line for line in text.splitlines() if line.lstrip()[:1] != "#"), version)
