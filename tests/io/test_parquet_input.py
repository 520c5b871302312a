"""Both engines read a user's Parquet files to the same types and values."""

import datetime
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from swmd_spark.documents.reading import open_table
from swmd_spark.io.discovery import DataFile
from swmd_spark.io.parquet import with_stored_types
from swmd_spark.io.partitions import partition_types
from swmd_spark.io.places import LocalPlace
from tests.tables import local_only, refusal

NOON, DAY = datetime.datetime(2026, 1, 2, 12, 0, 0, 7), datetime.date(2026, 1, 2)
INSTANT, NANOSECONDS = pa.timestamp("us", "UTC"), 1767355200_000007_999


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def table_of(engine, location):
    source = open_table(engine, "input", str(location), ["text"])
    return source.rows({name: name for name in source.types}).first(99, ["id"])


def test_types_that_spark_lacks(engine, tmp_path):
    columns = {
        "id": (pa.array([255], pa.uint8()), pa.array([255], pa.int16())),
        "u32": (pa.array([2**32 - 1], pa.uint32()), pa.array([2**32 - 1])),
        "u64": (pa.array([2**64 - 1], pa.uint64()), pa.array([Decimal(2**64 - 1)], pa.decimal128(20))),
        "category": (pa.array(["a"]).dictionary_encode(), pa.array(["a"])),
        "large": (pa.array([["a"]], pa.large_list(pa.large_string())), pa.array([["a"]])),
        "fixed": (pa.array([b"ab"], pa.binary(2)), pa.array([b"ab"])),
        "nanos": (pa.array([NANOSECONDS], pa.timestamp("ns")), pa.array([NOON])),
        "zoned": (pa.array([NANOSECONDS], pa.timestamp("ns", "Asia/Tokyo")), pa.array([NOON], INSTANT)),
        "millis": (pa.array([1], pa.timestamp("ms")), pa.array([1000], pa.timestamp("us"))),
        "span": (pa.array([5], pa.duration("s")), pa.array([5])),
        "nothing": (pa.nulls(1), pa.nulls(1, pa.string())),
        "a.b c": (
            pa.array([{"n": 1}], pa.struct({"n": pa.uint16()})),
            pa.array([{"n": 1}], pa.struct({"n": pa.int32()})),
        ),
    }
    write(tmp_path / "a.parquet", {name: given for name, (given, _) in columns.items()})
    assert table_of(engine, tmp_path) == pa.table({name: read for name, (_, read) in columns.items()})
    write(tmp_path / "a.parquet", {"id": [NOON]}, use_deprecated_int96_timestamps=True)
    assert table_of(engine, tmp_path) == pa.table({"id": pa.array([NOON], INSTANT)})


def test_types_that_differ_harmlessly_between_files(engine, tmp_path):
    columns = {
        "id": (pa.array([1], pa.int32()), [2], [1, 2]),
        "score": ([1], [0.5], [1.0, 0.5]),
        "code": ([7], ["007"], ["7", "007"]),
        "blank": (pa.nulls(1, pa.float64()), ["a"], [None, "a"]),
        "tokens": ([[]], [["a"]], [[], ["a"]]),
        "money": ([Decimal("1.5")], [Decimal("10.25")], [Decimal("1.50"), Decimal("10.25")]),
    }
    for at in range(2):
        write(tmp_path / f"{at}.parquet", {name: values[at] for name, values in columns.items()})
    assert table_of(engine, tmp_path) == pa.table({name: values[2] for name, values in columns.items()})


def test_a_column_that_cannot_be_read_is_refused_only_if_it_is_used(read, tmp_path):
    write(tmp_path / "a.parquet", {"id": [1], "text": ["a"], "at": [datetime.time(1)], "odd": [[1]]})
    write(tmp_path / "b.parquet", {"id": [2], "text": ["b"], "odd": [DAY], "twice": [1], "Twice": [2]})
    assert read(tmp_path) == [(1, None, "a"), (2, None, "b")]
    assert f"'at' of {tmp_path}/a.parquet is time64" in refusal(read, tmp_path, label_column="at")
    assert f"'odd' is date32[day] in {tmp_path}/b.parquet" in refusal(read, tmp_path, where="odd IS NULL")


