"""The part of a model in which the nearest training documents vote."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F64
from swmd_spark.columns import DOUBLE, DOUBLES, Batch, Columns, as_mask, matrix_to_lists, positions
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.files.output import Draft
from swmd_spark.files.saved import Saved
from swmd_spark.kernels import warming
from swmd_spark.learning.checkpoint import Checkpoint
from swmd_spark.learning.distance import trials
from swmd_spark.learning.scores import among
from swmd_spark.learning.voting import HeldOut, Vote
from swmd_spark.models.distance import Distance
from swmd_spark.models.part import Part, Run, Trained
from swmd_spark.settings.commands import DistanceTraining
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.steps.bags import count_classes
from swmd_spark.steps.checkpoints import run_key
from swmd_spark.steps.corpus import Corpus
from swmd_spark.steps.inputs import Input
from swmd_spark.steps.kept import kept_column
from swmd_spark.steps.pairs import Pairs, side_of
from swmd_spark.steps.search import neighbor_columns, neighbor_types, voters, with_kept
from swmd_spark.steps.tally import Tally
from swmd_spark.steps.training import TrainingSet
from swmd_spark.text.lexicon import TextRules


@dataclass(frozen=True, eq=False)
class VotePart(Part):
    name = "shares"

    distance: Distance
    vote: Vote
    classes: pa.Array
    corpus: Corpus
    listed: int = 0  # neighbours to find for each row, if that is more than vote

    @property
    def rules(self) -> TextRules:
        return self.distance.lexicon.rules

    def score(self, engine: Engine, source: Input) -> tuple[Self, Input]:
        """The rows also get their `word_ids`, `counts` and `neighbors`."""
        distance, (prepared,) = self.distance.prepare(engine, [source], keep_content=True)
        queries, wanted = replace(prepared.corpus, documents=prepared.source.rows), max(self.vote.k, self.listed)
        matches = distance.neighbors(engine, queries, self.corpus, SearchSettings(k=wanted))
        engine.progress.facts |= {
            "exact": True,
            "search": {"pairs": sum(matches.fates.values()), "fates": matches.fates},
        }
        name, vote, classes = self.name, self.vote, self.classes

        def work(batch: Batch) -> Columns:
            shares, usable = np.zeros((len(batch), len(classes))), as_mask(batch["reason"].is_null())
            shares[usable] = vote.probabilities(*voters(batch["neighbors"].filter(usable), classes), len(classes))
            return {name: matrix_to_lists(shares)}

        return replace(self, distance=distance), replace(
            prepared.source, rows=matches.rows.add(work, **{name: DOUBLES})
        )

    def prior(self, engine: Engine) -> F64:
        sizes = self.corpus.rows(engine).totals(["label"])
        shares = np.asarray(sizes["rows"])[None] / self.corpus.count
        return among(shares, positions(sizes["label"], self.classes), len(self.classes))[0]

    def explain(self, engine: Engine, rows: Rows, count: int) -> Iterator[tuple[str, Rows]]:
        """Yield `neighbors`, with each one's share of the `vote`, and the `flows` to them."""
        vote, classes = self.vote, self.classes

        def votes(batch: Batch) -> Iterator[Columns]:
            distances = voters(batch["neighbors"], classes)[0]
            found = np.isfinite(distances)  # a blend may label a row that has no neighbours
            yield neighbor_columns(batch) | {"vote": vote.shares(distances[found[:, 0]])[found[found[:, 0]]]}

        neighbors = rows.select("id", "neighbors", *kept_column(rows.types))
        neighbors = neighbors.map(votes, neighbor_types(rows, True) | {"vote": DOUBLE}).keep()
        yield "neighbors", with_kept(neighbors.in_files(count * vote.k, ["query_id", "rank"]))
        pairs = neighbors.select(left_id="query_id", right_id="neighbor_id").lookup(side_of(rows, "left"), "left_id")
        pairs = pairs.lookup(side_of(self.corpus.rows(engine), "right"), "right_id")
        yield "flows", self.distance.flows(engine, Pairs(pairs, count * vote.k))

    def write(self, draft: Draft) -> dict[str, Any]:
        self.corpus.write(draft)
        return self.distance.write(draft) | {"vote": asdict(self.vote)}

    @classmethod
    def read(cls, engine: Engine, saved: Saved, classes: pa.Array, moved_vectors: str | None) -> Self:
        warming.prepare("search")
        distance = Distance.read(saved).reopened(engine, "model", moved_vectors)
        return cls(
            distance, Vote(**saved.details["vote"]), classes, Corpus.read(engine, saved.parts("documents"), True)
        )


