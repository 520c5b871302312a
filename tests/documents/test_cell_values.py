"""Numbers and dates as people type them, against Python's own formatting."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.documents.cell_values import COMMA, DAY_FIRST, MONTH_FIRST, POINT, ValueSurvey, read_values


def read(cells):
    column = pa.array(cells, pa.string())
    survey = ValueSurvey.of(column)
    return read_values(column, survey.best_notations(survey.kind(least_readable=1))[0])


@given(st.integers(-(10**12), 10**12))
def test_an_amount_is_read_in_any_of_its_forms(cents):
    value = cents / 100
    english = [f"{value:,.2f}", f"${value:,.2f}", f"{value!r}", f"{value:.15e}", f" {value:.2f}\u00a0USD", f"{cents}%"]
    german = [f"{value:,.2f} €".translate(str.maketrans(",.", ".,"))]
    assert read_values(pa.array(english), POINT).tolist() == [value] * len(english)
    assert read_values(pa.array(german), COMMA).tolist() == [value]


@given(st.datetimes(datetime(1969, 1, 2), datetime(2068, 12, 30)), st.integers(-22, 22))
def test_a_date_is_read_in_any_of_its_forms(moment, half_hours):
    moment = moment.replace(second=0, microsecond=0, tzinfo=UTC)
    days = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%d.%m.%y", "%d-%b-%y", "%d %B %Y", "%A, %B %d, %Y", "%d%b%Y"]
    clocks = ["T%H:%M:%S", " %H:%M", ", %I:%M %p", " %H:%M:%S.%fZ"]
    elsewhere = moment.astimezone(timezone(timedelta(minutes=30 * half_hours)))
    cells = [moment.strftime(day + clock) for day in days for clock in clocks]
    cells += [elsewhere.isoformat(), elsewhere.strftime("%a %b %d %H:%M:%S %z %Y")]
    assert read_values(pa.array(cells), DAY_FIRST).tolist() == [moment.timestamp()] * len(cells)
    midnight = moment.replace(hour=0, minute=0).timestamp()
    assert read_values(pa.array([moment.strftime("%m/%d/%Y")]), MONTH_FIRST).tolist() == [midnight]


def test_the_column_settles_a_cell_that_has_two_readings():
    assert read(["1.200", "3,5"]).tolist() == [1200, 3.5]
    assert read(["1.200", "3.5"]).tolist() == [1.2, 3.5]
    assert read(["1,200", "(70)"]).tolist() == [1200, -70]
    assert read(["3/12/1980", "31/12/1980"])[0] == read(["12/3/1980", "12/31/1980"])[0] == read(["1980-12-03"])[0]


@pytest.mark.parametrize("notation", [POINT, COMMA, DAY_FIRST, MONTH_FIRST])
def test_what_is_no_value_is_not_read_as_one(notation):
    cells = [None, "", "n/a", "inf", "1e999", "ABC-123", "2026-02-30", "2026-13-01", "1,2,3", "market 12", "3 days"]
    assert np.isnan(read_values(pa.array(cells), notation)).all()
    assert not len(read_values(pa.array([], pa.string()), notation))
