"""The classifier in which the nearest training documents vote."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.classifier import (
    Featurized,
    ScoreFunction,
    Scores,
    SearchReport,
    StandaloneClassifier,
    slices,
)
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.columns import DOUBLE, Batch, Columns, columns_of, positions
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.labels import class_sizes, voters
from swmd_spark.documents.metadata import metadata_column
from swmd_spark.documents.sampling import at_random
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.engine.base import Engine, Held
from swmd_spark.engine.rows import Rows
from swmd_spark.kernels import warming
from swmd_spark.search.context import TUNED_EMBEDDING, lengths_under
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.neighbors import neighbor_columns, neighbor_types, search, with_metadata
from swmd_spark.search.pairs import Pairs, side_of
from swmd_spark.settings.distance import CentroidSearch, SearchSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.vector_source import Placing
from swmd_spark.training.calibration import NEAREST, Calibrator, remoteness
from swmd_spark.training.ensemble import VOTE
from swmd_spark.training.scores import among
from swmd_spark.training.voting import Vote

_LEFT_OUT_ROWS = 100


def search_settings(k: int, shortlist: int | None) -> SearchSettings:
    return CentroidSearch(k=k, centroids=max(k, shortlist)) if shortlist else SearchSettings(k=k)


class CalibratedVote(NamedTuple):
    """Takes rows of ascending distances, and the targets of each neighbour. It is small enough to go into a task."""

    vote: Vote
    calibrator: Calibrator
    classes: pa.Array

    def probabilities(self, distances: F64, labels: Targets) -> F64:
        shares = self.vote.probabilities(distances, labels, len(self.classes))
        return self.calibrator.calibrated(shares, remoteness(distances))

    def neighbor_shares(self, distances: F64, labels: Targets) -> F64:
        """Return each neighbour's share in the probability of its class, or of each of its classes."""
        if self.calibrator.form.multilabel:  # whose probabilities calibration does not move
            return self.vote.shares(distances)
        shares = self.vote.probabilities(distances, labels, len(self.classes))
        factors = self.probabilities(distances, labels) / np.where(shares > 0, shares, 1)
        return self.vote.shares(distances) * np.take_along_axis(factors, labels, axis=1)


