"""`evaluate --by`"""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from swmd_spark.classify.breakdown import choose_breakdown
from swmd_spark.documents.inputs import of_contents
from swmd_spark.documents.metadata import METADATA, as_metadata
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from tests.browser import MARKUP, opened
from tests.commands import write_parquet
from tests.toy import topic_documents

START = datetime(2026, 3, 1, 9, 30)  # a Sunday


def groups_of(values):
    """Return the name and the size of each group, in order."""
    metadata = {METADATA: as_metadata({"by": pa.array(values)})}
    with LocalEngine(Progress()) as engine:
        source = of_contents(engine, ["text"] * len(values), label=pa.repeat("a", len(values)), **metadata)
        breakdown = choose_breakdown(source, "by", engine.progress)
    keys = breakdown.keys(pa.record_batch(metadata)).to_pylist()
    return [(breakdown.value(key), keys.count(key)) for key in sorted(set(keys), key=lambda key: (key is None, key))]


@pytest.mark.parametrize(
    "values",
    [
        ["week 2", "Week 9", "week 10"],
        ["-3", "1.25", "1.5", "10"],
        [-3, 2, 10],
        ["Jan", "February", "dec"],
        ["12/31/2025", "1/2/2026", "1/13/2026"],
        ["2025-12", "2026-01"],
        [False, True],
    ],
)
def test_values_are_in_natural_order(values):
    assert groups_of([None, *reversed(values), values[0]]) == [(values[0], 2), *((v, 1) for v in values[1:]), (None, 1)]


def test_other_types_and_blanks():
    assert groups_of([date(2026, 3, 2), date(1960, 1, 1), None]) == [("1960-01-01", 1), ("2026-03-02", 1), (None, 1)]
    assert groups_of([Decimal("10.5"), Decimal("9.0")]) == [("9.0", 1), ("10.5", 1)]
    assert groups_of([float("nan"), 0.5]) == [(0.5, 1), (None, 1)]
    assert groups_of([" ", None]) == groups_of(pa.nulls(2, pa.timestamp("us"))) == [(None, 2)]


@pytest.mark.parametrize(
    ("hours", "period", "name"),
    [(0.04, "h", "%Y-%m-%d %H:00"), (1, "D", "%Y-%m-%d"), (10, "W", "%Y-%m-%d"), (60, "M", "%Y-%m"), (300, "Y", "%Y")],
)
def test_times_fall_into_periods_whether_they_are_typed_or_text(hours, period, name):
    times = [START + timedelta(hours=hours * row) for row in range(300)]
    expected = list(
        pd.Series(times).dt.to_period(period).dt.start_time.dt.strftime(name).value_counts(sort=False).items()
    )
    assert groups_of(times) == groups_of([each.replace(tzinfo=UTC) for each in times]) == expected
    assert groups_of([each.isoformat() for each in times]) == expected


def test_too_many_values_become_ranges_or_others():
    ranges = groups_of(list(range(1000)))
    assert (ranges[0], ranges[1], ranges[-1]) == (("under 100", 100), ("100 to under 200", 100), ("900 and over", 100))
    names = groups_of([f"shop {number}" for number in [*range(500), *range(300, 500)]])
    assert names == [*((f"shop {number}", 2) for number in range(300, 500)), ("(others)", 300)]


def test_unclear_times_and_lists_are_refused():
    with pytest.raises(InputError, match="either the day or the month first"):
        groups_of(["01/02/2026 10:00", "03/02/2026 11:00"])
    with pytest.raises(InputError, match="not single values"):
        groups_of([["a"], ["b"]])


@pytest.fixture(scope="module")
def dated(data):
    """Later rows have more wrong labels. One has no text, and so is rejected."""
    rows = topic_documents(90, seed=3).to_pandas()
    rows.loc[[40, 41, *range(62, 90, 2)], "label"] = "art"
    rows.loc[5, "text"] = ""
    created = [None if row == 7 else START + timedelta(days=row // 30, minutes=row) for row in rows.index]
    return write_parquet(data / "dated.parquet", **rows, Created=created, channel=["mail", MARKUP] * 45)


@pytest.mark.slow_on_spark
def test_each_groups_scores_are_those_of_its_rows(swmd, sparse_model, dated):
    result = swmd("evaluate", model=sparse_model, input=dated, by="created", max_error=0.1)
    rows = pd.read_parquet(dated).merge(
        result.table("predictions").to_pandas()[["id", "prediction", "accepted"]], "left"
    )
    days = rows.Created.dt.strftime("%Y-%m-%d").fillna("none")
    groups = result.summary["metrics"]["by"]
    assert [group["value"] for group in groups] == ["2026-03-01", "2026-03-02", "2026-03-03", None]
    for group, (_, own) in zip(groups, rows.fillna({"prediction": "rejected"}).groupby(days), strict=True):
        errors = (own.label != own.prediction).sum()
        labels = list({*own.label, *own.prediction} - {"rejected"})
        assert (group["rows"], group["errors"]) == (len(own), errors)
        assert group["error_interval"] == pytest.approx(binomtest(errors, len(own)).proportion_ci(method="wilson"))
        assert group["macro_f1"] == pytest.approx(f1_score(own.label, own.prediction, labels=labels, average="macro"))
        assert group["accepted"]["rows"] == own.accepted.eq(True).sum()
    assert "created, by day" in result.out
    assert "(no value)" in result.out


def test_lists_of_labels_and_a_missing_column(locally, sparse_model, dated):
    options = {"model": sparse_model, "input": dated, "label_separator": ","}
    _, mail = locally("evaluate", by="channel", **options).summary["metrics"]["by"]
    alone = locally("evaluate", where="channel = 'mail'", **options).summary["metrics"]
    assert [mail[name] for name in ("errors", "micro_f1")] == [alone[name] for name in ("errors", "micro_f1")]
    assert "Did you mean 'channel'? Check --by." in locally.refusal("evaluate", by="chanel", **options)


@pytest.mark.slow
def test_the_report_shows_the_error_by_group(locally, sparse_model, dated, browser):
    options = {"model": sparse_model, "input": dated}
    with opened(locally("report", by="created", **options).folder / "report.html", browser, 360) as page:
        assert "2026-03-03" in page.locator("#by svg text").all_text_contents()
        assert page.locator("#by tr").count() == 5
    scores = locally("evaluate", by="channel", **options).folder
    with opened(locally("report", scores=scores, **options).folder / "report.html", browser) as page:
        assert MARKUP[:25] in page.inner_text("#by table")
    assert "without --by created" in locally.refusal("report", scores=scores, by="created", **options)
