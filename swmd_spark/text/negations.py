"""Count the words that turn a statement round. One of them barely moves a distance."""

import functools

from swmd_spark.text import stop_words
from swmd_spark.text.contents import Content, as_text
from swmd_spark.text.words import tokenizer

# The tokenizer writes n't out, but knows no contraction that was typed without its apostrophe.
_ENGLISH = """
    no not never nor neither none nobody nothing nowhere without cannot unable
    aint arent cant couldnt didnt doesnt dont hadnt hasnt havent isnt mustnt shouldnt wasnt werent wont wouldnt
"""


@functools.cache
def _negations() -> frozenset[str]:
    """Those of every language, since a table may mix them. A false alarm only keeps a row."""
    others = (word for _, *words in stop_words.packaged_lines("negations.txt") for word in words)
    return stop_words.of_entries([*_ENGLISH.split(), *others], version=2)


def is_negation(word: str) -> bool:
    """Take a word in lower case."""
    return word in _negations() or word.endswith("n't")


def count_negations(content: Content) -> int:
    """Read the whole text, whatever stop words or vectors a distance has. `not-working` counts as `not working`."""
    return sum(map(_negations().__contains__, tokenizer(joined="both").split(as_text(content))))
