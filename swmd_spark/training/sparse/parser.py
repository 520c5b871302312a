"""Find constituents with spaCy's parser: each word alone, and each word with all that depends on it."""

import functools
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.text.lexicon import EVERY_WORD, TextRules
from swmd_spark.text.spelling import inside_words
from swmd_spark.training.sparse.phrases import Phrases

# The parser's memory grows with the text that it holds at once, so longer documents are parsed in pieces.
PIECE_TOKENS = 5000
BATCH_PIECES = 16
_UNUSED = ("attribute_ruler", "lemmatizer", "morphologizer", "ner", "senter", "tagger")


@functools.cache
def load_parser(name: str) -> Any:
    """Load a spaCy pipeline, once for each process."""
    parser_option = option_name("parser")
    trees_option = option_name("tree_column")
    try:
        import spacy
    except ImportError:
        raise InputError(
            f"{option_name('groups')} parse needs trees. Give {trees_option}, or install the parser with the extra "
            "'parse' and a pipeline: pip install \".[parse]\" && python -m spacy download en_core_web_sm"
        ) from None
    try:
        pipeline = spacy.load(name, exclude=_UNUSED)
    except OSError:
        raise InputError(
            f"{parser_option} {name} is neither an installed spaCy pipeline nor a folder that holds one. "
            f"Install it on every machine (python -m spacy download NAME), or give {trees_option}."
        ) from None
    if "parser" not in pipeline.pipe_names:
        raise InputError(
            f"{parser_option} {name} has no dependency parser. Choose a pipeline that has, or give {trees_option}."
        )
    return pipeline


def parse(contents: Sequence[str | Sequence[str]], name: str, rules: TextRules = EVERY_WORD) -> list[Phrases]:
    """Return the constituents of each text, or list of tokens."""
    pipeline = load_parser(name)
    from spacy.tokens import Doc

    def pieces(content: str | Sequence[str]) -> list[Any]:
        if isinstance(content, str):
            document = pipeline.tokenizer(" ".join(content.split()))
        else:
            document = Doc(pipeline.vocab, words=list(content))
        return [document[at : at + PIECE_TOKENS].as_doc() for at in range(0, len(document), PIECE_TOKENS)]

    numbered = ((piece, number) for number, content in enumerate(contents) for piece in pieces(content))
    found = [Phrases([], []) for _ in contents]
    for piece, number in pipeline.pipe(numbered, as_tuples=True, batch_size=BATCH_PIECES):
        leaves = _leaves(piece, rules) if isinstance(contents[number], str) else [[token.text] for token in piece]
        _add_subtrees(found[number], piece, leaves)
    return found


def _leaves(piece: Any, rules: TextRules) -> list[list[str]]:
    """Give each of spaCy's tokens our words. A word that spaCy cuts, as in `do|n't`, goes to its first part."""
    text = piece.text
    joined = inside_words(text) if rules.version > 1 else ()
    cuts = [token.idx for token in piece] + [len(text)]
    for at in range(len(cuts) - 2, 0, -1):
        if cuts[at] in joined or text[cuts[at] - 1 : cuts[at] + 1].isalnum():
            cuts[at] = cuts[at + 1]
    return [rules.split(text[begin:end]) for begin, end in pairwise(cuts)]


def _add_subtrees(phrases: Phrases, piece: Any, leaves: list[list[str]]) -> None:
    edges = list(accumulate(map(len, leaves), initial=len(phrases.words)))
    phrases.words.extend(word for leaf in leaves for word in leaf)
    for token in piece:
        own = (edges[token.i], edges[token.i + 1])
        subtree = (edges[token.left_edge.i], edges[token.right_edge.i + 1])
        phrases.spans.extend([own] if subtree == own else [own, subtree])