@dataclass(frozen=True)
class VoteRecipe:
    plain: Distance  # to start from
    settings: TrainingSettings
    gradients: str = "auto"

    @classmethod
    def of(cls, engine: Engine, options: DistanceTraining, stop_words: Iterable[str] | None = None) -> "VoteRecipe":
        """Open the word vectors. A caller's own `stop_words` stand in for a file."""
        warming.prepare(*["training"] * (options.method != "wmd"), "search")
        return cls(Distance.plain(engine, options, stop_words), options.only(TrainingSettings), options.gradients)

    @property
    def blend_seed(self) -> int | None:
        return self.settings.seed if self.settings.method == "blend" else None

    def fit(self, engine: Engine, source: Input, run: Run) -> Trained:
        plain, rows, tally = self.prepare(engine, source)
        documents = rows.corpus.rows(engine).select("id", "label", "key", "counts")
        checkpoint = run.checkpoint_for(lambda: run_key(documents, self.settings, plain.identity()))

        def trial(settings: TrainingSettings) -> tuple[tuple[VotePart, dict[str, Any]], HeldOut | None]:
            with engine.silenced():
                return replace(self, settings=settings)._train(engine, plain, rows, checkpoint.within(repr(settings)))

        progress = engine.progress
        if run.budget:
            with progress.stage("Tuning") as update:
                study = trials.tune(trial, self.settings, run.budget, update)
            progress.facts["tuning"] = study.summary()
            progress.in_force |= study.settings
        (part, report), held_out = study.result if run.budget else self._train(engine, plain, rows, checkpoint)
        progress.facts |= {"vote": asdict(part.vote), "convergence": report, "resumed": checkpoint.resumed}
        return Trained(part, tally, held_out)

    def prepare(self, engine: Engine, source: Input) -> tuple[Distance, TrainingSet, Tally]:
        """Return plain WMD with the documents' words, the documents, and the account of the rows."""
        plain, (prepared,) = self.plain.prepare(engine, [source], check=count_classes)
        classes, _ = count_classes(prepared.corpus.rows(engine), engine.progress)
        return plain.whole(), TrainingSet.of(engine, prepared.corpus, classes, self.settings), prepared.tally

    def learn(
        self, engine: Engine, plain: Distance, rows: TrainingSet, checkpoint: Checkpoint
    ) -> tuple[Distance, dict[str, Any]]:
        """Return the distance, and how it was reached."""
        if self.settings.method == "wmd":
            return plain, {}
        here = self.gradients == "driver" or (self.gradients == "auto" and engine.in_process)
        parameters, report = rows.learn(engine, plain.lexicon.vectors, self.settings, checkpoint, here=here)
        return Distance(plain.lexicon, parameters, plain.source), report

    def _train(
        self, engine: Engine, plain: Distance, rows: TrainingSet, checkpoint: Checkpoint
    ) -> tuple[tuple[VotePart, dict[str, Any]], HeldOut | None]:
        distance, report = self.learn(engine, plain, rows, checkpoint)
        vote, held_out, report = Vote(self.settings.k or Vote.k), None, {"held_out_rows": rows.held_out.count} | report
        if rows.held_out.count:
            with engine.stage("Choosing the vote"):
                vote, report["held_out_error"], held_out = rows.choose_vote(
                    engine, distance.shared_metric(engine), self.settings.k
                )
        return (VotePart(distance, vote, rows.classes, rows.corpus), report), held_out
