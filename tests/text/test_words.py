import pickle
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swmd_spark.text import first_rules, spelling, stop_words
from swmd_spark.text.lexicon import EVERY_WORD, TextRules
from swmd_spark.text.numbering import Numbering
from swmd_spark.text.words import tokenize, tokenizer

ENGLISH = TextRules(stop_words.of_language("english", 2), 10, True)
PIECES = [*"aB5 -.,:/&'`_+#(\n", "n't", "wo", "'s", "it", " n't"]
AWKWARD = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Sun, MOON!", "sun moon"),
        ("l'été\u00a0à Zürich, qu’il", "l été à zürich qu il"),
        (unicodedata.normalize("NFD", "Café"), "café"),
        ("ﬁne Ｗｉｄｅ co\u00adoperate Ｃ＋＋ CO₂", "fine wide cooperate c++ co2"),
        ("Преступление и наказание", "преступление и наказание"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("new_york __init__ e404", "new_york init e404"),
        ("won't CAN'T shan't isn't shouldn't've", "will not can not shall not is not should not have"),
        ("I'm we'll they'd it's let's Ann's dogs' 'd'", "i am we will they would it is let us ann s dogs d"),
        ("2.5, 1,000. -5 −5 .5 3:30 1/2 1e-3 5.Then a,b 1, 2", "2.5 1,000 -5 -5 .5 3:30 1/2 1e-3 5.then a b 1 2"),
        ("T-shirt t‑shirt C++, C#. .NET AT&T U.S. o’clock", "t-shirt t-shirt c++ c# .net at&t u.s o'clock"),
        ("so--then so—then so...then a+b #tag - x", "so then so then so then a b tag x"),
        ("lunch😍😍 ❤️ 👍🏽 👨‍👩‍👧 🇫🇷🇩🇪 1️⃣", "lunch 😍 😍 ❤ 👍🏽 👨‍👩‍👧 🇫🇷 🇩🇪 1"),
        ("İnek I\u0307NEK ΟΔΟΣ", "inek inek οδος"),
        ("Team™ ©Ann №5 20℃ 10² 2½ nº so…", "team ann 5 20 10 ² 2 ½ nº so"),
        ("我爱iPhone6，1，2。猫", "我 我爱 爱 iphone6 1 2 猫"),
        ("ｺｰﾋｰを ง่าย", "コ コー ー ーヒ ヒ ヒー ー ーを を ง่ ง่า า าย ย"),
        ("한국어 문장", "한국어 문장"),
    ],
)
def test_words(text, words):
    assert tokenize(text) == words.split()


@pytest.mark.parametrize("apostrophe", spelling.APOSTROPHES)
def test_every_apostrophe_makes_a_contraction(apostrophe):
    assert tokenize(f"won{apostrophe}t") == ["will", "not"]


def test_the_first_rules_are_as_they_were():
    text = "Won't 2.5 T-shirt C++ new_york 😍 İnek team™ 你好。"
    words = ["won", "t", "2", "5", "t", "shirt", "c", "new_york", "i\u0307nek", "teamtm", "你好"]
    assert TextRules(frozenset(), 9, version=1).split(text) == words
    assert {"no", "not", "why", "don", "t"} < stop_words.of_language("english", 1)


@given(st.text(st.characters(max_codepoint=127)))
def test_the_first_rules_ascii_shortcut_gives_the_same_words(text):
    assert [*first_rules.tokenize(text), "é"] == first_rules.tokenize(f"{text} é")


@settings(max_examples=500)
@given(AWKWARD, st.booleans(), st.sampled_from(["whole", "likely", "both"]))
def test_the_shortcuts_give_the_same_words(text, keep_case, joined):
    split = tokenizer(keep_case, joined).split
    assert [*split(text), "é"] == split(f"{text} é")
    assert tokenize(text) == spelling.words_in(spelling.fold(text.replace(" n't", "n't")))


@given(st.text())
def test_composition_does_not_matter_and_no_word_is_blank(text):
    assert tokenize(unicodedata.normalize("NFD", text)) == tokenize(unicodedata.normalize("NFC", text))
    assert all(word.strip() for word in EVERY_WORD.split(text))


def test_no_symbol_becomes_letters_or_joins_a_word():
    symbols = [each for each in map(chr, range(0x80, 0x20000)) if unicodedata.category(each) in ("So", "Sc", "No")]
    changing = [each for each in symbols if unicodedata.decomposition(each) and not "₀" <= each <= "₉"]
    assert len(changing) > 1000
    for symbol in changing:
        assert [word for word in tokenize(f"team{symbol}") if word.isascii()] == ["team"], symbol


