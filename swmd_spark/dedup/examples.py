"""A few pairs of texts, to show what a run did."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from swmd_spark.dedup.clusters import Names, with_texts
from swmd_spark.dedup.pairs import CLOSE_TYPES, count
from swmd_spark.dedup.texts import Texts
from swmd_spark.dedup.thresholds import Level
from swmd_spark.documents.sampling import at_random
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows

_REVIEW_EXAMPLES = 100
_DROP_EXAMPLES = 20
_LEVEL_EXAMPLES = 4


class PairExample(NamedTuple):
    distance: float
    id: Any
    text: str
    other_id: Any
    other_in: str
    other_text: str
    is_bag: bool  # whether the other text only lists the words of an index's document
    match: str | None


class Choice(NamedTuple):
    """What a threshold would do."""

    max_distance: float
    dropped: int
    examples: list[PairExample]  # that a step lower would keep


class PairExamples(NamedTuple):
    to_review: list[PairExample]  # the closest
    dropped: list[PairExample]  # at random, among those that are not exact repeats
    choices: list[Choice]


def choose_examples(
    engine: Engine, review: Rows, drops: Rows, levels: Sequence[Level], texts: Texts, names: Names
) -> PairExamples:
    sections = [
        review.select(*CLOSE_TYPES).first(_REVIEW_EXAMPLES, ["distance", "number", "other"]).to_pylist(),
        at_random(drops, _DROP_EXAMPLES, 0, ["number"]).to_pylist(),
    ]
    for level in levels:
        step = 1 + (len(level.added) - 1) // _LEVEL_EXAMPLES
        sections.append([each._asdict() for each in level.added[:: max(1, step)]])

    listed = pa.Table.from_pylist([pair for pairs in sections for pair in pairs], pa.schema(CLOSE_TYPES))
    named = names.of_both(engine.table(listed))
    details = {(row["number"], row["other"]): row for row in with_texts(named, texts.rows).collect().to_pylist()}

    def example(pair: dict[str, Any]) -> PairExample:
        known = {"match": None} | details[pair["number"], pair["other"]] | pair
        return PairExample(*(known[name] for name in PairExample._fields))

    to_review, dropped, *added = (list(map(example, pairs)) for pairs in sections)
    repeats = count(texts.repeats)  # which are dropped at every level
    choices = [
        Choice(level.max_distance, repeats + level.dropped, own) for level, own in zip(levels, added, strict=True)
    ]
    return PairExamples(to_review, dropped, choices)
