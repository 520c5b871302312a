"""A filter keeps the same rows on both engines, and compares text with numbers and dates as those."""

import datetime
import random
import time
from decimal import Decimal

import pyarrow as pa
import pytest
from pyspark.sql import functions as sf

from swmd_spark.columns import types_of
from swmd_spark.engine.filters import Filter, Unsure
from swmd_spark.engine.rows import PROBLEM
from swmd_spark.engine.spark.user_filter import filtered
from swmd_spark.engine.spark.versions import as_frame
from swmd_spark.errors import InputError
from tests.tables import lay_out
from tests.toy import RAW

DAY = datetime.date(2026, 3, 1)
TIMES = [None, *(datetime.datetime(2026, 3, 1) + datetime.timedelta(hours=n) for n in (-1440, -6, 0, 4, 12, 23, 30))]
ROWS = pa.record_batch(
    {
        "Split": ["train", "test", None, "Train", "", "tr%in", "é\nx", "😍"],
        "n": pa.array([1, -2, 3, None, 0, 127, 5, 1], pa.int8()),
        "my flag": [True, False, None, True, False, True, None, False],
        "day": [DAY, None, DAY.replace(day=2), DAY, DAY.replace(year=2025), DAY, DAY, DAY],
        "score": [float("nan"), 0.0, -0.0, 1.0, None, 2.0, 3.0, 4.0],
        "share": pa.array([0.1, 0.5, 0.7, None, 1, 2, 3, 4], pa.float32()),
        "money": [Decimal("1.50"), None, *map(Decimal, range(6))],
        "wall": TIMES,
        "instant": pa.array(TIMES, pa.timestamp("us", "UTC")),
    }
)
TESTS = [
    *("split = 'train'", 'SPLIT == "test"', "split != ''", "split <> 'Train'", "split < 'u'", "split >= '\uffff'"),
    *("split IN ('train', 'test')", "split NOT IN('train')", "split IS NULL", "split IS NOT NULL"),
    *("split LIKE 'tr%'", "split NOT LIKE '_rain'", "split LIKE '_'", "split LIKE '%x'", "split LIKE '.*'"),
    *("n > 0", "n=-2", "n <= 1000", "n BETWEEN 0 AND 3", "n NOT BETWEEN 1 AND 4", "n IN (1, 5)", "n < 2.5", "3 > n"),
    *("score IS NULL", "score > 1", "score <= 0", "score != 2.0", "score = 0", "share > 0.1", "money >= 1.5"),
    *("`my flag`", "`my flag` = false", "day >= '2026-03-01'", "day = DATE '2026-03-02'", "day < date('2026-03-02')"),
    *("day IN ('2026-03-02', '2025-03-01')", "year(day) = 2025", "day > current_date - INTERVAL 7 DAYS"),
    *("day < date_sub(current_date(), 30)", "day <= current_date", "instant < '2026-03-01T05:00:00+01:00'"),
    *(
        test.format(column)
        for column in ("wall", "instant")
        for test in (
            *("{} >= '2026-03-01'", "{} <= DATE '2026-03-01'", "{} < TIMESTAMP '2026-03-01 12:00:00'"),
            *("{} > '2026-02-28T23:00'", "date({}) = '2026-03-01'", "to_date({}) > DATE '2026-02-28'"),
            *("CAST({} AS DATE) <= '2026-02-28'", "year({}) != 2026"),
        )
    ),
]


@pytest.fixture
def in_new_york(spark, monkeypatch):
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    monkeypatch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()
    spark.conf.set("spark.sql.session.timeZone", before)


def test_random_filters_keep_what_spark_keeps(spark, in_new_york):
    draw = random.Random(0)

    def made_up(depth):
        forms = ("{} AND {}", "{} or {}", "NOT {}", "({} OR {})", "not ({} and {})")
        return draw.choice(forms).format(made_up(depth - 1), made_up(depth - 1)) if depth else draw.choice(TESTS)

    filters = [*TESTS, *(made_up(draw.randint(1, 2)) for _ in range(60))]
    judged = as_frame(spark, pa.table(ROWS)).select(*map(sf.expr, filters)).collect()
    for where, expected in zip(filters, zip(*judged, strict=True), strict=True):
        assert Filter(where, types_of(ROWS), local_time=True).condition(ROWS).to_pylist() == list(expected), where


