import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.text.lexicon import Numbering, TextRules
from swmd_spark.text.words import english_stop_words, tokenize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Sun, MOON!", ["sun", "moon"]),
        ("l'été\u00a0à Zürich", ["l", "été", "à", "zürich"]),
        (unicodedata.normalize("NFD", "Café"), ["café"]),
        ("ﬁne Ｗｉｄｅ co\u00adoperate", ["fine", "wide", "cooperate"]),
        ("Преступление и наказание", ["преступление", "и", "наказание"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("new_york __init__ e404 🙂", ["new_york", "init", "e404"]),
    ],
)
def test_tokens(text, words):
    assert tokenize(text) == words


@given(st.text(st.characters(max_codepoint=127)))
def test_the_ascii_shortcut_gives_the_same_words(text):
    assert [*tokenize(text), "é"] == tokenize(f"{text} é")


def test_stop_words_apply_to_text_but_tokens_are_used_as_they_are():
    rules = TextRules(english_stop_words(), 10, True)
    assert rules.bag("The cat and the Cat") == (["cat"], [2])
    assert rules.bag(["The", "the", None, "", "Cat"]) == (["Cat", "The", "the"], [1, 1, 1])


def test_the_cap_keeps_the_most_frequent_of_the_known_words():
    numbering = Numbering(pa.array(["a", "b", "c"]), np.array([7, 8, 9], np.int32))
    words, counts = pa.array([["x"], ["a", "b", "c", "x"], [], ["a"]]), pa.array([[1], [1, 2, 3, 4], [], [5]])
    found = numbering.of(words, counts, 2)
    assert (found.words.to_pylist(), found.counts.to_pylist()) == ([[], [8, 9], [], [7]], [[], [2, 3], [], [5]])
    assert (found.coverage.tolist(), found.truncated.tolist()) == ([0, 0.6, 0, 1], [False, True, False, False])
