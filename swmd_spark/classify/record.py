"""A model as an estimator holds it: with the record of its training, so that it can be saved at any time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from swmd_spark.classify.fitting import BlendTrainer, fit_model
from swmd_spark.classify.model import Model
from swmd_spark.classify.model_folder import read_model, write_model
from swmd_spark.classify.trainer import Trainer
from swmd_spark.columns import in_order
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import check_rejected, summary_of
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target, read_summary


@dataclass(frozen=True, eq=False)
class Recorded:
    model: Model
    summary: dict[str, Any]
    rejects: pa.Table

    @classmethod
    def fit(
        cls, engine: Engine, source: Input, trainer: Trainer | BlendTrainer, settings: Mapping[str, Any]
    ) -> "Recorded":
        fitted = fit_model(engine, source, trainer)
        row_counts = fitted.row_counts
        check_rejected([row_counts], source.max_rejected)
        rejects = pa.schema(row_counts.rejects.types).empty_table()
        if row_counts.rejected:
            rejects = in_order(row_counts.rejects.collect(), ["id"])
            first = rejects["id"][0].as_py()
            engine.progress.warn(
                f"{row_counts.rejected:,} rows were left out of training ({row_counts.by_reason()}), "
                f"such as the id {first!r}."
            )
        summary = summary_of(engine, "fit", [row_counts], {**settings, **fitted.report.settings}, fitted.summary())
        return cls(_outlasting(fitted.model), summary, rejects)

    @classmethod
    def read(cls, engine: Engine, saved: SavedFolder, moved_vectors: str | None, *, with_distance: bool) -> "Recorded":
        if with_distance and saved.kind == "sparse_model":
            raise InputError(
                f"{saved.place} holds no distance model; its kind is {saved.kind}. Load it as a group lasso."
            )
        if not with_distance and saved.kind != "sparse_model":
            raise InputError(
                f"{saved.place} holds no sparse model; it is a {saved.kind}. Give the output of `swmd train-sparse`."
            )
        model = _outlasting(read_model(engine, saved, moved_vectors))
        recorded = cls(model, read_summary(saved.place), saved.rejects_table())
        if moved_vectors and model.vote:
            return recorded.with_settings(vectors=model.vote.distance.lexicon.spec)
        return recorded

    @property
    def settings(self) -> dict[str, Any]:
        return self.summary.get("settings", {})

    def with_settings(self, **values: Any) -> "Recorded":
        return replace(self, summary=self.summary | {"settings": self.settings | values})

    def measured(self, engine: Engine) -> "Recorded":
        """Return the same, able to give `novelty`. For an older model, that takes a search."""
        return replace(self, model=self.model.measured(engine))

    def save(self, engine: Engine, location: str, *, overwrite: bool, more: Mapping[str, bytes] | None = None) -> None:
        """Write a model folder, with `more` files. An old folder stays until the new one is complete."""
        target = Target(engine.locate(location), overwrite=overwrite, inputs=[])
        with Draft(target.place) as draft:
            write_model(self.model, draft)
            draft.write_table("rejects", self.rejects)
            for name, content in (more or {}).items():
                (draft.place / name).write(content)
            draft.finish(self.summary)
            target.publish(draft)


def _outlasting(model: Model) -> Model:
    """Take a model's documents out of the engine's keeping."""
    return model.with_vote(replace(model.vote, corpus=model.vote.corpus.outlasting())) if model.vote else model