def test_anything_doubtful_is_left_to_spark():
    refused_by_spark = [
        *("n IN [1, 2]", "n IN (1,)", "n IN (1,,2)", "n IN 1", "n BETWEEN 1 3", "split ISNULL", "n NOT NULL"),
        *("n > 0 && n < 2", "split ~~ 'a'", "n ! = 1", "größe = 1", "(n = 1", "n = 1)", "n =", "", "n = 1 AS b"),
    ]
    doubtful = [
        *("n = '1'", "n = 1L", "n = n", "split = NULL", "n IN (1, NULL)", "split IN (1, 'a')", "1 = 1", "n <=> 1"),
        *(r"split = 'a\'b'", "split = 'it''s'", "split = 'a' 'b'", "split ILIKE 'a'", "split LIKE 'a' ESCAPE 'a'"),
        *("day = '2026-3-1'", "day = '2026-02-30'", "user = 'me'", "t.n = 1", "day > TIMESTAMP '2026-03-01 10:00'"),
        *("pmod(hash(n), 2) = 0", "n", "n = 1; n = 2", "n IN (SELECT 1)", "`my flag` IS TRUE", "year(split) = 2026"),
        *("split LIKE ANY ('a', 'b')", "n = 1 -- note", "split = '${name}'", "split = r'a'", "money < 1.555"),
        *("wall IN ('2026-03-01')", "wall < '2026-03-01 10:00Z'", "day = date(wall)", "split = current_user"),
    ]
    in_the_sessions_zone = ["instant > '2026-03-01'", "date(instant) = '2026-03-01'", "day = current_date"]
    for where in (*refused_by_spark, *doubtful, *in_the_sessions_zone):
        with pytest.raises(Unsure):
            Filter(where, types_of(ROWS), local_time=where not in in_the_sessions_zone)


def test_an_unknown_column_is_named():
    with pytest.raises(InputError, match=r"no column `splt`. Did you mean 'Split'"):
        Filter("splt = 'a'", types_of(ROWS))


CELLS = pa.record_batch(
    {
        "row": range(6),
        "Unit price": ["2.5", "100", " 1e1 ", None, "", "free"],
        "budget": ["10", "99", "9", "1", "x", "x"],
        "code": ["007", "7", "-3", "n/a", "8", "9"],
        "tweet": ["1234567890123456789", "1234567890123456788", "1", "2", "3", "4"],
        "at": ["2026-03-01", "2026-03-01T08:00:00Z", "2026-03-01 12:00:00.123456789", "2025-12-31", None, None],
        "day": ["02/03/2026"] * 6,
        PROBLEM: [None] * 5 + ["a broken row"],
    }
)


@pytest.fixture(params=["local", "spark"])
def rows_that_meet(request):
    types = types_of(CELLS)
    if request.param == "local":
        return lambda where: CELLS["row"].filter(Filter(where, types).condition(CELLS)).to_pylist()
    frame = as_frame(request.getfixturevalue("spark"), pa.table(CELLS)).coalesce(1)
    return lambda where: [row for (row,) in filtered(frame, types, where).select("row").collect()]


def test_text_is_compared_as_numbers_and_dates(rows_that_meet):
    assert rows_that_meet("`unit price` < 20") == [0, 2, 5]
    assert rows_that_meet("code != 'n/a' AND code IN (7, -3)") == [0, 1, 2, 5]
    assert rows_that_meet("code = '7' OR tweet = 1234567890123456789") == [0, 1, 5]
    assert rows_that_meet("at BETWEEN '2026-03-01 00:00' AND '2026-03-01 10:00' OR DATE '2026-01-01' > at") == [
        0,
        1,
        3,
        5,
    ]


def test_a_cell_that_cannot_be_compared_is_refused(rows_that_meet):
    with pytest.raises(InputError, match=r"needs a number .* 'code', and a row has 'n/a'.* AND `code` != 'n/a'"):
        rows_that_meet("NOT code > 5")
    with pytest.raises(InputError, match=r"needs a date .* a row has '02/03/2026'"):
        rows_that_meet("day >= '2026-01-01'")


@pytest.mark.parametrize("rows_that_meet", ["spark"], indirect=True)
def test_text_in_arithmetic_and_beside_text_is_a_number(rows_that_meet):
    assert rows_that_meet("(`Unit price`) * 2 + 1 < 7 OR length('é😍') = 2 AND tweet % 10 = 8") == [0, 1, 5]
    assert rows_that_meet("`Unit price`<budget") == [0, 4, 5]


def test_an_indexs_kept_text_is_compared_as_numbers(locally, sky, tmp_path):
    shop = lay_out(tmp_path, {"shop.csv": "id,text,price\na,sun,2.5\nb,moon,100\nc,star,free\n"})
    index = locally("index", input=shop, vectors=sky, keep_columns="price", **RAW).folder
    search = {"queries": shop, "queries_where": "id = 'b'", "index": index}
    found = locally("neighbors", corpus_where="price < 20 AND price != 'free'", **search)
    assert found.rows("neighbors", "neighbor_id") == [("a",)]
    assert "a row has 'free'" in locally.refusal("neighbors", corpus_where="price < 20", **search)
