"""Record how a model answered its held-out rows, and which words ordinary texts have."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from swmd_spark.classify.cascade.training import HeldOutAnswers, TrainedCascade
from swmd_spark.classify.drift.baseline import ACCEPTING, CASCADE, FEWEST_TEXTS, WHOLE, DriftBaseline
from swmd_spark.classify.drift.surging_words import TrainingFrequencies
from swmd_spark.classify.drift.unseen_words import draw_rows, training_words, with_unseen_words
from swmd_spark.classify.leakage import hashed_columns
from swmd_spark.classify.model import Model
from swmd_spark.documents.inputs import Input
from swmd_spark.training.voting import HeldOut

_DIGITS = 6  # to which the scores of one text agree


def fit_drift_baseline(
    source: Input, count: int, model: Model, held_out: HeldOut | None, cascade: TrainedCascade | None
) -> DriftBaseline | None:
    """Take an input, of which `count` rows were used, and the calibrated probabilities of the whole model.

    Return None if too few texts were held out.
    """
    if held_out is None:
        return None
    assert held_out.novelty is not None
    targets, confidence = replace(model, cascade=None).calibrator.decide(held_out.probabilities, held_out.remoteness)
    routes = {WHOLE: HeldOutAnswers(targets, confidence, held_out.novelty)}
    if cascade:
        routes |= {CASCADE: cascade.answers, ACCEPTING: cascade.accepting_answers}
    tables = [_as_table(route, answers, held_out, model) for route, answers in routes.items()]
    if min(map(len, tables)) < FEWEST_TEXTS:
        return None
    texts = source.rows.where("reason", None).select("id", *hashed_columns(source.rows))
    words = training_words(texts, count)
    sample = with_unseen_words(draw_rows(texts, count), words.in_several_texts, source.feature_columns)
    if len(sample) < FEWEST_TEXTS:
        return None
    unseen_shares = np.sort(sample["unseen_share"])
    return DriftBaseline(pa.concat_tables(tables), words.every, unseen_shares, TrainingFrequencies.of(sample))


def _as_table(route: str, answers: HeldOutAnswers, held_out: HeldOut, model: Model) -> pa.Table:
    """Keep one answered row of each text. Copies are known by having the same group and the same scores."""
    assert held_out.groups is not None
    _, groups = np.unique(held_out.groups, return_inverse=True)
    scores = np.column_stack([answers.confidence, answers.novelty]).round(_DIGITS)
    _, first_rows = np.unique(np.column_stack([groups, scores]), axis=0, return_index=True)
    table = {
        "route": pa.repeat(route, len(groups)),
        "label": model.form.decode(held_out.truth, model.classes),
        "prediction": model.form.decode(answers.targets, model.classes),
        "confidence": answers.confidence,
        "novelty": answers.novelty,
    }
    answered = np.asarray(held_out.probabilities.any(axis=1))
    return pa.table(table).take(np.sort(first_rows[answered[first_rows]]))
