import unicodedata
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.text.contents import content_column
from swmd_spark.text.terms import SplitTexts, TermVocabulary

TEXTS = st.lists(st.none() | st.text("ab B1.-'\n,é\u0301ﬁ北京😀\u00a0", max_size=12), max_size=6)


def bags(contents, keep_case=False):
    terms, counts = SplitTexts.of(contents, keep_case).bags()
    return [dict(zip(*bag, strict=True)) for bag in zip(terms.to_pylist(), counts.to_pylist(), strict=True)]


def plainly(text):
    phrases = regex.split(r"[.,\n]", unicodedata.normalize("NFKC", text or "").lower())
    phrases = [regex.findall(r"[北京😀]|[^北京😀 '-]+", phrase) for phrase in phrases]
    return Counter(term for words in phrases for term in [*words, *map(" ".join, pairwise(words))])


@pytest.mark.parametrize(
    ("content", "terms"),
    [
        ("Can't pay. Pay!", {"can": 1, "t": 1, "pay": 2, "can t": 1, "t pay": 1}),
        ("北京ok", {"北": 1, "京": 1, "ok": 1, "北 京": 1, "京 ok": 1}),
        (["New", None, "york"], {"new": 1, "york": 1, "new york": 1}),
        ("?!", {}),
    ],
)
def test_the_terms_of_a_text_or_of_tokens(content, terms):
    assert bags(content_column([content])) == [terms]
    assert bags(content_column(["a", ["b"], content, None]))[2:] == [terms, {}]


@given(TEXTS, st.booleans())
def test_a_batch_is_split_as_regular_expressions_split_each_text(texts, keep_case):
    if keep_case:
        texts = [text and text.lower() for text in texts]
    assert bags(pa.array(["sliced off", *texts], pa.string())[1:], keep_case) == list(map(plainly, texts))


@given(TEXTS, TEXTS)
def test_every_term_is_counted_as_known_or_unknown(training, texts):
    terms = sorted({term for text in training for term in plainly(text)})
    counts = TermVocabulary(pa.array(terms, pa.string())).count(SplitTexts.of(pa.array(texts, pa.string()), False))
    for row, text in enumerate(texts):
        expected = plainly(text)
        assert counts.known.toarray()[row].tolist() == [expected[term] for term in terms]
        unknown = Counter(" " in term for term in expected.elements() if term not in terms)
        assert (counts.unknown_words[row], counts.unknown_pairs[row]) == (unknown[False], unknown[True])
