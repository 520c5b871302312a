"""What a search of an `Index` returns."""

from typing import Any, NamedTuple

from swmd_spark.search.neighbors import NEIGHBOR_METADATA
from swmd_spark.search.passages.ranking import DOCUMENT_METADATA


class Neighbor(NamedTuple):
    id: Any
    distance: float
    label: Any  # or None
    columns: dict[str, Any]  # that the index keeps


class Flow(NamedTuple):
    query_word: str
    document_word: str | None  # None for the mass that found no word
    mass: float
    similarity: float


class Hit(NamedTuple):
    id: Any
    score: float
    passage_start: int  # in characters
    passage_end: int
    label: Any  # or None
    columns: dict[str, Any]  # that the index keeps
    flows: list[Flow] | None  # these two explain the score, on request
    context_score: float | None


def as_neighbor(entry: dict[str, Any]) -> Neighbor:
    return Neighbor(
        entry["neighbor_id"], entry["distance"], entry["neighbor_label"], entry.get(NEIGHBOR_METADATA) or {}
    )


def as_hit(row: dict[str, Any]) -> Hit:
    return Hit(
        id=row["document_id"],
        score=row["score"],
        passage_start=row["passage_start"],
        passage_end=row["passage_end"],
        label=row["document_label"],
        columns=row.get(DOCUMENT_METADATA) or {},
        flows=[Flow(**flow) for flow in row["flows"]] if "flows" in row else None,
        context_score=row.get("context_score"),
    )