def test_files_with_unusual_names(read, tmp_path):
    names = ["metadata_2026.parquet", "12:30.parquet", "a [1] {b}%20#.parquet.gzip", "x.parq", "_hidden", "wrong.csv"]
    for number, name in enumerate(names):
        write(tmp_path / ("folder" if number < 4 else "") / name, {"id": [number], "text": ["a"]})
    assert read(tmp_path / "folder", "id") == [(0,), (1,), (2,), (3,)]
    assert read(tmp_path / "_hidden", "id") + read(tmp_path / "wrong.csv", "id") == [(4,), (5,)]


def test_partitions_lose_nothing_in_any_layout(engine, tmp_path):
    folders = [
        "label=1.1/day=2026-01-02",
        "label=1.10/day=__HIVE_DEFAULT_PARTITION__",
        "old/label=a%2Fb+c/more/day=2026-01-02",
        "label=007/more",
    ]
    for number, folder in enumerate(folders):
        write(tmp_path / folder / "a.parquet", {"id": [number], "Label": [0]})
    columns = {"id": [0, 1, 2, 3], "label": ["1.1", "1.10", "a/b+c", "007"], "day": [DAY, None, DAY, None]}
    assert table_of(engine, tmp_path) == pa.table(columns)
    assert table_of(engine, tmp_path / "label=1.1*") == pa.table(columns)[:2]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ("0 -7", pa.int32()),
        ("3000000000", pa.int64()),
        ("1 1.5 2.0", pa.float64()),
        ("2026-01-02", pa.date32()),
        *(
            (each, pa.string())
            for each in ("1 01", "+1", "1 1.0", "1.10", "1e3", "0.12345678901234567891", "2026-13-01")
        ),
    ],
)
def test_a_partition_takes_a_type_only_if_nothing_is_lost(values, kind):
    assert partition_types([DataFile(LocalPlace("a"), f"n={value}/a", 1) for value in values.split()]) == {"n": kind}


def test_units_and_time_zones_can_be_put_back(engine, tmp_path):
    zoned = pa.timestamp("ms", "Asia/Tokyo")
    columns = {
        "id": pa.array([2**64 - 1], pa.uint64()),
        "span": pa.array([5], pa.duration("s")),
        "at": pa.array([NOON], pa.timestamp("ns", "Europe/Oslo")),
        "event": pa.array([{"At": 1}], pa.struct({"At": zoned})),
        "": ["no name"],
    }
    write(tmp_path / "a.parquet", columns)
    stored_types = open_table(engine, "input", str(tmp_path), ["text"]).stored_types
    assert with_stored_types(table_of(engine, tmp_path), stored_types) == pa.table(columns)
    write(tmp_path / "b.parquet", {"span": pa.array([5], pa.duration("ms"))})
    assert "is duration[ms] in" in refusal(table_of, engine, tmp_path)


@local_only
def test_minus_one_is_no_label_in_a_class_label_column(engine, read, tmp_path):
    rows = pa.table({"id": [-1, 2], "text": ["a", "b"], "label": [-1, 1], "sign": [-1, 1]})
    features = {"sign": {"dtype": "int64", "_type": "Value"}, "label": {"names": ["no", "yes"], "_type": "ClassLabel"}}
    pq.write_table(
        rows.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}),
        tmp_path / "a.parquet",
    )
    assert read(tmp_path, "id", "label") == [(-1, None), (2, 1)]
    assert read(tmp_path, "id", "label", label_column="sign") == [(-1, -1), (2, 1)]
    assert read(tmp_path, "id", where="label = -1") == [(-1,)]
    copied = open_table(engine, "input", str(tmp_path), ["text"]).rows({"copy": "label"}).collect()
    assert copied["copy"].to_pylist() == [-1, 1]


@local_only
def test_hidden_paths_are_read_only_if_they_are_named(read, engine, tmp_path):
    names = ["_day=1/a", "_temporary/0/a", "_day=1/_temporary/a", "_staging/a", "_day=1/_draft", ".trash/a"]
    for number, name in enumerate(names):
        write(tmp_path / f"{name}.parquet", {"id": [number], "text": ["a"]})
    write(tmp_path / "_day=1/b.parquet._COPYING_", {"id": [9], "text": ["a"]})
    assert read(tmp_path / "*", "id") == read(tmp_path, "id") == [(0,)]
    assert "3 other files" in engine.progress.warnings[0]
    assert read(tmp_path / "_staging", "id") == read(tmp_path / "_stag*/*.parquet", "id") == [(3,)]
