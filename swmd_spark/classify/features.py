"""What a row's categories, numbers and dates add to a stage's answer for its text.

    margins = prior + text_weight × (the text's margins − prior) + Σ weight × an effect's margins

With all weights 1, this is Bayes' rule for a text and features that are independent given the class. Held-out rows
lower the weight of an effect that only repeats what the text says. A row with no text has the effects alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import F64, I64, Mask
from swmd_spark.classify.classifier import FULL
from swmd_spark.columns import DOUBLE, DOUBLES, INT, TEXT, TEXTS, Batch, Types, lists_to_matrix
from swmd_spark.documents.features import FeatureColumn, FeatureColumns, has_features, values_of
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.targets import LabelForm
from swmd_spark.errors import InputError
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft
from swmd_spark.training.additive import Effect, as_margins
from swmd_spark.training.bases import Basis, ColumnValues, Curve, Levels

HAS_TEXT = "has_text"  # whether the text had an answer of its own
RIVAL = "rival"  # the number of the class, besides the prediction, that the text speaks for the most
NOTE_TYPES = {HAS_TEXT: pa.bool_(), RIVAL: INT}  # the columns that predicted rows keep, for their explanations
_TABLE = "feature_weights"  # and its entry in the manifest
_BACKGROUND = "feature_background"
_BASIS = pa.struct({"column": INT, "part": TEXT, "levels": TEXTS, "knots": DOUBLES, "segments": INT})
_TERMS = pa.schema({"effect": INT, "bases": pa.list_(_BASIS), "weights": DOUBLES})


class FeatureWeights(NamedTuple):
    """How one stage weighs its answer for the text against each effect."""

    text: float
    effects: Sequence[float]


class Combined(NamedTuple):
    probabilities: F64  # zeros for a row that has neither an answer for its text nor any feature
    is_whole: Mask  # whether the text and every effect had an answer, as in the rows that a calibrator was fitted to


@dataclass(frozen=True, eq=False)
class FeatureModel:
    columns: FeatureColumns
    effects: tuple[Effect, ...]  # none, if no column is of use
    background: F64  # their margins for some training rows: (effects, rows, classes)
    prior: F64
    form: LabelForm
    weights: Mapping[str, FeatureWeights]  # by stage

    def checked(self, source: Input) -> Input:
        """Return an input that is to be labelled. No classifier of texts may refuse it for its rows that have none."""
        present = {column.field for column in source.feature_columns}
        if missing := [column.name for column in self.columns if column.field not in present]:
            raise InputError(f"The model needs the feature columns {', '.join(missing)}, which this job does not read.")
        return source.subset(source.rows)

    def summary(self) -> dict[str, Any]:
        """Return the entry for summary.json."""
        weights = self.weights[FULL]
        names = [self._name_of(effect.columns) for effect in self.effects]
        return {
            "columns": {column.name: column.kind for column in self.columns},
            "text_weight": weights.text,
            "weights": dict(zip(names, weights.effects, strict=True)),
        }

    def margins(self, batch: Batch | pa.Table) -> F64:
        """Return what each effect adds, as (effects, rows, classes)."""
        return margins_of(self.effects, column_values(batch, self.columns), len(self.prior))

    def combine(self, stage: str, of_text: F64, batch: Batch) -> Combined:
        """Add the features of some rows to a stage's probabilities for their texts."""
        has_text = np.asarray(of_text.any(axis=1))
        margins = self.margins(batch)
        probabilities = self._given_features(margins, self._effect_weights(stage, has_text))
        probabilities[~has_features(batch, self.columns) & ~has_text] = 0
        if self.effects:
            gains = as_margins(of_text[has_text], self.form) - as_margins(self.prior, self.form)
            with_text = as_margins(probabilities[has_text], self.form) + self.weights[stage].text * gains
            probabilities[has_text] = self.form.probabilities(with_text)
        else:
            probabilities[has_text] = of_text[has_text]
        return Combined(probabilities, has_text & margins.any(axis=2).all(axis=0))

    def _effect_weights(self, stage: str, has_text: Mask) -> F64:
        """Return each effect's weight in each row."""
        return np.where(has_text, np.reshape(self.weights[stage].effects, (-1, 1)), 1.0)

    def _given_features(self, margins: F64, weights: F64) -> F64:
        """An effect that knows nothing of a row's value could be as in any training row, so average over those."""
        is_unknown = ~np.asarray(margins.any(axis=2))
        known = as_margins(self.prior, self.form) + (weights[:, :, None] * margins).sum(axis=0)
        probabilities = self.form.probabilities(known)
        probabilities[is_unknown.all(axis=0)] = self.prior
        draws = self.background.shape[1]
        for row in np.flatnonzero(is_unknown.any(axis=0) & ~is_unknown.all(axis=0)):
            imputed = known[row] + np.tensordot(weights[:, row] * is_unknown[:, row], self.background, 1)
            probabilities[row] = (self.form.probabilities(imputed).sum(axis=0) + self.prior) / (draws + 1)
        return probabilities

    def contribution_types(self, classes: pa.Array) -> Types:
        return {"feature": TEXT, "value": TEXT, "contribution": DOUBLE, "against": classes.type}

    def contributions(self, batch: Batch, chosen: I64, classes: pa.Array) -> tuple[I64, dict[str, Any]]:
        """Say what each feature of some predicted rows adds to the log odds of a class, against the row's RIVAL.

        Return the row that each entry is for, and the `contribution_types`. A row's largest come first.
        """
        rows = np.arange(len(batch))
        margins = self.margins(batch)
        for stage in self.weights:
            is_weighed = np.asarray(pc.and_(batch[HAS_TEXT], pc.equal(batch["stage"], stage)))
            margins *= self._effect_weights(stage, is_weighed)[:, :, None]
        gains = margins[:, rows, chosen]
        against = pa.nulls(len(batch), classes.type)
        if not self.form.multilabel:
            gains = gains - margins[:, rows, np.asarray(batch[RIVAL])]
            against = classes.take(batch[RIVAL])

        groups = [effect.columns for effect in self.effects]
        groups += [(column,) for column in range(len(self.columns)) if (column,) not in groups]
        gains = np.pad(gains, ((0, len(groups) - len(gains)), (0, 0)))
        names = pa.array([self._name_of(group) for group in groups], TEXT)
        values = values_of(batch, self.columns)
        shown = [_joined([values[column] for column in group]) for group in groups]
        order = np.argsort(-np.abs(gains.T), axis=1, kind="stable").ravel()
        owners = np.repeat(rows, len(groups))
        return owners, {
            "feature": names.take(order),
            "value": pa.concat_arrays(shown).take(order * len(batch) + owners),
            "contribution": pa.array(gains[order, owners]),
            "against": against.take(owners),
        }

    def _name_of(self, columns: Sequence[int]) -> str:
        return " × ".join(self.columns[column].name for column in columns)

    def write(self, draft: Draft) -> dict[str, Any]:
        """Write the tables, and return the manifest's entry."""
        terms = [
            {"effect": number, "bases": list(map(asdict, term)), "weights": weights.ravel()}
            for number, effect in enumerate(self.effects)
            for term, weights in zip(effect.terms, effect.weights, strict=True)
        ]
        draft.write_table(_TABLE, pa.Table.from_pylist(terms, _TERMS))
        background = [{"margins": own.ravel()} for own in self.background]
        draft.write_table(_BACKGROUND, pa.Table.from_pylist(background, pa.schema({"margins": DOUBLES})))
        details = {
            "columns": [column._asdict() for column in self.columns],
            "prior": self.prior.tolist(),
            "weights": {stage: own._asdict() for stage, own in self.weights.items()},
        }
        return {_TABLE: details}

    @classmethod
    def read(cls, saved: SavedFolder, form: LabelForm) -> Self | None:
        details = saved.details.get(_TABLE)
        if details is None:
            return None
        prior = np.array(details["prior"])
        by_effect: dict[int, list[dict[str, Any]]] = {}
        for term in saved.table(_TABLE).to_pylist():
            by_effect.setdefault(term["effect"], []).append(term)
        effects = tuple(
            Effect(
                terms=tuple(tuple(map(_read_basis, term["bases"])) for term in terms),
                weights=tuple(np.reshape(term["weights"], (-1, len(prior))) for term in terms),
            )
            for terms in by_effect.values()
        )
        columns = tuple(FeatureColumn(**column) for column in details["columns"])
        weights = {stage: FeatureWeights(**own) for stage, own in details["weights"].items()}
        background = lists_to_matrix(saved.table(_BACKGROUND)["margins"], float)
        background = background.reshape(len(effects), background.shape[1] // len(prior), len(prior))
        return cls(columns, effects, background, prior, form, weights)


def notes(of_text: F64, probabilities: F64) -> dict[str, Any]:
    """Return the NOTE_TYPES of rows, from their probabilities without the features and with them."""
    has_text = np.asarray(of_text.any(axis=1))
    others = np.where(has_text[:, None], of_text, probabilities)
    others[np.arange(len(others)), probabilities.argmax(axis=1)] = -1
    return {HAS_TEXT: has_text, RIVAL: others.argmax(axis=1)}


def margins_of(effects: Sequence[Effect], values: Sequence[ColumnValues], class_count: int) -> F64:
    margins = [effect.margins(values) for effect in effects]
    return np.reshape(margins, (len(effects), len(values[0].texts), class_count))


def column_values(batch: Batch | pa.Table, columns: FeatureColumns) -> list[ColumnValues]:
    return [ColumnValues(str(column.kind), own) for column, own in zip(columns, values_of(batch, columns), strict=True)]


def _joined(values: Sequence[pa.Array]) -> pa.Array:
    if len(values) == 1:
        return values[0]
    return pc.binary_join_element_wise(*values, " × ", null_handling="replace", null_replacement="NULL")


def _read_basis(stored: Mapping[str, Any]) -> Basis:
    if stored["part"] is None:
        return Curve(stored["column"], tuple(stored["knots"]), stored["segments"])
    return Levels(stored["column"], stored["part"], tuple(stored["levels"]))
