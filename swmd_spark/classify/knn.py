"""The part of a model in which the nearest training documents vote."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.classify.classifier import StandaloneClassifier
from swmd_spark.columns import DOUBLE, DOUBLES, Batch, Columns, columns_of, matrix_to_lists, positions
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.labels import class_sizes, voters
from swmd_spark.documents.metadata import kept_column
from swmd_spark.documents.sampling import at_random
from swmd_spark.documents.targets import Targets, are_lists
from swmd_spark.engine.base import Engine, Held
from swmd_spark.engine.rows import Rows
from swmd_spark.kernels import warming
from swmd_spark.search.context import lengths_under
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.neighbors import neighbor_columns, neighbor_types, search, with_kept
from swmd_spark.search.pairs import Pairs, side_of
from swmd_spark.settings.distance import CentroidSearch, SearchSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.vector_source import Placing
from swmd_spark.training.calibration import NEAREST, Trust, remoteness
from swmd_spark.training.scores import among
from swmd_spark.training.voting import Vote

_ORDINARY_ROWS = 100


def searching(k: int, shortlist: int | None) -> SearchSettings:
    return CentroidSearch(k=k, centroids=max(k, shortlist)) if shortlist else SearchSettings(k=k)


@dataclass(frozen=True, eq=False)
class KNNClassifier(StandaloneClassifier):
    name = "shares"

    distance: Distance
    vote: Vote
    classes: pa.Array
    corpus: Corpus
    shortlist: int | None = None  # of documents that are solved, the nearest by centroid; None is exact search
    trust: Trust = field(default_factory=Trust)

    @classmethod
    def of(cls, distance: Distance, stored: Mapping[str, Any], classes: pa.Array, corpus: Corpus) -> Self:
        """Take the `stored` settings of a model, of which an older one lacks some."""
        vote, trust = (
            Vote(**stored.get("vote", {})),
            Trust.read(stored.get("trust")).suited(are_lists(corpus.types["label"])),
        )
        return cls(distance, vote, classes, corpus, stored.get("shortlist"), trust)

    @property
    def rules(self) -> TextRules:
        return self.distance.lexicon.rules

    def measured(self, engine: Engine) -> Self:
        """If no held-out row has shown how remote ordinary texts are, leave out some of the documents in turn."""
        if self.trust.ordinary:
            return self
        sample = Corpus.of(at_random(self.corpus.rows(engine), _ORDINARY_ROWS, 0), labelled=False)
        wanted = SearchSettings(k=1, exclude_self=True)
        found = search(engine, self.distance.shared_metric(engine), sample, self.corpus, wanted)
        distances, _ = voters(found.rows.select("neighbors").collect()["neighbors"], self.classes)
        return replace(self, trust=self.trust.with_ordinary(distances[:, 0]))

    def ballots(self) -> "Ballots":
        return Ballots(self.vote, self.trust, self.classes)

    def score(self, engine: Engine, source: Input) -> tuple[Self, Input]:
        """The rows also get BAG_COLUMNS, `neighbors`, `remoteness` and `novelty`."""
        distance, (prepared,) = self.distance.prepare(engine, [source], keep=["content", "embedding"])
        queries = replace(prepared.corpus, documents=prepared.source.rows)
        wanted = searching(max(self.vote.k, NEAREST), self.shortlist)
        matches, name, ballots = distance.neighbors(engine, queries, self.corpus, wanted), self.name, self.ballots()
        facts = {"pairs": sum(matches.fates.values()), "fates": matches.fates, "shortlist": self.shortlist}
        engine.progress.facts |= {"exact": not self.shortlist, "search": facts}
        projection = engine.share(distance.context_projection) if distance.context else Held(None)

        def work(batch: Batch) -> Columns:
            distances, labels = voters(batch["neighbors"], ballots.classes)
            shares, usable = np.zeros((len(batch), len(ballots.classes))), np.isfinite(distances[:, 0])
            shares[usable] = ballots.probabilities(distances[usable], labels[usable])
            novelty = ballots.trust.novelty(distances[:, 0] * lengths_under(projection.get(), batch))
            return {
                name: matrix_to_lists(shares),
                "remoteness": remoteness(distances),
                "novelty": pa.array(novelty, from_pandas=True),
            }

        rows = matches.rows.add(work, remoteness=DOUBLE, novelty=DOUBLE, **{name: DOUBLES})
        return replace(self, distance=distance), replace(prepared.source, rows=rows)

    def prior(self, engine: Engine) -> F64:
        classes, sizes, rows = class_sizes(self.corpus.rows(engine))
        return among(sizes[None] / rows, positions(classes, self.classes), len(self.classes))[0]

    def explain(self, engine: Engine, rows: Rows, count: int) -> Iterator[tuple[str, Rows]]:
        """Yield `neighbors`, with each one's share of the `vote`, and the `flows` to them."""
        vote, ballots = self.vote, self.ballots()

        def votes(batch: Batch) -> Iterator[Columns]:
            distances, labels = voters(batch["neighbors"], ballots.classes)
            found = np.isfinite(distances)  # a blend may label a row that has no neighbours
            shares = ballots.votes(distances[found[:, 0]], labels[found[:, 0]])[found[found[:, 0]]]
            table = pa.table(neighbor_columns(batch) | {"vote": shares})
            yield columns_of(table.filter(np.asarray(table["rank"]) <= vote.k))

        neighbors = rows.select("id", "neighbors", *kept_column(rows.types))
        neighbors = neighbors.map(votes, neighbor_types(rows, True) | {"vote": DOUBLE}).keep()
        yield "neighbors", with_kept(neighbors.in_files(count * vote.k, ["query_id", "rank"]))
        pairs = neighbors.select(left_id="query_id", right_id="neighbor_id").lookup(side_of(rows, "left"), "left_id")
        pairs = pairs.lookup(side_of(self.corpus.rows(engine), "right"), "right_id")
        yield "flows", self.distance.flows(engine, Pairs(pairs, count * vote.k))

    def write(self, draft: Draft) -> dict[str, Any]:
        self.corpus.write(draft)
        return self.distance.write(draft) | {
            "vote": asdict(self.vote),
            "shortlist": self.shortlist,
            "trust": asdict(self.trust),
        }

    def placed(self, place: Placing) -> Self:
        return replace(self, distance=self.distance.placed(place))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> Self:
        return replace(self, distance=self.distance.reopened(engine, "model", moved_vectors))

    @classmethod
    def read(cls, engine: Engine, saved: SavedFolder, classes: pa.Array) -> Self:
        warming.prepare("search", *("context", "encoder") * ("context" in saved.details))
        return cls.of(Distance.read(saved), saved.details, classes, Corpus.read(engine, saved.parts("documents"), True))


class Ballots(NamedTuple):
    """Counts rows of ascending distances and the targets of each. It is small enough to go into a task."""

    vote: Vote
    trust: Trust
    classes: pa.Array

    def probabilities(self, distances: F64, labels: Targets) -> F64:
        shares = self.vote.probabilities(distances, labels, len(self.classes))
        return self.trust.calibrated(shares, remoteness(distances))

    def votes(self, distances: F64, labels: Targets) -> F64:
        """Return each neighbour's part in the probability of its class, or of each of its classes."""
        if self.trust.several:
            return self.vote.shares(distances)
        shares = self.vote.probabilities(distances, labels, len(self.classes))
        factors = self.probabilities(distances, labels) / np.where(shares > 0, shares, 1)
        return self.vote.shares(distances) * np.take_along_axis(factors, labels, axis=1)
