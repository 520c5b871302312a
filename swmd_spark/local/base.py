"""What the scikit-learn estimators share: parameters from the options, checked inputs, and model folders."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from swmd_spark.arrays import F64
from swmd_spark.classify.fitting import BlendTrainer
from swmd_spark.classify.model import Model
from swmd_spark.classify.predictions import Classified
from swmd_spark.classify.record import Recorded
from swmd_spark.classify.trainer import Trainer
from swmd_spark.columns import in_order, lists_to_matrix
from swmd_spark.documents.features import FeatureTable, named_features
from swmd_spark.documents.inputs import of_contents
from swmd_spark.engine.base import Engine
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.local.arguments import (
    Location,
    Texts,
    as_contents,
    as_features,
    as_labels,
    as_names,
    as_one_row,
    on_disk,
    plain,
    text_columns_of,
)
from swmd_spark.options import Option, Settings, options_of
from swmd_spark.progress import Progress
from swmd_spark.report.explanations import DocumentExplanation, explain_rows
from swmd_spark.settings.inputs import DEFAULT_TEXT_COLUMN, RejectsOption
from swmd_spark.settings.scoring import ScoringSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.text.contents import Content, content_column
from swmd_spark.training.scores import is_wrong
from swmd_spark.wording import in_callers_terms

S = TypeVar("S", bound=Settings)

_FEW_TEXTS = 100  # of more, some are sure to need the engine
_NAMES = {
    "input": "X",
    "label_column": "y",
    "output": "path",
    "overwrite": "overwrite=True",
    "moved_vectors": "moved_vectors to load()",
    "max_error": "max_error",
    "tree_column": "trees",
    "groups_table": "word_groups",
}


def parameters(declared: Iterable[Option], **more: Any) -> Any:
    """Return a base class whose constructor takes each option by keyword, and only stores it, as scikit-learn asks."""
    defaults = {each.name: each.default for each in (*declared, *options_of(RejectsOption))} | more
    defaults |= {"text_column": None, "verbose": False}
    fields = [(name, Any, default) for name, default in defaults.items()]
    return dataclasses.make_dataclass("Parameters", fields, eq=False, repr=False, kw_only=True)


class TextClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A fitted one has `classes_`, and `summary_`, which is its folder's summary.json."""

    _has_distance: ClassVar[bool]
    _recorded: Recorded
    classes_: np.ndarray
    summary_: dict[str, Any]
    stop_words: Any
    text_column: Any
    verbose: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def predict_proba(self, X: Texts) -> F64:
        """Return the probability of each of `classes_`. A text with no known word gets the prior, with a warning."""
        answers = self._answers(X, probabilities=True)
        return lists_to_matrix(answers["probabilities"], float).reshape(-1, len(self.classes_))

    def predict(self, X: Texts) -> np.ndarray:
        """Return each text's most probable class; or, if y had lists, a list of the classes that apply."""
        model = self._model
        chosen = model.form.encode(self._answers(X)["prediction"], model.classes)
        if model.form.multilabel:
            return np.fromiter((self.classes_[own].tolist() for own in chosen), object)
        return self.classes_[chosen]

    def score(self, X: Texts, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the texts that get the right label, or just the right list of labels."""
        if not self._model.form.multilabel:
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        classes = self.classes_.tolist()
        answers = zip(as_labels(y, len(predicted))[1].to_pylist(), predicted, strict=True)
        return float(np.average([not is_wrong(*answer, classes) for answer in answers], weights=sample_weight))

    def predict_frame(self, X: Texts, *, max_error: float | None = None) -> pd.DataFrame:
        """Return each text's `prediction`, `confidence`, `novelty` and `stage`, and a `reason` if it got the prior.

        `max_error` adds `accepted`: true for the texts that are not novel, and so sure that the error among them is
        within that fraction. No row depends on the others. A pandas X gives its index to the result.
        """
        if not self._model.is_measured:
            with self._engine() as engine:
                self._recorded = self._recorded.measured(engine)
        answers = self._answers(X, max_error=plain(max_error))
        accepted = [] if max_error is None else ["accepted"]
        frame = answers.select(["prediction", "confidence", "novelty", *accepted, "stage", "reason"]).to_pandas()
        if self._model.form.multilabel:  # lists in place of arrays
            frame["prediction"] = pd.Series(answers["prediction"].to_pylist(), dtype=object)
        return frame.set_axis(X.index) if isinstance(X, pd.Series | pd.DataFrame) else frame

    def explain(self, text: Content | pd.Series | pd.DataFrame | Mapping[str, Any]) -> DocumentExplanation:
        """Return a text's label and the reasons for it, which a notebook draws.

        A distance gives the training documents that voted, with the flows to each. A sparse model gives each
        sentence's ratio and each word's contribution. A blend gives both, and each feature's contribution. For a
        model of several columns, give one row: a Series, a mapping or a DataFrame.
        """
        with self._engine() as engine:
            X = as_one_row(text)
            features = as_features(X, self._model.feature_columns, engine.progress)
            result = self._classify(
                engine, self._contents(X), features, self._settings(ScoringSettings), explained=True
            )
            if result.row_counts.rejected and not result.model.linear:
                raise InputError("X[0] has no known word, and so no distance. Leave it out.")
            return explain_rows(engine, result, result.rows.collect())[0]

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the model folder that the commands and the Spark ML models read."""
        check_is_fitted(self)
        with self._engine() as engine:
            self._recorded.save(engine, on_disk(path), overwrite=overwrite)

    @abstractmethod
    def _trainer(self, engine: Engine, has_trees: bool) -> Trainer | BlendTrainer: ...

    def _labels(self, y: Any, rows: int) -> tuple[np.dtype | None, pa.Array]:
        """Return NumPy's type for the classes, if y settles it, and each text's label."""
        return as_labels(y, rows)

    def _fit(self, X: Texts, y: Any, **more: pa.Array) -> Self:
        """Nothing changes until training has succeeded."""
        with self._engine() as engine:
            features = as_features(X, named_features(self._values().get("feature_columns") or ()), engine.progress)
            names = text_columns_of(X, self.text_column) or ((DEFAULT_TEXT_COLUMN,) if features else ())
            contents = as_contents(X, "X", names)
            kind, labels = self._labels(y, len(contents))
            max_rejected = self._settings(RejectsOption).max_rejected
            source = of_contents(
                engine,
                contents,
                skip_text_checks=False,
                max_rejected=max_rejected,
                text_columns=names,
                features=features,
                label=labels,
                **more,
            )
            self._hold(Recorded.fit(engine, source, self._trainer(engine, bool(more)), self._values()), kind)
        return self

    @classmethod
    def _load(cls, path: Location, moved_vectors: str | None = None) -> Self:
        estimator = cls()
        with estimator._engine() as engine:
            saved = SavedFolder(engine.locate(on_disk(path)), "model")
            estimator._hold(Recorded.read(engine, saved, moved_vectors, with_distance=cls._has_distance))
        stored = estimator._recorded.settings | {"verbose": False}  # a command's flag of that name means another thing
        return estimator.set_params(**{name: stored[name] for name in estimator.get_params() if name in stored})

    def _hold(self, recorded: Recorded, kind: np.dtype | None = None) -> None:
        self._recorded = recorded
        self.summary_ = recorded.summary
        self.classes_ = np.array(recorded.model.classes.to_pylist(), kind)

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self._recorded.model

    def _contents(self, texts: Texts, name: str = "X") -> list[Content]:
        """Take from a DataFrame the columns of `text_column`, or else those that the model was trained on."""
        if not isinstance(texts, pd.DataFrame):
            return as_contents(texts, name)
        return as_contents(texts, name, as_names(self.text_column) or self._model.text_columns)

    def _answers(self, X: Texts, *, probabilities: bool = False, max_error: float | None = None) -> pa.Table:
        model = self._model
        with self._in_own_terms() as progress:
            features = as_features(X, model.feature_columns, progress)
            contents = self._contents(X)
            settings = self._settings(ScoringSettings, max_error=max_error)
        are_few = 0 < len(contents) <= _FEW_TEXTS
        if are_few and (answers := model.quick_answers(content_column(contents), settings, features)):
            return pa.table(answers)
        with self._engine(one_thread=len(contents) == 1) as engine:
            rows = self._classify(engine, contents, features, settings).answers(engine, probabilities=probabilities)
            return in_order(rows.collect(), ["id"])

    def _classify(
        self,
        engine: Engine,
        contents: list[Content],
        features: FeatureTable | None,
        settings: ScoringSettings,
        *,
        explained: bool = False,
    ) -> Classified:
        source = of_contents(engine, contents, features=features)
        result = self._model.classify(engine, source, settings, explained=explained)
        if count := result.row_counts.rejected:
            first = result.row_counts.rejected_rows.first(1, ["id"])["id"][0]
            engine.progress.warn(f"{count:,} texts, such as X[{first}], have no known word and get the classes' prior.")
        return result

    def _in_own_terms(self) -> AbstractContextManager[Progress]:
        names = _NAMES | {each.name: each.name for each in dataclasses.fields(self)}
        return in_callers_terms(names, verbose=bool(self.verbose))

    @contextmanager
    def _engine(self, *, one_thread: bool = False) -> Iterator[Engine]:
        threads = 1 if one_thread else effective_n_jobs(getattr(self, "n_jobs", -1))
        with self._in_own_terms() as progress, LocalEngine(progress, threads) as engine:
            yield engine

    def _values(self) -> dict[str, Any]:
        """Return the parameters in plain types. A grid may hold NumPy's numbers, and paths."""
        return {name: plain(value) for name, value in self.get_params().items()}

    def _settings(self, group: type[S], **instead: Any) -> S:
        """Stop words, which may be a list here, are left to `_stop_words`."""
        names = {each.name for each in dataclasses.fields(group)}.intersection(vars(self)) - {"stop_words"}
        return group(**{name: plain(getattr(self, name)) for name in names} | instead)

    @property
    def _stop_words(self) -> Any:
        return plain(self.stop_words)
