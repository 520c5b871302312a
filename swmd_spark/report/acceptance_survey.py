"""The part of a report that says when to ask a person: error against the share accepted, calibration and novelty."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from swmd_spark.classify.acceptance import risk_coverage
from swmd_spark.classify.evaluation import Evaluation
from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import DOUBLE, LONG, Batch, Columns
from swmd_spark.documents.classes import as_class
from swmd_spark.report.findings import AcceptanceFindings, Band, NovelRow, Offer
from swmd_spark.text.contents import as_text

_MAX_ERRORS = (0.01, 0.02, 0.05, 0.1)
_LEVELS = 1000  # of confidence, by which rows are counted
_MOST_BANDS = 10
_FEWEST_IN_A_BAND = 20
_NOVEL_ROWS = 6


def survey_acceptance(result: Classified, evaluation: Evaluation) -> AcceptanceFindings:
    held_out = result.model.acceptance.curve
    novel = _most_novel(result)
    if not evaluation.counts.rows:
        return AcceptanceFindings(held_out, [], [], [], novel)
    levels = _levels(evaluation)
    level, wrong, rows = (levels[name].to_numpy(float) for name in ("level", "wrong", "rows"))
    measured = risk_coverage(level / _LEVELS, wrong, rows, rows.sum())
    offers = [_offer(levels, rate, len(_MAX_ERRORS) - at) for at, rate in enumerate(_MAX_ERRORS)]
    return AcceptanceFindings(held_out, measured, offers, _bands(levels[levels["level"] > 0]), novel)


def _levels(evaluation: Evaluation) -> pd.DataFrame:
    """Total the rows by `level` of confidence, which is 0 if rejected, and by how many rates have them `accepted`."""
    policy = evaluation.model.acceptance

    def work(batch: Batch) -> Iterator[Columns]:
        confidence = np.asarray(batch["confidence"])
        novelty = np.asarray(batch["novelty"])
        used = np.asarray(batch["reason"].is_null())
        yield {
            "level": np.ceil(confidence * _LEVELS).clip(1).astype(np.int64) * used,
            "accepted": np.sum([policy.accepts(confidence, novelty, rate) for rate in _MAX_ERRORS], axis=0) * used,
            "wrong": np.array(batch["wrong"], np.int64),
            "confidence": confidence,
        }

    rows = evaluation.rows.map(work, {"level": LONG, "accepted": LONG, "wrong": LONG, "confidence": DOUBLE})
    return rows.totals(["level", "accepted"], ["wrong", "confidence"]).to_pandas()


def _offer(levels: pd.DataFrame, max_error: float, rates: int) -> Offer:
    """A row that one rate accepts is accepted by so many `rates`: that one, and all the higher."""
    rows, wrong = levels.loc[levels["accepted"] >= rates, ["rows", "wrong"]].sum()
    return Offer(max_error, rows / levels["rows"].sum(), wrong / rows if rows else None)


def _bands(levels: pd.DataFrame) -> list[Band]:
    """Put ascending levels into bands of about equally many rows."""
    total = max(1, levels["rows"].sum())
    count = np.clip(total // _FEWEST_IN_A_BAND, 1, _MOST_BANDS)
    sums = levels.groupby((levels["rows"].cumsum() - levels["rows"]) * count // total).sum()
    return [Band(own.rows / total, own.confidence / own.rows, 1 - own.wrong / own.rows) for own in sums.itertuples()]


def _most_novel(result: Classified) -> list[NovelRow]:
    """Many rows may be beyond all ordinary ones, and of those the least confident come first."""
    rows = result.used.select("id", "label", "prediction", "confidence", "novelty", "content")
    rows = rows.where("novelty", None, equal=False).add(
        lambda batch: {"order": -np.asarray(batch["novelty"])}, order=DOUBLE
    )
    classes = result.model.classes.to_pylist()
    return [
        NovelRow(
            row["id"],
            as_class(row["label"], classes),
            row["prediction"],
            row["confidence"],
            row["novelty"],
            as_text(row["content"]),
        )
        for row in rows.first(_NOVEL_ROWS, ["order", "confidence", "id"]).to_pylist()
    ]
