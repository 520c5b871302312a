"""Every form of input gives the same rows."""

import csv
import gzip
import io
import json
import zipfile
from functools import partial

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.documents.inputs import PAIR_COLUMNS, as_pairs
from swmd_spark.documents.reading import open_table
from swmd_spark.engine.rows import PROBLEM
from swmd_spark.engine.spark.engine import SparkEngine
from swmd_spark.engine.spark.hadoop import HadoopPlace
from swmd_spark.errors import InputError
from swmd_spark.io import delimited
from swmd_spark.io.decoding import decode
from swmd_spark.settings import limits
from tests.commands import write_parquet
from tests.tables import lay_out, local_only, refusal, spark_only

ROWS = [("007", "a", 'café, "x"\nline'), ("8", "b", "plain")]
CSV = 'id,label,text\n007,a,"café, ""x""\nline"\n8,b,plain\n'
JSON_LINES = "".join(json.dumps(dict(zip(("id", "label", "text"), row, strict=True))) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "files",
    [
        {"_odd [1] name%.csv": CSV.encode("utf-16")},
        {"no-suffix": CSV},
        {"a.csv.gz": gzip.compress(CSV.encode())},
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
    assert read(tmp_path / "*" / "*.parquet") == ROWS
    assert read(tmp_path / "label=b" / "*") == read(tmp_path / "label=[b]") == ROWS[1:]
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
    monkeypatch.setattr(SparkEngine, "locate", lambda engine, location: HadoopPlace(engine.spark, location))
    assert read(lay_out(tmp_path / "csv", {"a b.csv.gz": gzip.compress(CSV.encode())})) == ROWS
    (tmp_path / "parquet/label=a").mkdir(parents=True)
    wide = {f"column {number}": [number] for number in range(500)}  # a long footer
    write_parquet(tmp_path / "parquet/label=a/a.parquet", id=["007"], text=[ROWS[0][2]], **wide)
    write_parquet(tmp_path / "parquet/b.parquet", id=[8], text=["plain"])
    assert read(tmp_path / "parquet") == [ROWS[0], ("8", None, "plain")]
    assert read(lay_out(tmp_path / "texts", {"x/1": "one", "y/2": ""})) == [("x/1", "x", "one"), ("y/2", "y", "")]

    monkeypatch.setattr("swmd_spark.engine.spark.user_files.largest_cell", lambda spark: 3)
    files = {"x/1": "one", "x/2": "too large for the heap", "y/3": ""}
    assert read(lay_out(tmp_path / "larger", files), "id", "content") == list(files.items())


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
        ({"a.json": '[{"id": 1},\n{"id" 2}]'}, "line 2 column 7"),
        ({"a.json": '{"train": [{"text": "a"}], "test": [{"text": "b"}]}'}, "['train'] and "),
        ({"a.csv": CSV.encode("utf-16-be")}, "UTF-16 with no byte-order mark"),
        ({"a.zip": b"PK\x03\x04"}, "Save it as"),
        ({"a.xlsx": b"PK\x03\x04"}, "is no workbook"),
        ({"a.csv": "1,art,a\n2,text,b\n3,law,a\n"}, "no header: line 1"),
        ({"a.csv": "2,text,b\n3,law,a\n"}, "no header: line 1"),
        ({"a.csv": "1,art,a\n3,law,a\n"}, "no header: line 1"),
        ({"a.csv": "art,a\n,\nsea,b\ntext,b\n"}, "no header: line 3"),
        ({"a.txt": "art\ntext\nlaw\n"}, "no header: line 1"),
        ({"a.parquet": "not Parquet"}, "damaged"),
        ({"a.csv.gz": gzip.compress((CSV * 9).encode())[:-9]}, "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@local_only
def test_what_cannot_be_read_is_refused(read, tmp_path, files, message):
    assert message in refusal(read, lay_out(tmp_path, files))


@spark_only
def test_what_a_task_refuses_is_bad_input(read, tmp_path, monkeypatch):
    monkeypatch.setattr("swmd_spark.documents.reading._SURVEYED_HERE", 0)
    assert "two columns" in refusal(read, lay_out(tmp_path, {"a.csv": "id,text,Text\n1,a,b\n"}))


@local_only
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
    path = write_parquet(
        tmp_path / "a.parquet", id=[1, 2], text=["é" * limits.LONGEST_TEXT, "a" * (limits.LONGEST_TEXT + 1)]
    )
    detail = "10,000,001 characters, where the limit is 10,000,000; split the document"
    assert read(path, "id", "reason", "detail") == [(1, None, None), (2, "too_long", detail)]


FRAME = pd.DataFrame(ROWS, columns=["id", "label", "text"])
RECORDS = FRAME.to_dict("records")
SAME_TABLE = {
    "spark.csv": 'id,label,text\n007,a,"café, \\"x\\"\nline"\n8,b,plain\n',
    "details.csv": "Exported,May,2026\nBy,me,\n\n" + CSV,
    "utf-32.csv": CSV.encode("utf-32"),
    "big-endian.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "header.csv": CSV.replace("text\n", "text,\n"),
    "rows.csv": CSV.replace('line"\n', 'line",\n').replace("plain", "plain,,"),
    "both.csv": CSV.replace("text\n", "text,\n").replace('line"\n', 'line",\n').replace("plain", "plain,"),
    "note.csv": CSV.replace("text\n", "text,,\n").replace('line"\n', 'line",\n').replace("plain", "plain,a note"),
    "joined.jsonl": JSON_LINES.replace("\n", ""),
    "commas.jsonl": JSON_LINES.replace("\n", ",\n"),
    "marks.jsonl": "".join("\ufeff" + line for line in JSON_LINES.splitlines(True)),
    "array.json": json.dumps(RECORDS),
    "array": json.dumps(RECORDS, indent=1),
    "stream.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"id": "export", "fields": [{"name": "text"}], "data": RECORDS}),
    "nested.json": json.dumps({"response": {"docs": RECORDS}}, indent=0),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{f"{layout}.json": FRAME.to_json(orient=layout) for layout in ("columns", "index", "split", "table")},
}


@local_only
@pytest.mark.parametrize("name", SAME_TABLE)
def test_more_forms_of_one_table(read, engine, tmp_path, name):
    assert read(lay_out(tmp_path, {name: SAME_TABLE[name]})) == ROWS
    assert not engine.progress.warnings


def test_each_file_of_a_folder_has_its_own_layout(read, tmp_path):
    for suffix in ("csv", "json"):
        files = {name: content for name, content in SAME_TABLE.items() if suffix in name}
        assert read(lay_out(tmp_path / suffix, files)) == sorted(ROWS * len(files))


@local_only
@pytest.mark.parametrize("indent", [None, 2])
def test_one_object_is_one_row_whatever_it_holds(read, tmp_path, indent):
    record = {"id": 1, "text": "whole", "spans": [{"id": 2, "text": "part", "label": "x"}]}
    assert read(lay_out(tmp_path, {"a.json": json.dumps(record, indent=indent)})) == [(1, None, "whole")]


@local_only
def test_a_broken_first_line_of_json_is_rejected_alone(read, tmp_path):
    path = lay_out(tmp_path, {"a.jsonl": '{"id": 1, "te\n{"id": 2, "text": "x"}{"id": 3\n{"id": 4, "text": "y"}'})
    assert read(path, "id", "reason") == [(4, None), (None, "malformed"), (None, "malformed")]


@spark_only
@pytest.mark.parametrize("cut", ["a.jsonl", None])
def test_a_large_file_of_lines_is_cut_and_gives_the_same_rows(read, tmp_path, monkeypatch, cut):
    monkeypatch.setattr(limits, "LARGEST_UNCUT", 1000)
    monkeypatch.setattr("swmd_spark.documents.reading._SURVEYED_HERE", 0)
    lines = [f'{{"id": {number}, "text": "é{number}"}}\r\n'.encode() for number in range(3000)]
    content = b"\xef\xbb\xbf" + b"".join(lines) + '{"id": 3000, "text": "é3000"}\nbroken'.encode()
    files = {"a.jsonl": content} if cut else {"a.jsonl": gzip.compress(content)}  # Hadoop would not unpack that one
    found = read(lay_out(tmp_path, files), "id", "content", "detail")
    assert {row[:2] for row in found[:-1]} == {(number, f"é{number}") for number in range(3001)}
    assert found[-1][2].endswith(f"a.jsonl{'' if cut else ', line 3002'}: not a JSON object: broken")


@spark_only
def test_a_large_document_is_not_cut(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_UNCUT", 10)
    assert read(lay_out(tmp_path, {"a.json": json.dumps(RECORDS, indent=1)})) == ROWS


@spark_only
def test_csv_from_sparks_own_writer(read, engine, tmp_path):
    texts = ['the "plum"', "C:\\new", "ends in \\", 'a, \\"b\\', '"\n"', '","', "\\\\, twice"]
    rows = [(str(number), text) for number, text in enumerate(texts)]
    engine.spark.createDataFrame(rows, "id string, text string").coalesce(1).write.csv(str(tmp_path / "t"), header=True)
    assert read(tmp_path / "t", "id", "content") == rows


@local_only
def test_a_backslash_from_other_writers_is_a_character(read, tmp_path):
    path = lay_out(tmp_path, {"a.csv": 'id,text\na,"cat \\"\nb,"the ""plum"""\nc,too,many\n'})
    assert read(path, "id", "content")[:2] == [("a", "cat \\"), ("b", 'the "plum"')]


def test_quotes_that_pair_up_over_rows(read, engine, tmp_path, monkeypatch):
    monkeypatch.setattr("swmd_spark.documents.reading._SURVEYED_HERE", 0)
    content = 'id,text\n1,"so it starts\n2,between\n\n3,a disc of 12"\n4,"two\nlines"\n'
    texts = [('"so it starts',), ('a disc of 12"',), ("between",), ("two\nlines",)]
    assert set(read(lay_out(tmp_path, {"a.tsv": content.replace(",", "\t")}), "content")) == set(texts)
    assert not engine.progress.warnings
    assert read(lay_out(tmp_path, {"a.csv": content}), "id") == [("1",), ("4",)]
    assert "a.csv, line 2: a quoted field runs to line 5" in engine.progress.warnings[0]


@given(st.lists(st.tuples(*[st.text('a "', min_size=1, max_size=4).filter(str.strip)] * 2), max_size=6))
def test_every_line_of_an_unquoted_tsv_is_a_row(texts):
    content = "".join(f"{number}\t{left}\t{right}\n" for number, (left, right) in enumerate([("l", "r"), *texts]))
    rows = delimited.rows(io.StringIO(content), "f", delimited.Dialect("\t", 1, ("id", "l", "r")))
    assert [(row.fields[0], row.problem) for row in rows] == [(str(n + 1), None) for n in range(len(texts))]


@local_only
def test_a_header_out_of_place(read, engine, tmp_path):
    assert read(lay_out(tmp_path, {"a.csv": "1,a\nid,text\n2,b\nid,text\n"}), "id", "reason") == [
        ("2", None),
        ("id", "malformed"),
    ]
    assert "header on line 2" in engine.progress.warnings[0]


@local_only
def test_a_tsv_of_one_column_may_have_commas(read, tmp_path):
    assert read(lay_out(tmp_path, {"a.tsv": "text\nyes, we can\n"}), "content") == [("yes, we can",)]


@local_only
@pytest.mark.parametrize("longest", [15, 1000])
def test_a_field_past_the_limit_is_too_long(read, tmp_path, monkeypatch, request, longest):
    request.addfinalizer(partial(csv.field_size_limit, csv.field_size_limit()))
    monkeypatch.setattr(delimited, "LONGEST_FIELD", longest)
    monkeypatch.setattr("swmd_spark.documents.inputs.LONGEST_TEXT", 10)
    path = lay_out(tmp_path, {"a.csv": f'id,text\n1,"{"a" * 20}"\n2,{"a" * 20}\n3,b\n'})
    assert read(path, "id", "reason") == [("1", "too_long"), ("2", "too_long"), ("3", None)]


@local_only
def test_names_written_as_words(engine, read, tmp_path):
    lay_out(tmp_path, {"csv/a.csv": "Pairs\nLeft Id,Right Id\n1,2\n", "csv/b.csv": "leftId;right-id\n3;4\n"})
    write_parquet(tmp_path / "a.parquet", **{"Left ID": ["1", "3"], "RightId": ["2", "4"]})
    for name in ("csv", "a.parquet"):
        pairs = as_pairs(open_table(engine, "pairs", str(tmp_path / name), PAIR_COLUMNS)).first(9, ["left_id"])
        assert (pairs["left_id"].to_pylist(), pairs["right_id"].to_pylist()) == (["1", "3"], ["2", "4"])
    assert read(lay_out(tmp_path, {"c.csv": "_id,text\n1,a\n"}), "id") == [("ca978112ca1bbdca",)]


def test_fasttext_lines(read, tmp_path):
    content = "__label__fruit a pear\n\ncod __label__sea __label__sea\nnone\n"
    expected = [("fruit", "a pear"), ("sea", "cod"), (None, "none")]
    assert read(lay_out(tmp_path, {"a.train": content}), "label", "content") == expected
    lay_out(tmp_path, {"b.train": "__label__b __label__a both\n"})
    expected = [(None, "none"), (["a", "b"], "both"), (["fruit"], "a pear"), (["sea"], "cod")]
    assert read(tmp_path, "label", "content") == expected


@given(
    st.text("a,\n\x1b+-éß€’Àÿ月😍", min_size=1),
    st.sampled_from([0, 300_000]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_is_read_in_the_encoding_that_it_was_saved_in(text, start, encoding):
    saved = ("x" * start + text).encode(encoding, "ignore")
    assert decode(saved) == saved.decode(encoding)


@local_only
def test_a_header_in_a_long_file_of_other_letters(read, tmp_path):
    for padding in ("", "x", "xx"):  # so that some character lies across any place where a reader might stop
        path = lay_out(tmp_path, {"a.csv": f"id,内容\n1,{padding}{'月' * 50_000}\n"})
        assert read(path, "id", text_column="内容") == [("1",)]


def whole_table(engine, path):
    source = open_table(engine, "input", str(path), ["text", "id"])
    return source.rows({name: name for name in source.types if name != PROBLEM}).first(9, ["id"])


@local_only
def test_a_column_with_no_name_is_read_if_it_has_values(engine, tmp_path):
    path = lay_out(tmp_path, {"a.csv": ",id,,text,,\n0,1,,a,note,\n1,2,,b,,\n"})
    columns = {"_c0": ["0", "1"], "id": ["1", "2"], "text": ["a", "b"], "_c4": ["note", None]}
    assert whole_table(engine, path) == pa.table(columns)


@local_only
@pytest.mark.parametrize("rows", ["1,a\n2,b\n3,1,200\n", "1,a,\n2,b,\n3,1,200,\n", "1,a,\n2,b,\n3,yes, we can\n"])
def test_a_text_is_not_cut_short_by_a_separator_after_the_header(read, tmp_path, rows):
    path = lay_out(tmp_path, {"a.csv": "id,text,\n" + rows})
    assert read(path, "id", "reason") == [("1", None), ("2", None), ("3", "malformed")]


def test_json_keeps_its_keys_and_values(engine, tmp_path):
    first = {"Text": "a", "id": 1, "Meta": {"Z": 1, "a": [{"y": True, "X": None}]}, "mixed": 1, "n": "", "": 2**64}
    second = {"id": 2, "text": "b", "Meta": {"Z": 0.5, "B": "c"}, "mixed": {"b": 1, "A": 2}, "n": 5, "N": "other"}
    found = whole_table(engine, lay_out(tmp_path, {"a.jsonl": json.dumps(first), "b.jsonl": json.dumps(second)}))
    first |= {
        "Meta": {"Z": 1.0, "a": first["Meta"]["a"], "B": None},
        "mixed": "1",
        "n": None,
        "": str(2**64),
        "N_2": None,
    }
    second = {
        "Text": "b",
        "id": 2,
        "Meta": {"Z": 0.5, "a": None, "B": "c"},
        "mixed": '{"b":1,"A":2}',
        "n": 5,
        "": None,
        "N_2": "other",
    }
    assert json.dumps(found.to_pylist()) == json.dumps([first, second])


@local_only
def test_cells_are_what_the_sheet_shows(engine, read, tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "text", "label", "price"], ["007", "a", "#N/A", "#N/A", "note"], [8, "b", "x", 0.1 + 0.7]):
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert whole_table(engine, path).to_pydict() == {
        "id": ["007", "8"],
        "text": ["a", "b"],
        "label": [None, "x"],
        "price": ["#N/A", "0.8"],
        "_c4": ["note", None],
    }
    assert "a row has '#N/A'" in refusal(read, path, where="price < 20")
    assert read(path, "id", where="price < 20 AND price != '#N/A'") == [("8",)]


@local_only
def test_a_number_keeps_the_leading_zeros_that_the_sheet_shows(read, tmp_path):
    cells = [
        (7, "000", "007"),
        (1234, "000", "1234"),
        (21340001, r"00000\-0000", "02134-0001"),
        (12345, '00"-"00', "123-45"),
        (2.5, "000", "2.5"),
        (8, "0.00", "8"),
        ("9", "000", "9"),
    ]
    book = openpyxl.Workbook()
    book.active["B2"] = "text"
    for row, (value, number_format, _) in enumerate(cells, 3):
        book.active.cell(row, 2, value).number_format = number_format
    book.save(path := tmp_path / "a.xlsx")
    assert read(path, "content") == sorted((shown,) for _, _, shown in cells)


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Some notes"])
    sheet = book.create_sheet("Data")
    for row in ([], [None, "May's tickets"], [None, "ID", "Label", "Text"], [None, *ROWS[0]], [None, 8, None, 2.5], []):
        sheet.append(row)
    sheet.merge_cells("B2:D2")
    sheet.merge_cells("C4:C5")
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [ROWS[0], ("8", "a", "2.5")]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    assert "on the sheets 'Data' and 'Data Copy'" in refusal(read, tmp_path / "a.xlsx")


@local_only
def test_an_opendocument_workbook(read, tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    rows = "".join(f"<table:table-row>{cell(a)}{cell(b)}</table:table-row>" for a, b in (("id", "text"), ("007", "a")))
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    assert read(tmp_path / "a.ods") == [("007", None, "a")]


@local_only
def test_text_files_in_splits(read, engine, tmp_path):
    names = [f"{split}/{label}/1.txt" for split in ("test", "train") for label in ("fruit", "sea")]
    lay_out(tmp_path, dict.fromkeys(names, "word"))
    assert read(tmp_path, "id", "label") == [(name, name.split("/")[1]) for name in names]
    assert read(tmp_path, "id", where="split = 'test'") == [(name,) for name in names[:2]]
    assert read(tmp_path / "train/*/*.txt") == read(tmp_path / "train/*") == read(tmp_path / "train")
    assert not engine.progress.warnings
    (tmp_path / "test").rename(tmp_path / "other")
    assert {label for (label,) in read(tmp_path, "label")} == {"other", "train"}
    assert "not that of its nearest folder" in engine.progress.warnings[0]


@local_only
def test_a_glob_of_tables_without_suffixes_is_not_text_files(read, tmp_path):
    lay_out(tmp_path, {"a/part-0": CSV.rpartition("8,")[0], "b/part-0": "id,label,text\n8,b,plain"})
    assert read(tmp_path / "*/part-*") == ROWS


@local_only
@pytest.mark.parametrize("above", ["```json", "// exported today"])
def test_a_json_document_under_another_line_is_refused_with_that_line(read, tmp_path, above):
    (path := tmp_path / "d.json").write_text(f'{above}\n[\n {{"id": 1,\n  "text": "a"}}\n]\n')
    assert "line 1 column 1" in refusal(read, path)