def test_what_a_joined_form_gives():
    text = "2.5-litre C++ good/bad.So"
    assert replace(ENGLISH, joined="likely").split(text) == ["2.5-litre", "c++", "good", "bad", "so"]
    assert EVERY_WORD.split("2.5-litre C++") == ["2.5-litre", "2.5", "litre", "c++", "c"]
    assert replace(EVERY_WORD, stop_words=frozenset({"t-shirt"})).bag("T-shirt tie") == (["tie"], [1])
    assert ENGLISH.fall_backs(["state-of-the-art", "2.5-litre", "c++-like", "👍🏽", "sun"], {"c++"}) == {
        "state-of-the-art": ["state", "art"],
        "2.5-litre": ["2", "5", "litre"],
        "2.5": ["2", "5"],
        "c++-like": ["c++", "like"],
        "👍🏽": ["👍"],
    }


def test_stop_words_apply_to_text_but_tokens_are_used_as_they_are():
    assert ENGLISH.bag("The cat and the Cat") == (["cat"], [2])
    assert ENGLISH.bag(["The", "the", None, "", "Cat"]) == (["Cat", "The", "the"], [1, 1, 1])
    assert ENGLISH.bag("Do it, do!") == (["do", "it"], [2, 1])
    assert replace(ENGLISH, keep_case=True).bag("Do it") == (["Do", "it"], [1, 1])
    assert ENGLISH.bag("Why not? It isn't, without you") == (["not", "why", "without"], [2, 1, 1])


def test_case_may_be_kept_and_stop_words_go_in_any_case():
    rules = replace(ENGLISH, keep_case=True)
    assert rules.bag("The Apple Won't eat AN apple, Émile") == (["Apple", "apple", "eat", "not", "Émile"], [1] * 5)
    assert TextRules.read(rules.stored()) == pickle.loads(pickle.dumps(rules)) == rules


def test_a_stop_files_entries_are_split_as_text_is():
    assert stop_words.of_file("# won\nWon’t\nT-shirt 我们", 2) == {"will", "not", "t-shirt", "我们"}


def test_every_languages_list_opens_and_keeps_its_negations():
    lists = {name: stop_words.of_language(name, 2) for name in stop_words.languages().values()}
    assert min(map(len, lists.values())) > 30
    for name, dropped, kept in [("german", "und", "nicht"), ("french", "les", "pas"), ("chinese", "的", "不")]:
        assert dropped in lists[name]
        assert kept not in lists[name]


def test_the_cap_keeps_the_most_frequent_of_the_known_words():
    numbering = Numbering.make({"a": 7, "b": 8, "c": 9}, {})
    words, counts = pa.array([["x"], ["a", "b", "c", "x"], [], ["a"]]), pa.array([[1], [1, 2, 3, 4], [], [5]])
    found = numbering.of(words, counts, np.ones(4, bool), 2)
    assert (found.words.to_pylist(), found.counts.to_pylist()) == ([[], [8, 9], [], [7]], [[], [2, 3], [], [5]])
    assert (found.coverage.tolist(), found.truncated.tolist()) == ([0, 0.6, 0, 1], [False, True, False, False])


@given(
    st.lists(st.tuples(st.lists(st.sampled_from(["a", "c", "x", "a-c", "c-a", "b-x", "b-b", "y-z"])), st.booleans()))
)
def test_falling_back_is_writing_the_parts_out(rows):
    numbers, parts = {"c": 0, "a": 1, "b": 2, "a-c": 3}, {"c-a": ["c", "a"], "b-x": ["b", "x"], "b-b": ["b", "b"]}
    bags = [EVERY_WORD.bag(words) for words, _ in rows]
    columns = (pa.array([bag[at] for bag in bags], pa.list_(kind)) for at, kind in enumerate([pa.string(), pa.int32()]))
    found = Numbering.make(numbers, parts | {"y-z": []}).of(*columns, np.array([row[1] for row in rows], bool), 9)
    for (words, is_text), *bag in zip(rows, found.words.to_pylist(), found.counts.to_pylist(), strict=True):
        written = Counter(part for word in words for part in (parts.get(word, [word]) if is_text else [word]))
        known = sorted(written.keys() & numbers)
        assert bag == [[numbers[word] for word in known], [written[word] for word in known]]


def test_a_terminals_colour_codes_are_dropped():
    assert tokenize("\x1b[1;31mdisk\x1b[0m full: \x1b[32mcafé\x1b[m") == ["disk", "full", "café"]


@settings(max_examples=500)
@given(st.text("aZ09 -./&'_,:+#(", max_size=12))
def test_ascii_is_split_as_any_other_text_is(text):
    assert spelling.words_in(f"{text} é")[:-1] == spelling.words_in(text)
