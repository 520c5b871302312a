"""Every form of input gives the same rows."""

import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.engine.local import LocalEngine
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.errors import InputError
from swmd_spark.failures import explain_failure
from swmd_spark.files import delimited
from swmd_spark.progress import Progress
from swmd_spark.settings.inputs import ColumnSettings
from swmd_spark.settings.limits import LONGEST_TEXT
from swmd_spark.steps.inputs import read_documents
from tests.commands import write_parquet

ROWS = [("007", "a", 'café, "x"\nline'), ("8", "b", "plain")]
CSV = 'id,label,text\n007,a,"café, ""x""\nline"\n8,b,plain\n'
JSON_LINES = "".join(json.dumps(dict(zip(("id", "label", "text"), row, strict=True))) + "\n" for row in ROWS)


@pytest.fixture(params=["local", "spark"])
def engine(request):
    spark = request.param == "spark" and request.getfixturevalue("spark")
    with SparkEngine(Progress(), spark) if spark else LocalEngine(Progress()) as engine:
        yield engine


@pytest.fixture
def read(engine):
    def rows(location, *columns, where=None):
        found = read_documents(engine, "input", str(location), where, ColumnSettings()).rows
        table = found.select(*columns or ("id", "label", "content")).collect()
        return sorted(zip(*table.to_pydict().values(), strict=True), key=str)

    return rows


spark_only = pytest.mark.parametrize("engine", ["spark"], indirect=True)


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / next(iter(files)) if len(files) == 1 else folder


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": CSV},
        {"_odd [1] name%.csv": CSV},
        {"no-suffix": CSV},
        {"a.csv.gz": gzip.compress(CSV.encode())},
        {"a.csv": CSV.encode("utf-8-sig")},
        {"a.csv": CSV.encode("utf-16")},
        {"a.csv": CSV.replace(",a,", ", a, ").replace(",b,", " , b , ")},
        {"a.csv": CSV.encode("cp1252")},
        {"a.csv": "Export of May\n\n" + CSV.replace("id,label,text", "ID, Label ,Text") + ",,\n\n"},
        {"a.csv": CSV.replace(",", ";").replace("é;", "é,")},
        {"a.tsv": CSV.replace(",", "\t").replace("é\t", "é,")},
        {
            "a.csv": CSV.rpartition("8,")[0],
            "b.csv": "TEXT;id;label\r\nplain;8;b\r\n",
            "_SUCCESS": "",
            "README.md": "hi",
        },
        {"label=a/a.csv": 'id,text\n007,"café, ""x""\nline"', "label=b/b.csv": "id,text\n8,plain"},
        {"_a [1].jsonl": JSON_LINES},
        {"a.jsonl": ("\n" + JSON_LINES.replace("\n", "\r\n")).encode("utf-8-sig")},
        {"a.jsonl": JSON_LINES.encode("utf-16")},
        {"a.jsonl": JSON_LINES.replace("\\u00e9", "é").encode("cp1252")},
        {"a.jsonl": JSON_LINES.partition("\n")[0], "b.jsonl": '{"Text": "plain", "ID": "8", "Label": "b"}'},
        {"a.jsonl.gz": gzip.compress(JSON_LINES.encode())},
    ],
    ids=lambda files: next(iter(files)),
)
def test_forms_of_one_table(read, tmp_path, files):
    assert read(lay_out(tmp_path, files)) == ROWS


def test_parquet_as_a_glob_a_partitioned_folder_and_a_table(read, engine, tmp_path):
    for name, label, text in ROWS:
        (tmp_path / f"label={label}").mkdir()
        write_parquet(tmp_path / f"label={label}" / "part.parquet", ID=[name], Text=[text])
    assert read(tmp_path) == ROWS
    assert read(tmp_path, where="label = 'b'") == ROWS[1:]
    assert read(tmp_path / "*" / "*.parquet", "id") == [("007",), ("8",)]
    if engine.name == "spark":
        engine.spark.read.parquet(str(tmp_path)).createOrReplaceTempView("letters")
        assert read("table:letters") == ROWS


