"""What the steps rely on in `Rows`, against plain Python, and in the columns that pass between them."""

import datetime
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import functions as sf

from swmd_spark.columns import LONG, TEXT, converted
from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.versions import text_function
from swmd_spark.options import option_name, spelled_as
from swmd_spark.progress import Progress
from swmd_spark.text.contents import text_hash
from tests.commands import write_parquet
from tests.toy import RAW, SKY, write_vectors

ROWS = st.lists(st.tuples(st.integers(0, 5), st.none() | st.sampled_from(["a", "B", "é", ""])), max_size=12)


def rows_of(engine, values):
    table = pa.table([pa.array([row[at] for row in values], kind) for at, kind in enumerate((LONG, TEXT))], ["n", "s"])
    return engine.table(table[:5]).union(engine.table(table[5:]))


def tuples(table):
    return list(zip(*table.to_pydict().values(), strict=True))


def nulls_first(row):
    return [(value is not None, value) for value in row]


@given(ROWS, st.integers(1, 4))
def test_local_rows_sort_group_and_total_as_python_does(values, parts):
    engine = LocalEngine(Progress(), threads=2)
    rows = rows_of(engine, values)
    expected = sorted(((s, n) for n, s in values), key=nulls_first)
    assert tuples(rows.select("s", "n").sorted(["s", "n"], parts).collect()) == expected
    assert tuples(rows.select("s", "n").first(3, ["s", "n"])) == expected[:3]

    counts = Counter(s for _, s in values)
    totals = [(s, counts[s], sum(n for n, own in values if own == s)) for s in counts if counts[s] >= parts]
    assert tuples(rows.totals(["s"], ["n"], least=parts)) == sorted(totals, key=nulls_first)

    sizes = rows.group(
        "n", parts, lambda number, batch: [{"n": [number], "rows": [len(batch)]}], {"n": LONG, "rows": LONG}
    )
    assert dict(tuples(sizes.collect())) == Counter(n % parts for n, _ in values)

    known = engine.table(pa.table({"n": pa.array([4, 1, 2], LONG), "square": [16, 1, 4]}))
    squares = [(n, s, n * n if n in (1, 2, 4) else None) for n, s in values]
    assert tuples(rows.lookup(known, "n").collect()) == squares

    def distinct(batches):
        yield {"n": list({n for batch in batches for n in batch["n"].to_pylist()})}

    in_parts = rows.sorted(["n"], parts).map_parts(distinct, {"n": LONG}).collect()["n"].to_pylist()
    assert sorted(in_parts) == sorted({n for n, _ in values})  # equal rows stay in one part


def test_a_failing_task_fails_the_job():
    rows = rows_of(LocalEngine(Progress(), threads=2), [(n, "a") for n in range(9)])
    with pytest.raises(ZeroDivisionError):
        rows.add(lambda batch: {"n": [1 // n for n in batch["n"].to_pylist()]}).collect()


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["7", "007", "7.5", "x", None, "-3"], LONG, [7, None, None, None, None, -3]),
        ([7.0, 7.5, float("inf")], pa.int32(), [7, None, None]),
        ([7, 2**40], pa.int32(), [7, None]),
        ([7, None], TEXT, ["7", None]),
        (["1.0", "1", "0.5"], pa.float64(), [1.0, None, 0.5]),
        (["true", "True"], pa.bool_(), [True, None]),
        (["2026-03-01", "March"], pa.date32(), [datetime.date(2026, 3, 1), None]),
    ],
)
def test_a_value_takes_another_type_only_if_nothing_is_lost(values, kind, expected):
    assert converted(pa.array(values), kind).to_pylist() == expected


def test_the_hash_of_a_text_is_sparks(spark):
    texts = [None, "", "a", "é😍" * 9, "x" * 31, "y" * 32, "z" * 1000]
    tokens = [None, [], [""], ["a", None, "b"], ["ab"], ["x" * 40, "é"], [None]]
    hashed = spark.createDataFrame(pa.table({"a": texts, "b": tokens})).select(sf.xxhash64("a"), sf.xxhash64("b"))
    assert list(map(tuple, hashed.collect())) == list(zip(map(text_hash, texts), map(text_hash, tokens), strict=True))


MOMENTS = [datetime.datetime(2026, 3, day, 12, 30) for day in (1, 2)]


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        (pa.array(MOMENTS, pa.timestamp("us", "UTC")), pa.array([Decimal("1.00"), Decimal("2.00")])),
        (pa.array([b"\xff", b"a"]), pa.array(MOMENTS, pa.timestamp("us"))),
    ],
    ids=["instants and decimals", "bytes and local times"],
)
@pytest.mark.slow_on_spark
def test_unusual_ids_and_labels_keep_their_values_on_both_engines(swmd, tmp_path, ids, labels):
    documents = write_parquet(tmp_path / "d.parquet", id=ids, text=["sun", "moon"], label=labels)
    model = swmd("train", input=documents, vectors=write_vectors(tmp_path / "v", SKY), method="wmd", k=1, **RAW).folder
    found = swmd("predict", input=documents, model=model).rows("predictions", "id", "prediction")
    assert found == sorted(zip(ids.to_pylist(), labels.to_pylist(), strict=True))


def test_tasks_spell_options_as_their_caller_does(spark):
    def spelling():
        return option_name("id_column")

    for names, expected in (({"id_column": "idCol"}, "idCol"), ({}, "--id-column")):
        with spelled_as(names):
            for engine in (LocalEngine(Progress(), threads=2), SparkEngine(Progress(), spark)):
                with engine:
                    assert dict(engine.each([spelling, spelling])) == {0: expected, 1: expected}
            function = text_function(spark, lambda texts: pa.array([spelling()] * len(texts)), TEXT)
        assert spark.range(1, numPartitions=1).select(function("id")).head()[0] == expected
