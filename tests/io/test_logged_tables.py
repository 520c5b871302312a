"""A table whose truth is in a log gives its live rows, or is refused by name."""

import datetime
import json
import struct
import sys
import zlib

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from swmd_spark.documents.reading import is_vacant, open_table
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import NeedsSpark
from swmd_spark.io import delta
from swmd_spark.progress import Progress
from tests.commands import write_parquet
from tests.tables import lay_out, local_only, refusal, spark_only
from tests.toy import RAW, SKY, write_vectors

DAYS = [datetime.date(2026, 1, day) for day in (1, 1, 1, 2, 2, 3)]


def write_days(folder, **configuration):
    rows = pa.table({"id": range(6), "text": list(SKY), "day": DAYS})
    write_deltalake(folder, rows, partition_by=["day"], configuration=configuration)
    return DeltaTable(folder)


def mark_deleted(folder, day, rows):
    """Commit a deletion vector for a day's one file, as Delta's protocol lays it out."""
    actions = map(json.loads, (folder / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    add = next(each["add"] for each in actions if "add" in each and each["add"]["partitionValues"]["day"] == day)
    bitmap = struct.pack(f"<IQIIIHHI{len(rows)}H", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16, *rows)
    vector = folder / f"{day}.bin"
    vector.write_bytes(struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    place = {"storageType": "p", "pathOrInlineDv": vector.as_uri(), "offset": 1}
    marked = add | {"deletionVector": place | {"sizeInBytes": len(bitmap), "cardinality": len(rows)}}
    commit = [{"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}}, {"add": marked}]
    log = folder / "_delta_log" / f"{DeltaTable(folder).version() + 1:020}.json"
    log.write_text("\n".join(map(json.dumps, commit)))


@pytest.fixture(scope="module", params=["rewritten files", "column mapping", "deletion vectors"])
def table(request, tmp_path_factory):
    """A table of six rows, from which 1 and the last day's 5 have been deleted."""
    folder = tmp_path_factory.mktemp("delta") / "incoming"
    if request.param == "deletion vectors":
        write_days(folder, **{"delta.enableDeletionVectors": "true"})
        mark_deleted(folder, "2026-01-01", [1])
        mark_deleted(folder, "2026-01-03", [0])
    else:
        mapping = {"delta.columnMapping.mode": "name"} if request.param == "column mapping" else {}
        write_days(folder, **mapping).delete("id IN (1, 5)")
    return folder


def test_a_partition_has_only_its_live_rows(read, table):
    assert read(table / "day=2026-01-01") == [(0, None, "sun"), (2, None, "star")]


@local_only
def test_a_table_and_globs_in_it(read, table, monkeypatch):
    def ids(path, **how):
        return [number for (number,) in read(table / path, "id", **how)]

    assert ids("") == ids("*") == ids("day=*/*.parquet") == ids("**/part-*.snappy.parquet") == [0, 2, 3, 4]
    assert ids("", where="DAY > '2026-01-01'") == ids("Day=2026-01-0[23]") == ids("day=*-{02,04}") == [3, 4]
    monkeypatch.setattr(delta, "_ONE_SCAN_BYTES", 0)
    assert ids("") == [0, 2, 3, 4]
    assert "names no rows" in refusal(read, table / "day=2026-01-03")
    assert "no partition column 'id'" in refusal(read, table / "id=1")
    for path in (next(table.glob("*/*.parquet")), table.parent, table.parent / "*" / "*"):
        assert f"a Delta table, {table}" in refusal(read, path)


@local_only
def test_a_day_whose_rows_are_all_deleted_is_vacant(engine, table):
    days = [is_vacant(engine, "--input", engine.locate(f"{table}/day=2026-01-0{day}")) for day in range(1, 5)]
    assert days == [False, False, True, True]


@local_only
@pytest.mark.parametrize("values", [["it's", "a/b", None, ""], [True, False, None], [-1, 2, None]])
def test_any_partition_value_is_read_once(read, tmp_path, monkeypatch, values):
    monkeypatch.setattr(delta, "_ONE_SCAN_BYTES", 0)
    rows = pa.table({"id": range(len(values)), "text": ["a"] * len(values), "Key": values})
    write_deltalake(tmp_path, rows, partition_by=["Key"])
    assert read(tmp_path, "id") == [(number,) for number in range(len(values))]
    assert read(next(tmp_path.glob("Key=[af2]*")), "id") == [(1,)]


@pytest.mark.slow_on_spark
def test_a_daily_job_reads_or_skips_its_day(swmd, tmp_path):
    write_days(tmp_path / "incoming").delete("id IN (1, 5)")
    options = {"vectors": write_vectors(tmp_path / "sky.vec", SKY), "skip_if_empty": True, **RAW}
    assert swmd("index", input=tmp_path / "incoming/day=2026-01-01", **options).rows("documents", "id") == [(0,), (2,)]
    assert "Nothing was written" in swmd("index", input=tmp_path / "incoming/day=2026-01-03", **options).out


@local_only
def test_what_keeps_a_delta_table_from_the_local_engine(read, tmp_path, monkeypatch):
    write_days(tmp_path)
    monkeypatch.setattr("swmd_spark.engine.local.MOST_LOCAL_BYTES", 10)
    with pytest.raises(NeedsSpark):
        open_table(LocalEngine(Progress(), on_trial=True), "input", str(tmp_path), ["text"]).rows({"id": "id"})
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "pip install '.[delta]'" in refusal(read, tmp_path)


@local_only
@pytest.mark.parametrize(
    ("mark", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi"), ("snapshot/LATEST", "Paimon")],
)
def test_other_tables_are_refused_by_any_path(read, tmp_path, mark, kind):
    lay_out(tmp_path / "t", {mark: "{}", "data/day=1/_SUCCESS": "", "notes.csv": "id,text\n1,a"})
    write_parquet(tmp_path / "t/data/day=1/a.parquet", id=[1], text=["a"])
    for path in ("", "t", "t/data", "t/data/day=1/a.parquet", "*/data/*"):
        assert f"{kind} table, {tmp_path / 't'}," in refusal(read, tmp_path / path)
    assert read(tmp_path / "t/notes.csv") == [("1", None, "a")]


@local_only
def test_only_what_databricks_committed_is_read(read, tmp_path):
    def part(transaction, task=0):
        return f"part-0000{task}-tid-{transaction}-5d1c-c000.snappy.parquet"

    # Overwritten, committed, a failed task's, not committed, and one whose markers have been cleaned up.
    for number, name in enumerate([part(11), part(22), part(22, task=1), part(33), part(44)]):
        (tmp_path / "day=1").mkdir(exist_ok=True)
        write_parquet(tmp_path / "day=1" / name, id=[number], text=["a"])
    markers = {
        "_committed_11": json.dumps({"added": [part(11)], "removed": []}),
        "_started_22": "",
        "_committed_22": json.dumps({"added": [part(22)], "removed": [part(11)]}),
        "_started_33": "",
    }
    lay_out(tmp_path / "day=1", markers)
    assert read(tmp_path, "id") == read(tmp_path / "*/*.parquet", "id") == [(1,), (4,)]
    write_parquet(tmp_path / "day=1/other.parquet", id=[5], text=["a"])
    assert "_started_33 of a write that is not committed" in refusal(read, tmp_path)
    lay_out(tmp_path / "day=1", {"_committed_33": '{"added": ['})
    assert "damaged or still being written" in refusal(read, tmp_path)


@spark_only
def test_only_what_a_stream_committed_is_read(read, engine, tmp_path):
    lay_out(tmp_path / "source", {f"{n}.json": json.dumps({"id": n, "text": "a", "day": 1}) for n in range(2)})
    stream = engine.spark.readStream.schema("id long, text string, day int").json(str(tmp_path / "source"))
    sink = stream.writeStream.partitionBy("day").trigger(availableNow=True)
    sink.start(str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination()
    write_parquet(tmp_path / "sink/day=1/part-00000-of-a-failed-task.parquet", id=[9], text=["a"])
    assert read(tmp_path / "sink", "id") == [(0,), (1,)]
    (tmp_path / "sink/_spark_metadata/0").rename(tmp_path / "sink/_spark_metadata/9.compact")
    assert read(tmp_path / "sink/day=1", "id") == [(0,), (1,)]