def test_a_folder_of_text_files(read, tmp_path):
    lay_out(
        tmp_path,
        {"pos/1.txt": "good", "pos/_2": "naïve".encode("cp1252"), "neg/1.txt": "", "README": "x", "neg/.hidden": "x"},
    )
    assert read(tmp_path) == [("neg/1.txt", "neg", ""), ("pos/1.txt", "pos", "good"), ("pos/_2", "pos", "naïve")]


@spark_only
def test_files_on_a_hadoop_file_system(read, tmp_path, monkeypatch):
    monkeypatch.setattr(
        SparkEngine, "locate", lambda engine, location: HadoopPlace(engine.spark.sparkContext, location)
    )
    assert read(lay_out(tmp_path / "csv", {"a b.csv.gz": gzip.compress(CSV.encode())})) == ROWS
    assert read(lay_out(tmp_path / "texts", {"x/1": "one", "y/2": ""})) == [("x/1", "x", "one"), ("y/2", "y", "")]


def test_a_broken_row_is_rejected_and_the_rest_are_read(read, tmp_path):
    path = lay_out(tmp_path, {"a.csv": 'id,text\n1,"never closed\n2,fine\n3,too,many\n4,"also fine"\n'})
    assert read(path, "id", "reason") == [("1", "malformed"), ("2", None), ("3", "malformed"), ("4", None)]
    assert "line 4" in read(path, "id", "detail")[2][1]
    path = lay_out(tmp_path, {"a.jsonl": '{"id": 1, "text": "x"}\n{"id": 2, "te\n'})
    assert read(path, "id", "reason", where="id > 0") == [(1, None), (None, "malformed")]
    assert read(lay_out(tmp_path, {"a.tsv": 'id\ttext\n1\t"Great" film\n'}), "content") == [('"Great" film',)]


def test_made_ids_are_distinct_and_do_not_depend_on_the_order(read, tmp_path):
    one = read(lay_out(tmp_path, {"a.csv": "text,label\nx,a\ny,b\nx,b\n"}))
    assert one == read(lay_out(tmp_path, {"b.csv": "text,label\nx,b\nx,a\ny,b\n"}))
    assert len({row[0] for row in one}) == 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": CSV, "b.jsonl": JSON_LINES}, "one format"),
        ({"a.csv": CSV, "b.csv": "id,body\n1,x\n"}, "b.csv has no column"),
        ({"a.csv": "id,text,Text\n1,a,b\n"}, "two columns"),
        ({"a.json": '[{"id": 1}]'}, "one object on each line"),
        ({"a.xlsx": b"PK\x03\x04"}, "Save it as"),
        ({"a.parquet": "not Parquet"}, "damaged"),
        ({"a.csv.gz": gzip.compress((CSV * 9).encode())[:-9]}, "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused(read, tmp_path, files, message):
    with pytest.raises(Exception) as raised:
        read(lay_out(tmp_path, files))
    status, text = explain_failure(raised.value)
    assert (status, message in text) == (2, True), text


def test_an_empty_folder_is_refused(read, tmp_path):
    with pytest.raises(InputError, match="no data files"):
        read(tmp_path)


@given(st.lists(st.text('a,"', min_size=1, max_size=6).map(lambda line: f"x{line}"), max_size=8))
def test_every_line_of_any_csv_is_in_some_row(lines):
    rows = list(
        delimited.rows(io.StringIO("\n".join(["id,text", *lines])), "f", delimited.Dialect(",", 1, ("id", "text")))
    )
    assert sum(1 if row.problem else 1 + "".join(row.fields).count("\n") for row in rows) == len(lines)


def test_parquet_files_may_spell_and_order_their_columns_differently(read, tmp_path):
    write_parquet(tmp_path / "a.parquet", id=["007"], label=["a"], text=[ROWS[0][2]])
    write_parquet(tmp_path / "b.parquet", TEXT=["plain"], Label=["b"], ID=["8"])
    assert read(tmp_path) == ROWS


def test_a_document_past_the_limit_is_rejected_alone(read, tmp_path):
    path = write_parquet(tmp_path / "a.parquet", id=[1, 2], text=["é" * LONGEST_TEXT, "a" * (LONGEST_TEXT + 1)])
    detail = "10,000,001 characters, where the limit is 10,000,000; split the document"
    assert read(path, "id", "reason", "detail") == [(1, None, None), (2, "too_long", detail)]
