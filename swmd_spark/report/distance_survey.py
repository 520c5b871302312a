"""The part of a report that is about a distance: neighbours and their flows, maps, words and doubtful labels."""

import functools
from collections import Counter

import numpy as np
import pyarrow as pa

from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.knn_training import SLOW_SEARCH
from swmd_spark.classify.model import Model
from swmd_spark.columns import TEXT, in_order, lengths_of, spelled
from swmd_spark.documents.classes import as_class
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.sampling import at_random, has_id
from swmd_spark.documents.targets import listed
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.engine.rows import Rows
from swmd_spark.engine.threads import thread_pool, usable_cores
from swmd_spark.options import option_name
from swmd_spark.report import maps, surveying, words
from swmd_spark.report.explanations import heaviest_words, training_documents
from swmd_spark.report.findings import Atlas, DistanceFindings, Sample, Suspect
from swmd_spark.search.corpus import BAG_COLUMNS, Corpus
from swmd_spark.settings.explaining import ReportOptions
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import read_summary
from swmd_spark.text.contents import as_text, text_hash
from swmd_spark.training.label_errors import CANDIDATES
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric

# Work is counted in cells: each word of one document against each word of another. A cell takes 1 to 10 ns.
_SCORED_CELLS = 4e10
_FEWEST_SCORED = 100
_CHECKED_CELLS = 1e9
_CHECKED = (50, 2000)  # documents, at least and at most
_MAPPED_WORDS = 30_000
_MAPPED = (40, 800)
_SUSPECTS = 30
_HOVER_CHARACTERS = 600


def _affordable(references: Corpus, partners: int, cells: float) -> int:
    """Return how many documents like the references can each meet `partners` of them."""
    return int(round(cells / partners / (references.weight / references.count) ** 2, -1))


def affordable_rows(vote: KNNClassifier) -> int | None:
    """Return how many rows a report scores by default, or None for all."""
    if vote.shortlist or vote.corpus.words**2 / vote.corpus.count < SLOW_SEARCH:
        return None
    return max(_FEWEST_SCORED, _affordable(vote.corpus, vote.corpus.count, _SCORED_CELLS))


class DistanceSurvey:
    """`texts` is where to look for the texts of training documents."""

    def __init__(self, engine: Engine, options: ReportOptions, model: Model, texts: Input) -> None:
        assert model.vote is not None
        self._engine = engine
        self._options = options
        self._model = model
        self._vote = model.vote
        self._texts = texts

    def findings(self, saved: SavedFolder, rows: Rows) -> DistanceFindings:
        """`rows` are those that the model has labelled."""
        vote = self._vote
        check = self.label_check
        distance = self._vote.distance
        with self._engine.stage("Ranking words"):
            ranking = words.rank_for_distance(vote, vote.corpus.rows(self._engine), self._options.seed)
        return DistanceFindings(
            k=vote.vote.k,
            learned=distance.parameters is not None,
            context_weight=distance.metric.context_weight,
            training=read_summary(saved.place).get("convergence", {}),
            words=ranking,
            atlas=self._atlas(rows.filter(lambda batch: lengths_of(batch["word_ids"]) > 0)),
            documents=vote.corpus.count,
            judged=len(self._model.held_out or ()),
            checked=Sample(check.checked, check.doubtful),
            suspected=check.suspected,
            suspects=self._suspects(check.suspects),
        )

    @functools.cached_property
    def label_check(self) -> surveying.LabelCheck:
        most = self._options.sample or int(
            np.clip(_affordable(self._vote.corpus, CANDIDATES, _CHECKED_CELLS), *_CHECKED)
        )
        with self._engine.stage("Checking training labels"):
            return surveying.check_labels(self._engine, self._model, most)

    def with_texts(self, stored: pa.Table) -> pa.Table:
        """Add to training documents the `text` of any row that has their id and their text's hash."""
        names = spelled(stored["id"])
        rows = self._texts.rows.select("id", "content").filter(lambda batch: has_id(batch, names)).collect()
        given = zip(spelled(rows["id"]).to_pylist(), rows["content"].to_pylist(), strict=True)
        texts = {(name, text_hash(content)): as_text(content) for name, content in given}
        found = [texts.get(key) for key in zip(names.to_pylist(), stored["text_hash"].to_pylist(), strict=True)]
        if self._options.training_input and None in found:
            self._engine.progress.warn(
                f"{option_name('training_input')} lacks some training documents, or their ids or texts differ. "
                "Their words are shown."
            )
        return stored.append_column("text", pa.array(found, TEXT))

    def _suspects(self, doubted: Rows) -> list[Suspect]:
        if not (rows := doubted.first(_SUSPECTS, surveying.SUREST_FIRST).drop_columns("order").to_pylist()):
            return []
        stored = self.with_texts(training_documents(self._engine, self._vote, [row["id"] for row in rows]))
        heaviest = heaviest_words(self._vote.distance, Documents.from_table(stored))
        found = zip(rows, heaviest, stored["text"].to_pylist(), strict=True)
        return [Suspect(**row, words=own, text=text) for row, own, text in found]

    def _atlas(self, rows: Rows) -> Atlas | None:
        distance = self._vote.distance
        seed = self._options.seed
        table = at_random(rows.select("id", "label", "prediction", "content", *BAG_COLUMNS), _MAPPED[1], seed + 2)
        if len(table) < maps.FEWEST_MAPPED:
            return None
        size = int(np.clip(_MAPPED_WORDS // lengths_of(table["word_ids"]).mean(), *_MAPPED))
        table = in_order(table[:size], ["id"])
        views = [("Plain WMD", Metric(distance.whole().lexicon.vectors), table.drop_columns("context"))]
        if distance.parameters is not None or distance.context:
            views.append(
                ("WMD in context" if distance.parameters is None else "Learned distance", distance.metric, table)
            )
        with self._engine.progress.stage("Mapping"), one_blas_thread(), thread_pool(usable_cores()) as pool:
            jobs = [
                pool.submit(maps.lay_out, Documents.from_table(own), seed, title, metric)
                for title, metric, own in views
            ]
            layouts = [job.result() for job in jobs]
        predicted = table["label"].null_count == len(table)
        classes = self._vote.classes.to_pylist()
        given = [listed(as_class(each, classes)) for each in table["prediction" if predicted else "label"].to_pylist()]
        sizes = Counter(label for own in given for label in own)
        labels = [min(own, key=sizes.__getitem__, default=None) for own in given]
        texts = [as_text(content)[:_HOVER_CHARACTERS] for content in table["content"].to_pylist()]
        return Atlas(table["id"].to_pylist(), labels, texts, predicted, layouts)
