"""A model: one or more parts, and how their answers are pooled. Every interface trains and labels through it."""

import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.columns import (
    DOUBLE,
    DOUBLES,
    TEXT,
    Batch,
    Columns,
    Types,
    as_array,
    as_batch,
    as_mask,
    columns_of,
    lists_to_matrix,
    matrix_to_lists,
    positions,
)
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.errors import InputError
from swmd_spark.files.output import Draft
from swmd_spark.files.saved import Saved, write_manifest
from swmd_spark.learning.blend import Blend
from swmd_spark.learning.scores import among, classification_scores
from swmd_spark.models.part import Part, Recipe, Run, Trained
from swmd_spark.steps.bags import report_truncated
from swmd_spark.steps.inputs import Input
from swmd_spark.steps.kept import kept_column, spread_kept
from swmd_spark.steps.tally import Tally, tally_rows, with_unique_ids

if TYPE_CHECKING:
    from swmd_spark.models.linear import LinearPart
    from swmd_spark.models.vote import VotePart

# Each part by name. It is imported when it is needed, because a small job's time is mostly imports.
_PARTS = {"shares": "swmd_spark.models.vote:VotePart", "sparse": "swmd_spark.models.linear:LinearPart"}
_KINDS = {"distance_model": ("shares",), "sparse_model": ("sparse",), "blend_model": ("shares", "sparse")}
PREDICTION_COLUMNS = ("id", "prediction", "confidence", "probabilities", "label")


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes, so it may be shared, pickled and saved at any time."""

    parts: tuple[Part, ...]
    blend: Blend | None = None  # if there are two

    @property
    def classes(self) -> pa.Array:
        """The labels in order. Each part has some of them, and the last has all."""
        return self.parts[-1].classes

    @property
    def kind(self) -> str:
        return next(kind for kind, names in _KINDS.items() if names == tuple(part.name for part in self.parts))

    @property
    def answer_types(self) -> Types:
        return {"prediction": self.classes.type, "probabilities": DOUBLES, "reason": TEXT}

    @property
    def vote(self) -> "VotePart | None":
        return cast("VotePart | None", self._part("shares"))

    @property
    def linear(self) -> "LinearPart | None":
        return cast("LinearPart | None", self._part("sparse"))

    def _part(self, name: str) -> Part | None:
        return next((part for part in self.parts if part.name == name), None)

    def with_vote(self, **changes: Any) -> "Model":
        """Return the model with some fields of its vote changed, if it has one."""
        vote = self.vote
        return replace(self, parts=tuple(replace(vote, **changes) if vote and p is vote else p for p in self.parts))

    def with_k(self, k: int | None) -> "Model":
        """Return the model in which so many neighbours vote."""
        return self.with_vote(vote=replace(self.vote.vote, k=k)) if k and self.vote else self

    @classmethod
    def fit(cls, engine: Engine, source: Input, recipe: Recipe, run: Run | None = None) -> tuple["Model", Tally]:
        """Return a trained model, and the account of the rows. Its documents last only as long as the engine."""
        trained = recipe.fit(engine, source, run or Run())
        model, tally = cls((trained.part,)), trained.tally
        if (seed := recipe.blend_seed) is not None:
            model, tally = cls.blended(engine, source, trained, seed)
        engine.progress.facts["classes"] = model.classes.to_pylist()
        return model, tally

    @classmethod
    def blended(cls, engine: Engine, source: Input, vote: Trained, seed: int) -> tuple["Model", Tally]:
        """Add a linear part to a vote that was trained on the same input."""
        from swmd_spark.models.linear_training import fit_to_blend

        linear, choice = fit_to_blend(engine, source, vote, seed)
        engine.progress.facts["blend"] = choice.summary()
        return cls((vote.part, linear.part), choice.blend), linear.tally

    @classmethod
    def read(cls, engine: Engine, saved: Saved, moved_vectors: str | None = None) -> "Model":
        """Open a saved model. `moved_vectors` says where its word vectors are now, if they have moved."""
        if saved.kind not in _KINDS:
            raise InputError(f"{saved.place} is not a model; its kind is {saved.kind}. Give --model a trained model.")
        (first, *others), labels = _KINDS[saved.kind], saved.table("classes")["label"]
        folders = {first: saved} | {name: Saved(saved.place / name, "model") for name in others}
        classes = as_array(labels, labels.type)
        parts = (
            pkgutil.resolve_name(_PARTS[name]).read(engine, own, classes, moved_vectors)
            for name, own in folders.items()
        )
        return cls(tuple(parts), Blend(**saved.details["blend"]) if others else None)

    def write(self, draft: Draft) -> None:
        """Write the tables and the manifest. Each part after the first is a whole model in a subfolder."""
        draft.write_table("classes", pa.table({"label": self.classes}))
        details = self.parts[0].write(draft) | ({"blend": asdict(self.blend)} if self.blend else {})
        for part in self.parts[1:]:
            Model((part,)).write(draft.within(part.name))
        write_manifest(draft, self.kind, details)

    def classify(self, engine: Engine, source: Input) -> "Classified":
        """Let each part score the rows, and pool the scores. A row is rejected only if no part has an answer."""
        given = {"reason": "given_reason", "detail": "given_detail"}
        source, parts = (
            replace(source, rows=source.rows.select(*source.rows.types, **{v: k for k, v in given.items()})),
            [],
        )
        for part in self.parts:
            rows = source.rows.select(*(name for name in source.rows.types if name not in given), **given)
            part, source = part.score(engine, replace(source, rows=rows))
            parts.append(part)
        kinds = {
            "prediction": self.classes.type,
            "confidence": DOUBLE,
            "probabilities": pa.map_(self.classes.type, DOUBLE),
        }
        rows = source.rows.add(self._pool(), **kinds).drop(*given.values(), *(part.name for part in parts))
        with engine.stage("Classifying"):
            rows = with_unique_ids(source, rows.keep()).rows
            tally, sums = tally_rows(source.name, rows, "truncated")
        if not source.casual:
            report_truncated(engine.progress, sums["truncated"], self.parts[0].rules)
        return Classified(replace(self, parts=tuple(parts)), rows, tally)

    def _pool(self) -> Callable[[Batch], Columns]:
        classes, blend = self.classes, self.blend
        numbers = {part.name: positions(part.classes, classes) for part in self.parts}

        def work(batch: Batch) -> Columns:
            scores = [among(lists_to_matrix(batch[name], float), own, len(classes)) for name, own in numbers.items()]
            pooled = blend.probabilities(*scores) if blend else scores[0]
            (rows, count), unanswered = pooled.shape, ~pooled.any(axis=1)
            offsets, keys = np.arange(rows + 1, dtype=np.int32) * count, classes.take(np.tile(np.arange(count), rows))
            return {
                "prediction": classes.take(pa.array(pooled.argmax(axis=1), mask=unanswered)),
                "confidence": pooled.max(axis=1),
                "probabilities": pa.MapArray.from_arrays(offsets, keys, pa.array(pooled.ravel())),
                **{name: pc.if_else(unanswered, batch[name], None) for name in ("reason", "detail")},
            }

        return work


class Classified(NamedTuple):
    """What a model made of an input."""

    model: Model  # which knows this input's words too
    rows: Rows  # all of the input's, with PREDICTION_COLUMNS and whatever the parts added; a rejected one has NULL
    tally: Tally

    @property
    def used(self) -> Rows:
        return self.rows.where("reason", None)

    def predictions(self, labelled: bool) -> Rows:
        """Return the table `predictions/`."""
        rows = self.used.select(*PREDICTION_COLUMNS[: None if labelled else -1], *kept_column(self.rows.types))
        return spread_kept(rows.in_files(self.tally.used, ["id"], 48 + 12 * len(self.model.classes)))

    def explanations(self, engine: Engine) -> Iterator[tuple[str, Rows]]:
        for part in self.model.parts:
            yield from part.explain(engine, self.used, self.tally.used)

    def answers(self, engine: Engine) -> Rows:
        """Return each `id` with the model's `answer_types`."""
        answer, rows = self.answer(engine), self.rows.select("id", "probabilities", "reason")
        return rows.add(lambda batch: columns_of(answer(batch)), **self.model.answer_types)

    def answer(self, engine: Engine) -> Callable[[Batch], Batch]:
        """Return a function from rows to the answers that an estimator gives: a rejected text has the prior."""
        classes, types, first, prior = self.model.classes, self.model.answer_types, self.model.parts[0], None
        if self.tally.rejected:
            prior = among(first.prior(engine)[None], positions(first.classes, classes), len(classes))

        def work(batch: Batch) -> Batch:
            maps = batch["probabilities"]
            shares = np.array(maps.items[maps.offsets[0].as_py() : maps.offsets[-1].as_py()]).reshape(len(batch), -1)
            if prior is not None:
                shares[as_mask(batch["reason"].is_valid())] = prior
            answers = {"prediction": classes.take(shares.argmax(axis=1)), "probabilities": matrix_to_lists(shares)}
            return as_batch(answers | {"reason": batch["reason"]}, types)

        return work

    def metrics(self, engine: Engine, rows: Rows | None = None) -> dict[str, Any] | None:
        """Score the rows that have a label, or those among some `rows`, if there are any."""
        labelled = (rows or self.rows).select("label", "prediction").where("label", None, equal=False)
        if not (counts := list(zip(*labelled.totals(["label", "prediction"]).to_pydict().values(), strict=True))):
            return None
        metrics = classification_scores(counts, self.model.classes.to_pylist())
        if unseen := metrics["unseen_labels"]:
            engine.progress.warn(
                f"Rows with a label that training never saw count as errors "
                f"({sum(each['rows'] for each in unseen):,} in all): "
                f"{', '.join(repr(each['label']) for each in unseen[:10])}."
            )
        return metrics
