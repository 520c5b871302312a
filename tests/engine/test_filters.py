"""A filter that the local engine takes keeps the rows that Spark keeps."""

import datetime
import random

import pyarrow as pa
import pytest
from pyspark.sql import functions as sf

from swmd_spark.columns import types_of
from swmd_spark.engine.filters import Filter, Unsure
from swmd_spark.errors import InputError

DAY = datetime.date(2026, 3, 1)
ROWS = pa.record_batch(
    {
        "Split": ["train", "test", None, "Train", "", "tr%in", "é\nx", "😍"],
        "n": pa.array([1, -2, 3, None, 0, 127, 5, 1], pa.int8()),
        "my flag": [True, False, None, True, False, True, None, False],
        "day": [DAY, None, DAY.replace(day=2), DAY, DAY.replace(year=2025), DAY, DAY, DAY],
        "score": [float("nan"), 0.0, -0.0, 1.0, None, 2.0, 3.0, 4.0],
    }
)
TESTS = [
    *("split = 'train'", 'SPLIT == "test"', "split != ''", "split <> 'Train'", "split < 'u'", "split >= '\uffff'"),
    *("split IN ('train', 'test')", "split NOT IN ('train')", "split IS NULL", "split IS NOT NULL"),
    *("split LIKE 'tr%'", "split NOT LIKE '_rain'", "split LIKE '_'", "split LIKE '%x'", "split LIKE '.*'"),
    *("n > 0", "n = -2", "n <= 1000", "n BETWEEN 0 AND 3", "n NOT BETWEEN 1 AND 4", "n IN (1, 5)", "score IS NULL"),
    *("`my flag`", "`my flag` = false", "day >= '2026-03-01'", "day = '2026-03-02'"),
]


def test_random_filters_keep_what_spark_keeps(spark):
    draw = random.Random(0)

    def made_up(depth):
        forms = ("{} AND {}", "{} or {}", "NOT {}", "({} OR {})", "not ({} and {})")
        return draw.choice(forms).format(made_up(depth - 1), made_up(depth - 1)) if depth else draw.choice(TESTS)

    filters = [*TESTS, *(made_up(draw.randint(1, 2)) for _ in range(120))]
    judged = spark.createDataFrame(pa.table(ROWS)).select(*map(sf.expr, filters)).collect()
    for where, expected in zip(filters, zip(*judged, strict=True), strict=True):
        assert Filter(where, types_of(ROWS)).condition(ROWS).to_pylist() == list(expected), where


@pytest.mark.parametrize(
    "where",
    [
        *("split = 1", "n = '1'", "n = 1.0", "n = 1L", "score > 0", "n = n", "split = NULL", "n IN (1, NULL)"),
        *(r"split = 'a\'b'", "split = 'it''s'", "split = 'a' 'b'", "split ILIKE 'a'", "split LIKE 'a' ESCAPE 'a'"),
        *("day = '2026-3-1'", "day = '2026-02-30'", "day = current_date", "user = 'me'", "t.n = 1", "n <=> 1"),
        *("pmod(hash(n), 2) = 0", "n", "n =", "", "n = 1; n = 2", "n IN (SELECT 1)", "`my flag` IS TRUE"),
        *("split LIKE ANY ('a', 'b')", "n = 1 -- note", "split = '${name}'", "split = r'a'", "n = 1 AS b"),
    ],
)
def test_anything_doubtful_is_left_to_spark(where):
    with pytest.raises(Unsure):
        Filter(where, types_of(ROWS))


def test_an_unknown_column_is_named():
    with pytest.raises(InputError, match=r"no column `splt`. Did you mean 'Split'"):
        Filter("splt = 'a'", types_of(ROWS))
