"""Fine-tune the encoder of a trained blend, and keep it if the blend gains.

The embedding of a row that the encoder was tuned on gives away its label. So the first folds are kept from the tuning,
and from then on they are the only held-out rows: all that is chosen or calibrated is so on them.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from swmd_spark.arrays import Mask
from swmd_spark.classify.dense import EmbeddingTrainer
from swmd_spark.classify.embedding_novelty import EmbeddingNovelty
from swmd_spark.classify.ensemble_training import LEAST_GAIN, TrainedEnsemble, among_classes, weigh_candidates
from swmd_spark.classify.knn_training import KNNReport, KNNTrainer
from swmd_spark.classify.members import BlendData, Candidate
from swmd_spark.classify.trainer import Trained
from swmd_spark.classify.tuned import TunedClassifier
from swmd_spark.columns import positions
from swmd_spark.documents.inputs import Input
from swmd_spark.encoders.bert import MODEL_TYPES, BertEncoder
from swmd_spark.encoders.stored import StoredEncoder
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.options import option_name
from swmd_spark.search.context import Embedder
from swmd_spark.search.distance import Distance
from swmd_spark.training.checkpoint import Checkpoint
from swmd_spark.training.distance.training_set import TrainingSet
from swmd_spark.training.encoder import network
from swmd_spark.training.encoder.trainer import EncoderTrainer, TunedWeights
from swmd_spark.training.folds import NO_FOLD
from swmd_spark.training.run import Run

_ENOUGH_HELD_OUT = 400
_MOST_HELD_OUT_SHARE = 1 / 3
# The blends that are compared: the default, that with a classifier on the tuned embedding, and that whose vote has the
# tuned context too.
_FROZEN = "frozen"
_AS_CLASSIFIER = "classifier"
_IN_CONTEXT = "context"


@dataclass(frozen=True)
class FineTuningReport:
    kept: bool
    best: str  # of the two tuned blends
    rows: int  # that the encoder was tuned on
    available_rows: int  # of which those are a sample, if they are fewer
    passes: float
    steps: int
    planned_steps: int
    processor_seconds: float
    hurried: bool
    held_out_rows: int
    held_out_errors: dict[str, float]  # of each blend
    held_out_log_losses: dict[str, float]

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> str:
        rows = f"{self.rows:,} rows"
        if self.rows < self.available_rows:
            rows = f"a random {self.rows:,} of {self.available_rows:,} rows"
        verdict = "It is kept" if self.kept else "It gains too little, and is not kept"
        return (
            f"Fine-tuned the encoder on {rows}, in {self.steps:,} steps. {verdict}: on {self.held_out_rows:,} other "
            f"rows the error is {self.held_out_errors[self.best]:.2%} with it, and {self.held_out_errors[_FROZEN]:.2%} "
            "without."
        )


class Blend(NamedTuple):
    """The parts of a blend before it is calibrated."""

    vote: Trained
    ensemble: TrainedEnsemble
    novelty: EmbeddingNovelty | None


@dataclass(frozen=True)
class _FirstFoldsTrainer(KNNTrainer):
    """Holds out only the first folds."""

    folds: int = 1

    def prepare(self, engine: Engine, source: Input) -> tuple[Distance, TrainingSet]:
        plain, rows = super().prepare(engine, source)
        return plain, rows.with_first_folds(self.folds)


@dataclass(frozen=True)
class FineTuner:
    vote: KNNTrainer  # of the frozen blend
    encoder: EncoderTrainer

    @classmethod
    def of(cls, vote: KNNTrainer) -> "FineTuner":
        """Refuse what cannot be tuned, before any training."""
        embedder = vote.plain.context.embedder if vote.plain.context else None
        files = embedder.encoder.encoder_files if embedder and embedder.encoder else None
        if embedder is None or files is None or files.backend is not BertEncoder or files.distilled:
            raise InputError(
                f"{option_name('fine_tune')} trains the encoder of the context, which must be a transformer with "
                f"model.safetensors, of one of the types {', '.join(MODEL_TYPES)}. Here it is "
                f"{embedder.provenance.spec if embedder else 'none'}. Name one with {option_name('context')} hf:NAME."
            )
        return cls(vote, EncoderTrainer(network.load_library(), files, embedder.max_tokens, vote.settings))

    def fit(self, engine: Engine, frozen: Blend) -> tuple[Blend, FineTuningReport | None]:
        """Return the better blend."""
        assert frozen.vote.training_set is not None
        if frozen.vote.held_out is None:
            engine.progress.warn(
                "The encoder was not fine-tuned: there are too few distinct rows to hold any out, and judge it by."
            )
            return frozen, None
        rows = frozen.vote.training_set.with_first_folds(_folds_to_hold_out(frozen.vote.training_set))
        available = rows.prepared.corpus.count - len(rows.held_out_rows)
        checkpoint = frozen.vote.checkpoint.within("fine-tuning")
        weights = checkpoint.once("weights", lambda: self._tune(engine, rows, available, checkpoint))
        if weights.spent.hurried:
            engine.progress.warn(
                f"This machine was too slow for the plan of {option_name('fine_tune_seconds')}, so fine-tuning was "
                f"wound up after {weights.spent.steps:,} of {weights.plan.steps:,} steps. The encoder may be worse for "
                f"it, and another run may differ. Raise that option, or give fewer {option_name('threads')}."
            )

        assert frozen.vote.embedder is not None
        embedder = frozen.vote.embedder.tuned(StoredEncoder.like(self.encoder.files, weights.tensors))
        source = frozen.ensemble.data.source
        tuned_vote = self._tuned_vote(engine, frozen.vote, source, embedder, rows.folds.number, checkpoint)
        blends = _blends_to_compare(engine, frozen, tuned_vote, rows)
        report = _compare(blends, weights, available)
        return (blends[report.best] if report.kept else frozen), report

    def _tune(self, engine: Engine, rows: TrainingSet, count: int, checkpoint: Checkpoint) -> TunedWeights:
        folds = rows.folds
        usable = rows.prepared.source.rows.where("reason", None).select("id", "label", "key", "content", "embedding")
        outside_folds = usable.filter(lambda batch: folds.of_keys(np.asarray(batch["key"])) == NO_FOLD)
        return self.encoder.fit(engine, outside_folds, count, rows.classes, checkpoint)

    def _tuned_vote(
        self, engine: Engine, frozen: Trained, source: Input, embedder: Embedder, folds: int, checkpoint: Checkpoint
    ) -> Trained:
        """It takes the settings that any trials chose for the frozen vote."""
        plain = self.vote.plain
        earlier = frozen.report
        assert plain.context is not None
        assert isinstance(earlier, KNNReport)
        plain = replace(plain, context=replace(plain.context, embedder=embedder))
        trainer = _FirstFoldsTrainer(**vars(self.vote), folds=folds)
        trainer = replace(trainer, plain=plain, settings=replace(self.vote.settings, **earlier.settings))
        vote = trainer.fit(engine, source, Run(lambda _: checkpoint.within("vote")))
        assert isinstance(vote.report, KNNReport)
        report = replace(vote.report, resumed=earlier.resumed, tuning=earlier.tuning, settings=earlier.settings)
        return replace(vote, report=report, row_counts=frozen.row_counts)


def _folds_to_hold_out(rows: TrainingSet) -> int:
    sizes = np.cumsum(np.bincount(rows.folds.of_keys(np.asarray(rows.held_out_rows["key"]))))
    enough = 1 + np.count_nonzero(sizes[:-1] < _ENOUGH_HELD_OUT)
    affordable = np.count_nonzero(sizes <= _MOST_HELD_OUT_SHARE * rows.prepared.corpus.count)
    not_empty = 1 + np.count_nonzero(sizes == 0)
    return int(max(min(enough, affordable), not_empty))


def _blends_to_compare(engine: Engine, frozen: Blend, tuned_vote: Trained, rows: TrainingSet) -> dict[str, Blend]:
    """Weigh three blends on the rows that the tuning never saw. Each has all the linear classifiers of the first."""
    assert frozen.vote.held_out is not None
    unseen = frozen.vote.held_out.folds < rows.folds.number
    frozen_vote = replace(frozen.vote, held_out=frozen.vote.held_out.subset(unseen))
    members = [_on_rows(member, unseen) for member in frozen.ensemble.members]
    with_tuned = [*members, _tuned_member(engine, frozen.ensemble.data, tuned_vote)]
    tuned_vote, novelty = _with_novelty(tuned_vote, rows)
    return {
        _FROZEN: Blend(frozen_vote, _weigh(frozen.ensemble, frozen_vote, members), frozen.novelty),
        _AS_CLASSIFIER: Blend(frozen_vote, _weigh(frozen.ensemble, frozen_vote, with_tuned), frozen.novelty),
        _IN_CONTEXT: Blend(tuned_vote, _weigh(frozen.ensemble, tuned_vote, with_tuned), novelty),
    }


def _with_novelty(vote: Trained, frozen_rows: TrainingSet) -> tuple[Trained, EmbeddingNovelty]:
    """Tuning teaches an encoder to ignore all but the classes, so the frozen one still says what is novel."""
    assert vote.held_out is not None
    assert vote.held_out.novelty is not None
    novelty, scores = EmbeddingNovelty.fit(
        frozen_rows.documents, frozen_rows.held_out_rows, frozen_rows.copies.groups_of, vote.held_out.novelty
    )
    return replace(vote, held_out=vote.held_out._replace(novelty=scores)), novelty


def _on_rows(member: Candidate, rows: Mask) -> Candidate:
    """Keep a member's answers for only some of the held-out rows. It has earned its place on all of them."""
    unseen = None if member.unseen is None else member.unseen[rows]
    return replace(member, held_out=member.held_out[rows], unseen=unseen, required=True)


