"""The project's own models as methods, trained as the commands train them with default settings."""

from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from swmd_spark.arrays import F32
from swmd_spark.classify.classifier import Featurized
from swmd_spark.classify.fitting import BlendTrainer, fit_model
from swmd_spark.classify.knn import KNNClassifier
from swmd_spark.classify.knn_training import KNNReport, KNNTrainer
from swmd_spark.classify.linear_training import LinearReport, LinearTrainer
from swmd_spark.classify.model import Model
from swmd_spark.classify.trainer import Trained
from swmd_spark.columns import in_order, matrix_to_bytes
from swmd_spark.compare import neighbors
from swmd_spark.compare.contest import NO_ANSWER, Contest, Predictor, T
from swmd_spark.compare.examples import Examples
from swmd_spark.documents.inputs import Input, of_contents
from swmd_spark.documents.targets import LabelForm, Targets
from swmd_spark.engine.base import Engine
from swmd_spark.engine.local import LocalEngine
from swmd_spark.kernels.costs import centroids
from swmd_spark.progress import Progress
from swmd_spark.search.distance import Distance
from swmd_spark.settings.sparse import SparseSettings
from swmd_spark.settings.training import TrainingSettings
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.run import Run
from swmd_spark.transport.documents import Documents

# The options of `swmd train-sparse` that each method stands for.
SPARSE_METHODS: dict[str, dict[str, Any]] = {
    "lasso": {"groups": "none", "l2": 0},
    "ridge": {"groups": "none", "l1": 0},
    "elastic-net": {"groups": "none"},
    **{f"{kind}-groups": {"groups": kind} for kind in ("sentence", "parse", "brown", "lda")},
    **{f"{kind}-features": {"groups": "none", "add_features": kind} for kind in ("brown", "lda")},
}


class _SharedWork(Checkpoint):
    """Lets a method take the distance, clusters or topics that the one before it learned."""

    def __init__(self, contest: Contest, *key: Hashable) -> None:
        self._contest = contest
        self._key = key

    def once(self, name: str, compute: Callable[[], T]) -> T:
        return self._contest.once((*self._key, name), compute) if name in ("distance", "brown", "topics") else compute()


@dataclass(frozen=True, eq=False)
class _VoteSearchedOnce(KNNClassifier):
    """Lets the blend take the test rows' vote from S-WMD, whose search is most of their time."""

    contest: Any = None

    def featurize(self, engine: Engine, source: Input) -> Featurized:
        return self.contest.once(("test", id(self.distance)), lambda: KNNClassifier.featurize(self, engine, source))


def _engine() -> Engine:
    """Each method has one core, and no one to warn."""
    return LocalEngine(Progress(), threads=1)


def _input(engine: Engine, rows: Examples, *, embedded: bool, **more: pa.Array) -> Input:
    if embedded and rows.embeddings is not None:
        more["embedding"] = matrix_to_bytes(rows.embeddings)
    return of_contents(engine, rows.contents, **more)


def _training_input(engine: Engine, rows: Examples, *, parsed: bool = False, embedded: bool = False) -> Input:
    trees = {"constituents": pa.array(rows.constituents)} if parsed and rows.constituents else {}
    class_count = rows.labels.shape[1] if rows.labels.ndim > 1 else rows.labels.max(initial=0) + 1
    labels = LabelForm.of_targets(rows.labels).decode(rows.labels, pa.array(np.arange(class_count, dtype=np.int64)))
    return _input(engine, rows, embedded=embedded, label=labels, **trees)


def _as_method(contest: Contest, model: Model, settings: dict[str, Any]) -> Predictor:
    def predict(rows: Examples) -> Targets:
        engine = _engine()
        table = model.classify(engine, _input(engine, rows, embedded=True)).rows.collect()
        labels = in_order(table, ["id"])["prediction"]
        answers = model.form.encode(labels, pa.array(np.arange(contest.material.classes))).astype(np.int64)
        answers[np.asarray(labels.is_null())] = NO_ANSWER
        return answers

    return Predictor(predict, settings)


