import pyarrow as pa
import pytest

from swmd_spark.documents.class_names import name_as_text
from swmd_spark.documents.class_table import ClassTable
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress


@pytest.mark.parametrize(
    ("label", "text"),
    [
        ("card_not_working", "card not working"),
        ("cardNotWorking", "card not working"),
        ("CARD-NOT-WORKING?", "card not working"),
        ("ATMCardFAQs", "atm card faqs"),
        ("comp.sys.mac", "comp sys mac"),
        ("iOS 17", "ios 17"),
        ("体育", "体育"),
        ("खेल", "खेल"),
        *((code, None) for code in (3, 2.5, True, "3", "1e3", "true", "C04", "A-1", "?")),
    ],
)
def test_a_label_is_read_as_words_unless_it_is_a_number_or_a_code(label, text):
    assert name_as_text(label) == text


def read(tmp_path, content, label_column=None, encoding="utf-8"):
    (path := tmp_path / "classes.csv").write_text(content, encoding=encoding)
    with LocalEngine(Progress(), 1) as engine:
        return ClassTable.read(engine, str(path), label_column).descriptions


def test_a_messy_file_is_read_as_a_clean_one(tmp_path):
    messy = "Our queues\r\n\r\nQueue; Description ;Owner\r\n fees ;costs,  charges;Al\r\n;;\r\nlost;-;\r\n"
    messy += "fees;costs, charges;Bo\r\nfees;a bill;\r\n"
    assert read(tmp_path, messy, "queue", "utf-16") == {"fees": ["a bill", "costs, charges"], "lost": []}
    assert read(tmp_path, "label\nfees\nlost\n") == {"fees": [], "lost": []}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label,descripton\na,b\n", "Did you mean 'descripton'"),
        ("name,description\na,b\n", "no column 'label'"),
        ("label,description\nfees,costs\n,a lost card\n", "no label for the description 'a lost card'"),
        ("label,description\nfees,costs, charges\nlost,gone\ncard,plastic\n", "cannot be read"),
        ("label,description\n", "no row with a label"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_labels_meet_those_of_the_rows_in_any_spelling():
    progress = Progress()
    table = ClassTable.of([("Lost Card", "gone"), ("C#", "dotnet"), ("refnud", None)])
    found = table.beside(pa.array(["C", "lost_card", "refund"]), progress)
    assert found.labels.to_pylist() == ["C", "C#", "lost_card", "refnud", "refund"]
    assert found.texts == [[], ["dotnet"], ["lost card: gone"], ["refnud"], ["refund"]]
    assert found.new == [1, 3]
    assert "lacks the labels 'C', 'refund'" in progress.warnings[0]
    assert "Did you mean 'refnud'" in progress.warnings[0]

    numbered = ClassTable.of([("1.0", "one"), ("10", "ten"), ("2", "two")]).beside(pa.array([1, 2]), progress)
    assert (numbered.labels.to_pylist(), numbered.texts) == ([1, 2, 10], [["one"], ["two"], ["ten"]])


@pytest.mark.parametrize(
    ("rows", "known", "message"),
    [
        ([("other", "the rest")], [1, 2], "of the type int64"),
        ([("3", None)], [1, 2], "Nothing says what the classes 3"),
        ([("FEES", "costs")], ["Fees", "fees"], "could be any of 'Fees', 'fees'"),
    ],
)
def test_labels_that_cannot_meet_are_refused(rows, known, message):
    with pytest.raises(InputError, match=message):
        ClassTable.of(rows).beside(pa.array(known), Progress())
