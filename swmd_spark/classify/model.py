"""A model: one or more parts, and how their answers are pooled. Every interface trains and labels through it."""

import pkgutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.classify.classifier import Classifier, StandaloneClassifier, Trained, Trainer
from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import (
    DOUBLE,
    DOUBLES,
    TEXT,
    Batch,
    Columns,
    Types,
    as_array,
    lists_to_matrix,
    positions,
)
from swmd_spark.documents.bags import report_truncated
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts, count_rows, with_unique_ids
from swmd_spark.documents.targets import chance_of, labels_of
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.search.matching import require_classes
from swmd_spark.storage.manifest import SavedFolder, write_manifest
from swmd_spark.storage.output import Draft
from swmd_spark.text.vector_source import Placing
from swmd_spark.training.calibration import Trust
from swmd_spark.training.ensemble import Ensemble
from swmd_spark.training.run import Run
from swmd_spark.training.scores import among
from swmd_spark.training.voting import HeldOut

if TYPE_CHECKING:
    from swmd_spark.classify.knn import KNNClassifier
    from swmd_spark.classify.linear import LinearClassifier

# Each part by name. It is imported when it is needed, because a small job's time is mostly imports.
_PARTS = {
    "shares": "swmd_spark.classify.knn:KNNClassifier",
    "sparse": "swmd_spark.classify.linear:LinearClassifier",
    "dense": "swmd_spark.classify.dense:EmbeddingClassifier",
}
_KINDS = {"distance_model": ("shares",), "sparse_model": ("sparse",), "blend_model": ("shares", "sparse")}  # leading


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes, so it may be shared, pickled and saved at any time."""

    parts: tuple[Classifier, ...]
    blend: Ensemble | None = None  # if there are several
    pooled_trust: Trust = field(default_factory=Trust)  # of a blend
    held_out: pa.Table | None = None  # `held_out/`: what it made of training rows while it was not fitted to them

    @property
    def first(self) -> StandaloneClassifier:
        return cast(StandaloneClassifier, self.parts[0])

    @property
    def trust(self) -> Trust:
        return self.pooled_trust if self.blend else self.first.trust

    @property
    def classes(self) -> pa.Array:
        """The labels in order. Each part has some of them, and the last has all."""
        return self.parts[-1].classes

    @property
    def kind(self) -> str:
        return next(kind for kind, names in _KINDS.items() if names == tuple(part.name for part in self.parts[:2]))

    @property
    def label_type(self) -> pa.DataType:
        return pa.list_(self.classes.type) if self.trust.several else self.classes.type

    @property
    def answer_types(self) -> Types:
        return {
            "prediction": self.label_type,
            "probabilities": DOUBLES,
            "reason": TEXT,
            "confidence": DOUBLE,
            "novelty": DOUBLE,
        }

    @property
    def vote(self) -> "KNNClassifier | None":
        return cast("KNNClassifier | None", self._part("shares"))

    @property
    def linear(self) -> "LinearClassifier | None":
        return cast("LinearClassifier | None", self._part("sparse"))

    def _part(self, name: str) -> Classifier | None:
        return next((part for part in self.parts if part.name == name), None)

    def with_vote(self, **changes: Any) -> "Model":
        """Return the model with some fields of its vote changed, if it has one."""
        vote = self.vote
        return replace(self, parts=tuple(replace(vote, **changes) if vote and p is vote else p for p in self.parts))

    def with_k(self, k: int | None) -> "Model":
        """Return the model in which so many neighbours vote. What was measured under another k no longer holds."""
        if not k or not self.vote or k == self.vote.vote.k:
            return self
        return self.with_vote(vote=replace(self.vote.vote, k=k), trust=self.vote.trust.without_record())

    def with_search(self, *, exact: bool) -> "Model":
        return self.with_vote(shortlist=None) if exact and self.vote and self.vote.shortlist else self

    def measured(self, engine: Engine) -> "Model":
        """Return the model, able to give `novelty` even if it was saved without what that needs."""
        return self.with_vote(trust=self.vote.measured(engine).trust) if self.vote else self

    def placed(self, place: Placing) -> "Model":
        return replace(self, parts=tuple(part.placed(place) for part in self.parts))

    def reopened(self, engine: Engine, moved_vectors: str | None = None) -> "Model":
        return replace(self, parts=tuple(part.reopened(engine, moved_vectors) for part in self.parts))

    @classmethod
    def fit(cls, engine: Engine, source: Input, recipe: Trainer, run: Run | None = None) -> tuple["Model", RowCounts]:
        """Return a trained model, and the account of the rows. Its documents last only as long as the engine."""
        trained = recipe.fit(engine, source, run or Run())
        if recipe.blends:
            model, row_counts = cls.blended(engine, source, trained)
        else:
            model, row_counts = cls((trained.part,))._judged(trained.held_out), trained.row_counts
        engine.progress.facts |= {"classes": model.classes.to_pylist(), **model.trust.facts()}
        return model, row_counts

    @classmethod
    def blended(cls, engine: Engine, source: Input, vote: Trained) -> tuple["Model", RowCounts]:
        """Add a linear classifier to a vote that was trained on the same input."""
        from swmd_spark.classify.ensemble_training import fit_to_blend

        parts, blend, held_out, row_counts = fit_to_blend(engine, source, vote)
        trust = (
            Trust.measure(held_out.shares, held_out.truth, held_out.remoteness)
            if held_out
            else Trust().suited(vote.part.trust.several)
        )
        held_out = held_out and held_out._replace(shares=trust.calibrated(held_out.shares, held_out.remoteness))
        return cls((vote.part, *parts), blend, trust)._judged(held_out), row_counts

    def _judged(self, held_out: HeldOut | None) -> "Model":
        if held_out is None:
            return self
        shares, truth, classes = held_out.shares, held_out.truth, self.classes
        chosen, confidence = self.trust.decide(shares, held_out.remoteness)
        own = chance_of(truth, shares) * (confidence / chance_of(chosen, shares).clip(1e-300))  # calibrated alike
        columns = {"id": held_out.ids, "label": labels_of(truth, classes), "prediction": labels_of(chosen, classes)}
        return replace(
            self, held_out=pa.table(columns | {"confidence": confidence, "label_probability": own.clip(0, 1)})
        )

    @classmethod
    def read(cls, engine: Engine, saved: SavedFolder, moved_vectors: str | None = None) -> "Model":
        """Open a saved model. `moved_vectors` says where its word vectors are now, if they have moved."""
        require_classes(saved)
        if saved.kind not in _KINDS:
            raise InputError(f"{saved.place} is not a model; its kind is {saved.kind}. Give --model a trained model.")
        (first, *others), labels, details = _KINDS[saved.kind], saved.table("classes")["label"], saved.details
        folders = {first: saved} | {name: SavedFolder(saved.place / name, "model") for name in others}
        folders |= {name: saved for name in _PARTS if name in details}
        classes = as_array(labels, labels.type)
        parts = (pkgutil.resolve_name(_PARTS[name]).read(engine, own, classes) for name, own in folders.items())
        blend, trust = Ensemble.read(details["blend"]) if others else None, Trust.read(details.get("pooled_trust"))
        held_out = saved.table("held_out") if saved.parts("held_out") else None
        return cls(tuple(parts), blend, trust, held_out).reopened(engine, moved_vectors)

    def write(self, draft: Draft) -> None:
        """Write the tables and the manifest. A later part that can stand alone is a whole model in a subfolder."""
        draft.write_table("classes", pa.table({"label": self.classes}))
        details = {"blend": asdict(self.blend), "pooled_trust": asdict(self.pooled_trust)} if self.blend else {}
        for part in self.parts:
            if part is not self.first and isinstance(part, StandaloneClassifier):
                Model((part,)).write(draft.within(part.name))
            else:
                details |= part.write(draft)
        if self.held_out is not None:
            draft.write_table("held_out", self.held_out)
        write_manifest(draft, self.kind, details)

    def classify(self, engine: Engine, source: Input) -> "Classified":
        """Let each part score the rows, and pool the scores. A row is rejected only if no part has an answer."""
        given = {"reason": "given_reason", "detail": "given_detail"}
        source, parts = (
            replace(source, rows=source.rows.select(*source.rows.types, **{v: k for k, v in given.items()})),
            [],
        )
        for part in self.parts:
            rows = source.rows
            if isinstance(part, StandaloneClassifier):  # each judges the rows afresh
                rows = rows.select(*(name for name in rows.types if name not in given), **given)
            part, source = part.score(engine, replace(source, rows=rows))
            parts.append(part)
        kinds = {
            "prediction": self.label_type,
            "confidence": DOUBLE,
            "novelty": DOUBLE,
            "probabilities": pa.map_(self.classes.type, DOUBLE),
        }
        rows = source.rows.add(self._pool(), **kinds).drop(
            *given.values(), "embedding", "remoteness", *(part.name for part in parts)
        )
        with engine.stage("Classifying"):
            rows = with_unique_ids(source, rows.keep()).rows
            row_counts, sums = count_rows(source.name, rows, "truncated")
        if not source.casual:
            report_truncated(engine.progress, sums["truncated"], self.first.rules)
        return Classified(replace(self, parts=tuple(parts)), rows, row_counts)

    def _pool(self) -> Callable[[Batch], Columns]:
        classes, blend, trust = self.classes, self.blend, self.trust
        numbers = {part.name: positions(part.classes, classes) for part in self.parts}

        def work(batch: Batch) -> Columns:
            scores = [among(lists_to_matrix(batch[name], float), own, len(classes)) for name, own in numbers.items()]
            remote = np.asarray(batch["remoteness"]) if "remoteness" in batch.schema.names else np.zeros(len(batch))
            pooled = trust.calibrated(blend.probabilities(*scores), remote) if blend else scores[0]
            (rows, count), unanswered = pooled.shape, np.asarray(~pooled.any(axis=1))
            offsets, keys = np.arange(rows + 1, dtype=np.int32) * count, classes.take(np.tile(np.arange(count), rows))
            chosen, confidence = trust.decide(pooled, remote)
            return {
                "prediction": labels_of(chosen, classes, unanswered),
                "confidence": np.where(unanswered, 0, confidence),
                "probabilities": pa.MapArray.from_arrays(offsets, keys, pa.array(pooled.ravel())),
                **{name: pc.if_else(unanswered, batch[name], None) for name in ("reason", "detail")},
            }

        return work
