import pytest

from swmd_spark.errors import InputError
from swmd_spark.text.words import tokenize
from swmd_spark.training.sparse.phrases import constituents, sentences


def spelt(phrases):
    return [" ".join(phrases.words[begin:end]) for begin, end in phrases.spans if end > begin]


def test_abbreviations_numbers_and_wrapped_lines_do_not_end_a_sentence():
    text = "Dr. Smith paid $3.50 for\nit. Was it good? Yes!\n\nA heading\n\nThe end"
    assert spelt(sentences(text, "en")) == ["dr smith paid 3.50 for it", "was it good", "yes", "a heading", "the end"]


def test_sentences_of_other_scripts():
    assert spelt(sentences("你好。再见。", "zh")) == ["你 你好 好", "再 再见 见"]


def test_tokens_are_split_into_sentences_and_kept_as_they_are():
    tokens = ["Café", "in", "New York", ".", "It", "shut", "!"]
    assert spelt(sentences(tokens, "en")) == ["Café in New York .", "It shut !"]


def test_every_node_is_a_constituent_and_labels_are_ignored():
    expected = ["the", "dog", "the dog", "barks", "barks", "the dog barks"]
    assert spelt(constituents("(S (NP (DT The) (NN dog)) (VP (VBZ barks)) (. .))", 7)) == expected
    assert spelt(constituents("( (4 (2 (2 The) (0 dog))\n (1 (3 barks)) (2 .)) )", 7)) == expected


def test_a_treebanks_contractions_are_the_words_of_the_text():
    tree = "(S (N I) (V (M wo) (R n't)) (N It) (V does) (R n't) (N we) (V 're))"
    assert (
        constituents(tree, 7).words == tokenize("I won't. It doesn't, we're") == tokenize("I wo n't It does n't we 're")
    )


def test_a_document_may_have_several_trees():
    assert spelt(constituents("(S a b) (S c)", 7)) == ["a b", "c"]


@pytest.mark.parametrize(
    ("tree", "flaw"),
    [
        ("(S (NP a)", "never closed"),
        ("(S a))", "closes nothing"),
        ("just text", "'just' is outside"),
        ("(S (NP) a)", "no word"),
        ("()", "empty"),
        (" ", "empty"),
    ],
)
def test_a_malformed_tree_is_described(tree, flaw):
    with pytest.raises(InputError, match=f"The tree of row 7 is malformed: .*{flaw}"):
        constituents(tree, 7)