def _trainer(contest: Contest, method: str, *, in_context: bool) -> KNNTrainer:
    material = contest.material
    settings = TrainingSettings(method=method, seed=contest.seed)
    assert material.lexicon is not None
    plain = Distance(material.lexicon, context=material.context if in_context else None)
    return KNNTrainer(plain, settings, context_weights=material.context_weights)


def _vote(contest: Contest, method: str) -> tuple[Trained, dict[str, Any]]:
    def work() -> tuple[Trained, dict[str, Any]]:
        in_context = method != "wmd" and contest.material.context is not None
        engine = _engine()
        run = Run(lambda _: _SharedWork(contest, method, in_context))
        source = _training_input(engine, contest.train, embedded=in_context)
        trained = _trainer(contest, method, in_context=in_context).fit(engine, source, run)
        values = {each.name: getattr(trained.classifier, each.name) for each in fields(KNNClassifier)}
        classifier = _VoteSearchedOnce(**values, contest=contest)
        report = trained.report
        assert isinstance(report, KNNReport)
        steps = {"steps": report.convergence["kept_step"]} if method == "swmd" else {}
        weight = {"context_weight": report.context_weight} if in_context else {}
        return replace(trained, classifier=classifier), asdict(report.vote) | steps | weight

    return contest.once((method, "vote"), work)


def by_transport(contest: Contest, method: str) -> Predictor:
    trained, settings = _vote(contest, method)
    return _as_method(contest, Model((trained.classifier,)), settings)


def by_blend(contest: Contest) -> Predictor:
    trained, settings = _vote(contest, "swmd")
    engine = _engine()
    trainer = BlendTrainer(_trainer(contest, "swmd", in_context=trained.embedder is not None))
    fitted = trainer.blend(engine, _training_input(engine, contest.train), trained)
    assert fitted.ensemble_report is not None
    chosen = fitted.ensemble_report.summary()
    names = ("l2", "vote_weight", "sparse_weight", "dense_weight")
    return _as_method(contest, fitted.model, settings | {name: chosen[name] for name in names})


def by_centroids(contest: Contest, *, learned: bool) -> Predictor:
    """WCD, or the paper's S-WCD: the distance between the documents' mean word vectors."""
    engine = _engine()
    trainer = _trainer(contest, "swcd", in_context=False)
    distance = trainer.plain
    if learned:
        plain, training_set = trainer.prepare(engine, _training_input(engine, contest.train))
        distance = trainer.learn(engine, plain, training_set, _SharedWork(contest, "swcd", False)).final

    def features(rows: Examples) -> F32:
        _, (prepared,) = distance.prepare(engine, [of_contents(engine, rows.contents)])
        table = prepared.corpus.table
        points = distance.metric.points
        result = np.zeros((len(rows), points.shape[1]), np.float32)
        result[np.asarray(table["id"])] = centroids(points, Documents.from_table(table).bags())
        return result

    return neighbors.by_features(contest, features, [None, "l2"])


def by_word_weights(contest: Contest, name: str) -> Predictor:
    engine = _engine()
    settings = SparseSettings.of(vars(contest.material.settings) | SPARSE_METHODS[name])
    source = _training_input(engine, contest.train, parsed="parse" in settings.group_kinds)
    trainer = LinearTrainer(settings, contest.seed, contest.material.rules.every_word(), shards=1)
    fitted = fit_model(engine, source, trainer, Run(lambda _: _SharedWork(contest)))
    assert isinstance(fitted.report, LinearReport)
    training = fitted.report.training
    chosen = {name: float(f"{value:.3g}") for name, value in training.strengths._asdict().items()}
    words_kept = round(training.model.words_kept / len(training.model.words), 4)
    return _as_method(contest, fitted.model, chosen | {"words_kept": words_kept})
