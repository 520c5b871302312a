"""Find the blocks of words that many unlike texts start or end with, such as a legal footer."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import I64
from swmd_spark.columns import LONG, TEXT, TEXTS, Batch, Columns, as_mask
from swmd_spark.dedup.courtesy import without_courtesy
from swmd_spark.dedup.hashing import HashedWords
from swmd_spark.dedup.normalize import Text
from swmd_spark.engine.rows import Rows

SHORTEST_BLOCK = 12  # words. Anything shorter may be a statement, as "This item is refurbished" is.
FEWEST_TEXTS = 10
_FEWEST_WORDS_LEFT = 3
_MOST_SAMPLED = 200
_AGREEING_SHARE = 0.75  # of the texts with one edge, which must have a word for it to be in their block

Block = tuple[str, ...]


class Body(NamedTuple):
    """A text without its blocks. An empty block stands for none."""

    header: Block
    text: Text
    footer: Block


class Boilerplate(NamedTuple):
    """Blocks, by their edge: the SHORTEST_BLOCK words at the very start or end of a text."""

    headers: dict[Block, Block]
    footers: dict[Block, Block]

    def body(self, text: Text) -> Body:
        """Take a text that has no greeting or sign-off. Those that stood inside the blocks go too."""
        words = tuple(text.words)
        room = len(words) - _FEWEST_WORDS_LEFT
        footer = self.footers.get(words[-SHORTEST_BLOCK:], ())
        if len(footer) > room or words[len(words) - len(footer) :] != footer:
            footer = ()
        header = self.headers.get(words[:SHORTEST_BLOCK], ())
        if len(header) + len(footer) > room or words[: len(header)] != header:
            header = ()
        if header or footer:
            text = without_courtesy(text.part(len(header), len(words) - len(footer)))
        return Body(header, text, footer)

    def may_be_in(self, words: str) -> bool:
        """Tell quickly whether some words, joined by spaces, have the edge of a block."""
        if self.headers and tuple(words.split(" ", SHORTEST_BLOCK)[:SHORTEST_BLOCK]) in self.headers:
            return True
        return bool(self.footers) and tuple(words.rsplit(" ", SHORTEST_BLOCK)[-SHORTEST_BLOCK:]) in self.footers


def find_boilerplate(texts: Rows, parts: int) -> Boilerplate:
    """Take distinct texts, with their `number` and their `words` joined by spaces."""
    types = {"edge": LONG, "is_footer": pa.bool_(), "number": LONG, "words": TEXT}
    edges = texts.select("number", "words").map(_edges, types)
    common = edges.totals(["edge"], least=FEWEST_TEXTS)["edge"].combine_chunks()
    found = Boilerplate({}, {})
    if not len(common):
        return found
    sharing = edges.filter(lambda batch: as_mask(pc.is_in(batch["edge"], common)))
    for row in sharing.group("edge", parts, _blocks, {"is_footer": pa.bool_(), "block": TEXTS}).collect().to_pylist():
        block = tuple(row["block"])
        if row["is_footer"]:
            found.footers[block[-SHORTEST_BLOCK:]] = block
        else:
            found.headers[block[:SHORTEST_BLOCK]] = block
    return found


def _edges(batch: Batch) -> Iterator[Columns]:
    lengths = np.asarray(pc.count_substring(batch["words"], " ")) + 1
    batch = batch.filter(lengths >= SHORTEST_BLOCK + _FEWEST_WORDS_LEFT)
    hashed = HashedWords.of(batch["words"])
    for is_footer, firsts in ((False, hashed.starts[:-1]), (True, hashed.starts[1:] - SHORTEST_BLOCK)):
        yield {
            "edge": hashed.runs(firsts, SHORTEST_BLOCK) ^ is_footer,
            "is_footer": np.full(len(batch), is_footer),
            "number": batch["number"],
            "words": batch["words"],
        }


def _blocks(_: int, batch: Batch) -> Iterator[Columns]:
    edges = np.asarray(batch["edge"])
    order = np.lexsort((np.asarray(batch["number"]), edges))
    for rows in np.split(order, np.flatnonzero(np.diff(edges[order])) + 1):
        is_footer = batch["is_footer"][rows[0]].as_py()
        direction = -1 if is_footer else 1
        sample = [words.split(" ")[::direction] for words in batch["words"].take(_spread(rows)).to_pylist()]
        block = _common_start(sample)
        if len(block) >= SHORTEST_BLOCK and _are_unlike([words[len(block) :] for words in sample]):
            yield {"is_footer": [is_footer], "block": [block[::direction]]}


def _spread(rows: I64) -> I64:
    return rows[:: 1 + len(rows) // _MOST_SAMPLED]


def _common_start(texts: list[list[str]]) -> list[str]:
    """Return the words that most of the texts start with."""
    needed = max(FEWEST_TEXTS, _AGREEING_SHARE * len(texts))
    block: list[str] = []
    while texts := [words for words in texts if len(words) > len(block)]:
        word, count = Counter(words[len(block)] for words in texts).most_common(1)[0]
        if count < needed:
            break
        texts = [words for words in texts if words[len(block)] == word]
        block.append(word)
    return block


def _are_unlike(rests: list[list[str]]) -> bool:
    """Tell whether texts say different things beside their block. If not, the block is their message."""
    unlike = 0
    for one, other in pairwise(map(set, rests)):
        fewest = min(len(one), len(other))
        unlike += fewest >= _FEWEST_WORDS_LEFT and len(one & other) < 0.5 * len(one | other)
    return 2 * unlike >= len(rests)
