"""The part of a report that says when to ask a person: error against the share accepted, calibration and novelty."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from swmd_spark.classify.predictions import Classified
from swmd_spark.columns import DOUBLE, LONG, Batch, Columns
from swmd_spark.documents.classes import as_class
from swmd_spark.report.findings import Band, NovelRow, Offer, TrustFindings
from swmd_spark.text.contents import as_text
from swmd_spark.training.calibration import cuts_of, threshold

_MAX_ERRORS = (0.01, 0.02, 0.05, 0.1)
_LEVELS, _BANDS, _FEWEST_IN_A_BAND, _NOVEL = 1000, 10, 20, 6


def survey_trust(result: Classified) -> TrustFindings:
    promised, novel, levels = result.model.trust.cuts, _most_novel(result), _levels(result)
    if levels.empty:
        return TrustFindings(promised, [], [], [], novel)
    level, wrong, rows = (levels[name].to_numpy(float) for name in ("level", "wrong", "rows"))
    offers = [_offer(levels, rate, len(_MAX_ERRORS) - at) for at, rate in enumerate(_MAX_ERRORS)]
    measured = cuts_of(level / _LEVELS, wrong / rows, rows)
    return TrustFindings(promised, measured, offers, _bands(levels[levels["level"] > 0]), novel)


def _levels(result: Classified) -> pd.DataFrame:
    """Total the labelled rows by `level` of confidence, which is 0 if rejected, and by how many rates are `met`."""
    cuts = result.cuts()
    thresholds = np.array([threshold(cuts, rate) for rate in _MAX_ERRORS])

    def work(batch: Batch) -> Iterator[Columns]:
        confidence, used = np.asarray(batch["confidence"]), np.asarray(batch["reason"].is_null())
        level = np.ceil(confidence * _LEVELS).clip(1).astype(np.int64) * used
        met = (confidence[:, None] >= thresholds).sum(axis=1) * used
        yield {"level": level, "met": met, "wrong": np.array(batch["wrong"], np.int64), "confidence": confidence}

    rows = result.judged().rows.select("confidence", "reason", "wrong")
    rows = rows.map(work, {"level": LONG, "met": LONG, "wrong": LONG, "confidence": DOUBLE})
    return rows.totals(["level", "met"], ["wrong", "confidence"]).to_pandas()


def _offer(levels: pd.DataFrame, max_error: float, met: int) -> Offer:
    rows, wrong = levels.loc[levels["met"] >= met, ["rows", "wrong"]].sum()
    return Offer(max_error, rows / levels["rows"].sum(), wrong / rows if rows else None)


def _bands(levels: pd.DataFrame) -> list[Band]:
    """Put ascending levels into bands of about equally many rows."""
    total = max(1, levels["rows"].sum())
    count = np.clip(total // _FEWEST_IN_A_BAND, 1, _BANDS)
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
        for row in rows.first(_NOVEL, ["order", "confidence", "id"]).to_pylist()
    ]
