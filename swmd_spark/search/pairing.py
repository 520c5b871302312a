"""Prepare listed pairs under a distance, however they were given."""

from typing import NamedTuple

from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts
from swmd_spark.engine.base import Engine
from swmd_spark.search.corpus import Prepared
from swmd_spark.search.distance import Distance
from swmd_spark.search.pair_tables import PairTable, join_texts
from swmd_spark.search.pairs import Pairs, resolve_pairs


class PreparedPairs(NamedTuple):
    distance: Distance  # with their words
    pairs: Pairs
    texts: list[Prepared]  # all that were read
    input_counts: list[RowCounts]  # that of the pairs is last


def prepare_pairs(
    engine: Engine, distance: Distance, table: PairTable, documents: Input | None, *more: str
) -> PreparedPairs:
    """Pairs of ids need `documents`. Each side of a pair also gets the `more` columns of its document."""
    sources = [documents] if documents else []
    if table.has_texts:
        sources += table.sides(engine)
    distance, texts = distance.prepare(engine, sources, keep=more)
    if table.has_texts:
        pairs, row_counts = join_texts(engine, table, texts[-2].source, texts[-1].source, *more)
    else:
        pairs, row_counts = resolve_pairs(engine, table.rows, texts[0].source, *more)
    row_counts = row_counts.with_findings(texts[0].row_counts.findings)
    return PreparedPairs(distance, pairs, texts, [texts[0].row_counts, row_counts] if documents else [row_counts])
