"""Train a blend whose classes are described. It then needs few labelled rows or none, and learns from the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64
from swmd_spark.classify.dense import embeddings_of
from swmd_spark.classify.fitting import BlendTrainer, DescriptionReport, Fitted
from swmd_spark.classify.names import ClassVectors, NamesTrainer
from swmd_spark.classify.new_classes import NewClassClassifier
from swmd_spark.classify.novelty import NoveltyScorer
from swmd_spark.columns import TEXT, TEXTS, Batch, Columns, as_lists, as_mask, in_order, spelled
from swmd_spark.documents.bags import count_words, read_bags
from swmd_spark.documents.class_table import ClassTable, DescribedClasses, listing
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.labels import class_sizes
from swmd_spark.documents.row_counts import RowCounts, check_rejected, with_unique_ids
from swmd_spark.documents.sampling import at_random
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine, one_blas_thread
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.search.context import Embedder
from swmd_spark.settings.inputs import ColumnSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.text.contents import as_text, contents_of
from swmd_spark.training.ensemble import Ensemble
from swmd_spark.training.folds import Folds
from swmd_spark.training.run import Run

_MOST_SAMPLED = 10_000  # rows whose embeddings come to this process
_MOST_COSINES = 10_000_000  # those rows × the classes
_SAMPLED_A_CLASS = 50  # of the labelled rows, for the classes' means
_SELF_TRAINED_WEIGHTS = {"vote": 0.1, "sparse": 0.3, "dense": 0.1, "names": 0.6}  # with no labelled row


def read_partly_labelled(read: Callable[[bool], Input], settings: ColumnSettings) -> Input:
    """Read documents that need not have a column of labels. `read` is told whether they must."""
    if settings.label_column or (source := read(False)).labelled:
        return read(True)
    return with_label_lists(source) if settings.label_separator else source


def with_label_lists(unlabelled: Input) -> Input:
    """Say that a row may have several labels, where no row has any to show it."""
    return replace(unlabelled, rows=unlabelled.rows.drop("label").add(lambda _: {}, label=TEXTS))


class _Split(NamedTuple):
    labelled: Input  # the rows that have a label, and no reason
    labelled_count: int
    classes: pa.Array  # that they have
    unlabelled: Rows  # those of the others that have words
    other_counts: RowCounts  # of all the others


@dataclass(frozen=True, kw_only=True)
class DescribedTrainer(BlendTrainer):
    table: ClassTable

    def fit(self, engine: Engine, source: Input, run: Run) -> Fitted:
        rows = self._split(engine, source)
        classes = self.table.beside(rows.classes, engine.progress)
        if len(classes.labels) < 2:
            raise InputError(f"Training needs at least two classes, and {option_name('classes')} has only one.")
        is_first = len(rows.classes) < 2 or not Folds.of(rows.labelled_count, TrainingSettings()).number
        self._check(engine, source, classes, is_first=is_first)

        vectors = self._class_vectors(engine, rows, classes)
        members = [NamesTrainer(vectors) if isinstance(each, NamesTrainer) else each for each in self.members]
        trainer = BlendTrainer(self.vote, members, self.cascades and not classes.new, self.fine_tuner, classes.labels)
        if is_first:
            fitted = self._first_model(engine, trainer, rows, classes)
        else:
            fitted = trainer.fit(engine, rows.labelled, run)
            if classes.new and vectors:
                fitted = self._with_new_classes(engine, fitted, rows.labelled, classes, vectors)
            fitted = replace(fitted, row_counts=fitted.row_counts + rows.other_counts)
        without_rows = classes.labels.take(pa.array(classes.new, pa.int64())).to_pylist()
        return replace(fitted, description_report=DescriptionReport(rows.other_counts.used, without_rows))

    @property
    def _embedder(self) -> Embedder | None:
        context = self.vote.plain.context
        return context.embedder if context else None

    def _split(self, engine: Engine, source: Input) -> _Split:
        """If no row has a class, empty lists of labels are missing ones too."""
        source = with_unique_ids(source, source.rows.cache())
        usable = source.rows.where("reason", None).where("label", None, equal=False)
        classes, _, count = class_sizes(usable)
        has_classes = len(classes) > 0

        def is_labelled(batch: Batch) -> np.ndarray:
            return as_mask(batch["reason"].is_null()) & as_mask(batch["label"].is_valid()) & has_classes

        def excused(batch: Batch) -> Columns:
            is_excused = pc.equal(batch["reason"], "no_label")
            return {name: pc.if_else(is_excused, None, batch[name]) for name in ("reason", "detail")}

        others = source.subset(source.rows.filter(lambda batch: ~is_labelled(batch)).add(excused))
        bags = read_bags(engine, others, self.vote.plain.lexicon.rules, "Reading the rows that have no label")
        count *= has_classes
        check_rejected([replace(bags.row_counts, used=bags.row_counts.used + count)], source.max_rejected)
        return _Split(source.subset(source.rows.filter(is_labelled)), count, classes, bags.used, bags.row_counts)

    def _check(self, engine: Engine, source: Input, classes: DescribedClasses, *, is_first: bool) -> None:
        """Refuse what cannot be done without labelled rows, before any long work."""
        if source.feature_columns and (is_first or classes.new):
            raise InputError(
                f"{option_name('feature_columns')} can be learned only from labelled rows of every class. Label more "
                "rows, or leave that option out."
            )
        if is_first:
            return
        new = listing([classes.labels[at].as_py() for at in classes.new])
        if self._embedder is None:
            raise InputError(
                f"Beside labelled rows, {option_name('classes')} is read by an encoder, and this model has none. Name "
                f"one with {option_name('context')} hf:NAME, or leave {option_name('classes')} out."
            )
        if new:
            engine.progress.warn(
                f"No labelled row has the classes {new}, so they are predicted from {option_name('classes')} alone, "
                "and such predictions are never accepted. If one is misspelt, mend it."
            )

    def _class_vectors(self, engine: Engine, rows: _Split, classes: DescribedClasses) -> ClassVectors | None:
        if self._embedder is None or not any(classes.texts):
            return None
        size = min(_MOST_SAMPLED, _MOST_COSINES // len(classes.labels))
        unlabelled = self._embedded_sample(engine, rows.unlabelled, size)
        typical = unlabelled if len(unlabelled) else self._embedded_sample(engine, rows.labelled.rows, _SAMPLED_A_CLASS)
        form = LabelForm.of_column(rows.labelled.rows.types["label"])
        with engine.stage("Reading the class names"), one_blas_thread():
            vectors = ClassVectors.of(self._embedder, classes.texts, _embeddings(typical) if len(typical) else None)
            return vectors.self_trained(_embeddings(unlabelled), form) if len(unlabelled) else vectors

    def _embedded_sample(self, engine: Engine, rows: Rows, size: int) -> pa.Table:
        """Return some of the rows that have an `embedding`, in the order of their ids."""
        assert self._embedder is not None
        sample = at_random(rows.select("id", "label", "content", "reason", "detail"), size, self.vote.settings.seed)
        if not len(sample):
            return sample
        counted = count_words(engine.table(sample), self.vote.plain.lexicon.rules, cap=True).cache()
        embedded = self._embedder.add_to(engine, counted).where("embedding", None, equal=False)
        return in_order(embedded.select("id", "label", "embedding").collect(), ["id"])

    def _with_new_classes(
        self, engine: Engine, fitted: Fitted, labelled: Input, classes: DescribedClasses, vectors: ClassVectors
    ) -> Fitted:
        assert self._embedder is not None
        model = fitted.model
        count = len(classes.labels)
        size = min(_SAMPLED_A_CLASS * count, _MOST_SAMPLED, _MOST_COSINES // count)
        sample = self._embedded_sample(engine, labelled.rows, size)
        indicators = model.form.indicators(model.form.encode(sample["label"], classes.labels), count)
        with one_blas_thread():
            sums = indicators.T @ _embeddings(sample)
        last = NewClassClassifier.fit(self._embedder, vectors, sums, classes.labels, model.form, classes.new)
        return replace(fitted, model=replace(model, classifiers=(*model.classifiers, last)))

    def _first_model(self, engine: Engine, trainer: BlendTrainer, rows: _Split, classes: DescribedClasses) -> Fitted:
        """Take the descriptions as training rows, with any that are labelled. They are too few to learn a distance."""
        if trainer.fine_tuner:
            engine.progress.warn("The encoder was not fine-tuned: there are too few labelled rows.")
        settings = TrainingSettings(method="wmd", held_out=0.0, k=self.vote.settings.k)
        trainer = replace(trainer, vote=replace(self.vote, settings=settings), fine_tuner=None)
        examples = _examples(engine, rows, classes)
        with engine.stage("Fitting to the descriptions"), engine.silenced():
            fitted = trainer.fit(engine, examples, Run())
        if rows.other_counts.used and self._embedder and not fitted.model.form.multilabel:
            fitted = _leaning_on_names(fitted, rows.labelled_count)
        model = fitted.model
        assert model.vote is not None
        # Gaps between descriptions say nothing of how far an ordinary text is, so there is no novelty.
        model = model.with_vote(replace(model.vote, novelty_scorer=NoveltyScorer()))
        labelled = read_bags(engine, rows.labelled, self.vote.plain.lexicon.rules).row_counts
        row_counts = (labelled + rows.other_counts).with_findings(fitted.row_counts.findings)
        return replace(fitted, model=replace(model, calibrated=False), row_counts=row_counts)


def _leaning_on_names(fitted: Fitted, labelled_count: int) -> Fitted:
    """Self-trained vectors know more than the classifiers that saw only descriptions, until rows are labelled."""
    ensemble = fitted.model.ensemble
    assert ensemble is not None
    assert fitted.ensemble_report is not None
    share = labelled_count / (labelled_count + len(fitted.model.classes))
    usual = ensemble.weights.weights
    weights = Ensemble(
        {name: round(share * usual[name] + (1 - share) * _SELF_TRAINED_WEIGHTS[name], 4) for name in usual}
    )
    model = replace(fitted.model, ensemble=ensemble._replace(weights=weights))
    return replace(fitted, model=model, ensemble_report=replace(fitted.ensemble_report, weights=weights))


def _embeddings(sample: pa.Table) -> F64:
    return embeddings_of(sample).astype(np.float64)


def _examples(engine: Engine, rows: _Split, classes: DescribedClasses) -> Input:
    """Return a row for each text of each class, with an id such as `class:billing:1`, and the labelled rows."""
    places = [at for at, own in enumerate(classes.texts) for _ in own]
    labels = classes.labels.take(pa.array(places, pa.int64()))
    named = zip(spelled(classes.labels).to_pylist(), classes.texts, strict=True)
    ids = [f"class:{name}:{number + 1}" for name, own in named for number in range(len(own))]
    is_multilabel = LabelForm.of_column(rows.labelled.rows.types["label"]).multilabel
    table = pa.table(
        {
            "id": pa.array(ids, TEXT),
            "label": as_lists(labels, np.ones(len(labels), np.int64)) if is_multilabel else labels,
            "content": pa.array([text for own in classes.texts for text in own], TEXT),
            "reason": pa.nulls(len(labels), TEXT),
            "detail": pa.nulls(len(labels), TEXT),
        }
    )

    def as_examples(batch: Batch) -> list[Columns]:
        texts = [None if content is None else as_text(content) for content in contents_of(batch["content"])]
        return [{"id": spelled(batch["id"]), "label": batch["label"], "content": texts}]

    examples = engine.table(table)
    if rows.labelled_count:
        examples = examples.union(rows.labelled.rows.map(as_examples, examples.types))
    return Input("classes", examples, labelled=True)
