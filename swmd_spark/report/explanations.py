"""Explanations of one pair or one document. The report is made of them, and a notebook draws them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import as_batch, positions, types_of
from swmd_spark.documents.sampling import has_id
from swmd_spark.engine.base import Engine
from swmd_spark.report import diagrams
from swmd_spark.report.markup import render
from swmd_spark.search.distance import Distance
from swmd_spark.text.contents import as_text, contents_of
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.flows import optimal_flows

_WORDS_SHOWN = 40


@dataclass(frozen=True, eq=False)
class PairExplanation:
    """Why two documents are as close as they are.

    `flows` has `left_word`, `right_word`, `mass` and `cost`, by falling mass. Mass times cost sums to `distance`.
    `context_cost` is the part of that, and of each cost, that is the gap between the two whole texts.
    """

    distance: float
    flows: pd.DataFrame = field(repr=False)
    context_cost: float = 0.0

    def _repr_html_(self) -> str:
        return str(render("notebook.html", pair=self, document=None, diagrams=diagrams))


class ExplainedNeighbor(NamedTuple):
    """A training document near the one explained. A model stores its `words`, the heaviest first, and not its text."""

    id: Any
    label: Any
    vote: float  # its share, which is 0 past the model's k
    pair: PairExplanation
    words: list[str]
    text: str | None = None


@dataclass(frozen=True, eq=False)
class DocumentExplanation:
    """Why a document was given its label.

    A distance model gives `neighbors`. A sparse model gives `sentences` (`position`, `sentence`, `ratio`) and
    `contributions` (`word`, `count`, `contribution`, `against`), as `swmd explain` does. Both are for the
    `likeliest` class, which is the prediction unless that is a list. So are the `features` of a blend that was trained
    with some (`feature`, `value`, `contribution`, `against`).
    """

    text: str = field(repr=False)
    prediction: Any
    confidence: float
    calibrated: bool = field(default=True, kw_only=True)  # or else the model rests on descriptions of its classes
    neighbors: Sequence[ExplainedNeighbor] = field(default=(), repr=False)
    sentences: pd.DataFrame | None = field(default=None, repr=False)
    contributions: pd.DataFrame | None = field(default=None, repr=False)
    likeliest: Any = field(default=None, repr=False)
    features: pd.DataFrame | None = field(default=None, repr=False)

    def _repr_html_(self) -> str:
        return str(render("notebook.html", pair=None, document=self, diagrams=diagrams))


def explain_pairs(distance: Distance, left: Documents, right: Documents) -> list[PairExplanation]:
    """Explain the distance from each left document to the right one in the same row."""
    found = optimal_flows(distance.metric, left, right)
    words = distance.words
    sides = {f"{side}_word": [words[word] for word in getattr(found, f"{side}_word")] for side in ("left", "right")}
    table = pd.DataFrame(sides | {"mass": found.mass, "cost": found.cost})
    return [
        PairExplanation(
            float(flows["mass"] @ flows["cost"]),
            flows.reset_index(drop=True),
            float(found.context_cost[flows.index[0]]),
        )
        for _, flows in table.groupby(found.pair)
    ]


def heaviest_words(distance: Distance, documents: Documents) -> list[list[str]]:
    """Return the words with the most mass in each document, which stand in for a text that is not at hand."""
    bags = documents.bags(distance.metric.weights)
    words = distance.words
    spans = map(slice, bags.starts[:-1], bags.starts[1:])
    ranked = (bags.words[span][np.argsort(-bags.mass[span], kind="stable")] for span in spans)
    return [[words[word] for word in own[:_WORDS_SHOWN]] for own in ranked]


def training_documents(engine: Engine, vote: KNNClassifier, ids: Sequence[Any]) -> pa.Table:
    """Return some of a model's own documents, in the order listed."""
    rows = vote.corpus.rows(engine)
    wanted = pa.array(ids, rows.types["id"])
    table = rows.filter(lambda batch: has_id(batch, wanted)).collect()
    return table.take(positions(wanted, table["id"].combine_chunks()))


def _explain_neighbors(vote: KNNClassifier, query: Documents, stored: pa.Table) -> list[ExplainedNeighbor]:
    """Explain one query's nearest training documents, given in order as rows of `documents/`, with any `text`."""
    documents = Documents.from_table(stored)
    pairs = explain_pairs(vote.distance, query.take(np.zeros(len(stored), np.int64)), documents)
    distances = np.array([[pair.distance for pair in pairs]])
    labels = vote.calibrator.form.encode(stored["label"], vote.classes)
    shares = vote.calibrated_vote.neighbor_shares(distances, labels[None])[0].tolist()
    found = zip(stored.to_pylist(), shares, pairs, heaviest_words(vote.distance, documents), strict=True)
    return [
        ExplainedNeighbor(row["id"], row["label"], share, pair, own, row.get("text")) for row, share, pair, own in found
    ]


def explain_rows(
    engine: Engine, result: Classified, table: pa.Table, with_texts: Callable[[pa.Table], pa.Table] = lambda same: same
) -> list[DocumentExplanation]:
    """Explain a few of a result's rows. `with_texts` may add the `text` of training documents."""
    vote = result.model.vote
    batch = as_batch(table, types_of(table))
    answers = result.answer_function(engine)(batch).to_pylist()
    contents = contents_of(table["content"])
    reasons: list[dict[str, Any]] = [{} for _ in answers]
    if vote:
        ids = [[entry["neighbor_id"] for entry in own or ()] for own in table["neighbors"].to_pylist()]
        stored = with_texts(training_documents(engine, vote, [each for own in ids for each in own]))
        for at, (own, stop) in enumerate(zip(ids, accumulate(map(len, ids)), strict=True)):
            if own:
                query = Documents.from_table(table[at : at + 1])
                reasons[at]["neighbors"] = _explain_neighbors(vote, query, stored[stop - len(own) : stop])
    for found, content, answer, stage in zip(reasons, contents, answers, table["stage"].to_pylist(), strict=True):
        chosen = int(np.argmax(answer["probabilities"]))
        found["likeliest"] = result.model.classes[chosen].as_py()
        if linear := result.model.explainers.get(stage):
            found["sentences"] = pd.DataFrame(linear.sentences(content, chosen))
            found["contributions"] = pd.DataFrame(linear.contributions(content, chosen))
    if result.model.features and answers:
        likeliest = np.argmax([answer["probabilities"] for answer in answers], axis=1)
        owners, columns = result.model.features.contributions(batch, likeliest, result.model.classes)
        for at, found in enumerate(reasons):
            found["features"] = pa.table(columns).filter(owners == at).to_pandas()
    calibrated = result.model.calibrated
    return [
        DocumentExplanation(as_text(content), answer["prediction"], answer["confidence"], calibrated=calibrated, **own)
        for content, answer, own in zip(contents, answers, reasons, strict=True)
    ]
