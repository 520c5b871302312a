from dataclasses import replace

import pytest
import spacy
from spacy.training import Example

from swmd_spark.errors import InputError
from swmd_spark.text.lexicon import EVERY_WORD
from swmd_spark.training.sparse import parser

TEXT = "The old dog doesn't chase red cars"
HEADS = [2, 2, 5, 5, 5, 5, 7, 5]  # spaCy cuts "doesn't" in two
WORDS = ["the", "old", "dog", "does not", "chase", "red", "cars"]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """A real spaCy parser that has learned one sentence by heart."""
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("parser", config={"min_action_freq": 1})
    relations = ["ROOT" if head == at else "part" for at, head in enumerate(HEADS)]
    examples = [Example.from_dict(nlp.make_doc(TEXT), {"heads": HEADS, "deps": relations})]
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(30):
        nlp.update(examples, sgd=optimizer)
    folder = tmp_path_factory.mktemp("parser")
    nlp.to_disk(folder)
    return str(folder)


def spelt(phrases):
    return sorted(" ".join(phrases.words[begin:end]) for begin, end in phrases.spans if end > begin)


def test_constituents_are_words_and_their_subtrees(pipeline):
    first, nothing, wrapped = parser.parse([TEXT, "", TEXT.replace(" ", "\n ")], pipeline)
    assert spelt(first) == sorted([*WORDS, "the old dog", "red cars", " ".join(WORDS)])
    assert spelt(nothing) == []
    assert wrapped == first


@pytest.mark.parametrize(("version", "words"), [(2, "c# c t-shirt t shirt will not 2.5"), (1, "c t shirt won t 2 5")])
def test_a_word_that_spacy_cuts_is_the_word_of_the_bag(pipeline, version, words):
    (phrases,) = parser.parse(["(C#) T-shirt won’t 2.5"], pipeline, replace(EVERY_WORD, version=version))
    assert phrases.words == words.split()


def test_tokens_are_parsed_as_they_are(pipeline):
    (phrases,) = parser.parse([["The", "old", "dog", "does", "n't", "chase", "red", "cars"]], pipeline)
    assert {"The old dog", "n't", "red cars"} <= set(spelt(phrases))


def test_a_long_document_is_parsed_in_pieces(pipeline, monkeypatch):
    monkeypatch.setattr(parser, "PIECE_TOKENS", 8)
    once, thrice = parser.parse([TEXT, " ".join([TEXT] * 3)], pipeline)
    assert spelt(thrice) == sorted(spelt(once) * 3)


def test_a_missing_pipeline_and_one_without_a_parser_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"--parser no_such_pipeline is neither.*--tree-column"):
        parser.load_parser("no_such_pipeline")
    spacy.blank("en").to_disk(tmp_path)
    with pytest.raises(InputError, match="has no dependency parser"):
        parser.load_parser(str(tmp_path))