def _beside(data: BlendData, vote: Trained) -> BlendData:
    """Return the same rows, with the held-out ones of another vote."""
    held_out = among_classes(vote, data.targets.classes)
    assert held_out is not None
    rows = data.held_out_rows.take(positions(held_out.ids, data.held_out_rows["id"].combine_chunks()))
    return data._replace(targets=data.targets._replace(vote=held_out), held_out_rows=rows)


def _weigh(frozen: TrainedEnsemble, vote: Trained, members: Sequence[Candidate]) -> TrainedEnsemble:
    """Its report still names the classifiers that the frozen blend left out."""
    ensemble = weigh_candidates(_beside(frozen.data, vote), members)
    details = frozen.report.details | ensemble.report.details
    return ensemble._replace(report=replace(ensemble.report, details=details, left_out=frozen.report.left_out))


def _tuned_member(engine: Engine, data: BlendData, vote: Trained) -> Candidate:
    assert vote.training_set is not None
    rows = vote.training_set.documents.select("id", "label", "key", "embedding", vote_key="key")
    dense = EmbeddingTrainer().fit(engine, _beside(data, vote)._replace(rows=rows, embedder=vote.embedder))
    assert dense is not None
    classifier = TunedClassifier(**vars(dense.classifier))
    return replace(dense, classifier=classifier, details={"tuned_l2": dense.details["dense_l2"]})


def _compare(blends: dict[str, Blend], weights: TunedWeights, available: int) -> FineTuningReport:
    """The better of the tuned blends must be likelier than the frozen one by more than chance gives."""
    held_out = blends[_FROZEN].ensemble.held_out
    assert held_out is not None
    reports = {name: blend.ensemble.report for name, blend in blends.items()}
    losses = {name: report.held_out_log_loss or 0.0 for name, report in reports.items()}
    best = min((_IN_CONTEXT, _AS_CLASSIFIER), key=losses.__getitem__)
    held_out_rows = len(held_out.ids)
    return FineTuningReport(
        kept=(losses[_FROZEN] - losses[best]) * held_out_rows >= LEAST_GAIN,
        best=best,
        rows=weights.plan.rows,
        available_rows=available,
        passes=round(weights.plan.passes, 2),
        steps=weights.spent.steps,
        planned_steps=weights.plan.steps,
        processor_seconds=round(weights.spent.seconds, 1),
        hurried=weights.spent.hurried,
        held_out_rows=held_out_rows,
        held_out_errors={name: report.held_out_errors["blend"] for name, report in reports.items()},
        held_out_log_losses=losses,
    )