@dataclass(frozen=True, eq=False)
class KNNClassifier(StandaloneClassifier):
    """Its outlier score is the distance to the nearest document × the length of the projected embedding."""

    name = VOTE
    scored_columns = ("neighbors", "embedding", TUNED_EMBEDDING)

    distance: Distance
    vote: Vote
    classes: pa.Array
    corpus: Corpus
    calibrator: Calibrator
    novelty_scorer: NoveltyScorer = field(default_factory=NoveltyScorer)
    acceptance: AcceptancePolicy = field(default_factory=AcceptancePolicy)
    shortlist: int | None = None  # of documents that are solved, the nearest by centroid; None is exact search

    @classmethod
    def of(cls, distance: Distance, stored: Mapping[str, Any], classes: pa.Array, corpus: Corpus) -> Self:
        """Take what a model or an index has `stored`. An index that was built without a model has nothing."""
        calibration = stored.get("trust") or {}
        calibrator = Calibrator.read(calibration)
        acceptance = AcceptancePolicy.read(calibration)
        form = LabelForm.of_column(corpus.types["label"])
        if calibrator.form != form:  # an index's labels need not have the form of its model's
            calibrator = Calibrator.identity(form)
            acceptance = AcceptancePolicy()
        vote = Vote(**stored.get("vote", {}))
        novelty_scorer = NoveltyScorer.read(calibration)
        return cls(distance, vote, classes, corpus, calibrator, novelty_scorer, acceptance, stored.get("shortlist"))

    @property
    def rules(self) -> TextRules:
        return self.distance.lexicon.rules

    @property
    def calibrated_vote(self) -> CalibratedVote:
        return CalibratedVote(self.vote, self.calibrator, self.classes)

    @property
    def _embedding_column(self) -> str:
        """A tuned encoder leaves `embedding` to the frozen one, which a blend needs too."""
        context = self.distance.context
        return TUNED_EMBEDDING if context and context.embedder.own_files else "embedding"

    def with_k(self, k: int) -> Self:
        """Let so many neighbours vote. What was measured under another k no longer holds."""
        vote = replace(self.vote, k=k)
        return replace(self, vote=vote, calibrator=self.calibrator.reset(), acceptance=AcceptancePolicy())

    def measured(self, engine: Engine) -> Self:
        """If no held-out row has shown how far ordinary texts are, leave out some of the documents, one at a time."""
        if self.novelty_scorer.fitted:
            return self
        sample = Corpus.of(at_random(self.corpus.rows(engine), _LEFT_OUT_ROWS, 0), labelled=False)
        wanted = SearchSettings(k=1, exclude_self=True)
        found = search(engine, self.distance.shared_metric(engine), sample, self.corpus, wanted)
        distances, _ = voters(found.rows.select("neighbors").collect()["neighbors"], self.classes)
        return replace(self, novelty_scorer=NoveltyScorer.fit(distances[:, 0]))

    def featurize(self, engine: Engine, source: Input) -> Featurized:
        """The rows also get BAG_COLUMNS."""
        distance, (prepared,) = self.distance.prepare(engine, [source], keep=["content", "embedding"])
        queries = replace(prepared.corpus, documents=prepared.source.rows)
        wanted = search_settings(max(self.vote.k, NEAREST), self.shortlist)
        matches = distance.neighbors(engine, queries, self.corpus, wanted)
        rows = matches.rows
        if self._embedding_column == TUNED_EMBEDDING:
            rows = rows.select(*rows.types, **{TUNED_EMBEDDING: "embedding"}).drop("embedding")
        return Featurized(
            replace(self, distance=distance),
            replace(prepared.source, rows=rows),
            SearchReport(matches.fates, self.shortlist),
            prepared.row_counts.findings,
        )

    def score_function(self, engine: Engine) -> ScoreFunction:
        vote = self.calibrated_vote
        novelty_scorer = self.novelty_scorer
        projection = engine.share(self.distance.context_projection) if self.distance.context else Held(None)
        column = self._embedding_column

        def score(batch: Batch) -> Scores:
            distances, labels = voters(batch["neighbors"], vote.classes)
            found = np.isfinite(distances[:, 0])
            probabilities = np.zeros((len(batch), len(vote.classes)))
            probabilities[found] = vote.probabilities(distances[found], labels[found])
            outlier_scores = distances[:, 0] * lengths_under(projection.get(), batch, column)
            return Scores(probabilities, remoteness(distances), novelty_scorer.novelty(outlier_scores))

        return score

    def prior(self, engine: Engine) -> F64:
        classes, sizes, rows = class_sizes(self.corpus.rows(engine))
        return among(sizes[None] / rows, positions(classes, self.classes), len(self.classes))[0]

    def explain(self, engine: Engine, rows: Rows, count: int) -> Iterator[tuple[str, Rows]]:
        """Yield `neighbors`, with each one's share of the `vote`, and the `flows` to them."""
        vote = self.calibrated_vote
        k = self.vote.k

        def with_shares(whole: Batch) -> Iterator[Columns]:
            for batch in slices(whole, len(vote.classes)):
                distances, labels = voters(batch["neighbors"], vote.classes)
                present = np.isfinite(distances)
                found = present[:, 0]  # an ensemble may label a row that has no neighbours
                shares = vote.neighbor_shares(distances[found], labels[found])[present[found]]
                table = pa.table(neighbor_columns(batch) | {"vote": shares})
                yield columns_of(table.filter(np.asarray(table["rank"]) <= k))

        neighbors = rows.select("id", "neighbors", *metadata_column(rows.types))
        neighbors = neighbors.map(with_shares, neighbor_types(rows, True) | {"vote": DOUBLE}).cache()
        yield "neighbors", with_metadata(neighbors.in_files(count * k, ["query_id", "rank"]))
        pairs = neighbors.select(left_id="query_id", right_id="neighbor_id").lookup(side_of(rows, "left"), "left_id")
        pairs = pairs.lookup(side_of(self.corpus.rows(engine), "right"), "right_id")
        yield "flows", self.distance.flows(engine, Pairs(pairs, count * k))

    def placed(self, place: Placing) -> Self:
        return replace(self, distance=self.distance.placed(place))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        return replace(self, distance=self.distance.reopened(engine, "model", moved_vectors))

    def write(self, draft: Draft) -> dict[str, Any]:
        self.corpus.write(draft)
        details = {"vote": asdict(self.vote), "shortlist": self.shortlist, "trust": self._stored_calibration()}
        return self.distance.write(draft) | details

    @classmethod
    def read(cls, engine: Engine, saved: SavedFolder, classes: pa.Array) -> Self:
        kernels = ("search", "context") if saved.details["context"] else ("search",)
        warming.prepare(*kernels)
        return cls.of(Distance.read(saved), saved.details, classes, Corpus.read(engine, saved.parts("documents"), True))
