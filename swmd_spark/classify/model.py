"""A model: one classifier, or an ensemble of them. Every interface labels through it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import I64
from swmd_spark.classify.acceptance import AcceptancePolicy
from swmd_spark.classify.cascade.quick import QUICK_SCORED_COLUMNS, score_function
from swmd_spark.classify.cascade.routing import Cascade, Routing
from swmd_spark.classify.classifier import FULL, QUICK, Classifier, SearchReport, StandaloneClassifier
from swmd_spark.classify.drift.baseline import DriftBaseline
from swmd_spark.classify.embedding_novelty import EmbeddingNovelty
from swmd_spark.classify.features import FeatureModel
from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.linear import LinearClassifier
from swmd_spark.classify.new_classes import NewClassClassifier
from swmd_spark.classify.predictions import Classified
from swmd_spark.classify.scoring import Member, Scorer
from swmd_spark.columns import DOUBLE, DOUBLES, TEXT, Batch, Types, as_batch, positions
from swmd_spark.documents.bags import warn_of_truncation
from swmd_spark.documents.features import FEATURES, FeatureColumns, FeatureTable
from swmd_spark.documents.findings import TextFindings
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import count_rows, with_unique_ids
from swmd_spark.documents.targets import LabelForm
from swmd_spark.engine.base import Engine, Held, Shared
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.text.vector_source import Placing
from swmd_spark.training.calibration import Calibrator
from swmd_spark.training.ensemble import Ensemble

_DEFAULT_SCORING = ScoringSettings()
_MOST_CACHED_CLASSES = 100  # with more, the probabilities of a row would outweigh its features
_MOST_CACHED_IN_CASCADE = 10  # where most rows have no features but their text
_MOST_ACCEPTED_SHARE_LOST = 0.02  # of the held-out rows, to a cascade


class _NoAcceptance(AcceptancePolicy):
    """For a model whose confidence says too little about its error."""

    def threshold(self, max_error: float) -> float:
        return np.inf


class CalibratedEnsemble(NamedTuple):
    weights: Ensemble
    calibrator: Calibrator
    acceptance: AcceptancePolicy
    novelty: EmbeddingNovelty | None = None  # or else it is the vote's


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes, so it may be shared, pickled and saved at any time."""

    classifiers: tuple[Classifier, ...]  # one that stands alone; or a vote, a linear one and any others
    ensemble: CalibratedEnsemble | None = None  # if there are several
    held_out: pa.Table | None = None  # `held_out/`: its answers for training rows while it was not fitted to them
    training_hashes: I64 | None = None  # `training_rows/`: the sorted hashes of the texts that it was trained on
    text_columns: tuple[str, ...] = ()  # that those texts were read from, if they had names
    cascade: Cascade | None = None  # an ensemble may have one
    features: FeatureModel | None = None  # and may read feature columns too
    drift_baseline: DriftBaseline | None = None  # if it held enough rows out
    calibrated: bool = True  # or else it was made from descriptions, and too few labelled rows to measure it on

    @property
    def first(self) -> StandaloneClassifier:
        return cast(StandaloneClassifier, self.classifiers[0])

    @property
    def vote(self) -> KNNClassifier | None:
        return next((each for each in self.classifiers if isinstance(each, KNNClassifier)), None)

    @property
    def linear(self) -> LinearClassifier | None:
        return next((each for each in self.classifiers if isinstance(each, LinearClassifier)), None)

    @property
    def feature_columns(self) -> FeatureColumns:
        return self.features.columns if self.features else ()

    @property
    def calibrator(self) -> Calibrator:
        """That of the whole model, which in a cascade is the last stage."""
        if self.cascade:
            return self.cascade.full_calibrator
        return self.ensemble.calibrator if self.ensemble else self.first.calibrator

    @property
    def acceptance(self) -> AcceptancePolicy:
        if not self.calibrated:
            return _NoAcceptance()
        return (self.cascade or self.ensemble or self.first).acceptance

    @cached_property
    def explainers(self) -> dict[str, LinearClassifier]:
        """The linear classifier of each stage that has one."""
        if self.linear is None:
            return {}
        quick = {QUICK: self.cascade.quick.explainer(self.linear)} if self.cascade else {}
        return quick | {FULL: self.linear}

    @property
    def classes(self) -> pa.Array:
        """The labels in order. Each classifier has some of them, and the last has all."""
        return self.classifiers[-1].classes

    @property
    def kind(self) -> str:
        if self.ensemble:
            return "blend_model"
        return "distance_model" if self.vote else "sparse_model"

    @property
    def form(self) -> LabelForm:
        return self.calibrator.form

    @property
    def label_type(self) -> pa.DataType:
        return self.form.column_type(self.classes.type)

    @property
    def answer_types(self) -> Types:
        """The columns that an estimator gives for each text. `accepted` is NULL unless it is asked for."""
        return {
            "prediction": self.label_type,
            "probabilities": DOUBLES,
            "reason": TEXT,
            "confidence": DOUBLE,
            "novelty": DOUBLE,
            "accepted": pa.bool_(),
            "stage": TEXT,
        }

    # Variants

    def with_vote(self, vote: KNNClassifier) -> "Model":
        """Return the model with another vote in place of its own."""
        return replace(self, classifiers=(vote, *self.classifiers[1:]))

    def with_k(self, k: int | None) -> "Model":
        """Return the model in which so many neighbours vote. What was measured under another k no longer holds."""
        if not k or not self.vote or k == self.vote.vote.k:
            return self
        ensemble = self.ensemble._replace(acceptance=AcceptancePolicy()) if self.ensemble else None
        return replace(self.with_vote(self.vote.with_k(k)), ensemble=ensemble, cascade=None, drift_baseline=None)

    def configured(self, settings: ScoringSettings) -> "Model":
        """Return the model as it labels under some settings."""
        model = self
        if model.cascade and (settings.no_cascade or settings.exact):
            model = replace(model, cascade=None)
        if settings.exact and model.vote and model.vote.shortlist:
            model = model.with_vote(replace(model.vote, shortlist=None))
        return model

    def _accepting_most(self, max_error: float | None) -> "Model":
        """Take the exit that is for accepting, or skip a quick stage that would send many more rows to a person."""
        if max_error is None or self.cascade is None or self.ensemble is None:
            return self
        lost = self.ensemble.acceptance.share(max_error) - self.cascade.acceptance.share(max_error)
        return replace(self, cascade=None if lost > _MOST_ACCEPTED_SHARE_LOST else self.cascade.for_accepting())

    @property
    def is_measured(self) -> bool:
        return self.vote is None or self.vote.novelty_scorer.fitted or not self.calibrated

    def measured(self, engine: Engine) -> "Model":
        """Return the model, able to give `novelty` even if its vote held no rows out. That takes a search."""
        if self.vote and not self.is_measured:
            return self.with_vote(self.vote.measured(engine))
        return self

    def placed(self, place: Placing) -> "Model":
        return replace(self, classifiers=tuple(each.placed(place) for each in self.classifiers))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> "Model":
        return replace(self, classifiers=tuple(each.reopened(engine, moved_vectors) for each in self.classifiers))

    # Labelling

    def classify(
        self, engine: Engine, source: Input, settings: ScoringSettings = _DEFAULT_SCORING, *, explained: bool = False
    ) -> Classified:
        """Label an input. A row is rejected only if no classifier has an answer.

        Rows that are to be `explained` all get their neighbours, even if the quick stage answers.
        """
        model = self.configured(settings)._accepting_most(settings.max_error)
        if settings.max_error is not None:
            model = model.measured(engine)
        model.warn_about(engine, settings)
        if model.features:
            source = model.features.checked(source)
        quick_scorer = model._quick_scorer(engine.share, settings)
        if model.cascade and quick_scorer:
            with engine.stage("Classifying quickly"):
                routing = model.cascade.route(source, quick_scorer, featurize_all=explained)
        else:
            routing = Routing.past_quick_stage(source)
        model, featurized, search, findings = model._featurize(engine, routing.to_featurize)
        scorer = model._scorer(engine, settings, quick_scorer)
        with engine.stage("Classifying"):
            rows = with_unique_ids(featurized, routing.predict(featurized.rows, scorer).cache()).rows
            row_counts, sums = count_rows(source.name, rows, "truncated")
        if not source.skip_text_checks:
            warn_of_truncation(engine.progress, sums["truncated"], self.first.rules)
            findings = replace(findings or TextFindings(0), truncated_documents=sums["truncated"])
            row_counts = row_counts.with_findings(findings)
        return Classified(model, rows, row_counts, scorer, search, routing.quick_count)

    def quick_answers(
        self, contents: pa.Array, settings: ScoringSettings, features: FeatureTable | None = None
    ) -> Batch | None:
        """Return the `answer_types` of a few usable texts, if the quick stage answers them all and nothing is amiss.

        They are those of `classify`, whose engine and row counts would be nearly all of the time.
        """
        model = self.configured(settings)._accepting_most(settings.max_error)
        scorer = model._quick_scorer(Held, settings)
        if model.cascade is None or scorer is None or model._warning(settings):
            return None
        batch = pa.record_batch({"content": contents, "reason": pa.nulls(len(contents), TEXT)})
        if features:
            batch = batch.append_column(FEATURES, features.values)
        answers = replace(scorer, caches_probabilities=True).predictions(batch)
        answers["stage"] = pa.repeat(QUICK, len(batch))
        return as_batch(answers, self.answer_types) if model.cascade.exit_rule.exits_of(answers).all() else None

    def warn_about(self, engine: Engine, settings: ScoringSettings) -> None:
        if warning := self._warning(settings):
            engine.progress.warn(warning)

    def _warning(self, settings: ScoringSettings) -> str | None:
        if not self.calibrated:
            accepts_none = "" if settings.max_error is None else ", and no row is accepted"
            return (
                f"The model rests on descriptions of its classes, so its confidence is uncalibrated{accepts_none}. "
                "To calibrate it, train again with a hundred or more labelled rows."
            )
        if settings.max_error is None:
            return None
        return self._accepting_most(settings.max_error).acceptance.warning(settings.max_error)

    def _featurize(
        self, engine: Engine, source: Input
    ) -> tuple["Model", Input, SearchReport | None, TextFindings | None]:
        """Add every classifier's features. One may know a row that another rejected, so each judges it afresh."""
        rows = source.rows.select(*source.rows.types, input_reason="reason", input_detail="detail")
        classifiers: list[Classifier] = []
        search = None
        findings = None
        for classifier in self.classifiers:
            if classifiers and isinstance(classifier, StandaloneClassifier):
                others = [name for name in rows.types if name not in ("reason", "detail")]
                rows = rows.select(*others, reason="input_reason", detail="input_detail")
            featurized = classifier.featurize(engine, replace(source, rows=rows))
            classifiers.append(featurized.classifier)
            search = search or featurized.search
            findings = findings or featurized.findings
            source = featurized.source
            rows = source.rows
        source = replace(source, rows=rows.drop("input_reason", "input_detail"))
        return replace(self, classifiers=tuple(classifiers)), source, search, findings

    def _scorer(self, engine: Engine, settings: ScoringSettings, quick: Scorer | None) -> Scorer:
        members = tuple(
            Member(each.name, each.score_function(engine), positions(each.classes, self.classes), each.scored_columns)
            for each in self.classifiers
        )
        weights = self.ensemble.weights if self.ensemble else None
        novelty = engine.share(self.ensemble.novelty) if self.ensemble and self.ensemble.novelty else None
        return Scorer(
            members,
            weights,
            self.calibrator,
            self.acceptance,
            self.classes,
            settings.max_error,
            self._caches,
            quick,
            novelty,
            features=engine.share(self.features) if self.features else None,
            new_classes=list(last.new) if isinstance(last := self.classifiers[-1], NewClassClassifier) else [],
        )

    def _quick_scorer(self, share: Callable[[Any], Shared[Any]], settings: ScoringSettings) -> Scorer | None:
        if self.cascade is None:
            return None
        quick = self.cascade.quick
        member = Member(QUICK, score_function(share(quick)), np.arange(len(self.classes)), QUICK_SCORED_COLUMNS)
        return Scorer(
            (member,),
            None,
            quick.calibrator,
            self.acceptance,
            self.classes,
            settings.max_error,
            self._caches,
            features=share(self.features) if self.features else None,
        )

    @property
    def _caches(self) -> bool:
        """Whether predicted rows hold their probabilities."""
        return len(self.classes) <= (_MOST_CACHED_IN_CASCADE if self.cascade else _MOST_CACHED_CLASSES)
