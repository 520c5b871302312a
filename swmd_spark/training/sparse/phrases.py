"""Find a document's sentences and constituents, as spans of its words."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import sentencex

from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.settings.limits import DEEPEST_TREE, LONGEST_TEXT, MOST_PHRASE_WORDS
from swmd_spark.text.lexicon import EVERY_WORD, TextRules

_TREE_PART = re.compile(r"[()]|[^()\s]+", re.ASCII)


class Phrases(NamedTuple):
    """Phrase i is `words[begin:end]` for `begin, end = spans[i]`. Phrases may nest."""

    words: list[str]
    spans: list[tuple[int, int]]


@dataclass
class _Node:
    begin: int
    labelled: bool = False
    children: int = 0


def sentences(content: str | Sequence[str], language: str, rules: TextRules = EVERY_WORD) -> Phrases:
    """Split text or tokens with sentencex, which knows each language's abbreviations, quotations and paragraphs."""
    if not isinstance(content, str):
        return _token_sentences(content, language)
    words: list[str] = []
    edges = [0]
    for sentence in sentencex.segment(language, content):
        words += rules.split(sentence)
        edges.append(len(words))
    return Phrases(words, list(pairwise(edges)))


def sentence_parts(content: str | Sequence[str | None] | None, language: str) -> list[str] | list[list[str]]:
    """Return the sentences themselves, in the content's own form: as texts, or as lists of tokens."""
    if isinstance(content, str):
        return [sentence for part in sentencex.segment(language, content) if (sentence := part.strip())]
    tokens, spans = _token_sentences(list(filter(None, content or ())), language)
    return [tokens[begin:end] for begin, end in spans if begin < end]


def _token_sentences(tokens: Sequence[str], language: str) -> Phrases:
    """Split the user's own tokens into sentences, by the punctuation among them."""
    offsets = list(accumulate((len(token) + 1 for token in tokens[:-1]), initial=0))
    ends = accumulate(map(len, sentencex.segment(language, " ".join(tokens))))
    edges = [0, *(bisect_left(offsets, end) for end in ends)]
    return Phrases(list(tokens), list(pairwise(edges)))


def constituents(tree: str, row: object, rules: TextRules = EVERY_WORD, *, are_tokens: bool = False) -> Phrases:
    """Read bracketed trees such as `(S (NP the dog) (VP barks))`, one after another. `row` names them in errors.

    Every node is a phrase, and its label is ignored. Leaves are split as text is, unless they `are_tokens`.
    """
    try:
        return _read_trees(tree, (lambda leaf: [leaf]) if are_tokens else rules.split)
    except ValueError as error:
        raise InputError(
            f"The tree of row {row!r} is malformed: {error}. {option_name('tree_column')} takes bracketed trees "
            "such as (S (NP the dog) (VP barks)). Mend the row, or leave it out."
        ) from None


def _read_trees(tree: str, split: Callable[[str], list[str]]) -> Phrases:
    phrases = Phrases([], [])
    open_nodes: list[_Node] = []
    previous = ""
    for part in _parts(tree):
        if part == "(":
            open_nodes.append(_Node(len(phrases.words)))
            if len(open_nodes) > DEEPEST_TREE:
                raise ValueError(f"it is more than {DEEPEST_TREE:,} levels deep, which is the limit")
        elif not open_nodes:
            raise ValueError("a ')' closes nothing" if part == ")" else f"{part[:40]!r} is outside the brackets")
        elif part == ")":
            _close(open_nodes, phrases)
        elif open_nodes[-1].labelled or open_nodes[-1].children:
            _add_leaf(phrases.words, previous, part, split)
            previous = part
            open_nodes[-1].children += 1
        else:
            open_nodes[-1].labelled = True
    if open_nodes:
        raise ValueError("a '(' is never closed")
    if not phrases.spans:
        raise ValueError("it is empty")
    if sum(end - begin for begin, end in phrases.spans) > MOST_PHRASE_WORDS:
        raise ValueError(f"its nodes span more than {MOST_PHRASE_WORDS:,} words in all, which is the limit")
    return phrases


def _add_leaf(words: list[str], previous: str, leaf: str, split: Callable[[str], list[str]]) -> None:
    """Treebanks cut `won't` into `wo` and `n't`, so the second leaf says what the first is."""
    own = split(leaf)
    if leaf == "n't" and own == ["not"] and previous.isalpha():
        joined = split(previous + leaf)
        if len(joined) == 2:
            words[-1] = joined[0]
    words.extend(own)


def _parts(tree: str) -> list[str]:
    if len(tree) > LONGEST_TEXT:
        raise ValueError(f"it has more than {LONGEST_TEXT:,} characters, which is the limit")
    return _TREE_PART.findall(tree)


def _close(open_nodes: list[_Node], phrases: Phrases) -> None:
    node = open_nodes.pop()
    if not node.children:
        raise ValueError("a node has a label and no word, or is empty")
    if node.labelled or node.children > 1:  # treebanks wrap each tree in a bare pair of brackets
        phrases.spans.append((node.begin, len(phrases.words)))
    if open_nodes:
        open_nodes[-1].children += 1
